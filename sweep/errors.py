"""The one error and the one warning that users meet, and help with their wording."""

import difflib
import importlib
import inspect
import itertools
import os
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

_PACKAGE = f"{Path(__file__).parent}{os.sep}"


class SweepError(ValueError):
    """Bad input. The message names the place, the cause and the mend."""


class SweepWarning(UserWarning):
    """A doubt about an answer that was given all the same."""


def warn(message: str) -> None:
    """The warning names the caller's own line, however deep in the package it arises."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = itertools.takewhile(lambda file: file.startswith(_PACKAGE), files)
    warnings.warn(message, SweepWarning, stacklevel=1 + len(list(ours)))


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of any `SweepError` raised inside."""
    try:
        yield
    except SweepError as error:
        raise SweepError(f"{place}: {error}") from None


def extra_module(name: str, extra: str, need: str) -> ModuleType:
    """Import a package that only an extra installs. `need` is such as "workers need"."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise SweepError(
            f"{need} the package {name}, which is not installed. "
            f"Install sweep with its extra `{extra}`: pip install '.[{extra}]' in its folder."
        ) from None


def quoted(value: object, limit: int = 80) -> str:
    """Show a user's value in a message, escaped and cut short."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    by_folded = {option.casefold(): option for option in known}
    matches = difflib.get_close_matches(name.casefold()[:200], by_folded, n=3, cutoff=cutoff)
    return [by_folded[match] for match in matches]


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> SweepError:
    """The error for a name that is not among `known`: "did you mean", else the choices."""
    options = list(known)
    parts = [f"unknown {kind} {quoted(name)}."]
    if near := closest(name, options):
        parts.append(f"Did you mean {' or '.join(map(repr, near))}?")
    elif options and (len(options) <= 12 or not hint):
        parts.append(f"Choose from {', '.join(options)}.")
    return SweepError(" ".join([*parts, hint]).strip())


def listed(items: Iterable[str], most: int = 8) -> str:
    """Names as a sentence has them: "a, b and c", or "a, b and 5 more"."""
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
