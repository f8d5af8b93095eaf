"""Gradient search against Optuna's samplers, on the joint design of a model and a chip."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import sweep
from benchmarks.figures import Figure
from sweep.grid.grid import load_grid
from sweep.pareto.criteria import Criteria
from sweep.search.gradient.phases import prepare
from sweep.search.gradient.variable import Variable

JOINT = Path(__file__).parents[1] / "grids" / "model-and-chip.toml"
RIVAL_SEEDS = 3


def _compiled_objective(variables: tuple[Variable, ...], criteria: Criteria) -> Callable[..., Any]:
    """The log of the objective, then each excess: one compiled call with one array each way."""
    model, (objective,) = sweep.function(grid=JOINT), criteria.goals.minimize

    def figures(values: jax.Array) -> jax.Array:
        found = model(**{one.name: value for one, value in zip(variables, values, strict=True)})
        excesses = [
            jnp.log(found[limit.name] / limit.bound)
            * (1 if "<" in limit.constraint.comparison else -1)
            for limit in criteria.limits
        ]
        faults = [jnp.log(1 - found["memory_margin"]), found["status"] > 0]
        return jnp.stack([jnp.log(found[objective]), *excesses, *faults])

    return jax.jit(figures).lower(np.ones(len(variables), np.float32)).compile()


def _suggest(trial: Any, variable: Variable) -> float:
    """From the same values that the gradient search may end on."""
    if variable.allowed:
        return variable.allowed[trial.suggest_int(variable.name, 0, len(variable.allowed) - 1)]
    low, high = variable.interval.low, variable.interval.high
    if variable.whole:
        return trial.suggest_int(variable.name, int(low), int(high), log=True)
    return trial.suggest_float(variable.name, low, high, log=True)


def _study(
    sampler: Any, variables: tuple[Variable, ...], objective: Callable[..., Any], seconds: float
) -> tuple[float, int]:
    """The least cost that met the limits, and the trials that there was CPU time for."""
    import optuna

    study, end = optuna.create_study(sampler=sampler), time.process_time() + seconds

    def trial_cost(trial: Any) -> float:
        values = np.array([_suggest(trial, variable) for variable in variables], np.float32)
        log_cost, *excesses = np.asarray(objective(values)).tolist()
        for number, excess in enumerate(excesses):
            trial.set_constraint(str(number), excess)
        if time.process_time() > end:
            study.stop()
        return log_cost

    study.optimize(trial_cost)
    met = [trial.value for trial in study.trials if max(trial.constraints.values()) <= 0]
    return float(np.exp(min(met, default=np.inf))), len(study.trials)


def race() -> Iterator[Figure]:
    """The search pays for its compile. Optuna's is not counted, and it gets several seeds."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    start = time.process_time()
    ours = float(sweep.search(JOINT, method="gradient")["full_cost"][0])
    seconds = time.process_time() - start

    grid = load_grid(JOINT)
    optimizer = prepare(grid, grid.goals, np.random.default_rng(0))[0]
    variables = optimizer.space.variables
    yield Figure(
        f"Gradient search for a model and a chip, over {len(variables)} intervals",
        f"${ours:.4f} in {seconds:.1f} CPU-seconds",
    )
    objective = _compiled_objective(variables, optimizer.criteria)
    rivals = {"TPE": optuna.samplers.TPESampler, "NSGA-II": optuna.samplers.NSGAIISampler}
    for name, kind in rivals.items():
        studies = [_study(kind(seed=n), variables, objective, seconds) for n in range(RIVAL_SEEDS)]
        costs, trials = np.transpose(studies)
        measured = (
            f"median {np.median(costs) / ours:.2f}×, best {costs.min() / ours:.2f}× "
            f"({RIVAL_SEEDS} seeds, {np.median(trials):,.0f} trials)"
        )
        title = f"Cost that Optuna's {name} finds in the same time"
        yield Figure(title, measured, "over 1×", bool(costs.min() > ours))
