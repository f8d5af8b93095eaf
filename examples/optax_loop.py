"""Trade memory bandwidth against arithmetic at a fitted price, with a plain optax loop."""

import jax
import jax.numpy as jnp
import optax

import sweep

model = sweep.function(
    model="Qwen3-32B", hardware="h100-sxm", shard="tp2", batch=32, hardware_price="estimated"
)


def log_cost(logs):
    # In logarithms, one learning rate suits every setting.
    return jnp.log(model(**jax.tree.map(jnp.exp, logs))["cost"])


adam = optax.adam(optax.cosine_decay_schedule(0.2, 200))


@jax.jit
def step(logs, state):
    loss, gradient = jax.value_and_grad(log_cost)(logs)
    updates, state = adam.update(gradient, state)
    return optax.apply_updates(logs, updates), state, loss


start = {"hardware_memory_bandwidth": 1e12, "hardware_flops_bf16": 1e14}
logs = {name: jnp.log(jnp.float32(value)) for name, value in start.items()}
state = adam.init(logs)
for _ in range(200):
    logs, state, loss = step(logs, state)

best = {name: float(jnp.exp(value)) for name, value in logs.items()}
print(best, f"${jnp.exp(loss):.3f} a million tokens")
