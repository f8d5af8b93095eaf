"""What most commands do around their one function: connect to workers, save, and print."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from sweep.cli import process
from sweep.cli.options import Format
from sweep.errors import SweepError
from sweep.io.outputs import is_same_file
from sweep.views.terminal.words import screen_width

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
