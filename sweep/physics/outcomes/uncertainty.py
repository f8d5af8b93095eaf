"""The error to expect in `tpot`: what held-out rows showed, widened where there were none."""

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least
from sweep.physics.placement.memory import rank_requests
from sweep.physics.records.configuration import Configuration, Pool

# Judgements, because no held-out row can measure them. All add in quadrature.
UNMEASURED_LAYER = 0.25
UNMEASURED_LAYOUT = 0.2
UNMEASURED_MECHANISM = 0.3
UNKNOWN_ACCEPTANCE = 0.15
EACH_DOUBLING_BEYOND = 0.1


def _beyond(value: Array, covered: Array) -> Array:
    return EACH_DOUBLING_BEYOND * xp.log2(at_least(value / covered, 1.0))


def uncertainty(config: Configuration, pool: Pool, offload: Array) -> Array:
    model, shard, traffic = config.model, pool.shard, config.traffic
    errors = config.evidence.errors
    slow_links = (pool.chip.pcie > 0) | (shard.tp * shard.dp > pool.chip.domain_chips)
    terms = [
        xp.where(model.expert_layers > 0, errors.experts, errors.dense),
        config.evidence.setup,
        UNMEASURED_LAYER * (model.indexer_layers > 0),
        UNMEASURED_LAYER / 2 * (model.recurrent_layers > 0),
        UNMEASURED_LAYOUT * ((shard.pp > 1) | (slow_links & (shard.tp * shard.dp > 1))),
        _beyond(traffic.input_tokens + traffic.output_tokens, errors.context_covered),
        _beyond(rank_requests(traffic, shard), errors.batch_covered),
    ]
    if config.decoding is not None:
        terms.append(UNKNOWN_ACCEPTANCE * config.decoding.speculative)
        terms.append(UNMEASURED_MECHANISM * config.decoding.diffusion)
    if config.offload is not None:
        terms.append(UNMEASURED_MECHANISM * (offload > 0))
    return xp.sqrt(sum(term * term for term in terms))
