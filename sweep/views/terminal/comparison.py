"""Points with their chances, the likeliest first, and the benchmark to run next."""

import shlex
from pathlib import Path

import xarray as xr

from sweep.dataset.labels import POINT
from sweep.dataset.provenance import is_set
from sweep.dataset.traffic import without_details
from sweep.errors import listed
from sweep.grid.goals import parse_goals
from sweep.grid.recorded import stored_document
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import figure, percent
from sweep.pareto.comparison import MEASURE_NEXT
from sweep.views.terminal.points import PointTable, distinct_rows, setting_column, setting_text
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import counted, paragraph, paragraphs, plain, screen

MOST_ROWS = 20
SETTLED = 0.95
_AFTERWARDS = "Then apply the calibration, and compare the new file:"
_LEGEND = (
    "Feasible is the chance that a point really runs and meets the limits, and best that it also "
    "beats all others that do. The objective lies between low and high four times in five."
)


def comparison_text(
    found: xr.Dataset, width: int, source: Path, *, numbered: bool, repeat: str
) -> str:
    """`source` is the file that `export` is to read; it holds these very points if `numbered`.

    `repeat` is the command that computes the points again with the benchmark's calibration.
    """
    points = PointTable(without_details(found))
    goals = parse_goals(stored_document(found.attrs)["goals"])
    # Points that are one deployment split its chance, so they share a row.
    alike = points.frame.groupby(points.telling(goals), dropna=False)
    frame = points.frame.assign(chance_best=alike["chance_best"].transform("sum"))
    frame, group = distinct_rows(frame, points.telling(goals)), alike.ngroup()
    following = frame[group[frame.index] == group[int(found.attrs[MEASURE_NEXT])]].iloc[0]
    frame = frame.sort_values(["chance_best", "chance_feasible"], ascending=False)
    shown = frame[frame.index.isin([*frame.index[:MOST_ROWS], following.name])]

    columns = [Column("#", list(map(str, shown[POINT])), numeric=True)]
    columns += [setting_column(name, shown) for name in points.varying]
    for name in dict.fromkeys([*goals.names[::-1], "low", "high"]):
        if name in shown and name not in points.settings and shown[name].dtype.kind in "iuf":
            header = f"{name}\n{points.unit(name)}".strip()
            columns.append(Column(header, list(map(figure, shown[name])), numeric=True))
    for name in ("feasible", "best"):
        columns.append(Column(name, list(map(percent, shown[f"chance_{name}"])), numeric=True))

    verb = "highest" if goals.maximize else "lowest"
    limits = f", with {listed(map(str, goals.subject_to))}" if goals.subject_to else ""
    notes = [_LEGEND]
    if len(shown) < len(frame):
        notes.insert(0, f"The likeliest {len(shown)}. --format csv gives them all.")
    if len(frame) < len(points.frame):
        notes.append("Points with every result the same count as one.")
    choice = ["--point", str(following[POINT])]
    if not numbered:
        axes = [name for name in SETTINGS if name in found.coords and found[name].ndim]
        names = [name for name in axes if is_set(following[name])]
        choice = [f"{name}={setting_text(name, following[name])}" for name in names]
    command = plain(shlex.join(["sweep", "export", str(source), *choice]))
    return screen(
        paragraph(
            f"The {verb} {goals.objectives[0]}{limits}, of {counted(len(frame), 'point')}.", width
        ),
        paragraph(points.shared_settings(), width),
        table(columns, width),
        paragraphs(notes, width),
        f"{paragraph(_verdict(frame.iloc[0], following[POINT]), width)}\n  {command}\n"
        f"{paragraph(_AFTERWARDS, width)}\n  {plain(repeat)}",
    )


def _verdict(leader: "dict[str, float]", following: int) -> str:
    chance = f"Point {leader[POINT]} is the best with a chance of {percent(leader['chance_best'])}."
    if leader["chance_best"] == 0:
        chance = "No point has a chance of meeting the limits."
    purpose = "confirm that" if leader["chance_best"] >= SETTLED else "settle most"
    return (
        f"{chance} A benchmark of point {following} would {purpose}. This prints the commands that "
        "serve it, measure it and calibrate on the result:"
    )
