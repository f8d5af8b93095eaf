"""Objectives and constraints, as typed.

Each names a result, a setting or a derived result. An expression is its own name, in the spelling
of `expressions.variable_name`, so that whatever reads goals needs only to look names up.
"""

import itertools
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid import expressions
from sweep.grid.formulas import Formula, is_condition, needed_for, plain_inputs
from sweep.grid.settings import SETTINGS, folded_key
from sweep.grid.units import UNITS, quantity
from sweep.physics.arrays import on_numpy

Goal: TypeAlias = str | Callable[[Any], Any]
GoalArgument: TypeAlias = Goal | Iterable[Goal] | None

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
_MIRRORED = str.maketrans("<>", "><")
_CONSTRAINT = re.compile(r"([^<>=≤≥≠!]+)(<=|>=|==|!=|=<|=>|[<>=≤≥≠])([^<>=≤≥≠]+)")
_WORDS = re.compile(r"\w+([ -]\w+)*")  # a name as people type it: "chip-power", "Mean TPOT"
_BETWEEN_LIMITS = r";|\s+and\s+|,\s*(?=[^\W\d]|\()"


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
    functions: tuple[Formula, ...] = ()  # the goals that were given as Python functions

    def __post_init__(self) -> None:
        if both := set(self.maximize) & set(self.minimize):
            raise SweepError(f"{min(both)} is both maximised and minimised. Keep one of the two.")
        if len(self.objectives) > MAX_OBJECTIVES:
            raise SweepError(
                f"{len(self.objectives)} objectives are over the limit of {MAX_OBJECTIVES}. "
                "Turn some into constraints."
            )

    @property
    def aims(self) -> list[str]:
        """The objectives in words, such as "most speed"."""
        most = [f"most {name}" for name in self.maximize]
        return most + [f"least {name}" for name in self.minimize]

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
        functions = list(self.functions)
        changes: dict[str, Any] = {}
        if maximize is not None or minimize is not None:
            changes["maximize"] = _names("maximize", maximize, functions)
            changes["minimize"] = _names("minimize", minimize, functions)
        if subject_to is not None:
            changes["subject_to"] = _constraints(subject_to, functions)
        if per is not None:
            changes["per"] = _names("per", per, functions)
        return replace(self, **changes, functions=tuple(functions))

    def formulas(self, known: Collection[str]) -> dict[str, Formula]:
        """The goals that are functions or valid expressions, and not among the `known` names."""
        taken = set(map(folded_key, known))
        found = {one.name: one for one in self.functions if one.name in self.names}
        for text in self.names:
            if text.isidentifier() or folded_key(text) in taken:
                continue
            with suppress(SweepError):  # `pareto.criteria` says what is wrong with a goal.
                name = expressions.variable_name(text)
                if name not in known and expressions.names_in(name):
                    found[name] = Formula.of(name, name, quoted(text))
        return found

    def document(self) -> dict[str, list[str]]:
        return {key: list(map(str, value)) for key in GOAL_KEYS if (value := getattr(self, key))}


def goal_inputs(goals: Goals, derived: Mapping[str, Formula]) -> tuple[str, ...]:
    """The results and settings that goals name, directly or through formulas."""
    formulas = {**derived, **goals.formulas(derived)}
    direct = (name for name in goals.names if name not in formulas)
    return tuple(dict.fromkeys((*direct, *plain_inputs(needed_for(goals.names, formulas)))))


