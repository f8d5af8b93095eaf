"""Fit constants to measurements, through the same physics that sweeps use.

Each row depends on only its own setup's few dozen constants. So one broadcast call gives the whole
Jacobian by finite differences, and optax can take Gauss-Newton steps: tens, where Adam needs
thousands. That is what makes cross-validation and `sweep calibrate` take seconds.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from sweep.calibration.measurements import Measurements
from sweep.catalog import priors
from sweep.compute.kernel import FEW_POINTS, compiled, pack, plan_packing
from sweep.compute.points import row_configuration
from sweep.physics.records.configuration import Configuration
from sweep.physics.records.constants import Constants

CONSTANTS = len(priors.PRIORS)
NUDGE = 0.02
STEPS = 20
STEPS_A_JACOBIAN = 5
HUBER_CORNER = 0.04
"""Errors beyond this count by their size, not its square: the fit aims at the median."""

FADING = {"tpot": 0.03}
USUAL_FADING = 0.2
"""A row this far off pulls half as hard, so that a series of misconfigured runs cannot drag."""


def with_constants(config: Configuration, z: np.ndarray) -> Configuration:
    """The last axis of `z` runs over the constants. A prefill pool shares them."""
    values = np.moveaxis(priors.to_constants(z), -1, 0)
    constants = Constants(**dict(zip(priors.PRIORS, values, strict=True)))
    config = config._replace(pool=config.pool._replace(constants=constants))
    if config.disaggregated is None:
        return config
    pool = config.disaggregated.pool._replace(constants=constants)
    return config._replace(disaggregated=config.disaggregated._replace(pool=pool))


class Residuals:
    """`log(predicted / measured)` as a function of each row's constants, by metric and row."""

    def __init__(self, measurements: Measurements) -> None:
        self.metrics = tuple(measurements.measured)
        self._measured = np.log(list(measurements.measured.values()))
        count = measurements.rows.count
        config = row_configuration(measurements.rows)
        config = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count,)), config)
        # A leading axis gives the constants a packed array of their own, to swap at each call.
        config = with_constants(config, np.zeros((1, count, CONSTANTS)))
        brief = count * CONSTANTS * STEPS <= FEW_POINTS
        self._program = replace(
            plan_packing(config), variables=self.metrics, masked=False, brief=brief
        )
        self._packed = pack(self._program, config)
        self._pools = 1 if config.disaggregated is None else 2

    def __call__(self, z: np.ndarray) -> np.ndarray:
        by_name = dict(zip(priors.PRIORS, priors.to_constants(z).T.astype(np.float32), strict=True))
        constants = np.array([by_name[name] for name in Constants._fields] * self._pools)
        packed = [constants[:, None] if array.ndim == 3 else array for array in self._packed]
        results = compiled(self._program)(packed)
        predicted = np.array([np.asarray(results[name])[0] for name in self.metrics], float)
        return np.log(predicted.clip(min=1e-12)) - self._measured

    def jacobian(self, z: np.ndarray) -> np.ndarray:
        here = self(z)
        nudged = np.stack([self(z + nudge) for nudge in NUDGE * np.eye(CONSTANTS)], axis=-1)
        return np.nan_to_num((nudged - here[..., None]) / NUDGE)


