"""The values of a model's shape that a search may end on."""

import math
from dataclasses import replace

import numpy as np

from sweep.catalog.shapes import SHAPE_SETTINGS, shape_of
from sweep.grid.axes import Interval
from sweep.grid.grid import Grid
from sweep.physics.records.configuration import Pool

WIDTH_STEP = 128  # what kernels and block formats are built for


def with_shapes_as_counts(grid: Grid) -> Grid:
    """With one model, an interval of multiples of its shape becomes one of whole numbers."""
    models, intervals = grid.axes["model"].values, dict(grid.intervals)
    for name, own in zip(SHAPE_SETTINGS, shape_of(models[0]), strict=True):
        if len(models) == 1 and own and (given := intervals.get(name)) and given.relative:
            low, high = (max(end * float(own), 1.0) for end in (given.low, given.high))
            intervals[name] = Interval(low, high, relative=False, log=given.log)
    return replace(grid, intervals=intervals)


def allowed_values(grid: Grid, name: str, pool: Pool) -> tuple[int, ...]:
    """Those within the interval of `name`; empty if any whole number will do.

    `pool` holds the layout and the engine's limits of every combination of the listed values.
    """
    interval = grid.intervals[name]
    if interval.relative:
        return ()
    low, high = math.ceil(interval.low), math.floor(interval.high)
    if name == "model_kv_heads":
        heads = {int(model.numbers().heads) for model in grid.axes["model"].values}
        counts = range(low, min(high, max(heads)) + 1)
        return tuple(count for count in counts if any(each % count == 0 for each in heads))
    if name not in ("model_width", "model_ffn_width"):
        return ()
    step = WIDTH_STEP
    if name == "model_ffn_width" and np.any(pool.limits.dense_tp + pool.limits.expert_tp):
        # The engine needs whole groups of a quantised row on each chip.
        step *= math.lcm(*np.unique(pool.shard.tp * pool.shard.dp // pool.shard.ep).astype(int))
    return tuple(range(math.ceil(low / step) * step, high + 1, step))
