"""From the settings `model_layers`, `model_width` and their kin to models of that shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from sweep.catalog.architecture import Architecture
from sweep.catalog.shapes import SHAPE_SETTINGS, Shape, is_possible, reshaped, shape_of, whole_copy
from sweep.grid.choices import Choices
from sweep.grid.columns import NameColumn, NumberColumn, distinct, look_up
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple, Records, parse_value
from sweep.physics.arrays import Array, library_of
from sweep.physics.records.configuration import Reshaped


def is_reshaped(choices: Choices) -> bool:
    return any(name in choices.columns for name in SHAPE_SETTINGS)


def chosen_shape(choices: Choices, own: Shape | None = None) -> Shape:
    """Each configuration's shape. Multiples start from `own`, by default that of its model."""
    own = look_up(shape_of, choices.names("model")) if own is None else own
    return Shape(*map(_count, map(choices.numbers, SHAPE_SETTINGS), own))


def _count(column: NumberColumn, own: Array) -> Array:
    """A multiple is rounded to a whole number, and keeps the gradient that it had before."""
    exact = column.multiple * own
    library = library_of(exact)
    whole = library.round(exact) + (0.0 if library is np else exact - jax.lax.stop_gradient(exact))
    count = column.amount + whole
    return count + ((count < 1) & (own > 0))


def for_each_model(choices: Choices, records: Callable[[Architecture], Any]) -> Any:
    """`records`, of each configuration's model in its chosen shape."""
    models = distinct(choices.names("model"))
    shaped = (reshaped(one, chosen_shape(choices, shape_of(one))) for one in models.values)
    return select([records(model) for model in shaped], models.index)


def select(records: Sequence[Any], index: np.ndarray) -> Any:
    """`records[index]`, where each record holds arrays that broadcast with the index."""
    if len(records) == 1:
        return records[0]
    masks = [index == position for position in range(len(records))]

    def pick(*options: Array) -> Array:
        return sum(mask * option for mask, option in zip(masks, options, strict=True))

    return jax.tree.map(pick, *records)


def reshaping(choices: Choices) -> Reshaped:
    models = choices.names("model")
    own, shape = look_up(shape_of, models), chosen_shape(choices)
    possible = for_each_model(choices, lambda model: 1.0 * is_possible(model))
    for name, real, chosen in zip(SHAPE_SETTINGS, own, shape, strict=True):
        if name in choices.columns:
            possible = possible * ((real > 0) | (chosen == 0))  # a part that the model lacks
    return Reshaped(
        real_parameters=look_up(lambda model: model.parameters, models),
        real_active_parameters=look_up(lambda model: model.active_parameters, models),
        changed=1.0 * _changed(choices),
        possible=possible,
    )


def _changed(choices: Choices) -> Any:
    own, shape = look_up(shape_of, choices.names("model")), chosen_shape(choices)
    return sum(chosen != real for chosen, real in zip(shape, own, strict=True)) > 0


def with_stand_ins(choices: Choices, fields: Sequence[str]) -> Choices:
    """The choices with a record in place of each changed model, for look-ups by name.

    Formats, checkpoints and an engine's limits are not arithmetic, so they cannot take arrays. A
    stand-in has no published checkpoint, and has the chosen value of each of the shape's `fields`,
    unless the shape is traced.
    """
    models, shape = distinct(choices.names("model")), chosen_shape(choices)
    real = list(models.values)
    # Both kinds are always listed, so that a grid's structure does not depend on its numbers.
    values = [*real, *(whole_copy(model, shape_of(model)) for model in real)]
    if any(library_of(number) is not np for number in shape):
        index = len(real) + models.index
    else:
        numbers = (np.round(getattr(shape, field)) for field in fields)
        changed, *keys = np.broadcast_arrays(_changed(choices), models.index, *numbers)
        kinds, inverse = np.unique(np.reshape(keys, (len(keys), -1)), axis=1, return_inverse=True)
        index = np.where(changed, len(values) + inverse.reshape(changed.shape), models.index)
        for model, *sizes in kinds.T.astype(int).tolist():
            resized = shape_of(real[model])._replace(**dict(zip(fields, sizes, strict=True)))
            values.append(whole_copy(real[model], resized))
    return replace(choices, columns={**choices.columns, "model": NameColumn(values, index)})


def relative_shape(labels: Mapping[str, Any], model: Architecture) -> Shape:
    """The shape that a point's labels stand for, as multiples of the real model's."""

    def ratio(name: str, own: float) -> float:
        value = parse_value(SETTINGS[name], labels.get(name), Records()) if own else None
        if isinstance(value, Multiple):
            return value.factor
        return 1.0 if value is None else value / own

    labels = {name: label for name, label in labels.items() if label == label}  # NaN is "none"
    return Shape(*map(ratio, SHAPE_SETTINGS, shape_of(model)))  # type: ignore[arg-type]
