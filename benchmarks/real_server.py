"""Predictions against a real llama-server on this machine, after one exported benchmark.

It needs llama.cpp on the PATH, and a quiet machine.
"""

import json
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sweep
from benchmarks.figures import Figure, main
from tools import llama_loop
from tools.llama_loop import Server

SLOTS = 4
MEASURED = {"batch": SLOTS, "input_tokens": 256, "output_tokens": 32}
UNMEASURED = ((1, 96, 48), (1, 640, 24), (2, 128, 48), (2, 512, 32), (3, 64, 64), (3, 384, 24))
"""Batch, input and output. None is a run of the exported benchmark."""

LOG_REQUESTS = 40
LOG_LOAD = 0.5  # the share of the time that its requests would take, one after another
MOST_LOG_SECONDS = 60


def _request(server: Server, prompt: int, answer: int) -> tuple[float, float]:
    """The client's clock at the first token and at the last."""
    words = np.random.default_rng().integers(llama_loop.FIRST_WORD, llama_loop.WORDS, prompt)
    body = {"prompt": words.tolist(), "n_predict": answer}
    body |= {"ignore_eos": True, "temperature": 0, "stream": True}
    with server.open("/completion", json.dumps(body).encode()) as stream:
        times = [time.perf_counter() for line in stream if line.startswith(b"data:")]
    return times[0], times[-1]


def _batch(server: Server, batch: int, prompt: int, answer: int) -> tuple[float, float]:
    """Until every prompt is prefilled, and each later token. A batch is sent all at once."""
    start = time.perf_counter()
    with ThreadPoolExecutor(batch) as clients:
        firsts, lasts = np.transpose(
            [*clients.map(lambda _: _request(server, prompt, answer), range(batch))]
        )
    return firsts.max() - start, (lasts.max() - firsts.max()) / (answer - 1)


def _unmeasured(server: Server, point: dict[str, Any], calibration: Path) -> Iterator[Figure]:
    measured = np.array(
        [np.median([_batch(server, *case) for _ in range(3)], 0) for case in UNMEASURED]
    )
    cases = pd.DataFrame(UNMEASURED, columns=list(MEASURED)).assign(batching="static-full")
    shipped, tuned = (
        sweep.evaluate(cases, **point, calibration=one) for one in (None, calibration)
    )
    for name, real in zip(("ttft", "tpot"), measured.T, strict=True):
        before, after = (abs(found[name].values / real - 1) for found in (shipped, tuned))
        yield Figure(
            f"{name.upper()} of {len(cases)} unmeasured batches and lengths, median error",
            f"{np.median(after):.0%} (worst {after.max():.0%}); "
            f"uncalibrated {np.median(before):.0%}",
        )


def _poisson_log(seconds_alone: float) -> pd.DataFrame:
    random = np.random.default_rng(0)
    log = pd.DataFrame({
        "arrival": random.exponential(seconds_alone / LOG_LOAD, LOG_REQUESTS).cumsum(),
        "input_tokens": random.integers(32, 353, LOG_REQUESTS),
        "output_tokens": random.integers(16, 65, LOG_REQUESTS),
    })  # fmt: skip
    log["arrival"] -= log.arrival[0]
    return log[(log.arrival < MOST_LOG_SECONDS) | (log.index < 5)]


def _replayed(server: Server, point: dict[str, Any], calibration: Path) -> Iterator[Figure]:
    point = point | {"calibration": calibration}
    log = _poisson_log(float(sweep.run(**point, input_tokens=192, output_tokens=40).latency))
    start = time.perf_counter()

    def send(arrival: float, prompt: int, answer: int) -> np.ndarray:
        time.sleep(max(start + arrival - time.perf_counter(), 0))
        return np.array(_request(server, prompt, answer)) - start - arrival

    with ThreadPoolExecutor(len(log)) as clients:
        measured = np.array([*clients.map(send, log.arrival, log.input_tokens, log.output_tokens)])
    replayed = sweep.replay(**point, workload=log, batch=SLOTS, requests=True)
    for name, real in zip(("ttft", "latency"), measured.T, strict=True):
        ours = replayed[f"request_{name}"].values
        yield Figure(
            f"Replay of {len(log)} Poisson arrivals, error in {name}",
            f"mean {ours.mean() / real.mean() - 1:+.0%}, 90th percentile "
            f"{np.quantile(ours, 0.9) / np.quantile(real, 0.9) - 1:+.0%}, "
            f"median request {np.median(abs(ours / real - 1)):.0%}",
        )


def measure() -> Iterator[Figure]:
    if not shutil.which("llama-server"):
        yield Figure("Against a real server", "skipped: llama.cpp is not on the PATH")
        return
    warnings.simplefilter("ignore", sweep.SweepWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        llama_loop.write_random_model(folder / "random.gguf", layers=8, width=1024)
        point = {"model": str(folder / "random.gguf"), "hardware": "local", "precision": "q8_0"}
        steps = llama_loop.steps(sweep.export(**point, **MEASURED))
        for step in ("Make", "Measure", "Calibrate"):
            llama_loop.run(steps[step], folder)
        roomy = llama_loop.steps(sweep.export(**point, **MEASURED | {"input_tokens": 512}))
        with llama_loop.serving(roomy["Serve"], folder) as server:
            _request(server, 64, 8)
            yield from _unmeasured(server, point, folder / "calibration.json")
            yield from _replayed(server, point, folder / "calibration.json")


if __name__ == "__main__":
    main(measure)
