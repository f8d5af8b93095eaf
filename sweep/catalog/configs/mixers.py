"""Read each layer's mixer: attention of some kind, or a recurrent block."""

from typing import Any

from sweep.catalog.configs.keys import Keys, unreadable, whole_number
from sweep.catalog.configs.recurrent import recurrent
from sweep.catalog.layers import MAX_TOKENS

Fields = dict[str, Any]

_KINDS = {
    "full": "full_attention attention global deepseek_sparse_attention indexed_attention * g",
    "sliding": "sliding_attention local l",
    "chunked": "chunked_attention",
    "recurrent": "linear_attention mamba mamba2 conv m",
    "both": "hybrid",
    "mlp": "mlp -",
    "experts": "moe e",
}
LAYER_KINDS = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_COMPRESSED_KINDS = ("compressed_sparse_attention", "heavily_compressed_attention")
_INDEXED_RATIO = 4


def layer_kinds(keys: Keys, layers: int) -> list[str]:
    """Each layer's key of `_KINDS`, from whichever way the config spells its pattern."""
    # All are read, since a config often gives both a list and the rule that made it.
    patterns = [
        keys.per_layer("layer_types", layers, LAYER_KINDS | {k: k for k in _COMPRESSED_KINDS}),
        keys.per_layer("hybrid_override_pattern", layers, LAYER_KINDS),
        keys.per_layer("attn_type_list", layers, {0: "recurrent", 1: "full"}),
        keys.per_layer("hybrid_layer_pattern", layers, {0: "full", 1: "sliding"}),
        ["both"] * layers if keys.flag("mixer_beside_attention") else [],
        _hybrid_pattern(keys, layers),
        _chunked_pattern(keys, layers),
        _sliding_pattern(keys, layers),
    ]
    return next(pattern for pattern in patterns if pattern)


def _hybrid_pattern(keys: Keys, layers: int) -> list[str]:
    full = keys.indices("attn_layer_indices")
    if (from_one := keys.indices("linear_attn_config.full_attn_layers")) is not None:
        full = {layer - 1 for layer in from_one}
        keys.get("linear_attn_config.kda_layers")
    elif interval := keys.integer("full_attention_interval"):
        full = set(range(interval - 1, layers, interval))
    elif period := keys.integer("attn_layer_period"):
        full = set(range(keys.integer("attn_layer_offset"), layers, period))
    elif full is None and keys.text("mixer"):
        full = set()
    return [] if full is None else ["full" if i in full else "recurrent" for i in range(layers)]


def _chunked_pattern(keys: Keys, layers: int) -> list[str]:
    interval = keys.integer("no_rope_layer_interval")
    if not (interval and keys.integer("attention_chunk_size")):
        return []
    listed = keys.per_layer("no_rope_layers", layers, {0: "full", 1: "chunked"})
    return listed or ["chunked" if (i + 1) % interval else "full" for i in range(layers)]


def _sliding_pattern(keys: Keys, layers: int) -> list[str]:
    pattern, first = keys.get("sliding_window_pattern"), keys.integer("max_window_layers")
    if not _window(keys):
        return ["full"] * layers
    if isinstance(pattern, str) and pattern and set(pattern) <= set("LG"):
        return [LAYER_KINDS[pattern[i % len(pattern)].lower()] for i in range(layers)]
    if period := keys.integer("sliding_window_pattern"):
        return ["sliding" if (i + 1) % period else "full" for i in range(layers)]
    if keys.get("cache_implementation") == "hybrid" and not (first or keys.get("layer_types")):
        raise unreadable("only some layers have a sliding window, and no key says which")
    return ["sliding" if i >= first else "full" for i in range(layers)]


def _window(keys: Keys) -> int:
    if keys.get("sliding_window") == -1 or not keys.flag("use_sliding_window", True):
        return 0
    return keys.integer("sliding_window", limit=MAX_TOKENS)


def _layer_window(keys: Keys, kind: str) -> int:
    if kind == "sliding" and keys.flag("use_sliding_window", True):
        return keys.size("sliding_window", limit=MAX_TOKENS)
    return keys.size("attention_chunk_size") if kind == "chunked" else 0


def mixers(keys: Keys, kind: str, layer: int) -> list[Fields]:
    """The mixers of one layer: none, one, or two side by side."""
    if kind in ("mlp", "experts"):
        return []
    if kind in ("recurrent", "both"):
        return [recurrent(keys), *([_attention(keys, "full", layer)] if kind == "both" else [])]
    if keys.get("o_lora_rank"):
        return [_compressed(keys, kind, layer)]
    if kind in _COMPRESSED_KINDS:
        raise unreadable(f"layer {layer} is {kind} with no o_lora_rank")
    latent = keys.get("kv_lora_rank") and keys.flag("use_mla", True)
    return [_latent(keys, kind, layer) if latent else _attention(keys, kind, layer)]


