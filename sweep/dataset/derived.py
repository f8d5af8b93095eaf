"""A grid's derived results: its `[derived]` table and the formulas among its goals.

They travel inside the configuration, so every kernel that computes results computes these too.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import jax
import numpy as np

from sweep.catalog.shapes import SHAPE_SETTINGS
from sweep.dataset.results import RESULTS, Result
from sweep.errors import SweepError, at, unknown
from sweep.grid import expressions
from sweep.grid.assemble import configuration
from sweep.grid.choices import Choices
from sweep.grid.columns import Column
from sweep.grid.formulas import Formula, compute, name_taken, needed_for, plain_inputs
from sweep.grid.goals import split_outside_brackets
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS, folded_key
from sweep.grid.shapes import chosen_shape
from sweep.physics.arrays import Array, on_numpy, xp
from sweep.physics.predict import priced
from sweep.physics.records.configuration import Configuration


@dataclass(frozen=True)
class DerivedResult(Result):
    inputs: tuple[str, ...] = ()  # the results and settings that it rests on, however indirectly


def _units() -> dict[str, str]:
    """The unit of every result and setting that is a number."""
    settings = {name: setting.unit for name, setting in SETTINGS.items() if setting.numeric}
    return settings | {name: result.unit for name, result in RESULTS.items() if not result.flags}


def check_input(name: str, numbers: Collection[str]) -> None:
    """Refuse a name in a formula that is not among `numbers`, with the likely cause."""
    if name in numbers:
        return
    if name in _units():
        needs = RESULTS[name].needs if name in RESULTS else ""
        cause = f"exists only with {needs}. Set that" if needs else "is not set. Give it a value"
        raise SweepError(f"{name} {cause}, or leave {name} out of the formula.")
    if name in RESULTS or name in SETTINGS:
        raise SweepError(f"{name} holds names, not numbers. Leave it out of the formula.")
    raise unknown("name", name, numbers, "A formula takes results and numeric settings.")


def grid_formulas(grid: Grid, *, strict: bool = False) -> tuple[Formula, ...]:
    """Every formula of a grid, each after those that it uses.

    Unless `strict`, an expression with unknown names is left out: a front's recorded goals may use
    variables that a user added to a dataset, and its points must still be computable.
    """
    numbers = [*_units(), *grid.derived]
    of_goals = grid.goals.formulas([*RESULTS, *SETTINGS, *grid.derived])
    usable = [
        one for one in of_goals.values() if strict or one.function or {*one.inputs} <= {*numbers}
    ]
    formulas: dict[str, Formula] = {}
    for formula in (*grid.derived.values(), *usable):
        if formula.name in (*RESULTS, *SETTINGS, *formulas):
            raise name_taken(formula.name, formula.place)
        with at(formula.place):
            for name in formula.inputs:
                check_input(name, numbers)
        formulas[formula.name] = formula
    return needed_for(formulas, formulas)


def described(
    formulas: Iterable[Formula], units: Mapping[str, str], earlier: Iterable[DerivedResult] = ()
) -> dict[str, DerivedResult]:
    """An entry like those of `RESULTS` for each formula, given in the order of `needed_for`."""
    found, units = {entry.name: entry for entry in earlier}, dict(units)
    for formula in formulas:
        results = {**RESULTS, **found}
        used = {name: results[name] for name in formula.inputs if name in results}
        inputs = (found[name].inputs if name in found else [name] for name in formula.inputs)
        units[formula.name] = expressions.unit_of(formula.text, units) if formula.text else ""
        found[formula.name] = DerivedResult(
            formula.name,
            units[formula.name],
            better="more" if _rises_as_results_improve(formula, used) else "less",
            needs_a_run=any(result.needs_a_run for result in used.values()),
            help=formula.text or f"{formula.name}, from a Python function",
            inputs=tuple(dict.fromkeys(itertools.chain.from_iterable(inputs))),
        )
    return found


def _rises_as_results_improve(formula: Formula, results: Mapping[str, Result]) -> bool:
    """Tried at one arbitrary point. It only tells a plot which way to draw a front."""
    steps = {name: 1.1 if result.better == "more" else 0.9 for name, result in results.items()}
    with on_numpy():
        pair = {
            name: (2.0 + position) * np.array([1.0, steps.get(name, 1.0)])
            for position, name in enumerate(formula.inputs)
        }
        before, after = np.broadcast_to(formula(pair), 2)
    return bool(after > before)


def derived_results(grid: Grid) -> dict[str, DerivedResult]:
    formulas = grid_formulas(grid)
    return described(formulas, _units()) if formulas else {}


def with_variables(
    grid: Grid, variables: str | Iterable[str] | None
) -> tuple[Grid, list[str] | None]:
    """The grid with every formula checked, and the names of `variables`, which may be formulas."""
    names, derived = None, dict(grid.derived)
    if variables is not None:
        many = isinstance(variables, Iterable) and not isinstance(variables, str)
        items = variables if many else [variables]
        names = [part.lower() for item in items for part in split_outside_brackets(str(item))]
        for position, text in enumerate(names):
            if not text.isidentifier() and folded_key(text) not in RESULTS:
                with at("variables"):
                    names[position] = name = expressions.variable_name(text)
                derived[name] = Formula.of(name, name, "variables")
    grid = replace(grid, derived=derived)
    grid_formulas(grid, strict=True)
    return grid, names


@dataclass(frozen=True)
class _Derivation:
    """The part of `Configuration.derived` that is compiled in. The settings are its arguments."""

    formulas: tuple[Formula, ...]
    required: tuple[str, ...]  # The others are goals, which are left out where an input is absent.

    def __call__(
        self, settings: Mapping[str, Array], config: Configuration, results: Mapping[str, Array]
    ) -> dict[str, Array]:
        found = {
            name: results.get(name, _setting_value(name, settings, config, results))
            for name in plain_inputs(self.formulas)
        }
        values = {name: xp.asarray(v, float) for name, v in found.items() if v is not None}
        numbers, computable = set(values), []
        for formula in self.formulas:
            if formula.name in self.required or numbers.issuperset(formula.inputs):
                with at(formula.place):
                    for name in formula.inputs:
                        check_input(name, numbers)
                if formula.name in results:
                    raise name_taken(formula.name, formula.place)
                numbers.add(formula.name)
                computable.append(formula)
        return compute(computable, values)


def _setting_value(
    name: str, settings: Mapping[str, Array], config: Configuration, results: Mapping[str, Array]
) -> Array | None:
    """The number that a setting stands for, be it given as "2x", as a word or not at all."""
    if name not in SETTINGS or name in SHAPE_SETTINGS:
        return settings.get(name)
    setting = SETTINGS[name]
    special = {
        "offload": results["offloaded"],
        "model_quality": config.quality.score.value,
        "model_scale": 1.0 if config.scale is None else config.scale,
    }
    if name in special:
        return special[name]
    if setting.record == "hardware":
        record: object = priced(config, config.pool).chip
    else:
        others = {"": config.traffic, "engine": config.pool.engine, "batching": config.static}
        record = others.get(setting.record, getattr(config, setting.record, None))
    value = getattr(record, setting.field if setting.record else name, None)
    return settings.get(name) if value is None else value


def derived_configuration(grid: Grid, columns: Mapping[str, Column]) -> Configuration:
    """The numbers that the physics takes for these columns, with the grid's formulas attached."""
    choices = Choices(columns, grid.records, grid.calibration)
    config = configuration(choices)
    if not (formulas := grid_formulas(grid)):
        return config
    settings = {
        name: choices.amount(name)
        for name in plain_inputs(formulas)
        if name in choices.columns and not SETTINGS[name].record
    }
    if shaped := set(SHAPE_SETTINGS).intersection(plain_inputs(formulas)):
        shape = dict(zip(SHAPE_SETTINGS, chosen_shape(choices), strict=True))
        settings |= {name: shape[name] for name in shaped}
    derivation = _Derivation(formulas, tuple(grid.derived))
    return config._replace(derived=jax.tree_util.Partial(derivation, settings))