def parse_constraint(text: str) -> Constraint:
    """A limit with a formula on its right, "a <= 2 * b", becomes "a - 2 * b <= 0"."""
    match = _CONSTRAINT.fullmatch(text) if len(text) <= 2 * expressions.MAX_CHARACTERS else None
    if match is None:
        raise SweepError(
            f"{quoted(text)} is not a constraint. "
            'Write a name or a formula, a comparison and a value, like "ttft <= 2 s".'
        )
    left, sign, right = (part.strip() for part in match.groups())
    sign = _SIGNS.get(sign, sign)
    if _is_quantity(left) and not _is_quantity(right):
        left, sign, right = right, sign.translate(_MIRRORED), left
    with at(f"constraint {quoted(text)}"):
        if _holds_labels(left, sign) or _is_quantity(right) or not expressions.is_expression(right):
            value = right.strip("\"'")
        elif expressions.names_in(right):
            left, value = f"({left}) - ({right})", "0"
        else:
            with on_numpy():
                value = f"{expressions.evaluate(right, {}):.15g}"
        name = left if left.isidentifier() else expressions.variable_name(left)
    return Constraint(name, sign, value)


def _holds_labels(name: str, sign: str) -> bool:
    """Labels such as "tp4-pp2" and "Qwen/Qwen3" look like arithmetic, but are never read so."""
    setting = SETTINGS.get(name.lower())
    return name.isidentifier() and (sign in ("==", "!=") or bool(setting and not setting.numeric))


def _is_quantity(text: str) -> bool:
    for unit in UNITS:
        with suppress(SweepError):
            quantity(text, unit)
            return True
    return False


def parse_goals(table: object) -> Goals:
    if not isinstance(table, Mapping):
        raise SweepError('goals must be a table. Write [goals], then maximize = ["speed"].')
    keys = {folded_key(key).replace("mise", "mize"): value for key, value in table.items()}
    if strays := keys.keys() - set(GOAL_KEYS):
        raise unknown("key", min(strays), GOAL_KEYS)
    return Goals().overridden(**keys)


def split_outside_brackets(text: str, separator: str = ",") -> list[str]:
    """The parts of `text` between matches of a pattern. "max(a, b)" stays whole."""
    depths = [0, *itertools.accumulate((letter == "(") - (letter == ")") for letter in text)]
    cuts = [match.span() for match in re.finditer(separator, text) if depths[match.start()] <= 0]
    edges = [0, *itertools.chain.from_iterable(cuts), len(text)]
    parts = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [part for part in parts if part]


def _items(key: str, given: GoalArgument, separator: str) -> list[Goal]:
    items: list[Any] = [] if given is None else [given]
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        items = list(given)
    if strays := [item for item in items if not (isinstance(item, str) or callable(item))]:
        raise SweepError(f"{key}: {quoted(strays[0])} is not text. Give text, or a list of it.")
    return [
        part
        for item in items
        for part in ([item] if callable(item) else split_outside_brackets(item, separator))
    ]


def _names(key: str, given: GoalArgument, functions: list[Formula]) -> tuple[str, ...]:
    def name(goal: Goal) -> str:
        if callable(goal):
            return _add_function(key, goal, "objective", functions)
        if _WORDS.fullmatch(goal) or not expressions.is_expression(goal):
            return goal
        with at(key):
            return expressions.variable_name(goal)

    return tuple(dict.fromkeys(map(name, _items(key, given, ","))))


def _constraints(given: GoalArgument, functions: list[Formula]) -> tuple[Constraint, ...]:
    def constraint(goal: Goal) -> Constraint:
        if not callable(goal):
            return parse_constraint(goal)
        name = _add_function("subject_to", goal, "condition", functions)
        if not is_condition(goal):
            raise SweepError(
                "subject_to: the function returns a number, not a comparison. Return one, or "
                'name the number and limit it: derived={"g": function}, subject_to="g <= 0".'
            )
        return Constraint(name, ">=", "1")

    return tuple(map(constraint, _items("subject_to", given, _BETWEEN_LIMITS)))


def _add_function(key: str, function: Goal, usual_name: str, functions: list[Formula]) -> str:
    """Append a function to `functions` under its own name, if it has one, and return that."""
    stem = getattr(function, "__name__", "").lower()
    stem = stem if stem.isidentifier() else usual_name
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if all(name != one.name for one in functions))
    functions.append(Formula.of(name, function, key))
    return name
