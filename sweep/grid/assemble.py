"""From what each configuration chose to the records of numbers that the physics takes."""

import functools
from collections.abc import Callable

from sweep.catalog import mechanisms, quality
from sweep.catalog.architecture import Architecture
from sweep.catalog.engines import ServingEngine
from sweep.catalog.precisions import PRECISIONS, cache_element_bytes
from sweep.catalog.shapes import Shape
from sweep.catalog.storage import weight_formats
from sweep.grid import limits, pools, shapes, traffic
from sweep.grid.choices import Choices
from sweep.grid.columns import NameColumn, distinct, look_up, mapped, paired
from sweep.physics.arrays import Array
from sweep.physics.records.configuration import (
    Configuration,
    Decoding,
    Draft,
    HostCompute,
    Offload,
    Quality,
    Static,
    Strategy,
    Task,
)
from sweep.physics.records.constants import Errors
from sweep.physics.records.model import Cache, Model

_numbers = functools.lru_cache(maxsize=1024)(Architecture.numbers)
_formats = functools.lru_cache(maxsize=4096)(weight_formats)
_draft_for = functools.lru_cache(maxsize=4096)(mechanisms.draft_for)


def configuration(choices: Choices) -> Configuration:
    return _with_shapes(choices) if shapes.is_reshaped(choices) else _of_named_models(choices)


def _of_named_models(choices: Choices) -> Configuration:
    containers, chips = _containers(choices), pools.chips_of(choices)
    return Configuration(
        model=limits.with_full_windows(_models(choices.names("model")), choices, chips),
        formats=look_up(_formats, choices.names("model"), choices.names("precision"), containers),
        kv_bytes=look_up(cache_element_bytes, choices.names("kv_precision"), containers),
        pool=pools.main_pool(choices),
        traffic=traffic.traffic(choices),
        utilization=choices.amount("utilization"),
        quality=_quality(choices),
        errors=_errors(choices),
        scale=_model_field(choices, "scale", lambda model: 1.0),
        pricing=pools.pricing(choices),
        static=_static(choices),
        disaggregated=pools.prefill_pool(choices),
        decoding=_decoding(choices),
        offload=_offload(choices),
        strategy=_strategy(choices),
        task=_task(choices),
        cache_tiers=traffic.cache_tiers(choices),
    )


def _with_shapes(choices: Choices) -> Configuration:
    """The configuration of each model's stand-in, with the numbers of the chosen shape put in."""
    # A GGUF recipe picks each matrix's format by its size. Otherwise only an engine's limits on tp
    # depend on the shape, through the rows of the feed-forward blocks.
    precisions = [PRECISIONS.get(name) for name in choices.names("precision").values]
    by_recipe = "gguf" in _containers(choices).values or any(p and p.recipe for p in precisions)
    fields = Shape._fields if by_recipe else ("ffn_width",)
    config = _of_named_models(shapes.with_stand_ins(choices, fields))

    def numbers(model: Architecture, like: Model) -> Model:
        return _padded(model.numbers(), len(like.caches))

    models = shapes.for_each_model(choices, lambda model: numbers(model, config.model))
    if (decoding := config.decoding) is not None:
        chosen, usual = _draft_choices(choices), decoding.draft

        def drafts(model: Architecture) -> Model:
            each = (mechanisms.draft_for(model, *pair).architecture for pair in chosen.values)
            return shapes.select([numbers(one, usual.model) for one in each], chosen.index)

        decoding = decoding._replace(
            draft=usual._replace(model=shapes.for_each_model(choices, drafts))
        )
    return config._replace(
        model=limits.with_full_windows(models, choices, pools.chips_of(choices)),
        decoding=decoding,
        quality=_quality(choices),
        reshaped=shapes.reshaping(choices),
    )


def _errors(choices: Choices) -> Errors:
    """They depend on the model only where a user has measured one."""
    names = [choices.names("engine"), pools.chips_of(choices)]
    if choices.calibration.setups:
        names.append(choices.names("model"))
    return look_up(choices.calibration.errors, *names)


def _models(models: NameColumn) -> Model:
    kinds = max(1, *(len(_numbers(model).caches) for model in models.values))
    return look_up(lambda model: _padded(_numbers(model), kinds), models)


def _padded(model: Model, kinds: int) -> Model:
    """A model with fewer kinds of cache than others in its grid gets empty ones."""
    return model._replace(caches=model.caches + (Cache(),) * (kinds - len(model.caches)))


def _containers(choices: Choices) -> NameColumn:
    """The kind of checkpoint that each engine loads. Where all agree, it spans no axis."""
    engines = limits.engines_of(choices, pools.chips_of(choices))
    return distinct(mapped(lambda engine: engine.container, engines))


