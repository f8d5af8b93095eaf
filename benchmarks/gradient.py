"""Gradient search: its accuracy against fine grids, and a race with Optuna.

`python -m benchmarks.gradient accuracy` or `race` runs one half.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import sweep
from benchmarks.figures import Figure, main
from benchmarks.gradient_problems import FAMILIES, problem

OPTIMA_A_FAMILY, FRONTS_A_FAMILY = 6, 2
RIVAL_SEEDS = 5

RACE = {
    "model": "Qwen3-235B-A22B",
    "hardware": "b200",
    "hardware_price": "estimated",
    "precision": "fp8",
    "shard": "tp8-pp2",
    "decoding": "eagle3",
    "input_tokens": 8192,
    "output_tokens": 1024,
}
INTERVALS = {
    "hardware_memory": (8e9, 512e9),
    "hardware_memory_bandwidth": (1e12, 1e14),
    "hardware_flops_bf16": (1e14, 3e16),
    "hardware_flops_fp8": (1e14, 3e16),
    "batch": (1, 4096),
    "engine_prefill_chunk": (256, 65536),
    "decoding_tokens": (1, 16),
    "hardware_network_bandwidth": (1e9, 1e11),
    "hardware_link_bandwidth": (1e10, 1e12),
}
WHOLE = ("batch", "engine_prefill_chunk", "decoding_tokens")
LEAST_SPEED, MOST_TTFT = 100.0, 0.5


def accuracy() -> list[Figure]:
    optima, fronts = (
        np.array([problem(f, seed, front=front).score() for f in FAMILIES for seed in range(count)])
        for front, count in ((False, OPTIMA_A_FAMILY), (True, FRONTS_A_FAMILY))
    )
    near = optima >= 0.99
    return [
        Figure(
            "Gradient searches within 1% of a fine grid's optimum",
            f"{near.sum()} of {len(near)}; the worst is at {optima.min():.2%}",
            "95%",
            bool(near.mean() >= 0.95),
        ),
        Figure(
            f"Hypervolume of {len(fronts)} traced fronts, against a fine grid's",
            f"least {fronts.min():.2%}, median {np.median(fronts):.2%}",
            "99%",
            bool(fronts.min() >= 0.99),
        ),
    ]


def _search() -> tuple[float, float]:
    """The least cost found, and the seconds that it took."""
    spans = {name: {"min": low, "max": high} for name, (low, high) in INTERVALS.items()}
    limits = [f"speed >= {LEAST_SPEED}", f"ttft <= {MOST_TTFT}"]
    start = time.perf_counter()
    front = sweep.search(RACE | spans, method="gradient", minimize="cost", subject_to=limits)
    return float(front.cost[0]), time.perf_counter() - start


def _compiled_objective() -> Callable[[np.ndarray], Any]:
    """Log cost, then three excesses: one compiled call with one array each way."""
    model = sweep.function(**RACE)

    def objective(values: jax.Array) -> jax.Array:
        found = model(**dict(zip(INTERVALS, values, strict=True)))
        ratios = [found["cost"], LEAST_SPEED / found["speed"], found["ttft"] / MOST_TTFT]
        return jnp.log(jnp.stack([*ratios, 1 - found["memory_margin"]]))

    return jax.jit(objective).lower(np.ones(len(INTERVALS), np.float32)).compile()


def _study(sampler: Any, objective: Callable[..., Any], seconds: float) -> tuple[float, int]:
    """The least cost that met the limits, and the trials that there was time for."""
    import optuna

    def trial_cost(trial: Any) -> float:
        values = [
            (trial.suggest_int if name in WHOLE else trial.suggest_float)(name, *ends, log=True)
            for name, ends in INTERVALS.items()
        ]
        log_cost, *excesses = np.asarray(objective(np.array(values, np.float32))).tolist()
        for number, excess in enumerate(excesses):
            trial.set_constraint(str(number), excess)
        return log_cost

    study = optuna.create_study(sampler=sampler)
    study.optimize(trial_cost, timeout=seconds)
    met = [trial.value for trial in study.trials if max(trial.constraints.values()) <= 0]
    return float(np.exp(min(met, default=np.inf))), len(study.trials)


def race() -> list[Figure]:
    """The search pays for its compile. Optuna's is not counted, and it gets several seeds."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    jax.clear_caches()
    ours, seconds = _search()
    objective = _compiled_objective()
    figures = [
        Figure(
            f"Gradient search over {len(INTERVALS)} intervals", f"${ours:.4f} in {seconds:.1f} s"
        )
    ]
    rivals = {"TPE": optuna.samplers.TPESampler, "NSGA-II": optuna.samplers.NSGAIISampler}
    for name, kind in rivals.items():
        samplers = [kind(seed=seed) for seed in range(RIVAL_SEEDS)]
        costs, trials = np.transpose([_study(one, objective, seconds) for one in samplers])
        measured = (
            f"median {np.median(costs) / ours:.3f}×, best {costs.min() / ours:.3f}× "
            f"({RIVAL_SEEDS} seeds, {np.median(trials):,.0f} trials)"
        )
        title = f"Cost that Optuna's {name} finds in the same time"
        figures.append(Figure(title, measured, "over 1×", bool(costs.min() > ours)))
    return figures


def measure() -> list[Figure]:
    return race() + accuracy()


if __name__ == "__main__":
    halves = {"accuracy": accuracy, "race": race}
    main(halves[sys.argv[1]] if sys.argv[1:] else measure)
