"""The front of speed and cost over a chip and a batch, by pymoo's NSGA-II.

The function's arguments broadcast, so each generation is one compiled call.
"""

import jax
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

import sweep

model = jax.jit(
    sweep.function(model="Qwen3-32B", hardware="h100-sxm", shard="tp2", hardware_price="estimated")
)
BOUNDS = {"batch": (1, 1024), "hardware_memory_bandwidth": (1e12, 3e13)}


class Serving(Problem):
    """Each row of the population holds the logarithm of each setting."""

    def __init__(self):
        low, high = np.log(list(BOUNDS.values())).T
        super().__init__(n_var=len(BOUNDS), n_obj=2, n_ieq_constr=1, xl=low, xu=high)

    def _evaluate(self, population, out):
        batch, bandwidth = np.exp(population).T
        results = model(batch=batch.round(), hardware_memory_bandwidth=bandwidth)
        out["F"] = np.column_stack([-results["speed"], results["cost"]])
        out["G"] = -np.asarray(results["memory_margin"])  # must be 0 or less


found = minimize(Serving(), NSGA2(pop_size=100), ("n_gen", 40), seed=0)
speed, cost = -found.F[:, 0], found.F[:, 1]
print(f"{len(speed)} designs, from {speed.min():.0f} to {speed.max():.0f} tokens/s")
