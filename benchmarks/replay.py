"""A replay's speed beside aisimulate, a sizing's beside the main job, and error on real runs."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import sweep
from benchmarks.figures import Figure, main, timed
from benchmarks.peer_env import AISIMULATE, peer_version, run_peer

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
MOONCAKE = DATA / "traces" / "mooncake_conversation.jsonl"
MODEL = {"model": "Llama-3.3-70B-Instruct", "precision": "fp8"}
LIMITS = ("ttft_p99 <= 2 s", "tpot_p95 <= 50 ms")
AS_THE_PEER = {"model": "Llama-3.1-8B", "hardware": "h200-sxm", "shard": "tp1"}


class Usage(NamedTuple):
    wall: float
    cpu: float
    memory: float


def days(count: int, requests_a_day: int) -> pd.DataFrame:
    """Heavy tails, a load that varies sixfold over a day, and by 15% from minute to minute."""
    random, minutes, size = np.random.default_rng(0), 1440 * count, count * requests_a_day
    load = 1 + 0.7 * np.sin((np.arange(minutes) / 1440 - 1 / 3) * 2 * np.pi)
    load *= random.lognormal(0, 0.15, minutes)
    minute = random.choice(minutes, size, p=load / load.sum())
    columns = {
        "arrival": np.sort(60 * (minute + random.random(size))).round(3),
        "input_tokens": random.lognormal(6.8, 0.9, size).clip(8, 30_000).astype(int),
        "output_tokens": random.lognormal(5.2, 0.8, size).clip(1, 4000).astype(int),
    }
    return pd.DataFrame(columns)


def command(arguments: list[str], folder: str) -> Usage:
    start, line = time.perf_counter(), [sys.executable, "-m", "sweep", *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"XDG_CACHE_HOME": str(Path(folder, arguments[0]))}
    process = subprocess.Popen(line, cwd=folder, env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, memory)


def sizing_a_day():
    """It comes first, since a child's peak memory counts its parent's."""
    words = [f"{name}={value}" for name, value in MODEL.items()]
    limits = [word for limit in LIMITS for word in ("--subject-to", limit)]
    with tempfile.TemporaryDirectory() as folder:
        days(1, 1_000_000).to_csv(Path(folder, "day.csv"), index=False)
        command(["replay", *words, "hardware=b200"], folder)  # compiles the scheduler, once
        job = command(["run", str(ROOT / "grids" / "fast-modes.toml")], folder)
        ours = command(["size", "workload=day.csv", "hardware=all", *words, *limits], folder)
    for name, own, usual in (("wall", ours.wall, job.wall), ("CPU", ours.cpu, job.cpu)):
        yield Figure(
            f"`sweep size` of a day of 1M requests on every chip, in runs of the main job, {name}",
            f"{own / usual:.1f} ({own:.0f} s against {usual:.1f} s)",
            "10 or fewer",
            own <= 10 * usual,
        )
    yield Figure("Its peak memory", f"{ours.memory / 1e9:.2f} GB", "under 2 GB", ours.memory < 2e9)


def growth():
    settings = MODEL | {"hardware": "h100-sxm", "shard": "tp2", "subject_to": LIMITS}
    sweep.size(workload=days(1, 1000), **settings)
    logs = days(1, 500_000), days(4, 500_000)
    for function, own in ((sweep.replay, {"replicas": 4}), (sweep.size, {})):
        one, four = (
            timed(lambda log=log: function(workload=log, **settings, **own)).cpu  # noqa: B023
            for log in logs
        )
        yield Figure(
            f"`{function.__name__}` of four days over one, at 0.5M requests a day, CPU time",
            f"{four / one:.1f}× ({four:.2f} s against {one:.2f} s)",
            "5× or less",
            four <= 5 * one,
        )


def beside_the_peer():
    """The peer's timer leaves out its start-up, and so does the first of these."""
    from sweep.replay.configurations import read_configurations
    from sweep.replay.requests import requests_of
    from sweep.replay.results import replayed
    from sweep.replay.scenarios import scenarios
    from sweep.replay.simulation import simulate

    peer, settings = run_peer("replay.py", MOONCAKE, peer=AISIMULATE), AS_THE_PEER.copy()
    settings["workload"] = MOONCAKE
    hits = float(sweep.replay(**settings)["cache_hit"])
    (scenario,) = scenarios(read_configurations(None, settings)[0])
    requests = requests_of(scenario.demand)
    assert len(requests) == peer["requests"]

    def serving():
        return replayed(scenario, requests, simulate(scenario.fleet, requests), ())

    def ratio(seconds: float) -> str:
        rates = f"{len(requests) / seconds:,.0f} requests a second against {theirs:,.0f}"
        return f"{peer['seconds'] / seconds:,.0f}× ({rates})"

    theirs, caps = peer["requests"] / peer["seconds"], range(128, 256)
    own = timed(serving, repeats=5).wall
    in_a_grid = timed(lambda: sweep.replay(**settings, batch=caps), repeats=3).cpu / len(caps)
    alone = timed(lambda: sweep.replay(**settings), repeats=3).wall
    name = f"The Mooncake log on one deployment, against aisimulate {peer_version(AISIMULATE)}"
    yield Figure(name, ratio(own), "200× or more", peer["seconds"] >= 200 * own)
    name = f"The whole of `sweep.replay` on {len(caps)} deployments, CPU time for each"
    yield Figure(name, ratio(in_a_grid), "200× or more", peer["seconds"] >= 200 * in_a_grid)
    yield Figure("The whole of `sweep.replay` on one, with its set-up and labels", ratio(alone))
    yield Figure("Their prefix hit rates", f"{hits:.2%} against {peer['cache_hit']:.2%}")


def real_runs():
    from benchmarks.real_runs import Errors, run_errors

    shipped, calibrated = np.abs(list(zip(*run_errors(DATA).values(), strict=True)))
    for kind, errors in (("uncalibrated", shipped), ("calibrated", calibrated)):
        for name, column in zip(Errors._fields, errors.T, strict=True):
            gated = kind == "calibrated" and name.startswith("latency")
            yield Figure(
                f"Error of `{name}` on {len(column)} real runs, {kind}",
                f"median {np.median(column):.1%}, worst {column.max():.1%}",
                "each within 10%" * gated,
                not gated or column.max() <= 0.1,
            )


def measure():
    yield from sizing_a_day()
    yield from growth()
    if not DATA.is_dir():
        print("The peer and the real runs are left out: they need ../shared/data.", file=sys.stderr)
        return
    yield from beside_the_peer()
    yield from real_runs()


if __name__ == "__main__":
    main(measure)
