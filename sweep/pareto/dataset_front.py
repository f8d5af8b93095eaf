"""The exact front of a dataset, read a block at a time."""

import math
from collections.abc import Callable, Collection
from os import PathLike

import numpy as np
import xarray as xr

from sweep.dataset.formula_variables import with_formulas
from sweep.dataset.stores import open_result
from sweep.grid.formulas import parse_derived
from sweep.grid.goals import GoalArgument, Goals, parse_goals
from sweep.grid.recorded import stored_document
from sweep.pareto.attributes import count_attributes, finished_front, group_attributes
from sweep.pareto.criteria import Criteria, check_goals, with_exact_names, with_objectives
from sweep.pareto.no_answer import no_answer, stopped_by
from sweep.pareto.quantities import encoded
from sweep.pareto.running_front import PartialFront, RunningFront, block_front
from sweep.pareto.stored import BLOCK_POINTS, Stored
from sweep.pareto.warnings import warn_of_unscored


def stored_front(
    ds: xr.Dataset | str | PathLike[str], derived: object = None, **given: GoalArgument
) -> xr.Dataset:
    """The front by the goals that `ds` recorded, with those `given` in their place."""
    dataset = open_result(ds)
    try:
        recorded = parse_goals(stored_document(dataset.attrs).get("goals", {}))
        goals = recorded.overridden(**given)
        formulas = parse_derived(derived)
        return dataset_front(with_formulas(dataset, goals, formulas), goals)
    finally:
        if dataset is not ds:
            dataset.close()


def dataset_front(dataset: xr.Dataset, goals: Goals) -> xr.Dataset:
    """The front by exactly these goals, which name variables of the dataset."""
    stored = Stored(dataset)
    quality = stored.dataset.variables.get("quality")
    scored = quality is not None and (quality.size > BLOCK_POINTS or bool(quality.notnull().any()))
    criteria, found = front_by_default_goals(
        goals, stored.names, lambda chosen: _running_front(stored, chosen), scored=scored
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
    return finished_front(front, criteria.goals, counts, why_empty)


def front_by_default_goals(
    goals: Goals,
    offered: Collection[str],
    find: Callable[[Goals], tuple[Criteria, PartialFront]],
    *,
    scored: bool,
) -> tuple[Criteria, PartialFront]:
    """`find` the front, with the default objectives if `goals` have none.

    Quality is among those only if some configuration that meets the limits has a score. That is
    known after a pass, so the front may be found twice.
    """
    criteria, found = find(with_objectives(goals, offered, scored=scored))
    if goals.objectives or found.front.size or found.miss is None:
        return criteria, found
    if stopped_by(criteria, found.miss) != "quality":
        return criteria, found
    return find(with_objectives(goals, offered, scored=False))


def _running_front(stored: Stored, goals: Goals) -> tuple[Criteria, PartialFront]:
    goals = with_exact_names(goals, stored.names)
    variables = stored.dataset.variables
    context = [name for name in ("status", "model", "memory_margin") if name in variables]
    pairs = {name: encoded(name, variables[name]) for name in (*goals.names, *context)}
    criteria = check_goals(goals, {name: quantity for name, (quantity, _) in pairs.items()})
    columns = {name: numbers for name, (_, numbers) in pairs.items()}
    running = RunningFront(criteria)
    for block in stored.blocks(columns):
        running.add(block_front(block, criteria, running.rivals))
        if running.rivals.size and "memory_margin" not in goals.names:
            columns.pop("memory_margin", None)  # Only a nearest miss needs it.
    return criteria, running.total()


def _model_names(stored: Stored, codes: Collection[int]) -> list[str]:
    if "model" not in stored.names:
        return ["some points"]
    model = encoded("model", stored.dataset.variables["model"])[0]
    return [model.shown(code) for code in codes]
