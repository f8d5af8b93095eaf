"""Objectives and constraints. A constraint is parsed as text, and never evaluated as code."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid.settings import folded_key
from sweep.grid.units import MAX_TEXT, quantity

GoalArgument: TypeAlias = str | Iterable[str] | None

MAX_OBJECTIVES = 5
GOAL_KEYS = ("maximize", "minimize", "subject_to", "per")

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_SIGNS = {"≤": "<=", "≥": ">=", "≠": "!=", "=<": "<=", "=>": ">=", "=": "=="}
_CONSTRAINT = re.compile(r"([^\W\d]\w*)\s*(<=|>=|==|!=|=<|=>|[<>=≤≥≠])\s*([^<>=≤≥≠]+)")


@dataclass(frozen=True)
class Constraint:
    name: str
    comparison: str  # a key of COMPARISONS
    value: str  # as typed: a label, or a number with its unit

    def __str__(self) -> str:
        return f"{self.name} {self.comparison} {self.value}"

    def limit(self, unit: str) -> float:
        """The value as a number of `unit`."""
        with at(f"constraint {quoted(str(self))}"):
            return quantity(self.value, unit)


@dataclass(frozen=True)
class Goals:
    maximize: tuple[str, ...] = ()
    minimize: tuple[str, ...] = ()
    subject_to: tuple[Constraint, ...] = ()
    per: tuple[str, ...] = ()

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.maximize + self.minimize

    @property
    def names(self) -> tuple[str, ...]:
        limited = (constraint.name for constraint in self.subject_to)
        return tuple(dict.fromkeys((*self.objectives, *limited, *self.per)))

    def overridden(
        self,
        maximize: GoalArgument = None,
        minimize: GoalArgument = None,
        subject_to: GoalArgument = None,
        per: GoalArgument = None,
    ) -> "Goals":
        """Given objectives replace all of these; given constraints or groups replace their own."""
        goals = self
        if maximize is not None or minimize is not None:
            goals = replace(
                goals, maximize=_names("maximize", maximize), minimize=_names("minimize", minimize)
            )
        if subject_to is not None:
            texts = _texts("subject_to", subject_to, separator=r";|\s+and\s+|,\s*(?=[^\W\d])")
            goals = replace(goals, subject_to=tuple(map(parse_constraint, texts)))
        if per is not None:
            goals = replace(goals, per=_names("per", per))
        if both := set(goals.maximize) & set(goals.minimize):
            raise SweepError(f"{min(both)} is both maximised and minimised. Keep one of the two.")
        if len(goals.objectives) > MAX_OBJECTIVES:
            raise SweepError(
                f"{len(goals.objectives)} objectives are over the limit of {MAX_OBJECTIVES}. "
                "Turn some into constraints."
            )
        return goals

    def document(self) -> dict[str, list[str]]:
        return {key: list(map(str, value)) for key in GOAL_KEYS if (value := getattr(self, key))}


def parse_constraint(text: str) -> Constraint:
    match = _CONSTRAINT.fullmatch(text.strip()) if len(text) <= MAX_TEXT else None
    if match is None:
        raise SweepError(
            f"{quoted(text)} is not a constraint. "
            'Write a name, a comparison and a value, like "ttft <= 2 s".'
        )
    name, sign, value = match.groups()
    return Constraint(name, _SIGNS.get(sign, sign), value.strip().strip("\"'"))


def parse_goals(table: object) -> Goals:
    if not isinstance(table, Mapping):
        raise SweepError('goals must be a table. Write [goals], then maximize = ["speed"].')
    keys = {folded_key(key).replace("mise", "mize"): value for key, value in table.items()}
    if strays := keys.keys() - set(GOAL_KEYS):
        raise unknown("key", min(strays), GOAL_KEYS)
    return Goals().overridden(**keys)


def _texts(key: str, given: GoalArgument, separator: str) -> list[str]:
    listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    items = [] if given is None else list(given) if listed else [given]
    if strays := [item for item in items if not isinstance(item, str)]:
        raise SweepError(f"{key}: {quoted(strays[0])} is not text. Give text, or a list of it.")
    parts = (part.strip() for item in items for part in re.split(separator, str(item)))
    return [part for part in parts if part]


def _names(key: str, given: GoalArgument) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_texts(key, given, separator=",")))
