"""Goals, checked against what a dataset or a grid has, and ready to apply to arrays."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweep.dataset.derived import check_input
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid.expressions import is_expression, names_in, variable_name
from sweep.grid.goals import COMPARISONS, Constraint, Goals
from sweep.grid.settings import SETTINGS, folded_key
from sweep.grid.units import multiple
from sweep.grid.values import MODEL_SETTINGS, Records, label, parse_value
from sweep.pareto.quantities import MULTIPLE, Quantity

NEED_A_SCORE = ("quality", "task_success", "task_time")

_ABSENT = -1.0  # the code of a valid label that no point has


@dataclass(frozen=True)
class Limit:
    """A constraint with its value turned into a number."""

    constraint: Constraint
    bound: float  # in the quantity's unit; for a flag or a label, its code

    @property
    def name(self) -> str:
        return self.constraint.name

    def holds(self, values: Any) -> Any:
        """The bound is rounded as the values were, so float32's 0.1 is "<= 0.1". NaN fails."""
        bound = self.bound
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                bound = values.dtype.type(bound)
        compared = COMPARISONS[self.constraint.comparison](values, bound)
        return compared & (values == values) if self.constraint.comparison == "!=" else compared


@dataclass(frozen=True)
class Criteria:
    """Goals whose names, units and labels have all been checked."""

    goals: Goals  # with every name spelled as the dataset spells it
    limits: tuple[Limit, ...]
    quantities: Mapping[str, Quantity]  # those that the goals name

    @property
    def scope(self) -> tuple[Limit, ...]:
        """The limits on settings. They rule configurations out before any is computed."""
        return tuple(limit for limit in self.limits if limit.name in SETTINGS)

    @property
    def scored(self) -> tuple[str, ...]:
        """The objectives and limits that are NaN for a model without a quality score."""
        names = dict.fromkeys((*self.signs, *(limit.name for limit in self.limits)))
        return tuple(n for n in names if {n, *self.quantities[n].inputs} & set(NEED_A_SCORE))

    @property
    def signs(self) -> dict[str, float]:
        """By objective: the factor that turns it into something to minimise."""
        return dict.fromkeys(self.goals.maximize, -1.0) | dict.fromkeys(self.goals.minimize, 1.0)


def with_objectives(goals: Goals, offered: Collection[str], *, scored: bool) -> Goals:
    """Goals with no objective get speed, cost and, if some model is `scored`, quality."""
    if goals.objectives:
        return goals
    if not {"speed", "cost"} <= set(offered):
        raise SweepError(
            "no objective is given, and the dataset lacks speed or cost. "
            "Name a variable to maximize or to minimize."
        )
    quality = ("quality",) if scored and "quality" in offered else ()
    return replace(goals, maximize=("speed", *quality), minimize=("cost",))


def with_exact_names(goals: Goals, offered: Collection[str]) -> Goals:
    """The goals with each name as `offered` has it. A name that it lacks is refused."""

    def names(key: str) -> tuple[str, ...]:
        with at(key):
            return tuple(dict.fromkeys(_offered_name(one, offered) for one in getattr(goals, key)))

    with at("subject_to"):
        limits = [replace(one, name=_offered_name(one.name, offered)) for one in goals.subject_to]
    return Goals(names("maximize"), names("minimize"), tuple(limits), names("per"), goals.functions)


def _check_inputs(names: Iterable[str], offered: Collection[str]) -> None:
    """Say why a formula was not computed. Settings have values even where a grid gives none."""
    flags = [name for name, result in RESULTS.items() if result.flags]
    numbers = [name for name in offered if name not in (*flags, *SETTINGS)]
    numbers += [name for name, setting in SETTINGS.items() if setting.numeric]
    for name in names:
        check_input(name, numbers)


def _offered_name(name: str, offered: Collection[str]) -> str:
    key = folded_key(name)
    alike = (known for known in offered if folded_key(known) == key)
    if found := name if name in offered else next(alike, None):
        return found
    if key not in (*RESULTS, *SETTINGS) and not re.fullmatch(r"\w+( \w+)*", name):
        wanted = variable_name(name)
        for known in filter(is_expression, offered):
            if variable_name(known) == wanted:
                return known
        _check_inputs(names_in(name), offered)
        raise SweepError(f"{quoted(name)} uses no result or setting that is here. Name some.")
    if key in RESULTS:
        mend = RESULTS[key].how_to_get if RESULTS[key].needs else "Add it to variables"
        raise SweepError(f"{key} is not among these results. {mend}, and run the grid again.")
    if key in SETTINGS:
        raise SweepError(f"{key} is not set here. Give it values in the grid, or drop this goal.")
    raise unknown("name", name, offered, "A goal names a result, such as cost, or a setting.")


def check_goals(goals: Goals, quantities: Mapping[str, Quantity]) -> Criteria:
    """Refuse a goal that `quantities` cannot serve, and convert each limit to their units."""
    goals = with_exact_names(goals, quantities)
    for name in goals.objectives:
        if quantities[name].codes:
            raise SweepError(
                f"{name} holds names, so it has no best value. "
                f'Use per = "{name}" for a front for each, or a constraint with == or !=.'
            )
    limits = tuple(Limit(one, _bound(one, quantities[one.name])) for one in goals.subject_to)
    return Criteria(goals, limits, {name: quantities[name] for name in goals.names})


def _bound(constraint: Constraint, quantity: Quantity) -> float:
    if not quantity.codes and quantity.unit != MULTIPLE:
        # Fifteen digits undo the binary noise of a unit: 9 ms is 0.009, not 0.009000000000000001.
        return float(f"{constraint.limit(quantity.unit):.15g}")
    with at(f"constraint {quoted(str(constraint))}"):
        if quantity.codes:
            return _code(constraint, quantity)
        if (factor := multiple(constraint.value)) is None:
            raise SweepError(f'{quantity.name} holds multiples. Write the value like "1.5x".')
        return factor


def _code(constraint: Constraint, quantity: Quantity) -> float:
    """The code of the label that a constraint names, in any spelling that a grid takes."""
    name, typed, codes = quantity.name, constraint.value, quantity.codes
    if constraint.comparison not in ("==", "!="):
        raise SweepError(f"{name} holds names, which have no order. Compare with == or !=.")
    alike = {folded_key(word): code for word, code in codes.items()} | dict(codes)
    for spelling in (typed, folded_key(typed)):
        if spelling in alike:
            return alike[spelling]
    if name not in SETTINGS:
        if typed.isdecimal() and int(typed) in codes.values():
            return int(typed)
        raise unknown(name, typed, codes)
    # Dropping the owner from a model's id keeps a constraint from starting a download.
    local = typed.rpartition("/")[2] if name in MODEL_SETTINGS else typed
    if folded_key(local) in alike:
        return alike[folded_key(local)]
    try:
        canonical = label(parse_value(SETTINGS[name], local, Records()))
    except SweepError:
        raise unknown(name, typed, codes, "Give a value that the grid has.") from None
    return codes.get(canonical if isinstance(canonical, str) else f"{canonical:.12g}", _ABSENT)
