"""Regret: how much more the deployment that we would pick really costs than the best one."""

import numpy as np
import pandas as pd

from sweep.grid.rows import Rows
from sweep.physics.arrays import on_numpy
from sweep.physics.batching.service import latency

WORKLOAD = ["source", "model", "input_tokens", "output_tokens"]
DEPLOYMENT = ["hardware", "engine", "precision", "shard"]
TARGETS = 12
"""Target speeds for a workload, evenly spaced in ratio over the middle 80% of those measured."""


def batch_sweeps(rows: Rows, source: np.ndarray, chips: np.ndarray) -> pd.DataFrame:
    """The rows that are points of a batch sweep, with their workload, deployment and price."""
    hardware = rows.values("hardware")
    frame = pd.DataFrame({
        name: rows.values(name)
        for name in ("input_tokens", "output_tokens", "engine", "precision", "shard", "batch")
    }).assign(
        source=source,
        model=[model.id for model in rows.values("model")],
        hardware=[chip.id for chip in hardware],
        price=chips * [chip.price for chip in hardware],
    )  # fmt: skip
    plain = np.equal(rows.values("batching"), "continuous") & np.equal(
        rows.values("decoding"), "plain"
    )
    if "request_rate" in rows.grid.axes:
        plain &= [not rate for rate in rows.values("request_rate")]
    return frame[plain & (frame.price > 0)]


def regrets(sweeps: pd.DataFrame, measured: pd.DataFrame, predicted: pd.DataFrame) -> np.ndarray:
    """One figure for each workload and target speed that two or more deployments reach.

    `measured` and `predicted` have the columns `tpot` and `ttft`, and a row for each measurement.
    A deployment takes part if its sweep reaches the speed both as measured and as predicted, since
    only then can both of its costs be read.
    """
    known = measured.tpot.notna() & np.isfinite(predicted.tpot)
    found: list[float] = []
    for _, workload in sweeps[known[sweeps.index]].groupby(WORKLOAD):
        deployments = [own for _, own in workload.groupby(DEPLOYMENT) if own.batch.nunique() > 1]
        if len(deployments) < 2:
            continue
        slow, fast = np.quantile(1 / measured.tpot[workload.index], [0.1, 0.9])
        speeds = np.geomspace(slow, fast, TARGETS)
        real, expected = (
            np.array([_costs_at(speeds, own, times.loc[own.index]) for own in deployments])
            for times in (measured, predicted)
        )
        reaches = np.isfinite(real) & np.isfinite(expected)
        for target in np.flatnonzero(reaches.sum(axis=0) > 1):
            costs, guesses = (each[reaches[:, target], target] for each in (real, expected))
            found.append(costs[guesses.argmin()] / costs.min() - 1)
    return np.array(found)


def _costs_at(speeds: np.ndarray, sweep: pd.DataFrame, times: pd.DataFrame) -> np.ndarray:
    """The cost of a request at each speed, read off a batch sweep; infinite beyond its reach."""
    with on_numpy():
        seconds = latency(
            times.ttft.fillna(0).values, times.tpot.values, sweep.output_tokens.values
        )
    points = pd.DataFrame({"speed": 1 / times.tpot, "cost": sweep.price * seconds / sweep.batch})
    curve = points.apply(np.log).groupby(sweep.batch).mean().sort_values("speed")
    # A batch that is both slower and dearer than another would never be run.
    cheapest = np.minimum.accumulate(curve.cost.to_numpy()[::-1])[::-1]
    return np.exp(np.interp(np.log(speeds), curve.speed, cheapest, right=np.inf))
