"""The cheapest layout and batch for 50 tokens/s, by Optuna."""

import jax
import optuna

import sweep

# Names are fixed when a function is made, so each choice gets its own.
models = {
    shard: jax.jit(sweep.function(model="Qwen3-32B", hardware="h100-sxm", shard=shard))
    for shard in ("tp2", "tp4")
}


def objective(trial):
    model = models[trial.suggest_categorical("shard", list(models))]
    results = model(batch=trial.suggest_int("batch", 1, 1024, log=True))
    trial.set_constraint("speed", 50 - results["speed"])  # each must be 0 or less
    trial.set_constraint("memory", -results["memory_margin"])
    return float(results["cost"])


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=80)
print(study.best_params, f"${study.best_value:.3f} a million tokens")
