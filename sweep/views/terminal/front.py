"""A front on one screen: a spread of its points, a plot, and what became of the rest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep.errors import listed
from sweep.grid.goals import Goals, parse_goals
from sweep.grid.recorded import stored_document
from sweep.pareto.no_answer import GROUPS_ATTRIBUTE
from sweep.physics.records.flags import STATUSES
from sweep.views.terminal.points import PointTable, distinct_rows, setting_text
from sweep.views.terminal.scatter import scatter
from sweep.views.terminal.words import counted, paragraph, paragraphs, screen

ROWS = 8
MOST_GROUPS = 40

_LEAST_TO_PLOT = 3
_ALIKE = 0.05  # points this near in every objective are shown as one


def front_text(
    front: xr.Dataset, width: int, closing: Sequence[str] = (), every: bool = False
) -> str:
    """A spread of points, or `every` distinct one. `closing` lines are commands, never wrapped."""
    points, goals = PointTable(front), goals_of(front)
    if points.frame.empty:
        return paragraph(counts_note(front), width)
    if every:
        shown = distinct_rows(points.frame, points.telling(goals))
    else:
        shown = chosen_rows(points.frame, goals)
    opening = [front.attrs.get("title", ""), summary(points.frame, shown, goals)]
    notes = [_groups_note(front), counts_note(front), *points.notes(shown)]
    if (hidden := len(points.frame) - len(shown)) and every:
        notes.insert(0, f"Left out: {counted(hidden, 'point')} with every result the same as in a "
                        "row above. --format csv gives them all.")  # fmt: skip
    elif hidden:
        closing = ["Every point: add --all.", *closing]
    if len(joined := " ".join(closing)) <= width:
        closing = [joined] * bool(closing)
    # One of each direction first, so that the default objectives give cost against speed.
    aims = [*goals.maximize[:1], *goals.minimize, *goals.maximize[1:]]
    return screen(
        paragraphs([*opening, points.shared_settings()], width),
        points.table(shown, goals, width),
        plot(points, aims, goals.per, width),
        "\n".join(filter(None, [paragraphs(notes, width), *closing])),
    )


def goals_of(front: xr.Dataset) -> Goals:
    return parse_goals(stored_document(front.attrs).get("goals", {}))


def summary(frame: pd.DataFrame, shown: pd.DataFrame, goals: Goals) -> str:
    text = f"Front of {listed(goals.aims)}"
    if goals.subject_to:
        text += f", with {listed(map(str, goals.subject_to))}"
    if goals.per:
        text += f", per {listed(goals.per)}"
    part = f"{len(shown)} of " * (len(shown) < len(frame))
    return f"{text}: {part}{counted(len(frame), 'point')}."


def _groups_note(front: xr.Dataset) -> str:
    empty = front.attrs.get(GROUPS_ATTRIBUTE)
    return f"No point for {empty}. Give a group as settings to see why." if empty else ""


def counts_note(front: xr.Dataset) -> str:
    attrs = front.attrs
    if "configurations" not in attrs:
        return ""
    total, skipped = int(attrs["configurations"]), int(attrs.get("skipped", 0))
    text = counted(total, "configuration")
    if skipped:
        text += f": {int(attrs['evaluated']):,} evaluated, {skipped:,} skipped"
    counts = zip(STATUSES, np.ravel(attrs.get("status_counts", [])).tolist(), strict=False)
    faults = {reason: count for reason, count in counts if count and reason != "ok"}
    if not faults:
        return f"{text}."
    reasons = (
        f"{count:,} {reason}" for reason, count in sorted(faults.items(), key=lambda kv: -kv[1])
    )
    return f"{text}; {sum(faults.values()):,} cannot run: {', '.join(reasons)}."


def _numeric(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in frame and pd.api.types.is_numeric_dtype(frame[name])]


def chosen_rows(frame: pd.DataFrame, goals: Goals, count: int = ROWS) -> pd.DataFrame:
    objectives = _numeric(frame, goals.objectives)
    if not objectives:
        return frame.head(count)
    distinct = distinct_rows(frame, [*goals.per, *objectives])
    groups = [distinct]
    if goals.per:
        groups = [rows for _, rows in distinct.groupby(list(goals.per), sort=False, dropna=False)]
    groups = groups[:MOST_GROUPS]
    each = max(count // len(groups), 2)
    order = "speed" if "speed" in objectives else objectives[0]
    chosen = [
        _differing(rows, objectives, goals, each).sort_values(order)
        for rows in (_from_cheapest(group, objectives, each) for group in groups)
    ]
    return pd.concat(chosen)


def _differing(rows: pd.DataFrame, objectives: list[str], goals: Goals, count: int) -> pd.DataFrame:
    """A spread of the rows, less those that are nearly the same as one chosen before them."""
    chosen = rows.iloc[spread(_merits(rows, objectives, goals), count)]
    values = chosen[objectives].to_numpy(float)
    alike = np.isclose(values[:, None], values, rtol=_ALIKE, atol=0).all(axis=-1)
    # The best in each objective always stays.
    is_best = (_merits(chosen, objectives, goals) == 1).any(axis=1)
    return chosen[is_best | ~np.tril(alike, -1).any(axis=1)]


def _from_cheapest(rows: pd.DataFrame, objectives: list[str], count: int) -> pd.DataFrame:
    """Start at the cheapest point, where that leaves enough rows and the best of every aim."""
    if not {"speed", "cost"} <= set(objectives):
        return rows
    kept = rows[rows["speed"] >= rows["speed"][rows["cost"].idxmin()]]
    others = [name for name in objectives if name not in ("speed", "cost")]
    whole = (
        kept[others].agg(["min", "max"]).equals(rows[others].agg(["min", "max"]))
        if others
        else True
    )
    return kept if whole and len(kept) >= count else rows


def _merits(rows: pd.DataFrame, objectives: list[str], goals: Goals) -> np.ndarray:
    """Each objective from 0 at its worst to 1 at its best, by ratios where it can be."""
    values = rows[objectives].to_numpy(float, copy=True)
    positive = (values > 0).all(axis=0)
    values[:, positive] = np.log(values[:, positive])
    values *= [1 if name in goals.maximize else -1 for name in objectives]
    span = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(span > 0, span, 1)


def spread(merits: np.ndarray, count: int) -> list[int]:
    """The best in each objective, then always the point farthest from those chosen."""
    overall = merits.sum(axis=1)
    chosen = list(dict.fromkeys(int(np.lexsort([overall, one])[-1]) for one in merits.T))
    while len(chosen) < min(count, len(merits)):
        distance = np.min([np.linalg.norm(merits - merits[at], axis=1) for at in chosen], axis=0)
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return chosen


def plot(points: PointTable, aims: Sequence[str], per: Sequence[str], width: int) -> str:
    frame = points.frame
    names = _numeric(frame, aims)
    if len(names) < 2 or len(frame.drop_duplicates(names[:2])) < _LEAST_TO_PLOT:
        return ""
    x, y = map(points.series, names[:2])
    keys = per or [name for name in ("model", "hardware") if name in points.varying][:1]
    groups = [
        "/".join(map(setting_text, keys, values))
        for values in frame[list(keys)].itertuples(index=False)
    ]
    return scatter(x, y, groups or [""] * len(frame), width)
