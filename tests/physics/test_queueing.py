"""The batching formulas against the simulator. `pytest -s` prints the median errors."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.physics.records.flags import STATUSES
from tests.physics.scenarios import draw, engines, workload
from tests.physics.simulator import Engine, Workload, capacity, simulate

KINDS = ["continuous", "disaggregated", "static-full", "static-timed"]
TARGETS = pd.Series(
    {
        "tpot": 0.05,
        "tpot_p95": 0.1,
        "throughput": 0.05,
        "ttft": 0.15,
        "ttft_p95": 0.25,
        "ttft_p99": 0.3,
    }
)
# One number describes bursts only roughly, so these are set just above what is measured.
BURSTY_TARGETS = pd.Series(
    dict(TARGETS) | {"tpot": 0.13, "tpot_p95": 0.15, "ttft": 0.17, "ttft_p99": 0.33}
)


def setups(count, batching):
    """Setups that fit in memory."""
    table = draw(count, seed=0).assign(batching=batching)
    if batching != "continuous":
        table["input_cv"] = 0.0  # the simulator gives these kinds one prefill time
    status = sweep.evaluate(table).status.values
    return table[status == 0].reset_index(drop=True)


def errors(table, measured):
    predicted = sweep.evaluate(table)
    assert (predicted.status == 0).all()
    measured = pd.DataFrame(measured)
    names = [name for name in TARGETS.index if name in predicted]
    return pd.DataFrame({name: predicted[name].values / measured[name] - 1 for name in names})


def open_errors(table, loads, requests, **traffic):
    """The load is a share of the simulator's own capacity."""
    rows, measured = [], []
    for row, engine in zip(table.itertuples(), engines(table), strict=True):
        work = workload(row)._replace(**traffic)
        most = capacity(engine, work, max(requests // 8, 20 * row.batch), seed=row.Index)
        for load in loads:
            count = max(requests * load**2, 100 * load * row.batch, 1000)
            measured.append(simulate(engine, work._replace(rate=load * most), count, row.Index))
            rows.append(table.loc[row.Index].to_dict() | {"request_rate": load * most})
    found = errors(pd.DataFrame(rows), measured)
    return found.abs().groupby(np.tile(loads, len(table)))


def check(title, absolute_errors, targets=TARGETS):
    medians, tails = absolute_errors.median(), absolute_errors.quantile(0.9)
    shown = medians.map("{:.1%}".format) + tails.map(" ({:.0%})".format)
    print(f"\n{title}: median error (90th percentile)\n{shown}")
    assert (medians <= targets[medians.columns]).all(axis=None)


@pytest.mark.parametrize("batching", KINDS)
def test_poisson_arrivals_agree_with_the_simulator(batching):
    check(batching, open_errors(setups(18, batching), [0.3, 0.85], 8000))


@pytest.mark.slow
@pytest.mark.parametrize("batching", KINDS)
def test_poisson_arrivals_agree_at_every_load(batching):
    table = setups(63, batching)
    check(f"{batching}, {len(table)} setups", open_errors(table, [0.1, 0.5, 0.8, 0.9], 30000))


@pytest.mark.slow
@pytest.mark.parametrize(("arrival_cv", "length_cv"), [(0.0, None), (2.5, 1.0)])
def test_even_and_bursty_arrivals_agree_with_the_simulator(arrival_cv, length_cv):
    traffic = {"arrival_cv": arrival_cv, "length_cv": length_cv}
    table = setups(18, "continuous")
    table = table.assign(arrival_cv=arrival_cv, input_cv=length_cv, output_cv=length_cv)
    targets = BURSTY_TARGETS if arrival_cv > 1 else TARGETS
    check(f"continuous, {traffic}", open_errors(table, [0.3, 0.7], 8000, **traffic), targets)


@pytest.mark.parametrize(("batching", "waves"), [*((kind, None) for kind in KINDS), (KINDS[0], 5)])
def test_closed_loop_agrees_with_the_simulator(batching, waves):
    """With `waves`, the clients start at once and each sends that many requests."""
    table = setups(27, batching)
    table = table.assign(burst=1 / waves) if waves else table
    measured = [
        simulate(
            engine,
            workload(row)._replace(burst=bool(waves)),
            waves * row.batch if waves else max(400, 15 * row.batch),
        )
        for row, engine in zip(table.itertuples(), engines(table), strict=True)
    ]
    found = errors(table, measured).abs()
    check(f"{batching}, closed loop, burst {bool(waves)}", found.groupby(lambda _: "full"))


def constant_engine(step, prefill=0.0):
    """Steps that do not depend on the batch, and `prefill` seconds for each 100 prompt tokens."""
    return Engine([step] * 9, [[step, step + prefill]] * 9, [step] * 9, 100, 0.0, 0.0, 0.0)


def test_simulator_gives_the_wait_of_one_server():
    # Pollaczek-Khinchine, for a service of 1 s at half load: 0.5 s. The first step is 0.1 s.
    work = Workload("continuous", 1, 100, 10, rate=0.5, spread=0.0)
    measured = simulate(constant_engine(0.1), work, 20000)
    assert measured.ttft == pytest.approx(0.5 + 0.1, rel=0.05)
    assert measured.busy == pytest.approx(0.5, rel=0.01)


def test_simulator_cuts_a_prompt_into_chunks():
    measured = simulate(constant_engine(0.1, 1.0), Workload("continuous", 1, 250, 5, spread=0), 10)
    assert (measured.ttft, measured.tpot) == pytest.approx((3 * 0.1 + 2.5, 0.1))


def test_simulator_waits_for_a_batch_to_fill_or_for_the_tick():
    work = Workload("static-full", 8, 100, 1, rate=2.0, spread=0.0, interval=0.25)
    assert simulate(constant_engine(1e-6), work, 8000).ttft == pytest.approx(7 / 4, rel=0.03)
    timed = simulate(constant_engine(1e-6), work._replace(batching="static-timed"), 8000)
    assert (timed.ttft, timed.ttft_p95) == pytest.approx((0.125, 0.2375), rel=0.03)


def test_a_rate_beyond_the_simulated_capacity_is_overloaded():
    table = setups(18, "continuous")
    pairs = zip(table.itertuples(), engines(table), strict=True)
    most = np.array([capacity(engine, workload(row), 1500) for row, engine in pairs])
    assert (sweep.evaluate(table.assign(request_rate=0.85 * most)).status == 0).all()
    beyond = sweep.evaluate(table.assign(request_rate=1.15 * most))
    assert (beyond.status == STATUSES.index("overloaded")).all()
    assert beyond.ttft.isnull().all()