def _model_field(
    choices: Choices, field: str, usual: Callable[[Architecture], float]
) -> Array | None:
    """A field that a `[model.NAME]` table and a setting can both give; None if neither does."""
    defined = choices.records.model_fields
    if f"model_{field}" not in choices.columns and not any(
        field in own for own in defined.values()
    ):
        return None
    own = look_up(
        lambda model: defined.get(model.label, {}).get(field, usual(model)), choices.names("model")
    )
    return choices.numbers(f"model_{field}").over(own)


def _quality(choices: Choices) -> Quality:
    models = choices.names("model")

    def score_of(model: Architecture, benchmark: str, reasoning: str) -> quality.Score:
        score = quality.score_numbers(model.id, benchmark, reasoning)
        own = choices.records.model_fields.get(model.label, {}).get("quality")
        return score if own is None else score._replace(value=own, known=1.0)

    score = look_up(score_of, models, choices.names("benchmark"), choices.names("reasoning"))
    if "model_quality" in choices.columns:
        given = choices.numbers("model_quality")
        outright = 1.0 * (given.multiple == 0)
        score = score._replace(
            value=given.over(score.value), known=outright + (1 - outright) * score.known
        )
    return Quality(
        score=score,
        weight_loss=look_up(
            lambda model, precision: quality.weight_loss(model.precision, precision),
            models,
            choices.names("precision"),
        ),
        cache_loss=look_up(quality.cache_loss, choices.names("kv_precision")),
        constants=quality.quality_constants(),
    )


def _static(choices: Choices) -> Static | None:
    if not choices.offers("batching", "static-full", "static-timed"):
        return None
    full, timed = (choices.flag("batching", kind) for kind in ("static-full", "static-timed"))
    return choices.with_fields("batching", Static(full, timed, mechanisms.DEPARTURE_INTERVAL))


def _draft_choices(choices: Choices) -> NameColumn:
    """Pairs of the word of `decoding` and the named draft."""
    kinds, drafts = choices.names("decoding"), choices.names("decoding_draft")
    # A kind that runs no draft borrows another's, so that a lone draft does not span this axis.
    drafting = [kind for kind in kinds.values if mechanisms.DECODINGS[kind].speculative]
    lenders = mapped(lambda kind: kind if kind in drafting else [*drafting, kind][0], kinds)
    return paired(lambda kind, draft: (kind, draft), distinct(lenders), drafts)


def _decoding(choices: Choices) -> Decoding | None:
    if not choices.offers("decoding", *mechanisms.FASTER_DECODINGS):
        return None
    model, kind = choices.names("model"), choices.names("decoding")
    chosen = _draft_choices(choices)
    drafts = paired(lambda one, choice: _draft_for(one, *choice), model, chosen)
    architectures = NameColumn([draft.architecture for draft in drafts.values], drafts.index)
    draft = Draft(
        model=_models(architectures),
        formats=look_up(_formats, architectures, choices.names("precision"), _containers(choices)),
        own_tables=look_up(lambda draft: draft.own_tables, drafts),
        scale=look_up(lambda draft: draft.scale, drafts),
        follows_scale=look_up(lambda draft: draft.follows_scale, drafts),
    )
    pace = look_up(mechanisms.DECODINGS.get, kind)
    supported = look_up(mechanisms.can_decode, model, kind)
    return choices.with_fields(
        "decoding", Decoding(**pace._asdict(), supported=supported, draft=draft)
    )


def _offload(choices: Choices) -> Offload | None:
    if not choices.varies_from_zero("offload"):
        return None
    host = None
    if choices.offers("offload_kind", "experts", "layers"):
        host = HostCompute(*(choices.flag("offload_kind", kind) for kind in HostCompute._fields))
    engines = limits.engines_of(choices, pools.chips_of(choices))
    return Offload(
        share=choices.amount("offload"),
        auto=choices.numbers("offload").words.get("auto"),
        host=host,
        offered=look_up(ServingEngine.offers_offload, engines, choices.names("offload_kind")),
    )


def _strategy(choices: Choices) -> Strategy | None:
    if not choices.offers("strategy", *quality.STRATEGIES.keys() - {"single"}):
        return None
    usual = look_up(quality.STRATEGIES.get, choices.names("strategy"))
    strategy: Strategy = choices.with_fields("strategy", usual)
    parallel = strategy.best_of_n + strategy.majority + strategy.distill
    return strategy._replace(
        samples=1 + parallel * (strategy.samples - 1),
        rounds=1 + (strategy.refine + strategy.distill) * (strategy.rounds - 1),
    )


def _task(choices: Choices) -> Task | None:
    if not choices.offers("task", "agent", "voice"):
        return None
    agent, voice = choices.flag("task", "agent"), choices.flag("task", "voice")
    return choices.with_fields("task", mechanisms.TASK._replace(agent=agent, voice=voice))
