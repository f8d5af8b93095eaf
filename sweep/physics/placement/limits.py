"""The features of a layout that an engine can refuse. `engines.toml` names them in its refusals."""

from collections.abc import Callable, Iterable

from sweep.physics.arrays import Mask, xp
from sweep.physics.numerics import divides
from sweep.physics.records.configuration import Configuration, Pool, Shard
from sweep.physics.records.model import Model


def heads_allow(model: Model, shard: Shard) -> Mask:
    """tp splits the query heads evenly, and splits or copies the key-value heads evenly."""
    kv_heads_allow = divides(shard.tp, model.kv_heads) | divides(model.kv_heads, shard.tp)
    allowed = divides(shard.tp, model.heads) & kv_heads_allow
    return allowed if shard.spatial is None else allowed | (shard.spatial > 0)


def _splits_groups(config: Configuration, pool: Pool) -> Mask:
    shard, most = pool.shard, pool.limits
    expert_tp = shard.tp * shard.dp / shard.ep
    return xp.logical_not(divides(shard.tp, most.dense_tp) & divides(expert_tp, most.expert_tp))


def _splits_draft_heads(config: Configuration, pool: Pool) -> Mask:
    if config.decoding is None:
        return False
    return xp.logical_not(heads_allow(config.decoding.draft.model, pool.shard))


def _partial_ep(config: Configuration, pool: Pool) -> Mask:
    return (pool.shard.ep > 1) & (pool.shard.ep < pool.shard.tp * pool.shard.dp)


def _host_computes(config: Configuration, pool: Pool) -> Mask:
    if config.offload is None or config.offload.host is None:
        return False
    return config.offload.share * config.offload.host.computes > 0


FEATURES: dict[str, Callable[[Configuration, Pool], Mask]] = {
    "any": lambda config, pool: True,
    "pp": lambda config, pool: pool.shard.pp > 1,
    "dp": lambda config, pool: pool.shard.dp > 1,
    "ep": lambda config, pool: pool.shard.ep > 1,
    "dcp": lambda config, pool: pool.shard.dcp is not None and pool.shard.dcp > 1,
    "tp-with-dp": lambda config, pool: (pool.shard.tp > 1) & (pool.shard.dp > 1),
    "tp-with-pp": lambda config, pool: (pool.shard.tp > 1) & (pool.shard.pp > 1),
    "partial-ep": _partial_ep,
    "split-groups": _splits_groups,
    "split-draft-heads": _splits_draft_heads,
    "offload": lambda config, pool: config.offload is not None and config.offload.share > 0,
    "host-compute": _host_computes,
}
TP_FEATURES = ("split-groups", "split-draft-heads")
"""Those that a wider tp alone can bring about, and that `auto` must so avoid."""


def refused(config: Configuration, pool: Pool, features: Iterable[str] = FEATURES) -> Mask:
    """Whether the engine refuses the pool's layout for one of `features`."""
    found: Mask = False
    for name in features:
        if name in pool.limits.refused:
            found = found | ((pool.limits.refused[name] > 0) & FEATURES[name](config, pool))
    return found
