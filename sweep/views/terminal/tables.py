"""Columns of text, fitted to a width without cutting a number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sweep.views.terminal.words import plain

_SHORTEST_LABEL = 12
_SHORTEST_HEADER = 6
_SHORTEST_PROSE = 24


@dataclass(frozen=True)
class Column:
    header: str  # a second line holds the unit
    cells: Sequence[str]
    numeric: bool = False
    optional: bool = False  # left out of a narrow table, the last first
    prose: bool = False  # wraps
    shortens: bool = False  # loses its middle in a narrow table

    @property
    def width(self) -> int:
        return max(map(cell_len, [*self.header.split("\n"), *self.cells]))

    @property
    def least_width(self) -> int:
        return min(self.width, _SHORTEST_PROSE) if self.prose else self.width


def table(columns: Sequence[Column], width: int) -> str:
    safe = [replace(column, cells=list(map(plain, column.cells))) for column in columns]
    fitted = _fitted(safe, width)
    gap = 2 if _needs(fitted, 2) <= width else 1
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap - 1, 0, 0))
    for column in fitted:
        grid.add_column(
            Text(column.header),
            justify="right" if column.numeric else "left",
            no_wrap=not column.prose,
            overflow="fold",
        )
    for row in zip(*(column.cells for column in fitted), strict=True):
        grid.add_row(*map(Text, row))
    console = Console(width=max(width, _needs(fitted, gap)), color_system=None, force_jupyter=False)
    lines = console.render_lines(grid, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def _needs(columns: Sequence[Column], gap: int) -> int:
    return sum(column.least_width + gap for column in columns) - gap


def _fitted(columns: list[Column], width: int) -> list[Column]:
    for column in columns[::-1]:
        if column.optional and _needs(columns, 1) > width:
            columns = [other for other in columns if other is not column]
    for at, column in enumerate(columns):
        if column.shortens and (excess := _needs(columns, 1) - width) > 0:
            length = max(column.width - excess, _SHORTEST_LABEL)
            cells = [_shortened(cell, length) for cell in column.cells]
            if len(set(cells)) == len(set(column.cells)):
                columns[at] = replace(column, cells=cells)
    for at, column in sorted(enumerate(columns), key=lambda pair: -len(pair[1].header)):
        length = max(_SHORTEST_HEADER, *map(cell_len, column.cells or [""]))
        is_loose = not column.numeric and "\n" not in column.header and len(column.header) > length
        if is_loose and _needs(columns, 1) > width:
            columns[at] = replace(column, header=f"{column.header[: length - 1]}…")
    return columns


def _shortened(label: str, length: int) -> str:
    tail = length // 3
    return label if len(label) <= length else f"{label[: length - tail - 1]}…{label[-tail:]}"
