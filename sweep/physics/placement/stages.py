"""How a pipeline shares out whole layers.

Each stage takes the same number. Those left over go one each to the stages before the last, from
the back, which spares the two that hold the tables. This is vLLM's rule, and `export` gives the
same split to the other engines.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, whole_up
from sweep.physics.records.model import Model

MOST_LEADING_DENSE = 0.25
"""Up to this share, a mixture's dense layers come first. With more, they lie among the others."""


class Stage(NamedTuple):
    """The shares of the model's parts that one stage holds."""

    layers: Array
    mlp: Array
    experts: Array


def layers_by_stage(layers: int, stages: int) -> list[int]:
    each, left_over = divmod(layers, stages)
    return [each + (stages - 1 - left_over <= stage < stages - 1) for stage in range(stages)]


def _in_whole_layers(model: Model) -> Model:
    """An optimiser may ask for 40.3 layers. A stage's share then has no slope, but its bytes do."""
    return model._replace(layers=xp.round(model.layers), dense_layers=xp.round(model.dense_layers))


def most_layers(model: Model, pp: Array) -> Array:
    return whole_up(xp.round(model.layers) / pp)


def fullest_share(model: Model, pp: Array) -> Array:
    return most_layers(model, pp) / xp.round(model.layers)


def share_of_kind(model: Model, layers: Array, count: Array) -> Array:
    """The most that a run of `layers` holds of `count` layers spread evenly through the model."""
    count = at_least(xp.round(count), 1.0)
    return whole_up(layers * count / xp.round(model.layers)) / count


def _stage(model: Model, layers: Array, is_first: Array) -> Stage:
    dense = at_most(model.dense_layers, model.layers)
    sparse = model.layers - dense
    experts = xp.where(
        dense <= MOST_LEADING_DENSE * model.layers,
        xp.clip(layers - is_first * dense, 0.0, sparse),
        share_of_kind(model, layers, sparse) * sparse,
    )
    share = layers / model.layers
    # Where every layer has experts, any MLPs lie beside them.
    mlp = xp.where(dense > 0, (layers - experts) / at_least(dense, 1.0), share)
    return Stage(share, mlp, experts / at_least(sparse, 1.0))


def first_middle_last(model: Model, pp: Array) -> tuple[Stage, Stage, Stage]:
    """The first stage, the fullest of those between, and the last. Two stages have none between."""
    model = _in_whole_layers(model)
    fewest, most = xp.floor(model.layers / pp * (1 + 1e-6)), most_layers(model, pp)
    first = at_least(fewest, model.layers - fewest - (pp - 2) * most)
    return (
        _stage(model, xp.where(pp > 1, first, most), 1.0),
        _stage(model, xp.where(pp > 2, most, 0.0), 0.0),
        _stage(model, fewest, 0.0),
    )
