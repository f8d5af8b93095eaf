"""The commands whose grids have several parts: compose and plan."""

from typing import Annotated

import sweep
from sweep.cli import options
from sweep.cli.answers import keep_inputs, save, show
from sweep.cli.arguments import read_arguments
from sweep.cli.options import Format, Formatted, Maximize, Minimize, Saved, SubjectTo, Thin

_METAVAR = "GRID [NAME=VALUE]..."
_ROLES = "A grid with [roles.NAME] tables. batch=8 holds for every role, planner_batch=8 for one."
_TIERS = "A grid with [tiers.NAME] tables. batch=8 holds for every tier, fast_batch=8 for one."


def compose(
    words: Annotated[list[str] | None, options.words(_METAVAR, _ROLES)] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    subject_to: SubjectTo = None,
    thin: Thin = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Find the front of a task that several models share."""
    from sweep.views.terminal.parts import composed_text

    arguments = read_arguments(words, of_parts=True)
    grid = arguments.file("a grid with roles; `sweep init council` writes one")
    keep_inputs(out, grid)
    goals = options.goals(maximize, minimize, subject_to, None)
    front = sweep.compose(grid, thin=thin, **goals, **arguments.settings)
    save(front, out)
    show(front, format, composed_text)


def plan(
    words: Annotated[list[str] | None, options.words(_METAVAR, _TIERS)] = None,
    subject_to: SubjectTo = None,
    out: Saved = None,
    format: Formatted = Format.TABLE,
) -> None:
    """Find the cheapest fleet for several tiers of demand."""
    from sweep.views.terminal.parts import fleet_text

    arguments = read_arguments(words, of_parts=True)
    grid = arguments.file("a grid with tiers; `sweep init fleet` writes one")
    keep_inputs(out, grid)
    fleet = sweep.plan(grid, subject_to=subject_to or None, **arguments.settings)
    save(fleet, out)
    show(fleet, format, fleet_text)
