"""The commands about one configuration: explain and export."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import sweep
from sweep.cli import options, process
from sweep.cli.arguments import read_arguments
from sweep.cli.options import Format, Formatted, Maximize, Minimize, Per, SubjectTo
from sweep.errors import SweepError

if TYPE_CHECKING:
    import xarray as xr

Words = Annotated[
    list[str] | None,
    options.words("[FILE] [NAME=VALUE]...", "A front, a result or a grid. Settings override it."),
]
Point = Annotated[
    int | None,
    typer.Option(metavar="N", help="A number from the front's table."),
]


def explain(
    words: Words = None,
    point: Point = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    per: Per = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Show where one configuration's time and memory go.

    \b
    sweep explain model=Qwen3-32B hardware=h100-sxm batch=32
    sweep explain mine.nc --point 0
    """
    from sweep.views.terminal.explanation import explanation_records

    arguments = read_arguments(words)
    goals = options.goals(maximize, minimize, subject_to, per)
    source = _source(arguments.optional_file(), point, goals)
    found = sweep.explain(grid=source, **arguments.settings)
    process.emit(str(found) if format == Format.TABLE else explanation_records(found, format))


def export(
    words: Words = None,
    point: Point = None,
    engine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as sglang. By default, the point's own."),
    ] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    per: Per = None,
) -> None:
    """Print the commands that serve and measure one configuration.

    \b
    sweep export size.nc --point 0
    sweep export model=Qwen3-32B hardware=h100-sxm precision=fp8 batch=32
    """
    arguments = read_arguments(words)
    goals = options.goals(maximize, minimize, subject_to, per)
    source = _source(arguments.optional_file(), point, goals)
    process.emit(
        sweep.export(source, **arguments.settings | ({"engine": engine} if engine else {}))
    )


def _source(
    path: str | None, number: int | None, goals: dict[str, Any]
) -> "str | xr.Dataset | None":
    """Points and replays keep their numbers. A grid's result takes those of its front."""
    from sweep.dataset.selection import numbered_point
    from sweep.dataset.stores import open_result
    from sweep.dataset.traffic import as_points, is_replay

    if number is None:
        if goals:
            raise SweepError("goals only number the points of a front. Add --point N.")
        return path
    if path is None:
        raise SweepError("--point needs a file. Name a front, or a result of `sweep run`.")
    with open_result(path) as result:
        listed = ("point" in result.dims or is_replay(result)) and not goals
        points = as_points(result) if listed else sweep.pareto(result, **goals)
        return numbered_point(points, number).load()
