"""The arguments and options that several commands share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sweep.errors import SweepError, quoted
from sweep.io.outputs import POINT_FORMATS, output_path


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def words(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help, show_default=False)


def out(help: str, formats: Sequence[str] = ()) -> Any:
    """With `formats`, a name that cannot be written is refused before any work."""

    def checked(path: Path | None) -> Path | None:
        if path is not None and formats:
            output_path(path, formats)
        return path

    return Option("--out", "-o", metavar="FILE", help=help, callback=checked)


def _names(help: str) -> Any:
    return Option(metavar="NAMES", help=help)


SETTINGS_HELP = "Settings: batch=1,8,64, hardware_memory=80GiB, 'batch={min=1,max=64,count=7}'."

GridWords = Annotated[
    list[str] | None,
    words("[GRID] [NAME=VALUE]...", f"A TOML grid or an earlier result. {SETTINGS_HELP}"),
]
ResultWords = Annotated[
    list[str] | None,
    words("RESULT [NAME=VALUE]...", "A stored result. Settings keep to part of it: hardware=b200."),
]
Every = Annotated[bool, Option("--all", help="Print every distinct point of the front.")]
Formatted = Annotated[
    Format,
    Option("--format", case_sensitive=False, help="csv and json hold every point and every digit."),
]
Grid = Annotated[
    Path | None,
    Option("--grid", metavar="FILE", help="A grid or result that defines records and defaults."),
]
Saved = Annotated[
    Path | None, out("Also write the points: .nc, .zarr, .csv or .json.", POINT_FORMATS)
]

Maximize = Annotated[list[str] | None, _names("Results, settings or formulas to maximise.")]
Minimize = Annotated[list[str] | None, _names("Results, settings or formulas to minimise.")]
Per = Annotated[list[str] | None, _names("One front for each value of these settings.")]
SubjectTo = Annotated[
    list[str] | None, Option(metavar="LIMIT", help='A limit such as "ttft <= 2 s". May repeat.')
]

Derived = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=FORMULA", help='A further result: "per_watt=throughput/power". May repeat.'
    ),
]

Thin = Annotated[
    float | None,
    Option(metavar="SHARE", help="0.01 keeps one point in each 1% of every objective."),
]

Workers = Annotated[int | None, Option(metavar="N", help="Compute on this many dask workers.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Compute on a dask scheduler that is running.")
]
Cluster = Annotated[
    str | None, Option(metavar="KIND", help="Start workers through a job queue, such as slurm.")
]


def derived(definitions: list[str] | None) -> dict[str, Any]:
    """The `--derived` options, as the library's keyword."""
    table = {}
    for definition in definitions or ():
        name, sign, formula = definition.partition("=")
        if not sign or name.strip() in table:
            raise SweepError(
                f"--derived: {quoted(definition)} will not do. "
                'Give each formula its own name, like "per_watt=throughput/power".'
            )
        table[name.strip()] = formula
    return {"derived": table} if table else {}


def goals(*values: list[str] | None) -> dict[str, Any]:
    """The goal options that were given, as the library's keywords."""
    from sweep.grid.goals import GOAL_KEYS, Goals

    given = {key: value for key, value in zip(GOAL_KEYS, values, strict=True) if value}
    Goals().overridden(**given)  # A slip must not wait until the sweep is over.
    return given
