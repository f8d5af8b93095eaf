"""Whole numbers of replicas: the cheapest that serve every tier with the chips at hand."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from sweep.errors import SweepError, warn

SECONDS_TO_SOLVE = 30
_TIE_BREAK = 1e-6  # of the dearest replica, for each chip: at an equal price, fewer chips win


class ReplicaOption(NamedTuple):
    """A kind of replica for one tier."""

    tier: str
    place: int  # in the tier's grid
    share: float  # of the tier's demand that one replica can serve
    dollars: float  # an hour
    chips: Mapping[str, float]


class _Problem:
    """The integer programme: what each option serves, uses and costs, one column for each."""

    def __init__(self, options: Sequence[ReplicaOption], owned: Mapping[str, float]) -> None:
        self.limited = [chip for chip, count in owned.items() if np.isfinite(count)]
        self.counts = np.array([owned[chip] for chip in self.limited], float)
        self.use = np.array([[one.chips.get(chip, 0) for one in options] for chip in self.limited])
        self.use = self.use.reshape(len(self.limited), len(options))
        tiers = dict.fromkeys(option.tier for option in options)
        shares = np.array([[one.share * (one.tier == tier) for one in options] for tier in tiers])
        # In replicas of the largest kind, so that the solver's tolerance is a sliver of one.
        self.wanted = 1 / shares.max(axis=1)
        self.serves = shares * self.wanted[:, None]
        dollars = np.array([option.dollars for option in options])
        chips = np.array([sum(option.chips.values()) for option in options])
        self.costs = dollars / (dollars.max() or 1) + _TIE_BREAK * chips / chips.max()


def _solve(
    costs: np.ndarray, rows: Sequence[LinearConstraint], whole: np.ndarray
) -> np.ndarray | None:
    result = milp(
        # The solver stops within 1e-6 of the best, which must not hide the tie-break.
        1e3 * costs,
        constraints=[row for row in rows if row.A.size],
        integrality=whole,
        bounds=Bounds(0, np.inf),
        options={"mip_rel_gap": 1e-9, "time_limit": SECONDS_TO_SOLVE},
    )
    if result.status == 1 and result.x is None:
        raise SweepError(f"no plan was found in {SECONDS_TO_SOLVE} s. Give fewer chips or tiers.")
    if result.status == 1:
        warn(f"the solver ran out of time. A plan up to {result.mip_gap:.2%} better may exist.")
    return None if result.x is None else np.where(whole, np.round(result.x), result.x)


def cheapest(options: Sequence[ReplicaOption], owned: Mapping[str, float]) -> np.ndarray | None:
    """The replicas of each option; None if the chips are too few. Chips not named are unlimited."""
    problem = _Problem(options, owned)
    rows = [
        LinearConstraint(problem.serves, lb=problem.wanted),
        LinearConstraint(problem.use, ub=problem.counts),
    ]
    replicas = _solve(problem.costs, rows, np.ones(len(options)))
    return None if replicas is None else replicas.astype(np.int64)


def fewest_more_chips(
    options: Sequence[ReplicaOption], owned: Mapping[str, float]
) -> dict[str, int]:
    """The fewest chips to add, by kind, so that every tier can be served."""
    problem = _Problem(options, owned)
    kinds = len(problem.limited)
    rows = [
        LinearConstraint(np.pad(problem.serves, ((0, 0), (0, kinds))), lb=problem.wanted),
        LinearConstraint(np.hstack([problem.use, -np.eye(kinds)]), ub=problem.counts),
    ]
    costs = np.concatenate([np.zeros(len(options)), np.ones(kinds)])
    solution = _solve(costs, rows, np.ones(len(costs)))
    assert solution is not None  # with enough chips, any option serves its tier
    extra = zip(problem.limited, solution[len(options) :], strict=True)
    return {chip: int(count) for chip, count in extra if count}


def largest_share(options: Sequence[ReplicaOption], owned: Mapping[str, float]) -> float:
    """The largest share of its demand that the owned chips can give every tier at once."""
    problem = _Problem(options, owned)
    rows = [
        LinearConstraint(np.hstack([problem.serves, -problem.wanted[:, None]]), lb=0),
        LinearConstraint(np.pad(problem.use, ((0, 0), (0, 1))), ub=problem.counts),
    ]
    costs = np.append(np.zeros(len(options)), -1)
    solution = _solve(costs, rows, costs + 1)
    return 0.0 if solution is None else float(solution[-1])
