"""Many descents side by side: Adam on an augmented Lagrangian, then whole numbers one by one.

Slopes are central differences of the forward kernel, over a distance that shrinks with the step.
Reverse mode would need a compile for each set of intervals and goals, and is blind to the jumps
that `shard = "auto"` makes, which a difference meets as a steep wall.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from sweep.search.gradient.landscape import LENGTH, Landscape
from sweep.search.gradient.merit import Aims, Merit, Standing

# Distances are in the unit cube.
_LAST_STEP = 1e-4
_LEAST_PROBE = 3e-4  # below this, float32's rounding drowns the difference
_STEEPEST = 30.0
_PENALTY = 10.0
_MULTIPLIER_RATE = 0.2
_MOST_ROWS = 16 * LENGTH

_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)


class Pace(NamedTuple):
    steps: int
    first_step: float


class Descents(NamedTuple):
    combinations: np.ndarray
    places: np.ndarray  # (descents, sides)
    aims: Aims

    def take(self, which: np.ndarray) -> "Descents":
        return Descents(self.combinations[which], self.places[which], self.aims.take(which))


@jax.jit
def _adam(gradient: np.ndarray, state: Any) -> Any:
    return _ADAM.update(gradient, state)


class _Stepper:
    """Adam's direction. Gradients are padded to one length, so that it compiles once."""

    def __init__(self) -> None:
        self.padded = np.zeros(_MOST_ROWS // 2, np.float32)
        self.state = jax.jit(_ADAM.init)(self.padded)

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        self.padded[: gradient.size] = gradient.ravel()
        update, self.state = _adam(self.padded, self.state)
        return np.asarray(update)[: gradient.size].reshape(gradient.shape)


@dataclass(frozen=True)
class Climber:
    landscape: Landscape
    merit: Merit

    def finish(self, descents: Descents, pace: Pace) -> Descents:
        """Descend with fractions allowed. Then round each whole setting both ways, and descend
        again in what is left free. Both ways of the last are kept."""
        space = self.landscape.space
        free = list(range(len(space.spans)))
        descents, ranks = self._descend(descents, free, pace)
        count, again = len(ranks), Pace(pace.steps // 2, pace.first_step / 2)
        for side in space.wholes:
            free.remove(side)
            better = ranks.reshape(-1, count).argmin(axis=0) * count + np.arange(count)
            ways = [space.rounded(descents.places[better], side, to) for to in (np.floor, np.ceil)]
            both = descents.take(np.tile(better, 2))._replace(places=np.vstack(ways))
            descents, ranks = self._descend(both, free, again)
        return descents

    def _descend(
        self, descents: Descents, free: list[int], pace: Pace
    ) -> tuple[Descents, np.ndarray]:
        """The best place that each descent saw, and its rank."""
        everyone = np.arange(len(descents.places))
        most = _MOST_ROWS // (2 * len(free) + 1)
        parts = np.array_split(everyone, -(-len(everyone) // most))
        places, ranks = zip(*(self._run(descents.take(p), free, pace) for p in parts), strict=True)
        return descents._replace(places=np.concatenate(places)), np.concatenate(ranks)

    def _run(
        self, descents: Descents, free: list[int], pace: Pace
    ) -> tuple[np.ndarray, np.ndarray]:
        combinations, places, aims = descents
        count, sides = places.shape
        moves = np.eye(sides)[free, None]
        stencil = np.concatenate([np.zeros((1, 1, sides)), moves, -moves])
        model = self.landscape.over(np.tile(combinations, len(stencil)), self.merit.names)
        stepper, everyone = _Stepper(), np.arange(count)
        best, ranks = places.copy(), np.full(count, np.inf)
        multipliers: np.ndarray | float = 0.0

        for step in np.geomspace(pace.first_step, _LAST_STEP, pace.steps if free else 1):
            probes = (places + max(step / 2, _LEAST_PROBE) * stencil).clip(0, 1)
            flat = self.merit.standing(model(probes.reshape(-1, sides)))
            standing = Standing(*(part.reshape(*part.shape[:-1], -1, count) for part in flat))
            seen = aims.rank(standing)
            probe = seen.argmin(axis=0)
            better = seen[probe, everyone] < ranks
            best[better], ranks[better] = probes[probe, everyone][better], seen.min(axis=0)[better]

            pulls = np.maximum(multipliers + _PENALTY * standing.excesses[:, 0], 0.0)
            multipliers = multipliers + _MULTIPLIER_RATE * (pulls - multipliers)
            gradient = _gradient(standing, probes[..., free], aims, pulls)
            places = places.copy()
            places[:, free] = (places[:, free] - step * stepper.direction(gradient)).clip(0, 1)
        return best, ranks


def _gradient(standing: Standing, probes: np.ndarray, aims: Aims, pulls: np.ndarray) -> np.ndarray:
    """Of the Lagrangian, as (descents, free sides). Probes are the centre, each up, each down."""
    free = probes.shape[-1]
    up, down = slice(1, 1 + free), slice(1 + free, None)
    apart = np.einsum("sds->sd", probes[up] - probes[down])
    values = np.concatenate([standing.scores, standing.excesses])
    slopes = ((values[:, up] - values[:, down]) / apart).clip(-_STEEPEST, _STEEPEST)
    weights = np.concatenate([aims.weights(standing.scores[:, :1])[:, 0], pulls])
    return np.einsum("gd,gsd->ds", weights, slopes)