@dataclass(frozen=True)
class Hierarchy:
    """How the parameters, each a standard normal under its prior, move each setup's constants."""

    setup_of_row: np.ndarray
    start: np.ndarray  # z by setup and constant, before any offset
    spread: sparse.csr_array  # from parameters to (setup, constant)
    names: list[tuple[str, str, float]]  # each parameter's group, constant and deviation

    @classmethod
    def of(
        cls, setup_of_row: np.ndarray, start: np.ndarray, groups: list[dict[str, np.ndarray]]
    ) -> "Hierarchy":
        columns: dict[tuple[str, str, float], int] = {}
        entries = [
            (size, setup * CONSTANTS + at, columns.setdefault((group, name, size), len(columns)))
            for setup, own in enumerate(groups)
            for group, sizes in own.items()
            for at, (name, size) in enumerate(zip(priors.PRIORS, sizes.tolist(), strict=True))
            if size > 0
        ]
        sizes, rows, parameters = zip(*entries, strict=True)
        spread = sparse.csr_array((sizes, (rows, parameters)), shape=(start.size, len(columns)))
        return cls(setup_of_row, start, spread, list(columns))

    def with_joint_moves(self, name: str, moves: np.ndarray) -> "Hierarchy":
        """One more parameter for each setup, which moves its constants together by its row."""
        added = sparse.block_diag([sparse.coo_array(move[:, None]) for move in moves])
        names = [(str(setup), name, 1.0) for setup in range(len(moves))]
        spread = sparse.csr_array(sparse.hstack([self.spread, added]))
        return replace(self, spread=spread, names=self.names + names)

    @functools.cached_property
    def blocks(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each setup: its rows, its parameters, and its dense part of `spread`."""
        parts = self.spread.toarray().reshape(*self.start.shape, -1)
        return [
            (np.flatnonzero(self.setup_of_row == setup), own, part[:, own])
            for setup, part in enumerate(parts)
            for own in [np.flatnonzero(part.any(axis=0))]
        ]

    def by_setup(self, parameters: np.ndarray) -> np.ndarray:
        return self.start + (self.spread @ parameters).reshape(self.start.shape)

    def by_row(self, parameters: np.ndarray) -> np.ndarray:
        return self.by_setup(parameters)[self.setup_of_row]


def _gauss_newton() -> optax.GradientTransformationExtraArgs:
    def update(gradient: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        return linalg.cho_solve(linalg.cho_factor(extra["curvature"]), gradient), state

    return optax.GradientTransformationExtraArgs(optax.identity().init, update)


def _slope_and_curvature(
    hierarchy: Hierarchy, jacobian: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of `½ Σ weight × error²`, by the parameters."""
    count = len(hierarchy.names)
    slope, curvature = np.zeros(count), np.zeros((count, count))
    for rows, own, spread in hierarchy.blocks:
        used = weights[:, rows] > 0
        local = jacobian[:, rows][used]
        weighted = local.T * weights[:, rows][used]
        slope[own] += spread.T @ (weighted @ errors[:, rows][used])
        curvature[np.ix_(own, own)] += spread.T @ (weighted @ local) @ spread
    return slope, curvature


# Idle BLAS threads spin, and starve the kernel that runs between two solves.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit(
    residuals: Residuals, hierarchy: Hierarchy, weights: np.ndarray, *, fading: bool = False
) -> np.ndarray:
    """The parameters that minimise `Σ weight × |error| + ½ Σ parameter²`, from zero.

    `weights` are by metric and row; 0 leaves a row out. With `fading`, rows far off count less.
    Nothing here is random.
    """
    parameters = np.zeros(len(hierarchy.names))
    optimizer = optax.chain(_gauss_newton(), optax.clip(1.0), optax.scale(-0.9))
    state = optimizer.init(parameters)
    fade = np.array([[FADING.get(name, USUAL_FADING)] for name in residuals.metrics])
    for step in range(STEPS):
        z = hierarchy.by_row(parameters)
        errors = residuals(z)
        if step % STEPS_A_JACOBIAN == 0:
            jacobian = residuals.jacobian(z)
        # Least squares with these weights has the slope of the robust loss.
        size = np.abs(errors)
        robust = weights / np.maximum(size, HUBER_CORNER) / (1 + fading * size / fade)
        slope, curvature = _slope_and_curvature(hierarchy, jacobian, errors, np.nan_to_num(robust))
        curvature[np.diag_indices_from(curvature)] += 1
        update, state = optimizer.update(slope + parameters, state, curvature=curvature)
        parameters = parameters + np.asarray(update)
    return parameters
