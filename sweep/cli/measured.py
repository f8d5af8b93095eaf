"""The commands about error: validate and calibrate, and compare, which asks for one."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sweep
from sweep.cli import options, process
from sweep.cli.answers import calibrated_command, keep_inputs, part_of, save, show
from sweep.cli.arguments import read_arguments
from sweep.cli.options import Format, Formatted, Maximize, Minimize, Saved, SubjectTo
from sweep.errors import SweepError
from sweep.io.outputs import POINT_FORMATS, format_of
from sweep.io.stores import is_store
from sweep.views.terminal.words import screen_width

_FILES = "Tables, or the result files of benchmark clients. Settings say what the files do not."
_VALIDATION = (*POINT_FORMATS, "HTML")


def validate(
    words: Annotated[list[str] | None, options.words("[FILE]... [NAME=VALUE]...", _FILES)] = None,
    cross_validate: Annotated[
        bool,
        typer.Option(help="Refit the shipped table without each source, model and chip."),
    ] = True,
    grid: options.Grid = None,
    out: Annotated[
        Path | None, options.out("Every row (.nc, .csv, .json), or a plot (.html).", _VALIDATION)
    ] = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Compare predictions with measurements: yours, or the shipped ones.

    \b
    sweep validate runs.csv
    sweep validate benchmark.json hardware=h200-sxm shard=tp4
    """
    from sweep.io import files
    from sweep.views.terminal.accuracy import validation_text

    paths, settings = read_arguments(words)
    keep_inputs(out, *paths, grid)
    settings |= {"grid": grid} if grid else {}
    if cross_validate and not (paths or settings):
        process.tell("Refitting takes a few minutes; --no-cross-validate skips that.")
    found = sweep.validate(paths or None, cross_validate=cross_validate and None, **settings)
    if out is not None and format_of(out, _VALIDATION) == "HTML":
        files.write_text(out.expanduser(), sweep.plot(found).to_html())
        process.tell(f"Wrote {out}")
    else:
        save(found, out)
    show(found, format, validation_text)


def compare(
    words: options.ResultWords = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Give each point's chance of really being the best, and the benchmark to run next.

    \b
    sweep compare size.nc
    sweep compare mine.nc --minimize cost --subject-to "speed >= 50"
    """
    from sweep.dataset.stores import open_result
    from sweep.views.terminal.comparison import comparison_text

    arguments = read_arguments(words)
    path = Path(arguments.file("a front, or a result of `sweep run` or `sweep size`"))
    keep_inputs(out, path)
    with open_result(path) as result:
        numbered = "point" in result.dims
        if numbered and arguments.settings.keys() - {"calibration"}:
            raise SweepError(
                "NAME=VALUE narrows only a grid. Among a list of points, choose with a limit, "
                'as in --subject-to "hardware != b200".'
            )
        goals = options.goals(maximize, minimize, subject_to, None)
        found = sweep.compare(part_of(result, path, arguments.settings), **goals)
        repeat = calibrated_command(result, path, "calibration.json")
    save(found, out)
    if out is not None and is_store(out):
        path, numbered = out, True
    show(found, format, partial(comparison_text, source=path, numbered=numbered, repeat=repeat))


def calibrate(
    words: Annotated[list[str] | None, options.words("FILE... [NAME=VALUE]...", _FILES)] = None,
    grid: options.Grid = None,
    out: Annotated[Path, options.out("The calibration file.", ["JSON"])] = Path(
        "outputs/calibration.json"
    ),
    format: Formatted = Format.TABLE,
) -> None:
    """Fit the constants of your own engines and chips to your measurements.

    A table has settings as columns, beside ttft, tpot or throughput. Any command that computes
    takes the result as calibration=FILE.

    \b
    sweep calibrate runs.csv -o calibration.json
    sweep calibrate benchmark.json hardware=h200-sxm shard=tp4 -o calibration.json
    """
    from sweep.views.terminal.accuracy import calibration_records, calibration_text

    paths, settings = read_arguments(words)
    if not paths:
        raise SweepError("no file is given. Name a table of measurements, or a client's result.")
    keep_inputs(out, *paths, grid)
    found = sweep.calibrate(paths, out=out, **settings | ({"grid": grid} if grid else {}))
    is_text = format == Format.TABLE
    process.emit(
        calibration_text(found, out, screen_width())
        if is_text
        else calibration_records(found, format)
    )