def _attention(keys: Keys, kind: str, layer: int) -> Fields:
    heads = keys.size("num_attention_heads_per_layer", keys.size("num_attention_heads"))
    head_dim = keys.size("head_dim", keys.size("hidden_size") // heads)
    shape = {
        "heads": heads,
        "kv_heads": _kv_heads(keys, heads),
        "head_dim": head_dim,
        "value_dim": keys.integer("v_head_dim"),
    }
    keys_are_values = keys.flag("attention_k_eq_v")
    own_shape = {
        "full": {"head_dim": "global_head_dim", "kv_heads": "num_global_key_value_heads"},
        "sliding": {
            "heads": "swa_num_attention_heads",
            "kv_heads": "swa_num_key_value_heads",
            "head_dim": "swa_head_dim",
            "value_dim": "swa_v_head_dim",
        },
    }.get(kind, {})
    shape |= {field: keys.integer(key) or shape[field] for field, key in own_shape.items()}
    return {
        "kind": "attention",
        **shape,
        "window": _layer_window(keys, kind),
        "chunked": kind == "chunked",
        "bias": keys.flag("attention_bias"),
        "qk_norm": (keys.text("qk_norm_span") or "head") if keys.flag("use_qk_norm") else "none",
        "output_gate": keys.flag("attn_output_gate"),
        "keys_are_values": keys_are_values and kind == "full",
        "borrows_cache": borrows_cache(keys, layer),
        "indexer": _block_indexer(keys, layer),
    }


def _block_indexer(keys: Keys, layer: int) -> Fields | None:
    """MiniMax's sparse attention, which picks whole blocks of tokens by 16-bit keys."""
    table, layers = "sparse_attention_config", keys.size("num_hidden_layers")
    sparse = keys.per_layer(f"{table}.sparse_attention_freq", layers, {0: False, 1: True})
    if not (
        keys.flag(f"{table}.use_sparse_attention", bool(sparse)) and (not sparse or sparse[layer])
    ):
        return None
    return {
        "heads": keys.size(f"{table}.sparse_num_index_heads"),
        "head_dim": keys.size(f"{table}.sparse_index_dim"),
        "top_k": keys.size(f"{table}.sparse_topk_blocks") * keys.size(f"{table}.sparse_block_size"),
        "wide_keys": True,
    }


def borrows_cache(keys: Keys, layer: int) -> bool:
    if keys.flag("use_cla"):
        return layer % keys.size("cla_share_factor", 2) > 0
    borrowers = keys.integer("num_kv_shared_layers")
    return borrowers > 0 and layer >= keys.size("num_hidden_layers") - borrowers


def _kv_heads(keys: Keys, heads: int) -> int:
    stated = keys.integer("num_key_value_heads")
    if "multi_query_attention" in keys.config:  # here the flag means grouped queries
        return (stated or 1) if keys.flag("multi_query") else heads
    grouped = keys.flag("new_decoder_architecture") or "n_head_kv" in keys.config
    single = keys.flag("multi_query") or keys.text("attn_config.attn_type").startswith("multiquery")
    return 1 if single and not grouped else stated or heads


def _latent(keys: Keys, kind: str, layer: int) -> Fields:
    heads = keys.size("num_attention_heads")
    return {
        "kind": "latent",
        "heads": heads,
        "query_rank": keys.integer("q_lora_rank"),
        "kv_rank": keys.size("kv_lora_rank"),
        "nope_dim": keys.size("qk_nope_head_dim"),
        "rope_dim": keys.integer("qk_rope_head_dim"),
        "value_dim": keys.size("v_head_dim", keys.size("hidden_size") // heads),
        "window": _layer_window(keys, kind),
        "output_gate": keys.flag("attn_output_gate"),
        "indexer": _indexer(keys, layer) if keys.get("index_topk") and kind == "full" else None,
    }


def _compressed(keys: Keys, kind: str, layer: int) -> Fields:
    ratios, rates = keys.get("compress_ratios"), keys.get("compress_rates")
    if isinstance(ratios, list) and layer < len(ratios):
        ratio = whole_number("compress_ratios", ratios[layer])
    elif isinstance(rates, dict):
        ratio = whole_number("compress_rates", rates.get(kind, 0))
    else:
        raise unreadable(f"compress_ratios has no entry for layer {layer}")
    indexer = _indexer(keys, layer)
    return {
        "kind": "compressed",
        "rope_dim": keys.integer("qk_rope_head_dim", 64),
        "heads": keys.size("num_attention_heads"),
        "head_dim": keys.size("head_dim"),
        "query_rank": keys.size("q_lora_rank"),
        "output_rank": keys.size("o_lora_rank"),
        "output_groups": keys.size("o_groups"),
        "window": keys.size("sliding_window"),
        "ratio": ratio,
        "indexer": indexer if ratio == _INDEXED_RATIO else None,
    }


def _indexer(keys: Keys, layer: int) -> Fields:
    borrowing = {"full": False, "f": False, "shared": True, "s": True}
    listed = keys.per_layer("indexer_types", keys.size("num_hidden_layers"), borrowing)
    since_first = max(0, layer + 1 - keys.integer("index_skip_topk_offset", 2))
    by_period = since_first % keys.size("index_topk_freq", 1) > 0
    return {
        "heads": keys.size("index_n_heads"),
        "head_dim": keys.size("index_head_dim"),
        "top_k": keys.size("index_topk"),
        "borrowed": listed[layer] if listed else by_period,
    }
