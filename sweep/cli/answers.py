"""What most commands do around their one function: connect to workers, save, and print."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from sweep.cli import process
from sweep.cli.options import Format
from sweep.errors import SweepError
from sweep.io.outputs import is_same_file
from sweep.io.stores import is_store
from sweep.views.terminal.words import plain, screen_width

if TYPE_CHECKING:
    import xarray as xr


@contextmanager
def computing(workers: int | None, scheduler: str | None, cluster: str | None) -> Iterator[Any]:
    from sweep.compute.allocator import keep_freed_memory
    from sweep.compute.cluster import connect
    from sweep.compute.progress import always_announcing

    keep_freed_memory()
    if cluster is not None:
        process.hide_cache_from_workers()
    with always_announcing(), connect(workers=workers, scheduler=scheduler, cluster=cluster) as one:
        yield one


def keep_inputs(out: Path | None, *inputs: str | Path | None) -> None:
    for given in inputs:
        if out and given and is_same_file(out, given):
            raise SweepError(f"{out} is the input too, and would be lost. Name another with -o.")


def next_command(points: "xr.Dataset", path: Path | None, goals: dict[str, list[str]]) -> str:
    """How to launch a point of this file, or where none can be launched, to explain one."""
    launchable = "launchable" not in points or points["launchable"].any()
    verb, name = ("launch", "export") if launchable else ("look into", "explain")
    if path is None or not is_store(path):
        return f"To {verb} a point: add -o FILE.nc, then sweep {name} FILE.nc --point N"
    flags = [
        word
        for key, values in goals.items()
        for value in values
        for word in (f"--{key.replace('_', '-')}", value)
    ]
    return plain(f"To {verb} a point: {shlex.join(['sweep', name, str(path), *flags])} --point N")


def calibrated_command(result: "xr.Dataset", path: Path, calibration: str) -> str:
    """The command that computes a stored result again with a calibration."""
    from sweep.dataset.traffic import is_replay, is_sizing

    name = "evaluate" if "point" in result.dims else "run"
    name = "size" if is_sizing(result) else "replay" if is_replay(result) else name
    out = path.with_name(f"{path.stem}-calibrated.nc")
    return shlex.join(["sweep", name, str(path), f"calibration={calibration}", "-o", str(out)])


def part_of(result: "xr.Dataset", path: Path, settings: Mapping[str, Any]) -> "xr.Dataset":
    """What the typed settings select from a stored result."""
    from sweep.dataset.selection import narrowed

    if "calibration" in settings:
        command = calibrated_command(result, path, settings["calibration"])
        raise SweepError(f"calibration: {path} is computed already. Apply it first: {command}")
    return narrowed(result, settings)


def save(points: "xr.Dataset", out: Path | None) -> None:
    from sweep.views.files import save_points

    if out is not None:
        save_points(points, out)
        process.tell(f"Wrote {out}")


def show(points: "xr.Dataset", format: Format, view: "Callable[[xr.Dataset, int], str]") -> None:
    from sweep.dataset.traffic import as_rows
    from sweep.views.terminal.points import PointTable

    if format != Format.TABLE:
        process.emit(PointTable(as_rows(points)).as_records(format))
    elif text := view(points, screen_width()):
        process.emit(text)
    if points.sizes.get("point") == 0:
        raise typer.Exit(process.NO_ANSWER)  # a warning has said why
