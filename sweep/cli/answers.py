"""Saving and printing a list of points, as most commands end by doing."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sweep.cli import process
from sweep.cli.options import Format
from sweep.errors import SweepError
from sweep.io.outputs import is_same_file
from sweep.views.terminal.words import screen_width

if TYPE_CHECKING:
    import xarray as xr


def keep_inputs(out: Path | None, *inputs: str | Path | None) -> None:
    for given in inputs:
        if out and given and is_same_file(out, given):
            raise SweepError(f"{out} is the input too, and would be lost. Name another with -o.")


def save(points: "xr.Dataset", out: Path | None) -> None:
    from sweep.views.files import save_points

    if out is not None:
        save_points(points, out)
        process.tell(f"Wrote {out}")


def show(points: "xr.Dataset", format: Format, view: "Callable[[xr.Dataset, int], str]") -> None:
    from sweep.views.terminal.points import PointTable

    is_table = format == Format.TABLE
    if text := view(points, screen_width()) if is_table else PointTable(points).as_records(format):
        process.emit(text)
    if not points.sizes["point"]:
        raise typer.Exit(process.NO_ANSWER)  # a warning has said why
