"""Time between chips: all-reduces, the dispatch of tokens to experts, and pipeline hops."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, none_of, per, roofline
from sweep.physics.records.chip import Chip
from sweep.physics.records.configuration import Pool
from sweep.physics.records.model import Model

RAMP_BYTES = 300e3
"""The message size at which all-reduces change from one-shot kernels to slower-starting ones."""

DCP_COLLECTIVES = 3.0
"""In each attention layer: gather the queries and the softmax sums, and scatter the outputs."""


class Network(NamedTuple):
    """A step's time between chips, as a function of its tokens."""

    latency: Array
    per_rank_token: Array
    per_token: Array
    far_per_token: Array  # sending tokens to experts in other domains
    ramp: Array  # latency that large messages add
    ramp_tokens: Array
    per_query: Array | None = None  # of a token that decodes under dcp

    def time(self, tokens: Array, rank_tokens: Array, queries: Array, working: Array) -> Array:
        """Between domains, engines send one half of a batch while `working` on the other."""
        ramp = self.ramp * rank_tokens / (rank_tokens + self.ramp_tokens)
        far = self.far_per_token * tokens
        # This is `(working ⊕ far) − working`, without the cancellation.
        exposed = far * far / (working + roofline(working, far))
        near = self.per_rank_token * rank_tokens + self.per_token * tokens
        if self.per_query is not None:
            near = near + self.per_query * queries
        return self.latency + ramp + near + exposed


class Group(NamedTuple):
    """Chips that take part in one collective."""

    size: Array
    inside: Array  # of them in one fast-link domain
    domains: Array
    link_rate: Array
    network_rate: Array
    latency: Array  # of one pass over the group


def _link_share(chip: Chip, inside: Array) -> Array:
    """The share of its links that a chip can use in a group: all of them, behind a switch."""
    mesh = at_least(inside - 1, 1.0) / at_least(chip.domain_chips - 1, 1.0)
    torus = xp.clip(xp.log2(inside) / 4, 0.25, 1.0)
    return xp.where(chip.mesh > 0, mesh, xp.where(chip.torus > 0, torus, 1.0))


def _group(pool: Pool, size: Array) -> Group:
    chip, constants = pool.chip, pool.constants
    inside = at_most(size, chip.domain_chips)
    domains = size / inside
    hops = xp.where(chip.torus > 0, 2 * (xp.sqrt(inside) - 1), xp.log2(inside))
    hops = xp.where(chip.mesh > 0, at_most(inside - 1, 1.0), hops)
    hops = xp.where(chip.pcie > 0, inside - 1, hops)
    # A pair of cards talk directly. More of them share the paths through the host.
    contention = 1 + constants.pcie_contention * (1 - 2 / at_least(inside, 2.0))
    efficiency = xp.where(
        chip.pcie > 0, constants.pcie_efficiency / contention, constants.link_efficiency
    )
    crossing = chip.network_latency * xp.log2(domains) + constants.network_start * (domains > 1)
    staging = chip.pcie * constants.pcie_start * xp.log2(inside)
    return Group(
        size=size,
        inside=inside,
        domains=domains,
        link_rate=chip.link_bandwidth * _link_share(chip, inside) * efficiency,
        network_rate=chip.network_bandwidth * constants.network_efficiency,
        latency=chip.link_latency * hops + crossing + staging,
    )


def _all_reduce_per_byte(group: Group) -> Array:
    """Reduce and gather inside each domain; between domains each chip carries only its slice."""
    within = per(1 - 1 / group.inside, group.link_rate)
    between = per((1 - 1 / group.domains) / group.inside, group.network_rate)
    return 2 * (within + between)


def _pipeline(pool: Pool, token_bytes: Array) -> tuple[Array, Array]:
    """The latency of all hops between stages, and their time for each token."""
    chip, shard = pool.chip, pool.shard
    stages_a_domain = at_least(chip.domain_chips / (shard.tp * shard.dp), 1.0)
    far = at_least(shard.pp / stages_a_domain - 1, 0.0)
    near = shard.pp - 1 - far
    latency = near * chip.link_latency + far * chip.network_latency
    per_byte = per(near, chip.link_bandwidth) + per(far, chip.network_bandwidth)
    start = pool.constants.collective_time * (shard.pp - 1)
    return latency + start, per_byte * token_bytes / shard.tp


def _with_dcp(usual: Network, model: Model, pool: Pool, dcp: Array) -> Network:
    """Every chip of a dcp group needs the queries of all its heads, and returns partial outputs."""
    constants, group = pool.constants, _group(pool, dcp)
    layers = sum(cache.layers * (cache.indexer == 0) for cache in model.caches) * (dcp > 1)
    start = constants.collective_time * (1 + xp.log2(dcp)) / 3 + group.latency
    # Attending to an entry takes 2 FLOPs for each element of query and output, which has 2 bytes.
    whole = sum(cache.decode_flops * (cache.indexer == 0) for cache in model.caches)
    return usual._replace(
        latency=usual.latency + layers * (DCP_COLLECTIVES * start + constants.kernel_time),
        per_query=whole * dcp / pool.shard.tp * _all_reduce_per_byte(group) / 2,
    )


def network(model: Model, pool: Pool, token_bytes: Array, sent_bytes: Array) -> Network:
    """`token_bytes` is a token's hidden state, and `sent_bytes` the same as experts take it."""
    shard, constants = pool.shard, pool.constants
    ranks, stage = _group(pool, shard.tp), _group(pool, shard.tp * shard.dp)
    dispatches = model.expert_layers * (shard.dp > 1)
    all_reduces = (model.sublayers - dispatches) * (shard.tp > 1)
    depth = xp.log2(shard.tp) / 3
    all_reduce_latency = constants.collective_time * (1 / 3 + depth) + 2 * ranks.latency

    # A token goes to every chip of each expert group that it picked, and comes back.
    missed = none_of(1 / shard.ep, model.experts_per_token)
    dispatched = dispatches * (sent_bytes + token_bytes) * (1 - missed)
    hop_latency, hop_per_token = _pipeline(pool, token_bytes)
    usual = Network(
        latency=all_reduces * all_reduce_latency
        + dispatches * (constants.dispatch_time + 2 * stage.latency)
        + hop_latency,
        per_rank_token=all_reduces * token_bytes * _all_reduce_per_byte(ranks) + hop_per_token,
        per_token=per(dispatched * (stage.inside - 1) / stage.size, stage.link_rate),
        far_per_token=per(dispatched * (1 - 1 / stage.domains), stage.network_rate),
        ramp=all_reduces * constants.collective_ramp * depth,
        ramp_tokens=RAMP_BYTES / token_bytes,
    )
    return usual if shard.dcp is None else _with_dcp(usual, model, pool, shard.dcp)
