"""Shell text. Whatever a user typed stays one word."""

import shlex
from collections.abc import Mapping
from typing import Any

from sweep.views.terminal.words import paragraph

_COMMENT_WIDTH = 96


class Expanded(str):
    """Our own text, in which the shell is to expand variables."""


THIS_HOST = Expanded("$THIS_HOST")
FIRST_HOST = Expanded("$FIRST_HOST")
NODE_RANK = Expanded("$NODE_RANK")
FRESH_SEED = Expanded("$(date +%s)")


def text(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _word(value: object) -> str:
    return f'"{value}"' if isinstance(value, Expanded) else shlex.quote(text(value))


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != ""


def command(
    start: list[str], options: Mapping[str, Any], environment: Mapping[str, Any] | None = None
) -> str:
    """One option a line.

    True is a bare flag. None, False and empty text leave an option out. A list follows its flag,
    and a tuple repeats the flag.
    """
    variables = (environment or {}).items()
    lines = [f"{name}={_word(value)}" for name, value in variables if _is_given(value)]
    lines.append(" ".join(map(_word, start)))
    for flag, given in options.items():
        for value in filter(_is_given, given if isinstance(given, tuple) else [given]):
            words = [] if value is True else value if isinstance(value, list) else [value]
            lines.append(" ".join([flag, *map(_word, words)]))
    return " \\\n  ".join(lines)


def comment(sentences: str) -> str:
    return "\n".join(f"# {line}" for line in paragraph(sentences, _COMMENT_WIDTH).split("\n"))


def above_one(degree: int) -> int | None:
    return degree if degree > 1 else None
