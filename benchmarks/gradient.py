"""Gradient search: what a step and a compile cost, a race with Optuna, and its accuracy.

`python -m benchmarks.gradient` runs the first three. Add `known` or `unseen` for a set of seeded
problems, scored against fine grids.
"""

import sys
import time
from collections.abc import Iterator

import jax
import numpy as np

import sweep
from benchmarks.figures import Figure, main, timed
from benchmarks.gradient_problems import FAMILIES, UNSEEN_FAMILIES, Problem, problem
from benchmarks.gradient_race import JOINT, race
from sweep.grid.grid import load_grid
from sweep.search.gradient import starts
from sweep.search.gradient.descent import SIDE_BY_SIDE, Schedule
from sweep.search.gradient.phases import prepare

OPTIMA_A_FAMILY, FRONTS_A_FAMILY = 6, 2
TIMED_STEPS = 500

FEW_INTERVALS = ("model_layers", "hardware_memory", "hardware_memory_bandwidth", "batch")
FURTHER_INTERVALS = {
    "hardware_link_latency": (1e-7, 1e-5),
    "hardware_network_latency": (1e-6, 1e-4),
    "hardware_layer_latency": (1e-6, 1e-4),
    "input_tokens": (1024, 16384),
    "output_tokens": (1024, 16384),
    "decoding_acceptance": (0.5, 0.9),
    "engine_memory_utilization": (0.5, 1.0),
    "utilization": (0.5, 1.0),
}


def _step_seconds(settings: dict[str, object]) -> tuple[int, float]:
    """The joint problem's count of intervals with these settings, and the CPU time of a step."""
    grid, random = load_grid(JOINT, settings), np.random.default_rng(0)
    optimizer, sample, _ = prepare(grid, grid.goals, random)
    descents = starts.from_sample(sample, random).take(np.arange(SIDE_BY_SIDE))
    loop = optimizer.call(descents, np.ones(len(grid.intervals), bool))
    steps = timed(lambda: jax.block_until_ready(loop(Schedule(TIMED_STEPS, 0.1))), repeats=5)
    return len(grid.intervals), steps.cpu / TIMED_STEPS


def step_cost() -> Figure:
    spans = {name: {"min": low, "max": high} for name, (low, high) in FURTHER_INTERVALS.items()}
    intervals = load_grid(JOINT).intervals
    held = {name: one.high for name, one in intervals.items() if name not in FEW_INTERVALS}
    (many, slow), (few, quick) = _step_seconds(spans), _step_seconds(held)
    return Figure(
        f"A step over {many} intervals, against one over {few}",
        f"{slow / quick:.2f}× ({slow * 1e3:.2f} ms for {SIDE_BY_SIDE} descents)",
        "2× or less",
        slow <= 2 * quick,
    )


def compile_cost() -> Figure:
    model = sweep.function(model="DeepSeek-R1", hardware="b200", shard="tp8", decoding="mtp")
    numbers = {"request_rate": 2.0, "batch": 64.0, "hardware_memory_bandwidth": 8e12}

    def latency(given: dict[str, jax.Array]) -> jax.Array:
        return model(**given)["latency"]

    def seconds(function: object) -> float:
        jax.clear_caches()
        return timed(lambda: jax.jit(function).lower(numbers).compile()).cpu

    jax.jit(lambda x: x + 1)(1.0)  # The compiler's own start-up belongs to neither.
    forward, alone = seconds(lambda given: model(**given)), seconds(latency)
    backward = seconds(jax.grad(latency))
    return Figure(
        "Compiling `jit(grad(...))` with MTP and a `request_rate`, against the forward function",
        f"{backward / forward:.1f}× ({backward:.1f} CPU-seconds); "
        f"{backward / alone:.1f}× that of the one result alone",
        "3× or less",
        backward <= 3 * forward,
    )


def _scores(problems: Iterator[Problem]) -> tuple[np.ndarray, float]:
    """Each one's score, and the CPU time of the searches, with their compiles."""
    scores, seconds = [], 0.0
    for one in problems:
        start = time.process_time()
        scores.append(one.score())
        seconds += time.process_time() - start
    return np.array(scores), seconds


def _optima(title: str, scores: np.ndarray) -> Figure:
    near = scores >= 0.99
    measured = f"{near.sum()} of {len(near)}; the worst is at {scores.min():.2%}"
    return Figure(f"{title} within 1% of a fine grid's optimum", measured, "all", bool(near.all()))


def known() -> list[Figure]:
    """The problems that the method was developed on."""
    (optima, first), (fronts, second) = (
        _scores(problem(family, seed, front=front) for family in FAMILIES for seed in range(count))
        for front, count in ((False, OPTIMA_A_FAMILY), (True, FRONTS_A_FAMILY))
    )
    return [
        _optima("Gradient searches", optima),
        Figure(
            f"Hypervolume of {len(fronts)} traced fronts, against a fine grid's",
            f"least {fronts.min():.2%}, median {np.median(fronts):.2%}",
            "99%",
            bool(fronts.min() >= 0.99),
        ),
        Figure("CPU time of those searches, with their compiles", f"{first + second:.0f} s"),
    ]


def unseen() -> list[Figure]:
    seeds = range(OPTIMA_A_FAMILY)
    problems = (problem(family, seed, front=False) for family in UNSEEN_FAMILIES for seed in seeds)
    return [_optima("Searches of problems that the method was not tuned on", _scores(problems)[0])]


def measure() -> Iterator[Figure]:
    yield from race()
    yield step_cost()
    yield compile_cost()


if __name__ == "__main__":
    main({"known": known, "unseen": unseen}[sys.argv[1]] if sys.argv[1:] else measure)
