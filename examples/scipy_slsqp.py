"""The least memory bandwidth and the batch for 3,000 tokens/s in all, by SLSQP with Jacobians."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

import sweep

model = sweep.function(model="Qwen3-32B", hardware="h100-sxm", shard="tp2", output_tokens=4096)


def limits(logs):
    """Each must be 0 or more."""
    results = model(hardware_memory_bandwidth=jnp.exp(logs[0]), batch=jnp.exp(logs[1]))
    return jnp.stack([jnp.log(results["throughput"] / 3000), results["memory_margin"]])


def in_float64(function):
    compiled = jax.jit(function)
    return lambda logs: np.asarray(compiled(logs), float)


solution = minimize(
    lambda logs: logs[0],
    np.log([3e12, 500]),  # far beyond the memory limit: memory_margin leads back
    jac=lambda logs: np.array([1.0, 0.0]),
    method="SLSQP",
    bounds=np.log([(1e11, 1e14), (1, 1024)]),
    constraints={"type": "ineq", "fun": in_float64(limits), "jac": in_float64(jax.jacfwd(limits))},
    options={"ftol": 1e-4},  # float32 cannot meet the default
)
bandwidth, batch = np.exp(solution.x)
print(f"{bandwidth / 1e12:.2f} TB/s at batch {batch:.1f}: {solution.message}")
