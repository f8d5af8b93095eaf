"""Word on standard error of what is about to be done, and of how far it has come."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

Item = TypeVar("Item")

MANY_POINTS = 10_000_000
SECONDS_BEFORE_A_BAR = 1.0
SECONDS_BETWEEN_LINES = 10.0

_always = ContextVar("always_announce", default=False)


@contextmanager
def always_announcing() -> Iterator[None]:
    """For the command line, where even a small sweep says what it will do."""
    token = _always.set(True)
    try:
        yield
    finally:
        _always.reset(token)


def is_worth_announcing(points: int) -> bool:
    return points >= MANY_POINTS or _always.get()


def announce(text: str, *, points: int | None = None) -> None:
    """Say `text`, unless it is about work of few `points`."""
    if points is None or is_worth_announcing(points):
        shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
        print(shown, file=sys.stderr, flush=True)


def progress(
    iterable: Iterable[Item],
    total: int,
    description: str,
    size: Callable[[Item], int] = lambda item: 1,
) -> Generator[Item, None, None]:
    """Pass the items through. Once they prove slow, draw a bar, or write lines to a log.

    Each item counts as `size(item)` of the `total`.
    """
    console = Console(stderr=True, force_jupyter=False)
    if console.is_interactive:
        return _with_bar(_counted(iterable, size), total, description, console)
    return _with_lines(_counted(iterable, size), total, description)


def _counted(iterable: Iterable[Item], size: Callable[[Item], int]) -> Iterator[tuple[int, Item]]:
    count = 0
    for item in iterable:
        count += size(item)
        yield count, item


def _with_bar(
    counted: Iterable[tuple[int, Item]], total: int, description: str, console: Console
) -> Generator[Item, None, None]:
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task = bar.add_task(description, total=total)
    due = time.monotonic() + SECONDS_BEFORE_A_BAR
    try:
        for count, item in counted:
            bar.update(task, completed=count)
            if count < total and time.monotonic() > due:
                bar.start()
            yield item
    finally:
        bar.stop()


def _with_lines(
    counted: Iterable[tuple[int, Item]], total: int, description: str
) -> Generator[Item, None, None]:
    due = time.monotonic() + SECONDS_BETWEEN_LINES
    for count, item in counted:
        if count < total and time.monotonic() > due:
            announce(f"{description}: {count:,} of {total:,} ({count / total:.0%})")
            due = time.monotonic() + SECONDS_BETWEEN_LINES
        yield item
