"""Seeded search problems, each small enough for a fine grid to solve by exhaustion."""

import warnings
from typing import Any, NamedTuple

import moocore
import numpy as np
import xarray as xr

import sweep
from sweep.grid.settings import SETTINGS

MODELS = ("Llama-3.3-70B-Instruct", "Qwen3-32B", "Qwen3-30B-A3B", "Qwen3-235B-A22B", "Qwen3-8B")
CHIPS = ("h100-sxm", "h200-sxm", "b200", "mi300x", "a100-sxm-80gb")
SHARDS = ["tp2", "tp4", "tp8", "tp8-pp2"]
GRID_POINTS = 4_000_000
QUEUEING_POINTS = 400_000  # A point with a request_rate takes far longer to compute.
# The rest are lowered.
_SIGNS = {"speed": -1, "throughput": -1, "quality": -1, "input_tokens": -1, "per_watt": -1}


class Family(NamedTuple):
    settings: dict[str, Any]
    objective: str
    limited: tuple[str, ...]  # each gets a limit, at a random quantile of its values
    trade_off: tuple[str, ...] = ()  # the objectives, when the problem asks for a front


def _span(low: object, high: object) -> dict[str, object]:
    return {"min": low, "max": high}


_PRICED = {"hardware_price": "estimated"}
FAMILIES = {
    "serving": Family(
        {"batch": _span(1, 1024), "shard": SHARDS, "precision": ["bf16", "fp8", "int4"]},
        "cost", ("speed", "ttft"), ("speed", "cost", "quality"),
    ),
    "context": Family(
        {"batch": _span(1, 256), "input_tokens": _span(256, 500_000), "shard": SHARDS},
        "input_tokens", ("cost", "speed"), ("input_tokens", "cost"),
    ),
    "chip": Family(
        {"batch": _span(1, 64), "hardware_memory_bandwidth": _span("0.25x", "8x"),
         "hardware_flops_bf16": _span("0.25x", "8x"), "shard": "tp8", **_PRICED},
        "cost", ("speed", "ttft"), ("speed", "cost"),
    ),
    "auto layout": Family(
        {"batch": _span(1, 1024), "hardware_memory": _span("16 GB", "512 GB"), **_PRICED},
        "cost", ("speed",), ("speed", "cost"),
    ),
    "speculation": Family(
        {"batch": _span(1, 512), "decoding": "eagle3", "decoding_tokens": _span(1, 12),
         "hardware_memory_bandwidth": _span("0.5x", "4x"), "shard": SHARDS[1:3], **_PRICED},
        "speed", ("cost",), ("speed", "cost"),
    ),
    "arrivals": Family(
        {"batch": _span(1, 256), "request_rate": _span(0.05, 200), "shard": SHARDS[1:3]},
        "throughput", ("ttft_p95", "speed"), ("throughput", "latency"),
    ),
}  # fmt: skip

# These were written once the method was fixed. Tuning it on them would spoil them as a test.
UNSEEN_FAMILIES = {
    "shape": Family(
        {"model": "Qwen3-30B-A3B", "model_layers": _span(12, 96), "batch": _span(1, 256),
         "model_active_experts": _span(2, 24), "shard": SHARDS[:2]},
        "cost", ("quality", "speed"),
    ),
    "chunks": Family(
        {"batch": _span(1, 256), "engine_prefill_chunk": _span(64, 4096), "shard": SHARDS[1:3]},
        "ttft", ("throughput", "speed"),
    ),
    "samples": Family(
        {"strategy": "best-of-n", "strategy_samples": _span(1, 32), "batch": _span(1, 128),
         "model_scale": _span(0.1, 2.0), "model_quality": 0.6, "shard": "tp8"},
        "cost", ("quality", "latency"),
    ),
    "formulas": Family(
        {"batch": _span(1, 256), "hardware_memory": _span("16 GB", "512 GB"), "shard": "tp4",
         "hardware_memory_bandwidth": _span("0.25x", "8x"), **_PRICED,
         "derived": {"cost_delay": "cost * latency", "per_watt": "throughput / power"}},
        "cost_delay", ("per_watt", "ttft"),
    ),
    "long drafts": Family(
        {"batch": _span(1, 128), "decoding": "eagle3", "decoding_tokens": _span(1, 8),
         "input_tokens": _span(256, 30_000)},
        "throughput", ("speed", "cost"),
    ),
}  # fmt: skip


