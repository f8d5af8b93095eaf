"""Arithmetic over named numbers, such as "throughput / power".

Python's parser reads the text, and a walk over its tree computes the value. Only numbers, names,
five operators and a few functions are allowed, and nothing is ever compiled or executed.
"""

import ast
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from sweep.errors import SweepError, quoted, unknown
from sweep.physics.arrays import Array, xp

MAX_CHARACTERS = 1000
MAX_TERMS = 100  # numbers, names, operations and calls
MAX_NAME_BYTES = 240  # NetCDF allows a variable 256
_LARGEST_NUMBER = 1e38  # float32 ends just above

_SPELLINGS = str.maketrans({"×": "*", "·": "*", "÷": "/", "−": "-", "^": "**"})
_ALLOWED_TEXT = re.compile(r"[\w\s+\-*/(),.]+")


def _divide(numerator: Array, denominator: Array) -> Array:
    """A gradient squares the denominator, which overflows float32 from 1e19 and then gives 0.

    Scaling both sides by a power of two avoids that, and changes no value.
    """
    scale = xp.where(xp.abs(denominator) > 2.0**50, 2.0**-64, 1.0).astype("float32")
    return xp.divide(numerator * scale, denominator * scale)


_OPERATORS: dict[type[ast.AST], Callable[..., Array]] = {
    ast.Add: lambda a, b: xp.add(a, b),
    ast.Sub: lambda a, b: xp.subtract(a, b),
    ast.Mult: lambda a, b: xp.multiply(a, b),
    ast.Div: _divide,
    ast.Pow: lambda a, b: xp.power(a, b),
    ast.USub: lambda a: xp.negative(a),
    ast.UAdd: lambda a: a,
}
_OF_ONE = ("abs", "sqrt", "exp", "log", "log2", "log10", "floor", "ceil")
_OF_SEVERAL = {"min": "minimum", "max": "maximum"}  # with the array library's name for each
FUNCTIONS = (*_OF_SEVERAL, *_OF_ONE)

_RULES = f"Use numbers without units, names, + - * / ** and {', '.join(FUNCTIONS)}."


@functools.lru_cache(maxsize=1024)
def _tree(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise SweepError(
            f"a formula of {len(text):,} characters is over the limit of {MAX_CHARACTERS:,}. "
            "Split it into several under [derived]."
        )
    plain = " ".join(text.translate(_SPELLINGS).lower().split())
    try:
        tree = ast.parse(plain, mode="eval").body if _ALLOWED_TEXT.fullmatch(plain) else None
    except (SyntaxError, RecursionError, MemoryError):
        tree = None
    if tree is None:
        raise SweepError(f"{quoted(text)} is not a formula. {_RULES}")
    terms = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    if len(terms) > MAX_TERMS:
        raise SweepError(
            f"a formula of {len(terms):,} terms is over the limit of {MAX_TERMS}. "
            "Split it into several under [derived]."
        )
    for node in terms:
        _check(node)
    return tree


def _check(node: ast.expr) -> None:
    match node:
        case ast.Name():
            return
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            if number > _LARGEST_NUMBER:
                raise SweepError(f"a number is over the limit of {_LARGEST_NUMBER:g}. Rescale it.")
        case ast.BinOp(op=operator) | ast.UnaryOp(op=operator) if type(operator) in _OPERATORS:
            return
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in FUNCTIONS:
                raise unknown("function", name, FUNCTIONS)
            if not arguments or (len(arguments) == 1) != (name in _OF_ONE):
                wanted = "one value" if name in _OF_ONE else "two values or more"
                raise SweepError(f"{quoted(ast.unparse(node))} will not do. Give {name} {wanted}.")
        case _:
            raise SweepError(f"{quoted(ast.unparse(node))} is not allowed in a formula. {_RULES}")


def _operands(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Call():
            return node.args
    return []


def is_expression(text: str) -> bool:
    """Whether `text` is valid arithmetic. A lone name or number is."""
    try:
        _tree(text)
    except SweepError:
        return False
    return True


def names_in(text: str) -> tuple[str, ...]:
    """The names that an expression uses, in lower case. Raises `SweepError` if it is not valid."""

    def names(node: ast.expr) -> list[str]:
        if isinstance(node, ast.Name):
            return [node.id]
        return [name for operand in _operands(node) for name in names(operand)]

    return tuple(dict.fromkeys(names(_tree(text))))


def variable_name(text: str) -> str:
    """The expression in one standard spelling that can name a NetCDF variable.

    Such a name holds no slash, and starts with a letter or a digit. It parses like the original.
    """
    name = ast.unparse(_tree(text)).replace("/", "÷")
    name = name if name[0].isalnum() or name[0] == "_" else f"1 * {name}"
    if len(name.encode()) > MAX_NAME_BYTES:
        raise SweepError(f"{quoted(text)} is too long for a goal. Give it a name under [derived].")
    return name


def evaluate(text: str, values: Mapping[str, Array]) -> Array:
    def value(node: ast.expr) -> Any:
        operands = [value(operand) for operand in _operands(node)]
        match node:
            case ast.Name(id=name):
                return values[name]
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
                return _OPERATORS[type(operator)](*operands)
            case ast.Call(func=ast.Name(id=name)):
                function = getattr(xp, _OF_SEVERAL.get(name, name))
                if name in _OF_ONE:
                    return function(*operands)
                return functools.reduce(function, operands)

    return value(_tree(text))


def unit_of(text: str, units: Mapping[str, str]) -> str:
    """The unit of a sum, difference, least or greatest whose plain terms agree on one; else "".

    A product has none, since "1000 * ttft" may be meant as seconds or as milliseconds.
    """

    def found(node: ast.expr) -> set[str]:
        match node:
            case ast.Name(id=name):
                return {units[name]} - {""}
            case (
                ast.BinOp(op=ast.Add() | ast.Sub())
                | ast.UnaryOp()
                | ast.Call(func=ast.Name(id="min" | "max" | "abs"))
            ):
                return set().union(*map(found, _operands(node)))
        return set()

    candidates = found(_tree(text))
    return candidates.pop() if len(candidates) == 1 else ""
