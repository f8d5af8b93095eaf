"""`pareto`: the exact front of a dataset."""

import math
from collections.abc import Callable, Collection
from os import PathLike

import numpy as np
import xarray as xr

from sweep.dataset.netcdf import open_result
from sweep.grid.goals import Goals, Names, parse_goals
from sweep.optimize.answers import answer, count_attributes, group_attributes, recorded_document
from sweep.optimize.criteria import Criteria, check_goals, spelled, with_objectives
from sweep.optimize.doubts import warn_of_unscored
from sweep.optimize.no_answer import no_answer, stopped_by
from sweep.optimize.quantities import encoded
from sweep.optimize.sifting import Findings, Tally, sift
from sweep.optimize.stored import BLOCK_POINTS, Stored


def pareto(
    ds: xr.Dataset | str | PathLike[str],
    *,
    maximize: Names = None,
    minimize: Names = None,
    subject_to: Names = None,
    per: Names = None,
) -> xr.Dataset:
    """The points of `ds` that no other beats in every objective, along the dimension `point`.

    `ds` is any Dataset or a NetCDF file, which is read a block at a time. Goals name variables or
    coordinates; `subject_to` is text such as "ttft <= 2 s" or "hardware != b200"; and `per` gives
    a front for each value of a name. Goals left out are those that the grid recorded; failing
    that, the objectives are speed, cost and, if any candidate has a score, quality.

    Ties stay. A nonzero `status`, or an objective that is not finite, never enters. An empty front
    says why in `attrs["no_answer"]`.
    """
    dataset = open_result(ds)
    try:
        recorded = parse_goals(recorded_document(dataset.attrs).get("goals", {}))
        goals = recorded.overridden(maximize, minimize, subject_to, per)
        return dataset_front(dataset, goals)
    finally:
        if dataset is not ds:
            dataset.close()


def dataset_front(dataset: xr.Dataset, goals: Goals) -> xr.Dataset:
    stored = Stored(dataset)
    quality = stored.dataset.variables.get("quality")
    scored = quality is not None and (quality.size > BLOCK_POINTS or bool(quality.notnull().any()))
    criteria, found = best_findings(
        goals, stored.names, lambda chosen: _sifted(stored, chosen), scored=scored
    )
    if found.unscored:
        warn_of_unscored(_model_names(stored, found.unscored))
    why_empty = ""
    if not found.front.size:
        why_empty = "The dataset has no points."
        if found.miss is not None:
            why_empty = no_answer(criteria, found.miss, stored.points(np.array([found.miss.place])))
    counts = count_attributes(math.prod(stored.shape), found.status_counts)
    front = stored.points(found.front.places)
    counts |= group_attributes(front, criteria.goals, stored.dataset.coords.variables)
    return answer(front, criteria.goals, counts, why_empty)


def best_findings(
    goals: Goals,
    offered: Collection[str],
    find: Callable[[Goals], tuple[Criteria, Findings]],
    *,
    scored: bool,
) -> tuple[Criteria, Findings]:
    """Quality is a default objective only while some candidate has a score."""
    criteria, found = find(with_objectives(goals, offered, scored=scored))
    if goals.objectives or found.front.size or found.miss is None:
        return criteria, found
    if stopped_by(criteria, found.miss) != "quality":
        return criteria, found
    return find(with_objectives(goals, offered, scored=False))


def _sifted(stored: Stored, goals: Goals) -> tuple[Criteria, Findings]:
    goals = spelled(goals, stored.names)
    variables = stored.dataset.variables
    context = [name for name in ("status", "model", "memory_margin") if name in variables]
    pairs = {name: encoded(name, variables[name]) for name in (*goals.names, *context)}
    criteria = check_goals(goals, {name: quantity for name, (quantity, _) in pairs.items()})
    columns = {name: numbers for name, (_, numbers) in pairs.items()}
    tally = Tally(criteria)
    for block in stored.blocks(columns):
        tally.add(sift(block, criteria, tally.rivals))
        if tally.rivals.size and "memory_margin" not in goals.names:
            columns.pop("memory_margin", None)  # It only tells the nearest miss.
    return criteria, tally.total()


def _model_names(stored: Stored, codes: Collection[int]) -> list[str]:
    if "model" not in stored.names:
        return ["some points"]
    model = encoded("model", stored.dataset.variables["model"])[0]
    return [model.shown(code) for code in codes]
