"""The commands that show what ships with sweep, or what a log holds: list, init and workload."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import sweep
from sweep.cli import process
from sweep.cli.options import Format, Formatted
from sweep.errors import SweepError, unknown
from sweep.io import files
from sweep.views.terminal.words import screen_width

GRIDS = Path("grids")


class Topic(StrEnum):
    MODELS = "models"
    HARDWARE = "hardware"
    WORKLOADS = "workloads"
    SETTINGS = "settings"
    RESULTS = "results"
    BENCHMARKS = "benchmarks"
    GRIDS = "grids"


def show(
    topic: Annotated[
        str | None, typer.Argument(metavar="[TOPIC]", help=", ".join(Topic), show_default=False)
    ] = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Show the catalogue, the settings and the results."""
    from sweep.views.terminal.listings import LISTINGS, overview

    if topic is None:
        if format != Format.TABLE:
            raise SweepError(f"--format {format} needs a topic. Choose from {', '.join(Topic)}.")
        process.emit(overview(screen_width()))
        return
    name = topic.lower().replace("chips", "hardware")
    if not (listing := LISTINGS.get(name) or LISTINGS.get(f"{name}s")):
        raise unknown("topic", topic, LISTINGS)
    process.emit(listing().text(screen_width()) if format == "table" else listing().records(format))


def workload(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Request logs, or presets.")],
    format: Formatted = Format.TABLE,
) -> None:
    """Say what a request log holds: its rate, peak, lengths and reuse.

    A log is CSV, JSON lines, Parquet or Excel, with a row for each request: arrival (seconds, or a
    date and time), input_tokens and output_tokens, and perhaps session and cached_tokens. Usual
    names such as timestamp and prompt_tokens are read too. `sweep list workloads` has the presets.
    """
    from sweep.views.terminal.listings import workloads
    from sweep.views.terminal.workloads import workloads_text

    logging.getLogger("sweep").setLevel(logging.WARNING)  # the summary is this command's output
    found = [sweep.workload(log) for log in logs]
    is_text = format == Format.TABLE
    process.emit(
        workloads_text(found, screen_width()) if is_text else workloads(found).records(format)
    )


def init(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Left out, lists the grids.", show_default=False),
    ] = None,
) -> None:
    """Write a shipped grid to grids/NAME.toml."""
    from sweep.grid.source import shipped_grids

    if name is None:
        show(Topic.GRIDS)
        return
    stem = Path(name).name.lower().removesuffix(".toml")
    if stem not in shipped_grids():
        raise unknown("grid", name, shipped_grids())
    path, text = GRIDS / f"{stem}.toml", files.read_text(shipped_grids()[stem])
    if not (path.exists() or path.is_symlink()):
        files.write_text(path, text)
        process.emit(f"Wrote {path}. {_next_step(path, text)}")
    elif files.read_text(path) == text:
        process.emit(f"{path} is here already. {_next_step(path, text)}")
    else:
        raise SweepError(f"{path} exists, and differs. Move it away to get the shipped one.")


def _next_step(path: Path, text: str) -> str:
    """A shipped grid names its command in a comment."""
    commands = (line.lstrip("# ") for line in text.splitlines() if line.startswith("#"))
    own = (
        line[line.index("sweep ") :] for line in commands if "sweep " in line and path.name in line
    )
    return f"Next: {next(own, f'sweep run {path}').strip('`. ')}"
