"""What `size` was asked, checked and completed with the choices that it tries by default."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweep.errors import SweepError, quoted
from sweep.grid.axes import Axis, parse_axis
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows, grid_rows
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import SUPPLIED
from sweep.grid.units import quantity
from sweep.planning.sizing.bills import check_own_prices
from sweep.planning.sizing.limits import Limits, read_limits
from sweep.replay.configurations import COUNTS, check_traffic

MOST_CONFIGURATIONS = 5_000_000
CONFIDENCES = (0.5, 0.999)

# Of equally cheap configurations, the earlier wins. Dense models pass over the expert layouts.
USUAL_SHARDS = (
    "tp1", "tp2", "tp4", "tp8", "tp16", "pp2", "tp2-pp2", "tp4-pp2", "tp8-pp2",
    "dp4-ep4", "dp8-ep8", "dp16-ep16", "auto",
)  # fmt: skip
USUAL_CAPS = (256, 64, 1024)

_TRAFFIC = ("workload", "workload_scale", "request_rate", "prefix_hit", "lengths", *SUPPLIED)


@dataclass(frozen=True)
class Question:
    grid: Grid  # without the counts, and without `request_rate`
    limits: Limits
    confidence: float
    request_rate: float | None  # of the whole fleet, where there is no workload

    def rows(self, places: np.ndarray, replicas: np.ndarray) -> Rows:
        """Configurations as a replay takes them, each with its count of replicas."""
        rows = grid_rows(self.grid, places).with_values("replicas", replicas.astype(float).tolist())
        if self.request_rate is None:
            return rows
        return rows.with_values("request_rate", (self.request_rate / replicas).tolist())


def read_question(grid: Grid, keywords: Collection[str], confidence: object) -> Question:
    """`keywords` are the settings given beside the grid. An earlier result's counts are dropped."""
    grid.check_runnable()
    check_traffic(grid)
    check_own_prices(grid.axes)
    for name in set(COUNTS) & set(keywords):
        raise SweepError(f"{name}: size finds this itself. Leave it out, or use `replay`.")
    for name in _TRAFFIC:
        if name in grid.axes and len(grid.axes[name].values) > 1:
            raise SweepError(f"{name}: a sizing is for one traffic. Give one value, and size each.")
    grid, rate = _with_whole_rate(_with_usual_choices(grid))
    grid = replace(
        grid, axes={k: v for k, v in grid.axes.items() if k not in (*COUNTS, "request_rate")}
    )
    if grid.size > MOST_CONFIGURATIONS:
        raise SweepError(
            f"{grid.size:,} configurations are over the limit of {MOST_CONFIGURATIONS:,} for a "
            "sizing. Shorten some axes."
        )
    return Question(grid, read_limits(grid), _confidence(confidence), rate)


def _only(grid: Grid, name: str) -> Any:
    return grid.axes[name].values[0] if name in grid.axes else None


def _with_usual_choices(grid: Grid) -> Grid:
    workload = _only(grid, "workload")
    reuses = workload and workload.digest and workload.hit_rates
    routing = ["prefix", "least-loaded"] if reuses else "least-loaded"
    usual = {"shard": USUAL_SHARDS, "batch": USUAL_CAPS, "routing": routing}
    return grid.with_axes(
        {
            name: axis
            for name, values in usual.items()
            if name not in grid.given
            and isinstance(axis := parse_axis(SETTINGS[name], values, grid.records), Axis)
        }
    )


def _with_whole_rate(grid: Grid) -> tuple[Grid, float | None]:
    """`request_rate` is that of the whole fleet here. Beside a workload it becomes a scale."""
    workload, rate = _only(grid, "workload"), _only(grid, "request_rate")
    if workload is None and rate is None:
        raise SweepError(
            "there is no traffic to size for. Set workload to a request log or to a preset such "
            "as chat, or set request_rate, with input_tokens and output_tokens."
        )
    if workload is None or rate is None:
        return grid, rate
    if not workload.rate:
        raise SweepError("request_rate: the log's requests all arrive at once. Use workload_scale.")
    return grid.with_axes({"workload_scale": Axis((rate / workload.rate,), False)}), None


def _confidence(given: object) -> float:
    low, high = CONFIDENCES
    try:
        if low <= (chance := quantity(given, "1")) <= high:
            return chance
    except SweepError:
        pass
    raise SweepError(
        f"confidence: {quoted(given)} will not do. Give a chance from {low} to {high}."
    )