class Problem(NamedTuple):
    settings: dict[str, Any]
    goals: dict[str, list[str]]
    best: xr.Dataset  # the fine grid's front

    def score(self) -> float:
        """The search's optimum, or its hypervolume, as a share of the fine grid's."""
        with warnings.catch_warnings(action="ignore", category=sweep.SweepWarning):
            found = sweep.search(self.settings, method="gradient", **self.goals)
        if not found.sizes["point"]:
            return 0.0
        names = self.goals["maximize"] + self.goals["minimize"]
        ours, theirs = (_lowered(front, names) for front in (found, self.best))
        if len(names) == 1:
            return float((theirs.min() / ours.min()) ** _SIGNS.get(names[0], 1))
        return _hypervolume(ours, theirs) / _hypervolume(theirs, theirs)


def _lowered(front: xr.Dataset, names: list[str]) -> np.ndarray:
    return np.array([_SIGNS.get(name, 1) * front[name].values for name in names], float).T


def _hypervolume(points: np.ndarray, best: np.ndarray) -> float:
    """In logarithms, up to a corner a tenth of the best front's extent beyond its worst values."""
    points, best = (np.sign(values) * np.log(np.abs(values)) for values in (points, best))
    corner = best.max(axis=0) + np.maximum(np.ptp(best, axis=0), 0.01) / 10
    return float(moocore.hypervolume(points, ref=corner))


def problem(family: str, seed: int, *, front: bool, points: int = GRID_POINTS) -> Problem:
    kind = (FAMILIES | UNSEEN_FAMILIES)[family]
    random = np.random.default_rng([seed, front, *family.encode()])
    settings = {
        "model": str(random.choice(MODELS)),
        "hardware": str(random.choice(CHIPS)),
        "input_tokens": int(random.choice([512, 2048, 8192])),
        "output_tokens": int(random.choice([256, 1024])),
    } | kind.settings
    objectives = kind.trade_off if front else (kind.objective,)
    limited = [name for name in kind.limited if name not in objectives]
    variables = {"status", *objectives, *limited} - SETTINGS.keys()
    points = min(points, QUEUEING_POINTS) if "request_rate" in settings else points
    grid = sweep.run(_fine(settings, points), variables=variables)
    goals = {
        "maximize": [name for name in objectives if name in _SIGNS],
        "minimize": [name for name in objectives if name not in _SIGNS],
        "subject_to": _limits(grid, limited, random),
    }
    with warnings.catch_warnings(action="ignore", category=sweep.SweepWarning):
        return Problem(settings, goals, sweep.pareto(grid, **goals))


def _fine(settings: dict[str, Any], points: int) -> dict[str, Any]:
    """Every whole number of a whole setting; the other intervals share the rest of `points`."""
    spans = [
        name for name, value in settings.items() if name in SETTINGS and isinstance(value, dict)
    ]
    whole = {
        n: list(range(settings[n]["min"], settings[n]["max"] + 1))
        for n in spans
        if SETTINGS[n].whole
    }
    listed = settings | whole
    size = np.prod([len(value) for value in listed.values() if isinstance(value, list)])
    smooth = [name for name in spans if name not in whole]
    count = int((points / size) ** (1 / max(len(smooth), 1)))
    return listed | {name: settings[name] | {"count": count, "log": True} for name in smooth}


def _limits(grid: xr.Dataset, names: list[str], random: np.random.Generator) -> list[str]:
    """Each keeps 15% to 70% of what the earlier ones left, so every problem has an answer."""
    limits, left = [], grid.status == 0
    for name in names:
        sign = _SIGNS.get(name, 1)
        values = sign * grid[name].where(left)
        bound = float(f"{np.nanquantile(values, random.uniform(0.15, 0.7)):.4g}")
        limits.append(f"{name} {'<=' if sign > 0 else '>='} {sign * bound}")
        left = values <= bound
    return limits
