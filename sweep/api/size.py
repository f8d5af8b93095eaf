"""`size`: the cheapest deployments that serve a workload within limits, and their bills."""

from dataclasses import replace
from typing import Any

import xarray as xr

from sweep.compute.execute import check_client
from sweep.grid.goals import GoalArgument
from sweep.grid.grid import load_grid
from sweep.grid.settings import folded_key
from sweep.grid.source import GridSource
from sweep.planning.sizing.answer import sizing
from sweep.planning.sizing.question import read_question
from sweep.replay.configurations import with_new_workload


def size(
    grid: GridSource = None,
    *,
    subject_to: GoalArgument = None,
    confidence: float = 0.8,
    client: Any = None,
    **settings: Any,
) -> xr.Dataset:
    """Find how many replicas of what serve a workload within limits, and what a month costs.

    The formulas rank every configuration, and the traffic is replayed on the likeliest of each
    chip. Only what a replay confirms is returned. The limits hold over the whole log, and in each
    hour of it that has 1,000 requests or more.

    Args:
        grid: A TOML file, an earlier result or a dict. `settings` override it.
        subject_to: The limits, such as `["ttft_p99 <= 2 s", "tpot_p95 <= 50 ms"]`, unless the grid
            has them. Each of `ttft`, `tpot` and `latency` is a mean, and has `_p50`, `_p90`, `_p95`
            and `_p99`. Expressions work too, and so do limits such as `"quality >= 0.6"`.
        confidence: The chance that the limits hold, given the model's error. Steps are slowed to
            match. 0.5 takes no margin.
        client: A `dask.distributed.Client` to compute on.
        **settings: As for `run`; a list makes an axis to choose from. `workload` is a request log
            or a preset. `request_rate` is that of the whole fleet. Unless they are given, the usual
            values of `shard`, `batch` and `routing` are tried. `api_input_price` and
            `api_output_price` replace the published prices of hosted APIs.

    Returns:
        The best of each chip and model along `point`, cheapest first. Each has `replicas` at the
        peak, `hourly_replicas` along `hour`, the results of `replay`, `headroom`, and dollars as
        `monthly_fixed`, `monthly_autoscaled`, `monthly_owned` and `monthly_api`. If nothing meets
        the limits there are no points, and a warning and `attrs["no_answer"]` say why.

    Raises:
        SweepError: If a setting, the log or a limit is wrong, or no time is limited.

    Examples:
        >>> ds = sweep.size(
        ...     workload="chat",
        ...     request_rate=40,
        ...     model="Qwen3-32B",
        ...     hardware=["h100-sxm", "b200"],
        ...     shard=["tp1", "tp2"],
        ...     subject_to=["ttft_p99 <= 2 s", "tpot_p95 <= 50 ms"],
        ... )
        >>> ds.sizes["point"], bool((ds.ttft_p99 <= 2).all())
        (2, True)
    """
    check_client(client)
    loaded = load_grid(*with_new_workload(grid, settings))
    loaded = replace(loaded, goals=loaded.goals.overridden(subject_to=subject_to))
    keywords = [folded_key(key) for key, value in settings.items() if value is not None]
    return sizing(read_question(loaded, keywords, confidence), client)
