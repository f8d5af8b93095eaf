"""`replay`: serve traffic request by request, on every configuration of a grid."""

from dataclasses import replace
from typing import Any

import xarray as xr

from sweep.compute.execute import check_client
from sweep.grid.goals import GoalArgument
from sweep.grid.source import GridSource
from sweep.replay.configurations import read_configurations
from sweep.replay.job import ReplayJob
from sweep.replay.summary import request_limits


def replay(
    grid: GridSource = None,
    *,
    subject_to: GoalArgument = None,
    requests: bool = False,
    client: Any = None,
    **settings: Any,
) -> xr.Dataset:
    """Serve a request log on every configuration, with a scheduler like vLLM's and SGLang's.

    It gives the tails that formulas only estimate. Step times are those of `run`, so one
    calibration serves both. The same call always gives the same answer.

    Args:
        grid: A TOML file, an earlier result or a dict. `settings` override it. A list of points,
            such as a front, is replayed point by point.
        subject_to: Limits on `ttft`, `tpot`, `latency` or `speed`, such as `"ttft <= 2 s"`.
            `goodput` is the share of requests that meet them all.
        requests: Whether to add `request_ttft` and `request_latency` along `request`, in order of
            arrival.
        client: A `dask.distributed.Client` to compute on.
        **settings: As for `run`; a list makes an axis. `workload` is the log. Without one, seeded
            requests are drawn from a preset or from the lengths, at `request_rate` on each
            replica; with no rate either, `batch` users each send one request after another.
            `batch` is the cap, 256 unless given. `replicas` share the traffic by `routing`.

    Returns:
        A dataset over the grid's axes. `ttft`, `tpot` and `latency` are means, and each also has
        `_p50`, `_p90`, `_p95` and `_p99`. Beside them are `throughput` (of one replica), `cost`,
        `cache_hit`, `preemptions` and `goodput`. All are NaN where `status` is not `ok`.

    Raises:
        SweepError: If a setting, the log or a limit is wrong, or the grid is too large.

    Examples:
        >>> log = {"arrival": [0.0, 0.1, 9.0], "input_tokens": [900] * 3, "output_tokens": [80] * 3}
        >>> ds = sweep.replay(
        ...     workload=log, model="Qwen3-32B", hardware="h100-sxm", replicas=[1, 2], requests=True
        ... )
        >>> ds.request_ttft.dims
        ('replicas', 'request')
        >>> bool(ds.latency.sel(replicas=2) < ds.latency.sel(replicas=1))
        True
    """
    check_client(client)
    rows, listed = read_configurations(grid, settings)
    limits = request_limits(rows.grid.goals, subject_to)
    recorded = replace(rows.grid, goals=replace(rows.grid.goals, subject_to=limits))
    return ReplayJob(replace(rows, grid=recorded), listed, limits, bool(requests)).dataset(client)
