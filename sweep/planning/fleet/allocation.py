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
    """Matrices with a column for each offer."""

    def __init__(self, offers: Sequence[ReplicaOption], owned: Mapping[str, float]) -> None:
        self.limited = [chip for chip, count in owned.items() if np.isfinite(count)]
        self.counts = np.array([owned[chip] for chip in self.limited], float)
        self.use = np.array([[one.chips.get(chip, 0) for one in offers] for chip in self.limited])
        self.use = self.use.reshape(len(self.limited), len(offers))
        tiers = dict.fromkeys(offer.tier for offer in offers)
        shares = np.array([[one.share * (one.tier == tier) for one in offers] for tier in tiers])
        # In replicas of the largest kind, so that the solver's tolerance is a sliver of one.
        self.wanted = 1 / shares.max(axis=1)
        self.serves = shares * self.wanted[:, None]
        dollars = np.array([offer.dollars for offer in offers])
        chips = np.array([sum(offer.chips.values()) for offer in offers])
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


def cheapest(offers: Sequence[ReplicaOption], owned: Mapping[str, float]) -> np.ndarray | None:
    """The replicas of each offer; None if the chips are too few. Chips not named are unlimited."""
    problem = _Problem(offers, owned)
    rows = [
        LinearConstraint(problem.serves, lb=problem.wanted),
        LinearConstraint(problem.use, ub=problem.counts),
    ]
    replicas = _solve(problem.costs, rows, np.ones(len(offers)))
    return None if replicas is None else replicas.astype(np.int64)


def fewest_more_chips(
    offers: Sequence[ReplicaOption], owned: Mapping[str, float]
) -> dict[str, int]:
    problem = _Problem(offers, owned)
    kinds = len(problem.limited)
    rows = [
        LinearConstraint(np.pad(problem.serves, ((0, 0), (0, kinds))), lb=problem.wanted),
        LinearConstraint(np.hstack([problem.use, -np.eye(kinds)]), ub=problem.counts),
    ]
    costs = np.concatenate([np.zeros(len(offers)), np.ones(kinds)])
    solution = _solve(costs, rows, np.ones(len(costs)))
    assert solution is not None  # with enough chips, any offer serves its tier
    extra = zip(problem.limited, solution[len(offers) :], strict=True)
    return {chip: int(count) for chip, count in extra if count}


def largest_share(offers: Sequence[ReplicaOption], owned: Mapping[str, float]) -> float:
    """Of every tier's demand at once, that the chips can serve."""
    problem = _Problem(offers, owned)
    rows = [
        LinearConstraint(np.hstack([problem.serves, -problem.wanted[:, None]]), lb=0),
        LinearConstraint(np.pad(problem.use, ((0, 0), (0, 1))), ub=problem.counts),
    ]
    costs = np.append(np.zeros(len(offers)), -1)
    solution = _solve(costs, rows, costs + 1)
    return 0.0 if solution is None else float(solution[-1])
