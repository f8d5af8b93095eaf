"""The results that points might really have: predictions, moved by draws of the error model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweep.calibration import error_model
from sweep.catalog.fits import shipped_fit
from sweep.compute.points import row_configuration
from sweep.grid.rows import Rows

DRAWS = 4000

MOVES_WITH = {
    "tpot": ("tpot", 1),
    "speed": ("tpot", -1),
    "task_tokens_in_deadline": ("tpot", -1),
    "ttft": ("ttft", 1),
    "latency": ("latency", 1),
    "task_time": ("latency", 1),
    "cost": ("occupancy", 1),
    "energy": ("occupancy", 1),
    "task_cost": ("occupancy", 1),
    "throughput": ("occupancy", -1),
    "headroom": ("step", -1),
    # A fleet costs what it costs. The risk is that it proves too small.
    **dict.fromkeys(("monthly_fixed", "monthly_autoscaled", "monthly_owned"), ("step", 0)),
}
"""For each result: the time whose error it follows, and the power of that. A percentile follows its
mean. `occupancy` is the replica's time that a request is charged, and `step` has no queue in it."""


def rule_for(name: str) -> tuple[str, int] | None:
    mean, _, level = name.rpartition("_p")
    return MOVES_WITH.get(mean if level.isdecimal() else name)


def _first_alike(points: pd.DataFrame, predicted: Mapping[str, np.ndarray]) -> np.ndarray:
    """Points that differ only in a setting without effect are one deployment, with one error."""
    keys = pd.concat([points[["engine", "chip", "model"]], pd.DataFrame(dict(predicted))], axis=1)
    _, first, group = np.unique(
        pd.util.hash_pandas_object(keys, index=False), return_index=True, return_inverse=True
    )
    return first[group]


def true_over_predicted(
    rows: Rows, predicted: Mapping[str, np.ndarray], paced: np.ndarray
) -> dict[str, np.ndarray]:
    """By draw and point, the factor for each time of `MOVES_WITH`.

    `predicted` are the rows' unmasked results. Where a point is `paced` by arrivals, its throughput
    is that of the arrivals, however fast the replica is.
    """
    calibration, points = rows.grid.calibration, error_model.features(rows)
    named = (rows.values(name) for name in ("engine", "hardware", "model"))
    narrowing = np.array(list(map(calibration.narrowing, *named)))
    first_token = shipped_fit(points.engine.mode()[0]).first_token
    mean, matrix = error_model.posterior(points, calibration)
    matrix = matrix + error_model.unexpected(points, calibration)
    in_tpot, in_ttft = error_model.draws(matrix, first_token.correlation, DRAWS)
    twin = _first_alike(points, predicted)
    in_tpot, in_ttft = (in_tpot + mean)[:, twin], in_ttft[:, twin]

    size = predicted["uncertainty"] / narrowing
    magnified = row_configuration(rows).errors.saturation * predicted["load"].clip(max=1) ** 2
    of_a_step = np.sqrt(size**2 - (magnified / narrowing) ** 2)
    tpot = np.exp(size * in_tpot)
    ttft = np.exp(first_token.uncertainty(size) * in_ttft)
    waiting = predicted["ttft"] / predicted["latency"]
    latency = waiting * ttft + (1 - waiting) * tpot
    return {
        "tpot": tpot,
        "ttft": ttft,
        "latency": latency,
        "occupancy": np.where(paced, 1.0, latency),
        "step": np.exp(of_a_step * in_tpot),
    }
