"""Fit constants to measurements, through the same physics that sweeps use.

The fit takes Gauss-Newton steps on a robust loss: tens of them, where a first-order method needs
thousands. That is what makes cross-validation and `sweep calibrate` quick.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from threadpoolctl import threadpool_limits

from sweep.calibration.residuals import CONSTANTS, Residuals

STEPS = 10
STEPS_A_JACOBIAN = 5
DAMPING = 0.9
HUBER_CORNER = 0.04
"""Errors beyond this count by their size, not its square: the fit aims at the median."""


@dataclass(frozen=True)
class Hierarchy:
    """How the parameters, each a standard normal under its prior, move each setup's constants.

    A setup is a set of rows with the same constants. It belongs to several groups, and the setups
    of a group share that group's parameters.
    """

    setup_of_row: np.ndarray
    start: np.ndarray  # z by setup and constant, with every parameter at zero
    moves: sparse.csr_array  # from parameters to (setup, constant)
    names: list[tuple[Hashable, int]]  # each parameter's group, and its place among the group's

    @classmethod
    def of(
        cls,
        setup_of_row: np.ndarray,
        start: np.ndarray,
        groups: Sequence[Mapping[Hashable, np.ndarray]],
    ) -> "Hierarchy":
        """`groups` gives, for each setup, its groups and their prior standard deviations.

        A vector gives each constant a parameter of its own. A matrix has a row for each parameter,
        which moves several constants together.
        """
        columns: dict[tuple[Hashable, int], int] = {}
        entries = []
        for setup, own in enumerate(groups):
            for group, sizes in own.items():
                moves = np.diag(sizes) if sizes.ndim == 1 else sizes
                for parameter, constant in np.argwhere(moves).tolist():
                    column = columns.setdefault((group, parameter), len(columns))
                    entries.append(
                        (moves[parameter, constant], setup * CONSTANTS + constant, column)
                    )
        values, *places = zip(*entries, strict=True)
        matrix = sparse.csr_array((values, places), shape=(start.size, len(columns)))
        return cls(setup_of_row, start, matrix, list(columns))

    def by_setup(self, parameters: np.ndarray) -> np.ndarray:
        return self.start + (self.moves @ parameters).reshape(self.start.shape)

    def by_row(self, parameters: np.ndarray) -> np.ndarray:
        return self.by_setup(parameters)[self.setup_of_row]


# Idle BLAS threads spin, and starve the physics that runs between two solves.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit(
    residuals: Residuals, hierarchy: Hierarchy, weights: np.ndarray, *, fading: float = np.inf
) -> np.ndarray:
    """The parameters that minimise `Σ weight × |error| + ½ Σ parameter²`, starting from zero.

    `weights` are by metric and row; 0 leaves a row out. An error of the size `fading` pulls half as
    hard as a small one, so that a misconfigured run cannot drag the rest. Nothing here is random.
    """
    parameters = np.zeros(len(hierarchy.names))
    for step in range(STEPS):
        z = hierarchy.by_row(parameters)
        if step % STEPS_A_JACOBIAN == 0:
            jacobian = residuals.jacobian(z)
        parameters = improved(parameters, hierarchy, residuals(z), jacobian, weights, fading)
    return parameters


def improved(
    parameters: np.ndarray,
    hierarchy: Hierarchy,
    errors: np.ndarray,
    jacobian: np.ndarray,
    weights: np.ndarray,
    fading: float,
) -> np.ndarray:
    """One Gauss-Newton step of least squares, weighted to have the slope of the robust loss."""
    size = np.abs(errors)
    robust = np.nan_to_num(weights / np.maximum(size, HUBER_CORNER) / (1 + size / fading))
    metric, row = np.nonzero(robust)
    root = np.sqrt(robust[metric, row])
    # By setup: the slope and the curvature of the loss in that setup's own constants.
    slope = np.zeros(hierarchy.start.shape)
    curvature = np.zeros((*hierarchy.start.shape, CONSTANTS))
    slopes, scaled = root[:, None] * jacobian[metric, row], root * errors[metric, row]
    for setup in np.unique(setups := hierarchy.setup_of_row[row]):
        own = setups == setup
        slope[setup], curvature[setup] = scaled[own] @ slopes[own], slopes[own].T @ slopes[own]

    moves, back = hierarchy.moves, hierarchy.moves.T.tocsr()

    def curved(direction: np.ndarray) -> np.ndarray:
        by_setup = (moves @ direction).reshape(*slope.shape, 1)
        return direction + back @ (curvature @ by_setup).ravel()

    operator = LinearOperator((len(parameters),) * 2, matvec=curved, dtype=float)
    step, _ = cg(operator, back @ slope.ravel() + parameters, rtol=3e-3, maxiter=200)
    return parameters - DAMPING * step.clip(-1, 1)
