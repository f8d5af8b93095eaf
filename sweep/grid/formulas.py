"""Derived results: named formulas over results, settings and each other."""

import graphlib
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sweep.errors import SweepError, at, listed, quoted
from sweep.grid import expressions
from sweep.grid.settings import SETTINGS, folded_key
from sweep.physics.arrays import Array

MAX_FORMULAS = 64
_NAME = re.compile(r"[a-z]\w{0,63}", re.ASCII)


@dataclass(frozen=True)
class Formula:
    """One derived result, defined by an expression or by a Python function."""

    name: str
    text: str  # the expression; empty for a function
    inputs: tuple[str, ...]
    place: str = field(default="", compare=False, repr=False)  # where it was given, for errors
    function: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)
    # Nothing tells whether two functions compute the same, so none may reuse another's compiled
    # kernel or resume its run.
    identity: str = ""

    @classmethod
    def of(cls, name: str, definition: object, place: str = "") -> "Formula":
        with at(place or name):
            if callable(definition):
                inputs = _trace(definition)[0]
                return cls(name, "", inputs, place or name, definition, uuid.uuid4().hex)
            if isinstance(definition, bool) or not isinstance(definition, str | int | float):
                raise SweepError(
                    f'{quoted(definition)} is not a formula. Write it like "throughput / power".'
                )
            text = str(definition).strip()
            return cls(name, text, expressions.names_in(text), place or name)

    def __call__(self, values: Mapping[str, Array]) -> Array:
        if self.function is None:
            return expressions.evaluate(self.text, values)
        import jax.numpy as jnp

        function = self.function

        def of_one_configuration(*numbers: Array) -> Array:
            given = dict(zip(self.inputs, numbers, strict=True))
            return jnp.asarray(function(_Figures(given.__getitem__)), float)

        return jnp.vectorize(of_one_configuration)(*(values[name] for name in self.inputs))


class _Figures:
    """What a Python formula receives: each result and setting, as an item or as an attribute."""

    def __init__(self, look_up: Callable[[str], Array]) -> None:
        self._look_up = look_up

    def __getitem__(self, name: str) -> Array:
        return self._look_up(folded_key(name))

    __getattr__ = __getitem__
    __iter__ = None  # Otherwise Python would iterate over it without end, by index.


def _trace(function: Callable[[Any], Any]) -> tuple[tuple[str, ...], bool]:
    """The names that a function reads, and whether it returns a truth value."""
    import jax
    import jax.numpy as jnp

    read: dict[str, Array] = {}

    def call(number: Array) -> Array:
        return jnp.asarray(function(_Figures(lambda name: read.setdefault(name, number))))

    try:
        result = jax.eval_shape(call, 1.0)
    except (TypeError, ValueError) as error:
        raise SweepError(
            f"JAX cannot trace the function ({str(error).splitlines()[0]}). Give one like "
            'lambda r: r["cost"] * r["latency"], with jax.numpy in place of NumPy, math and if.'
        ) from None
    if result.shape != ():
        raise SweepError("the function returns several numbers. Return one for a configuration.")
    return tuple(read), result.dtype == bool


def is_condition(function: Callable[[Any], Any]) -> bool:
    return _trace(function)[1]


def parse_derived(
    table: object, place: Callable[[str], str] = "derived: {}".format
) -> dict[str, Formula]:
    """A `[derived]` table, or None. `place` tells where a key was given, for errors."""
    table = {} if table is None else table
    if not isinstance(table, Mapping):
        raise SweepError(
            f"derived: {quoted(table)} is not a table. "
            'Give each formula a name: tokens_per_joule = "throughput / power".'
        )
    if len(table) > MAX_FORMULAS:
        raise SweepError(
            f"derived: {len(table):,} formulas are over the limit of {MAX_FORMULAS}. Give fewer."
        )
    formulas = {}
    for key, definition in table.items():
        name, where = folded_key(key), place(str(key))
        if not _NAME.fullmatch(name):
            raise SweepError(
                f"{where}: this will not do as a name. "
                "Use up to 64 letters, digits and underscores, starting with a letter."
            )
        if name in (*SETTINGS, "point") or name in formulas:
            raise name_taken(name, where)
        formulas[name] = Formula.of(name, definition, where)
    return formulas


def name_taken(name: str, place: str) -> SweepError:
    return SweepError(f"{place}: the name {name} is taken. Give the formula another.")


def needed_for(names: Iterable[str], formulas: Mapping[str, Formula]) -> tuple[Formula, ...]:
    """The formulas among `names` and those that they use, each after all of its inputs."""
    uses: dict[str, list[str]] = {}
    waiting = [name for name in names if name in formulas][::-1]
    while waiting:
        if (name := waiting.pop()) not in uses:
            uses[name] = [one for one in formulas[name].inputs if one in formulas]
            waiting += uses[name]
    try:
        return tuple(formulas[name] for name in graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        circle = error.args[1][:-1]
        raise SweepError(
            f"{formulas[circle[0]].place}: the definition of {listed(circle)} goes in a circle. "
            "Write it in results and settings."
        ) from None


def plain_inputs(formulas: Iterable[Formula]) -> tuple[str, ...]:
    """The inputs of some formulas that none of them defines."""
    by_name = {formula.name: formula for formula in formulas}
    used = (name for formula in by_name.values() for name in formula.inputs)
    return tuple(dict.fromkeys(name for name in used if name not in by_name))


def compute(formulas: Iterable[Formula], values: Mapping[str, Array]) -> dict[str, Array]:
    """The value of each formula, given in the order of `needed_for`."""
    derived: dict[str, Array] = {}
    for formula in formulas:
        derived[formula.name] = formula({**values, **derived})
    return derived


def storable(formulas: Mapping[str, Formula]) -> dict[str, str]:
    """The `[derived]` table to record. Python functions, and what uses them, have no text."""
    return {
        name: formula.text
        for name, formula in formulas.items()
        if all(one.function is None for one in needed_for([name], formulas))
    }
