"""From the engines' refusals to flags over a grid.

A refusal tests each of its subjects along that subject's own axes, and the flags then broadcast,
so its cost does not grow with the grid. The physics tests the layout, which `auto` leaves open.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from sweep.catalog import loading, refusals
from sweep.catalog.architecture import Architecture
from sweep.catalog.engines import ServingEngine, chip_names, engine_on
from sweep.catalog.refusals import Conditions, Refusal, Subject
from sweep.grid.choices import Choices
from sweep.grid.columns import NameColumn, distinct, look_up, mapped, paired
from sweep.physics.records.configuration import Limits
from sweep.physics.records.model import UNLIMITED, Model

Traits = dict[Subject, NameColumn]


def engines_of(choices: Choices, chips: NameColumn) -> NameColumn:
    """Each configuration's `ServingEngine`, with `auto` resolved."""
    return distinct(paired(engine_on, choices.names("engine"), chips))


def _decodings(choices: Choices) -> NameColumn:
    """Pairs of the word of `decoding` and the named draft."""
    kinds, drafts = choices.names("decoding"), choices.names("decoding_draft")
    return distinct(paired(lambda kind, draft: (kind, draft), kinds, drafts))


def _traits(choices: Choices, chips: NameColumn, pool: str) -> Traits:
    models = distinct(choices.names("model"))
    return {
        "chip": mapped(chip_names, chips),
        "model": mapped(refusals.model_traits, models),
        "weights": paired(refusals.weight_traits, models, distinct(choices.names("precision"))),
        "cache": mapped(lambda word: {word}, choices.names("kv_precision")),
        "decoding": paired(
            lambda model, pair: refusals.decoding_traits(model, *pair), models, _decodings(choices)
        ),
        "pool": NameColumn([{pool}]),
    }


def _matches(
    engine: ServingEngine, when: Conditions, unless: Conditions, engines: NameColumn, traits: Traits
) -> np.ndarray | None:
    """Where the conditions hold under `engine`; None if no value of some subject meets them."""
    tests = [([other is engine for other in engines.values], engines.index)]
    for conditions, wanted in ((when, True), (unless, False)):
        for subject, listed in conditions.listed().items():
            names = traits[subject]
            tests.append(([own.isdisjoint(listed) != wanted for own in names.values], names.index))
    if not all(any(passed) for passed, _ in tests):
        return None
    flags = (np.array(passed)[index] for passed, index in tests if not all(passed))
    return reduce(np.logical_and, flags, np.array(True))


def matching_refusals(
    choices: Choices, chips: NameColumn, pool: str
) -> Iterator[tuple[ServingEngine, Refusal, np.ndarray]]:
    """Each refusal that can apply in the grid, and where it does if the layout has its feature."""
    engines, traits = engines_of(choices, chips), _traits(choices, chips, pool)
    for engine in engines.values:
        for refusal in engine.refusals:
            if (flags := _matches(engine, refusal, refusal.unless, engines, traits)) is not None:
                yield engine, refusal, flags


def limits(choices: Choices, chips: NameColumn, pool: str) -> Limits:
    """What the engine refuses on `chips`, in the `main` or the `prefill` pool."""
    refused: dict[str, np.ndarray] = {}
    for _, refusal, flags in matching_refusals(choices, chips, pool):
        refused[refusal.layout] = refused.get(refusal.layout, False) | flags
    engines, models = engines_of(choices, chips), choices.names("model")
    precisions, decodings = choices.names("precision"), _decodings(choices)
    vendors = distinct(mapped(lambda chip: chip.vendor, chips))
    has_draft = look_up(lambda engine, pair: loading.has_draft(engine, *pair), engines, decodings)
    dense_tp, expert_tp = look_up(loading.whole_group_limits, engines, models, precisions)
    return Limits(
        refused={feature: flags.astype(float) for feature, flags in refused.items()},
        dense_tp=dense_tp,
        expert_tp=expert_tp,
        tower_bytes=look_up(loading.tower_bytes, engines, models),
        obtainable=look_up(_has_checkpoint, engines, models, precisions, vendors) * has_draft,
    )


def _has_checkpoint(
    engine: ServingEngine, model: Architecture, precision: str, vendor: str
) -> bool:
    return loading.checkpoint_for(engine, model, precision, vendor) is not None


def with_full_windows(model: Model, choices: Choices, chips: NameColumn) -> Model:
    """The model as its engine caches it: some keep every token of a windowed layer."""
    engines, traits = engines_of(choices, chips), _traits(choices, chips, "main")
    found = [
        flags
        for engine in engines.values
        for when in engine.full_windows
        if (flags := _matches(engine, when, Conditions(), engines, traits)) is not None
    ]
    if not found:
        return model
    full = reduce(np.logical_or, found)
    caches = (one._replace(window=np.where(full, UNLIMITED, one.window)) for one in model.caches)
    return model._replace(caches=tuple(caches))
