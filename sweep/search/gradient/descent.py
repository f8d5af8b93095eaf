"""Many descents side by side: optax's Adam on an augmented Lagrangian, in one compiled loop.

JAX differentiates the function that `sweep.function` returns, in reverse mode, so a step costs
about the same however many intervals there are.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sweep.compute.function import smooth_results
from sweep.compute.kernel import tuned_jit
from sweep.grid.goals import MAX_OBJECTIVES
from sweep.pareto.criteria import Criteria
from sweep.physics.arrays import Array, on_numpy
from sweep.search.gradient import auto_layout
from sweep.search.gradient.goal_table import GoalTable, figure_names, goal_table, with_capacities
from sweep.search.gradient.space import Space
from sweep.search.gradient.staging import Staged
from sweep.search.gradient.targets import Targets
from sweep.search.gradient.variable import between

SIDE_BY_SIDE = 32  # descents in one call; fewer are padded, so that one kernel serves all
_CONSTRAINTS = 16  # they are padded to a multiple of this, for the same reason

_LAST_STEP = 1e-4  # as a share of an interval
_STEEPEST = 100.0  # a steeper slope would slow Adam for many steps afterwards
_PENALTY = 3.0
_MULTIPLIER_RATE = 0.2
_ADAM = optax.chain(optax.zero_nans(), optax.clip(_STEEPEST), optax.scale_by_adam(b1=0.7, b2=0.9))


class Schedule(NamedTuple):
    """Steps that shrink by a constant factor, from `first_step` to `_LAST_STEP`."""

    steps: int
    first_step: float


class Descents(NamedTuple):
    combinations: np.ndarray
    positions: np.ndarray  # (descents, variables)
    layouts: np.ndarray  # (descents, 2): the tp and pp that each keeps, where the shard is auto
    targets: Targets

    def take(self, which: np.ndarray) -> "Descents":
        arrays = self.combinations[which], self.positions[which], self.layouts[which]
        return Descents(*arrays, self.targets.take(which))


class _Block(NamedTuple):
    """All that the compiled loop is told of `SIDE_BY_SIDE` descents."""

    assemble: Callable[[Any], Any]  # from the variables' values to the configuration and settings
    layouts: np.ndarray
    table: GoalTable
    targets: Targets
    bounds: tuple[np.ndarray, np.ndarray, np.ndarray]  # for `between`; equal ends hold a variable


@dataclass(frozen=True)
class Optimizer:
    space: Space
    criteria: Criteria
    table: GoalTable
    names: tuple[str, ...]  # of the figures that the table reads

    @classmethod
    def of(cls, space: Space, criteria: Criteria, sample: Mapping[str, np.ndarray]) -> "Optimizer":
        """`sample` holds the results at random points, which set the scale of each goal."""
        with on_numpy():
            offered = [*with_capacities(sample), *auto_layout.figures_for(space.grid)]
        names = figure_names(criteria, offered)
        return cls(space, criteria, goal_table(criteria, names, sample), names)

    def descend(
        self, descents: Descents, schedule: Schedule, held: Collection[int] = ()
    ) -> tuple[Descents, np.ndarray]:
        """The best position that each descent saw, and its rank. `held` variables do not move."""
        count, variables = descents.positions.shape
        free = ~np.isin(np.arange(variables), list(held))
        schedule = schedule if free.any() else schedule._replace(steps=1)
        rows = np.arange(-(-count // SIDE_BY_SIDE) * SIDE_BY_SIDE).clip(max=count - 1)
        # Every call is started before any is awaited.
        calls = [
            self.call(descents.take(part), free)(schedule)
            for part in rows.reshape(-1, SIDE_BY_SIDE)
        ]
        positions, ranks = (np.hstack(parts)[..., :count] for parts in zip(*calls, strict=True))
        moved = np.where(free, positions.T, descents.positions)
        return descents._replace(positions=moved), ranks

    def call(self, descents: Descents, free: np.ndarray) -> Callable[[Schedule], Any]:
        """The compiled loop for `SIDE_BY_SIDE` descents, with all but its schedule bound."""
        intervals = [variable.interval for variable in self.space.variables]
        ends = np.array([(one.low, one.high) for one in intervals]).T[..., None]
        low, high = np.where(free[:, None], ends, self.space.values(descents.positions))
        block = _Block(
            assemble=self._assembly.of(descents.combinations),
            layouts=descents.layouts.T,
            table=self.table.padded(MAX_OBJECTIVES, _CONSTRAINTS),
            targets=descents.targets.padded(MAX_OBJECTIVES),
            bounds=(low, high, np.array([[one.log] for one in intervals])),
        )
        return functools.partial(_compiled_loop(self.names), block, descents.positions.T)

    @functools.cached_property
    def _assembly(self) -> Staged:
        def assemble(combinations: np.ndarray, values: Array) -> Any:
            config = self.space.configuration(combinations, values)
            settings = self.space.settings(combinations, values, self.names)
            return jax.tree.map(_for_each_descent, (config, settings))

        example = np.ones((len(self.space.variables), SIDE_BY_SIDE))
        return Staged(assemble, self.space.grid.size, example)


def _for_each_descent(leaf: Array) -> Array:
    if isinstance(leaf, jax.Array):
        return jnp.broadcast_to(leaf, SIDE_BY_SIDE)
    return np.full(SIDE_BY_SIDE, leaf, float)


@functools.lru_cache(maxsize=32)
def _compiled_loop(names: tuple[str, ...]) -> Callable[..., Any]:
    def loop(*arguments: Any) -> Any:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return _loop(names, *arguments)

    return tuned_jit(loop, few_points=True)


class _State(NamedTuple):
    positions: Array  # (variables, descents)
    multipliers: Array  # (constraints, descents)
    adam: Any
    best: Array
    best_rank: Array


def _lagrangian(
    names: tuple[str, ...], block: _Block, positions: Array, multipliers: Array, size: Array
) -> tuple[Array, tuple[Array, Array]]:
    """Summed over the descents, each of which depends on its own column alone.

    It also gives each one's rank, and the multipliers that its violations call for. `size` is that
    of the next step.
    """
    config, settings = block.assemble(between(*block.bounds, positions))
    pinned, layout_figures = auto_layout.pinned(config, *block.layouts)
    figures = with_capacities(smooth_results(pinned)) | layout_figures | settings
    found = block.table.assess(jnp.stack(jnp.broadcast_arrays(*(figures[n] for n in names))))
    # Aiming inside each limit, by about what a step moves, keeps most steps feasible.
    margin = size * (block.table.constraints.direction != 0)
    violations = block.table.constraints.scale * found.violations
    pulls = jnp.maximum(multipliers + _PENALTY * (violations + margin), 0.0)
    weights, pulls = jax.lax.stop_gradient((block.targets.weights(found.scores), pulls))
    total = jnp.sum(weights * found.scores) + jnp.sum(pulls * violations)
    return total, (block.targets.rank(found), pulls)


def _loop(
    names: tuple[str, ...], block: _Block, start: jax.Array, schedule: Schedule
) -> tuple[Array, Array]:
    lagrangian = functools.partial(_lagrangian, names, block)

    def step(number: jax.Array, state: _State) -> _State:
        progress = number / jnp.maximum(schedule.steps - 1, 1)
        size = between(schedule.first_step, _LAST_STEP, True, progress)
        slope, (rank, pulls) = jax.grad(lagrangian, has_aux=True)(*state[:2], size)
        direction, adam = _ADAM.update(slope, state.adam)
        improved = rank < state.best_rank
        return _State(
            positions=jnp.clip(state.positions - size * direction, 0.0, 1.0),
            multipliers=state.multipliers + _MULTIPLIER_RATE * (pulls - state.multipliers),
            adam=adam,
            best=jnp.where(improved, state.positions, state.best),
            best_rank=jnp.where(improved, rank, state.best_rank),
        )

    multipliers = jnp.zeros((jnp.size(block.table.constraints.figure), SIDE_BY_SIDE))
    first = _State(start, multipliers, _ADAM.init(start), start, jnp.full(SIDE_BY_SIDE, jnp.inf))
    last = jax.lax.fori_loop(0, schedule.steps, step, first)
    return last.best, last.best_rank
