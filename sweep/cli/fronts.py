"""The commands that compute configurations and print points: run, search, pareto and so on."""

from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sweep
from sweep.cli import options, process
from sweep.cli.answers import computing, keep_inputs, next_command, part_of, save, show
from sweep.cli.arguments import read_arguments
from sweep.cli.options import Format, Formatted, Maximize, Minimize, Per, Saved, SubjectTo
from sweep.io.outputs import STORES
from sweep.views.terminal.words import plain

if TYPE_CHECKING:
    import xarray as xr

OUTPUTS = Path("outputs")


class Method(StrEnum):
    GRID = "grid"
    GRADIENT = "gradient"


def run(
    words: options.GridWords = None,
    out: Annotated[
        Path | None,
        options.out("A .nc file or a .zarr store. By default, outputs/GRID.nc.", STORES),
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Store only these results.")
    ] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    per: Per = None,
    derived: options.Derived = None,
    format: Formatted = Format.TABLE,
    every: options.Every = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    cluster: options.Cluster = None,
) -> None:
    """Sweep a grid to NetCDF or Zarr, and print its front.

    `sweep list settings` shows the names, and `sweep list grids` the worked grids.

    \b
    sweep run model=Qwen3-32B hardware=h100-sxm,b200 batch=1,8,64 -o mine.nc
    sweep run model=Qwen3-32B hardware=all batch=8,64 --minimize cost --subject-to "speed >= 50"
    """
    arguments = read_arguments(words)
    grid, goals = arguments.optional_file(), options.goals(maximize, minimize, subject_to, per)
    path = out or OUTPUTS / f"{Path(grid or 'sweep').stem}.nc"
    keep_inputs(path, grid)
    settings = arguments.settings | options.derived(derived)
    source = _with_goals(grid, settings, goals) if goals else grid
    with computing(workers, scheduler, cluster) as client:
        result = sweep.run(source, out=path, variables=variables or None, client=client, **settings)
    with result:
        process.tell(f"Wrote {path}")
        if goals or _can_meet_goals(result):
            _show_front(sweep.pareto(result), format, every, path)
        else:
            process.tell("No front: its goals are not among the variables. Name others for it.")


def search(
    words: options.GridWords = None,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="gradient also takes {min,max} intervals.")
    ] = Method.GRID,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    per: Per = None,
    derived: options.Derived = None,
    thin: options.Thin = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
    every: options.Every = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    cluster: options.Cluster = None,
) -> None:
    """Find a grid's front without storing the grid.

    \b
    sweep init my-machine && sweep search grids/my-machine.toml hardware=rtx-4090
    sweep init chip-design && sweep search grids/chip-design.toml --method gradient
    """
    arguments = read_arguments(words)
    grid, keywords = arguments.optional_file(), options.goals(maximize, minimize, subject_to, per)
    keep_inputs(out, grid)
    keywords |= (
        arguments.settings | options.derived(derived) | {"method": method.value, "thin": thin}
    )
    with computing(workers, scheduler, cluster) as client:
        front = sweep.search(grid, out=out, client=client, **keywords)
    _show_front(front, format, every, out)


def pareto(
    words: options.ResultWords = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    per: Per = None,
    derived: options.Derived = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
    every: options.Every = False,
) -> None:
    """Print the front of a result.

    \b
    sweep pareto mine.nc --minimize cost --subject-to "speed >= 50" --per hardware
    """
    from sweep.dataset.stores import open_result

    arguments = read_arguments(words)
    path = Path(arguments.file("a result of `sweep run`"))
    goals = options.goals(maximize, minimize, subject_to, per)
    keep_inputs(out, path)
    with open_result(path) as result:
        part = part_of(result, path, arguments.settings)
        front = sweep.pareto(part, **goals, **options.derived(derived))
        # Export takes a list of points as it stands, so new numbers hold only in a new file.
        renumbered = bool(arguments.settings or derived) or "point" in result.dims
    save(front, out)
    source = (out, {}) if out or renumbered else (path, goals)
    _show_front(front, format, every, *source)


def evaluate(
    words: Annotated[
        list[str] | None,
        options.words(
            "TABLE [NAME=VALUE]...",
            "A CSV file with settings as columns, or a front. Settings hold for every row.",
        ),
    ] = None,
    grid: options.Grid = None,
    derived: options.Derived = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Compute one result for each row of a table."""
    from sweep.views.terminal.points import PointTable

    arguments = read_arguments(words)
    table = arguments.file("a CSV file, or use `sweep explain` for one configuration")
    keep_inputs(out, table, grid)
    result = sweep.evaluate(table, grid=grid, **arguments.settings, **options.derived(derived))
    save(result, out)
    show(result, format, lambda points, width: PointTable(points).text(width))


def report(
    words: options.ResultWords = None,
    out: Annotated[Path | None, options.out("By default, beside the result, as .html.")] = None,
    derived: options.Derived = None,
) -> None:
    """Write one offline HTML page that explores a result."""
    from sweep.dataset.stores import open_result

    arguments = read_arguments(words)
    path = Path(arguments.file("a result of `sweep run`"))
    with open_result(path) as result:
        page = out or path.with_suffix(".html")
        keep_inputs(page, path)
        part = part_of(result, path, arguments.settings) if arguments.settings else path
        written = sweep.report(part, page, **options.derived(derived))
    process.emit(plain(f"Wrote {written}"))


def _show_front(
    front: "xr.Dataset",
    format: Format,
    every: bool,
    stored: Path | None,
    goals: dict[str, list[str]] | None = None,
) -> None:
    """With `goals`, the file `stored` gives this front under these numbers."""
    from sweep.views.terminal.front import front_text

    closing = [next_command(front, stored, goals or {})] * ("model" in front.variables)
    show(front, format, partial(front_text, closing=closing, every=every))


def _with_goals(path: str | None, settings: dict[str, Any], typed: dict[str, Any]) -> Any:
    """The grid with these goals, so that the result records them and `--point N` needs none."""
    from sweep.grid.grid import load_grid
    from sweep.grid.settings import folded_key
    from sweep.grid.source import read_source
    from sweep.pareto.criteria import check_goals
    from sweep.pareto.quantities import grid_quantities

    source = read_source(path)
    grid = load_grid(source, settings)
    grid.check_runnable()
    grid = replace(grid, goals=grid.goals.overridden(**typed))
    goals = check_goals(grid.goals, grid_quantities(grid)).goals
    rest = {key: value for key, value in source.document.items() if folded_key(key) != "goals"}
    return replace(source, document=rest | {"goals": goals.document()})


def _can_meet_goals(result: "xr.Dataset") -> bool:
    from sweep.dataset.results import RESULTS
    from sweep.grid.grid import load_grid

    grid = load_grid(result)
    wanted = {*grid.goals.names, *(grid.goals.objectives or ("speed", "cost"))}
    for formula in grid.goals.formulas(list(map(str, result.variables))).values():
        wanted.update(formula.inputs)
    return all(name in result for name in wanted & {*RESULTS, *grid.derived})
