"""The one function: a configuration in, its results out."""

from collections.abc import Mapping

from sweep.physics.arrays import Array, Mask, xp
from sweep.physics.numerics import at_least, at_most, materialize
from sweep.physics.outcomes.pricing import estimated_price
from sweep.physics.outcomes.quality import kept_share, scaled_score, with_strategy
from sweep.physics.outcomes.scaling_law import dense_equivalent
from sweep.physics.outcomes.serving import serving_results
from sweep.physics.outcomes.strategy import passes
from sweep.physics.outcomes.task import last_step
from sweep.physics.outcomes.uncertainty import uncertainty
from sweep.physics.placement import layout, limits
from sweep.physics.placement.memory import Memory, memory
from sweep.physics.placement.model_size import active_parameters, parameters, routed_share, scaled
from sweep.physics.placement.offload import host_load
from sweep.physics.records.configuration import DEGREES, Configuration, Pool, Traffic
from sweep.physics.records.flags import STATUSES


def _quality(config: Configuration) -> Array:
    score, weight_loss, cache_loss, constants = config.quality
    size, value = parameters(config.model), score.value
    scored_size, growth = size, config.scale
    if config.reshaped is not None:
        scored_size = config.reshaped.real_parameters
        real = dense_equivalent(scored_size, config.reshaped.real_active_parameters)
        ratio = dense_equivalent(size, active_parameters(config.model)) / real
        growth = ratio if growth is None else ratio * growth
    if growth is not None:
        value = scaled_score(score, scored_size, growth, constants)
    if config.scale is not None:
        size = size * config.scale
    value = value * kept_share(weight_loss, cache_loss, size, constants)
    if config.strategy is not None:
        value = with_strategy(value, score, config.strategy, constants)
    return value


def _rescaled(config: Configuration) -> Configuration:
    if config.decoding is not None:
        draft = config.decoding.draft
        scale = draft.scale
        if config.scale is not None:
            scale = scale * xp.where(draft.follows_scale > 0, config.scale, 1.0)
        draft = draft._replace(model=scaled(draft.model, scale))
        config = config._replace(decoding=config.decoding._replace(draft=draft))
    if config.scale is not None:
        config = config._replace(model=scaled(config.model, config.scale))
    return config


def priced(config: Configuration, pool: Pool) -> Pool:
    """The pool, with an estimate for its chip's price where one is asked for."""
    if config.pricing is None:
        return pool
    estimate = estimated_price(pool.chip, config.pricing.fit)
    price = xp.where(config.pricing.estimated > 0, estimate, pool.chip.price)
    return pool._replace(chip=pool.chip._replace(price=price))


def peak_traffic(config: Configuration) -> Traffic:
    """The moment of a request, or of a task, that needs the most memory."""
    traffic = config.traffic if config.task is None else last_step(config.traffic, config.task)
    return passes(traffic, config.strategy).longest


def one_prompt(traffic: Traffic) -> Traffic:
    return traffic._replace(batch=1.0, output_tokens=0.0, samples=1.0)


def resolved(config: Configuration) -> Configuration:
    """The configuration with its models scaled, its chips priced, and numbers for `auto`."""
    peak, config = peak_traffic(config), _rescaled(config)
    config = config._replace(pool=layout.resolve(config, priced(config, config.pool), peak))
    if config.disaggregated is None:
        return config
    pool = layout.resolve(config, priced(config, config.disaggregated.pool), one_prompt(peak))
    return config._replace(disaggregated=config.disaggregated._replace(pool=pool))


def _refused(config: Configuration, held: Memory, possible: Mask) -> Mask:
    """An engine's objection to a layout counts only where the model could be split so."""
    settled = config._replace(offload=config.offload and config.offload.settled(held.offload))
    outright = limits.refused(settled, config.pool, ["any"])
    return outright | (possible & limits.refused(settled, config.pool))


def _obtainable(config: Configuration, held: Memory) -> Mask:
    """Whether it is a deployment that exists, and no what-if."""
    exists = config.pool.limits.obtainable > 0
    if config.scale is not None:
        exists = exists & (config.scale == 1)
    if config.reshaped is not None:
        exists = exists & (config.reshaped.changed == 0)
    if config.offload is not None:
        exists = exists & ((held.offload == 0) | (config.offload.offered > 0))
    if config.static is not None:
        exists = exists & (config.static.full + config.static.timed == 0)
    if config.disaggregated is not None:
        used, pool = config.disaggregated
        exists = exists & ((used == 0) | (pool.limits.obtainable > 0))
    return exists


def _host_margin(config: Configuration, held: Memory) -> Array:
    needed = host_load(config, config.pool, held.on_host).limited
    return 1 - needed / at_least(config.pool.chip.host_memory, 1.0)


