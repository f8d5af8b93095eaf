"""`export`: the commands that serve a configuration, measure it, and calibrate on the result."""

from typing import Any

import xarray as xr

from sweep.catalog.engines import ENGINES
from sweep.compute.diagnosis import engine_of, reasons, value_of
from sweep.compute.what_if import outcomes, status_of
from sweep.dataset.selection import labels_of, one_configuration
from sweep.dataset.statuses import ADVICE
from sweep.errors import SweepError, quoted
from sweep.grid.grid import Grid
from sweep.grid.source import GridSource
from sweep.planning.deployment import deployment
from sweep.views.launch.script import script


def export(
    point: GridSource | xr.Dataset = None, *, engine: str | None = None, **settings: Any
) -> str:
    """Write the shell commands that serve one configuration, measure it and calibrate on that.

    Args:
        point: One point of a front, as in `front.isel(point=3)`, a result, or a grid.
        engine: The engine to write for, such as "vllm" or "sglang". By default, the point's own.
        **settings: Settings such as `model`, `hardware`, `shard` and `batch`, one value each.
            They override those of `point`.

    Returns:
        A script with a command for every server, worker and router. Its opening comments give
        the prediction, and say what is missing if the configuration is not `launchable`.

    Raises:
        SweepError: The configuration cannot run, there are no commands for its engine, or a
            setting has several values.

    Examples:
        >>> script = sweep.export(model="Qwen3-32B", hardware="h100-sxm", precision="fp8")
        >>> "vllm serve Qwen/Qwen3-32B-FP8" in script
        True
    """
    grid = one_configuration(point, settings | ({} if engine is None else {"engine": engine}))
    _check_engine(grid)
    _check_names(grid)
    (outcome,) = outcomes(grid, [{}])
    if (status := status_of(outcome)) != "ok":
        cause = "; ".join(reasons(grid, outcome)) or ADVICE[status].cause
        raise SweepError(
            f"this configuration cannot run ({status}): {cause}. "
            "`sweep explain` with the same arguments gives the nearest that can."
        )
    return script(deployment(grid, outcome))


def _check_engine(grid: Grid) -> None:
    chip, name = value_of(grid, "hardware"), engine_of(grid).name
    written = {name: engine for name, engine in ENGINES.items() if engine.commands}
    able = [name for name, engine in written.items() if engine.runs_on(chip)]
    if not able:
        raise SweepError(
            f"none of {', '.join(written)} runs on {chip.id}. "
            "Choose another point, or keep to other hardware."
        )
    if name not in able:
        raise SweepError(
            f"engine: there are no commands for {name} on {chip.id}. Choose from {', '.join(able)}."
        )


def _check_names(grid: Grid) -> None:
    """A line break in a name would end a comment, and make the rest of the name a command."""
    for name, label in labels_of(grid).items():
        if not str(label).isprintable():
            raise SweepError(f"{name}: {quoted(label)} holds a control character. Rename it.")
