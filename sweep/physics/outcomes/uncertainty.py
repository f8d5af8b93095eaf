"""The error to expect in `tpot`: a sum, in quadrature, of the terms that apply to a point."""

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most
from sweep.physics.placement.memory import rank_requests
from sweep.physics.records.configuration import Configuration, Pool

USUAL_BATCH = 32.0
USUAL_CONTEXT = 16384.0
"""Errors grow with each doubling beyond these: requests on one dp rank, and tokens in a request."""


def _doublings_beyond(value: Array, usual: float) -> Array:
    return xp.log2(at_least(value / usual, 1.0))


def uncertainty(config: Configuration, pool: Pool, offload: Array, load: Array) -> Array:
    model, shard, traffic, errors = config.model, pool.shard, config.traffic, config.errors
    group = shard.tp * shard.dp
    slow_links = ((pool.chip.pcie > 0) & (group > 1)) | (group > pool.chip.domain_chips)
    length = traffic.input_tokens + traffic.output_tokens
    crowding = _doublings_beyond(rank_requests(traffic, shard), USUAL_BATCH)
    terms = [
        errors.base,
        errors.unmeasured,
        errors.experts * (model.expert_layers > 0),
        errors.new_layers * (model.indexer_layers + model.recurrent_layers > 0),
        errors.slow_links * (slow_links | (shard.pp > 1)),
        errors.long_context * _doublings_beyond(length, USUAL_CONTEXT),
    ]
    if config.decoding is not None:
        terms.append(errors.speculation * config.decoding.speculative)
        terms.append(errors.diffusion * config.decoding.diffusion)
    if config.offload is not None:
        terms.append(errors.offload * (offload > 0))
    if traffic.request_rate is not None:
        # Here `batch` is only a cap. Near capacity, a queue magnifies any error in a step.
        crowding = xp.where(traffic.request_rate > 0, 0.0, crowding)
        fullness = xp.where(traffic.request_rate > 0, at_most(load, 1.0), 0.0)
        terms.append(errors.saturation * fullness * fullness)
    terms.append(errors.large_batch * crowding)
    return xp.sqrt(sum(term * term for term in terms))