def _faults(config: Configuration, peak: Traffic, held: Memory) -> dict[str, Mask]:
    """Each reason not to run. A later one is the deeper cause, and wins."""
    possible = layout.possible(config.model, config.pool.shard)
    unsupported = (config.pool.engine.supported == 0) | materialize(
        _refused(config, held, possible)
    )
    if config.decoding is not None:
        unsupported = unsupported | (config.decoding.supported == 0)
    if config.offload is not None:
        unsupported = unsupported | ((held.offload > 0) & (config.pool.chip.host_bandwidth == 0))
    faults: dict[str, Mask] = {}
    if config.offload is not None or config.cache_tiers is not None:
        faults["host_memory_does_not_fit"] = _host_margin(config, held) < 0
    faults |= {
        "cache_does_not_fit": held.cache > held.budget,
        "weights_do_not_fit": held.budget < 0,
        "context_too_long": peak.input_tokens + peak.output_tokens > config.model.max_context,
        "shard_not_possible": materialize(xp.logical_not(possible)),
        "not_supported": unsupported,
    }
    if config.reshaped is not None:
        faults["model_not_possible"] = config.reshaped.possible == 0
    if config.disaggregated is not None:
        used, pool = config.disaggregated
        alone, prompt = config._replace(pool=pool, disaggregated=None), one_prompt(peak)
        theirs = _faults(alone, prompt, memory(alone, pool, prompt))
        faults = {name: fault | ((used > 0) & theirs[name]) for name, fault in faults.items()}
    return faults


def _further_margins(config: Configuration, peak: Traffic, held: Memory) -> dict[str, Array]:
    """Like `memory_margin`, for a search to steer by: shares to spare, negative at a fault."""
    length = peak.input_tokens + peak.output_tokens
    margins = {"context_margin": 1 - length / config.model.max_context}
    if config.offload is not None:
        margins["host_margin"] = at_most(_host_margin(config, held), 0.5)
    if config.disaggregated is not None:
        used, pool = config.disaggregated
        prefill = memory(config, pool, one_prompt(peak))
        margins["prefill_margin"] = xp.where(used > 0, prefill.margin, 0.5)
    if config.reshaped is not None:
        margins["shape_margin"] = 1 - routed_share(config.model)
    return margins


def full_batch_margin(config: Configuration) -> Array:
    """`memory_margin` in a named layout, with every place in the batch taken, as `auto` sees it."""
    peak = peak_traffic(config)._replace(request_rate=None)
    return memory(_rescaled(config), config.pool, peak).margin


def _status(faults: dict[str, Mask]) -> Array:
    code: Array = STATUSES.index("ok")
    for name, fault in faults.items():
        code = xp.where(fault, STATUSES.index(name), code)
    return code


def predict(config: Configuration) -> dict[str, Array]:
    """Every result, finite even where the configuration cannot run.

    Besides the public ones it gives `<part>_time`, `reserved_memory`, `offloaded`, `load`,
    `places` (`max_batch` before rounding) and the margins of `_further_margins`.
    """
    quality = _quality(config)
    peak = peak_traffic(config)
    config = resolved(config)
    held = memory(config, config.pool, peak)
    results = serving_results(config, held, quality)
    faults = _faults(config, peak, held)
    if config.traffic.request_rate is not None:
        results["status_at_no_load"] = _status(faults)
        faults = {"overloaded": results["load"] >= 1} | faults

    if config.reshaped is not None:
        scaled_too = config.scale is not None and config.scale != 1
        results["quality_estimated"] = 1.0 * ((config.reshaped.changed > 0) | scaled_too)

    shard, status = config.pool.shard, materialize(xp.asarray(_status(faults), xp.int8))
    starts = (status == STATUSES.index("ok")) | (status == STATUSES.index("overloaded"))
    return results | {
        "status": status,
        "launchable": 1.0 * (starts & _obtainable(config, held)),
        "quality": quality,
        **{name: 1.0 if (size := getattr(shard, name)) is None else size for name in DEGREES},
        "weight_memory": held.weights,
        "kv_memory": held.cache,
        "kv_budget": held.budget,
        "host_memory": host_load(config, config.pool, held.on_host).held,
        "max_batch": held.max_batch,
        "memory_margin": held.margin,
        "parameters": parameters(config.model),
        "active_parameters": active_parameters(config.model),
        "uncertainty": uncertainty(config, config.pool, held.offload, results["load"]),
        "reserved_memory": held.reserve,
        "offloaded": held.offload,
        "places": held.places,
        **_further_margins(config, peak, held),
    }


def mask_unscored(config: Configuration, results: Mapping[str, Array]) -> dict[str, Array]:
    """NaN for whatever rests on a score that nobody published."""
    unknown = config.quality.score.known == 0
    gaps = {"quality": unknown}
    if config.task is not None:
        recovers = config.task.agent * config.task.mistake_time > 0
        gaps |= {"task_success": unknown, "task_time": unknown & recovers}
    return dict(results) | {
        name: xp.where(gap, xp.nan, results[name]) for name, gap in gaps.items()
    }
