"""Read each layer's feed-forward block: a dense MLP, or experts."""

import math
from typing import Any

from sweep.catalog.configs.keys import Keys
from sweep.catalog.configs.mixers import borrows_cache

_MLP_KINDS = {"dense": False, "sparse": True, "moe": True, "hash_moe": True}


def expert_layers(keys: Keys, layers: int) -> list[bool]:
    """Whether each layer routes to experts, from whichever way the config spells it."""
    listed = keys.per_layer("mlp_layer_types", layers, _MLP_KINDS)
    named, dense = keys.indices("moe_layers"), keys.indices("mlp_only_layers") or set()
    if isinstance(keys.get("moe_layer_freq"), list):
        listed, period = keys.per_layer("moe_layer_freq", layers, {0: False, 1: True}), 1
    else:
        period = keys.integer("expert_layer_period") or keys.size("moe_layer_freq", 1)
    offset, step = keys.integer("expert_layer_offset"), keys.size("decoder_sparse_step", 1)
    first = keys.integer("first_k_dense_replace")
    to_the_end = keys.get("moe_layer_end_index") == -1
    last = layers if to_the_end else keys.integer("moe_layer_end_index", layers)
    if keys.of_layer(layers - 1, layers).integer("num_experts") <= 1 or not keys.flag(
        "enable_moe_block", True
    ):
        return [False] * layers
    if listed or named is not None:
        return listed or [i in (named or ()) for i in range(layers)]
    return [
        first <= i <= last and i % period == offset and (i + 1) % step == 0 and i not in dense
        for i in range(layers)
    ]


def mlp(keys: Keys, layer: int) -> dict[str, Any]:
    size = keys.integer("intermediate_size_mlp") or _intermediate_size(keys)
    if keys.integer("num_experts") == 0:
        size = keys.integer("shared_expert_intermediate_size") or size
    if keys.flag("use_double_wide_mlp") and borrows_cache(keys, layer):
        size *= 2
    return {"kind": "mlp", "size": size, "gated": _is_gated(keys), "bias": keys.flag("mlp_bias")}


def experts(keys: Keys) -> dict[str, Any]:
    size = keys.integer("moe_intermediate_size") or _intermediate_size(keys)
    shared_experts = keys.integer("n_shared_experts")
    shared_size = keys.integer("shared_expert_intermediate_size") or shared_experts * size
    if keys.flag("mlp_beside_experts"):
        shared_size += _intermediate_size(keys)
    # LongCat's router may also pick "zero experts", which hand a token back untouched.
    real, picks = keys.size("num_experts"), keys.size("num_experts_per_tok")
    return {
        "kind": "experts",
        "experts": real,
        "per_token": max(1, round(picks * real / (real + keys.integer("zero_expert_num")))),
        "size": size,
        "shared_size": shared_size,
        "latent": keys.integer("moe_latent_size"),
        "gated": _is_gated(keys),
        "bias": keys.flag("mlp_bias"),
    }


def _intermediate_size(keys: Keys) -> int:
    by_ratio = int(keys.number("expansion_ratio", 0) * keys.size("hidden_size"))
    size = keys.size("intermediate_size", by_ratio)
    if keys.flag("block_auto_adjust_ff_dim"):
        size = int(keys.number("block_ffn_dim_multiplier", 1) * (2 * size // 3))
        multiple = keys.size("block_multiple_of", 256)
        size = multiple * math.ceil(size / multiple)
    return size // 2 if keys.flag("size_counts_gate") else size


def _is_gated(keys: Keys) -> bool:
    """Where neither config nor family says, the activation does: SiLU and GLUs come gated."""
    activation = keys.text("hidden_act")
    gemma_style = "gelu" in activation and keys.get("rms_norm_eps") is not None
    gating = not activation or activation in ("silu", "swish") or "glu" in activation
    return keys.flag("gated_mlp", gating or gemma_style)
