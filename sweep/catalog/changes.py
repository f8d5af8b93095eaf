"""Change a model by the fields of its record, or by the common keys of a config.json."""

from collections.abc import Mapping
from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.catalog.configs.keys import SPELLINGS, Keys, whole_number
from sweep.catalog.layers import MAX_LAYERS, MAX_TOKENS
from sweep.catalog.shapes import block_counts
from sweep.errors import SweepError, unknown

_MODEL_KEYS = {
    "num_hidden_layers": "layers",
    "hidden_size": "width",
    "vocab_size": "vocabulary",
    "max_position_embeddings": "max_context",
    "tie_word_embeddings": "tied",
    "num_nextn_predict_layers": "mtp_layers",
}
_ATTENDING = ("attention", "latent", "compressed")
# A config's key: the field that it sets, and in which kinds of block.
_BLOCK_KEYS = {
    "num_attention_heads": ("heads", _ATTENDING),
    "num_key_value_heads": ("kv_heads", ("attention",)),
    "head_dim": ("head_dim", ("attention", "compressed")),
    "sliding_window": ("window", _ATTENDING),
    "q_lora_rank": ("query_rank", ("latent", "compressed")),
    "kv_lora_rank": ("kv_rank", ("latent",)),
    "intermediate_size": ("size", ("mlp",)),
    "moe_intermediate_size": ("size", ("experts",)),
    "num_experts": ("experts", ("experts",)),
    "num_experts_per_tok": ("per_token", ("experts",)),
    "shared_expert_intermediate_size": ("shared_size", ("experts",)),
    "n_shared_experts": ("shared_size", ("experts",)),
}
_CANONICAL = {
    name: key for key in (*_MODEL_KEYS, *_BLOCK_KEYS) for name in SPELLINGS.get(key, [key])
}


def apply_changes(model: Architecture, changes: Mapping[str, Any]) -> Architecture:
    for name in changes:
        if name not in _CANONICAL and name not in Architecture.model_fields:
            known = [*_MODEL_KEYS, *_BLOCK_KEYS, *Architecture.model_fields, "like"]
            raise unknown("key", str(name), known, "docs/models.md lists the keys of a model.")
    fields = {name: value for name, value in changes.items() if name not in _CANONICAL}
    keys = Keys(changes, {})
    given = {_CANONICAL[name] for name in changes if name in _CANONICAL}
    for key in given & _MODEL_KEYS.keys():
        is_flag = key == "tie_word_embeddings"
        fields[_MODEL_KEYS[key]] = (
            keys.flag(key) if is_flag else keys.integer(key, limit=MAX_TOKENS)
        )
    if fields.get("precision", model.precision) != model.precision:
        fields = {"quantized": (), "container": None} | fields
    if "blocks" in fields:
        model = model.changed(**fields)
    blocks = [dict(block) for block in model.blocks]
    for key in _BLOCK_KEYS:
        if key in given:
            _set(blocks, key, keys.integer(key))
    layers = whole_number("num_hidden_layers", fields.get("layers", model.layers), MAX_LAYERS)
    counts = block_counts(model.blocks, model.layers, layers)
    stacked = [one | {"count": int(n)} for one, n in zip(blocks, counts, strict=True) if n]
    return model.changed(**{**fields, "blocks": stacked})


def _set(blocks: list[dict[str, Any]], key: str, value: int) -> None:
    field, kinds = _BLOCK_KEYS[key]
    chosen = [block for block in blocks if block["kind"] in kinds]
    if key == "intermediate_size":
        chosen = chosen or [block for block in blocks if block["kind"] == "experts"]
    if key == "sliding_window":
        chosen = [block for block in chosen if block["window"]] or chosen
    if not chosen:
        raise SweepError(
            f"{key} has no effect, since the model has no {' or '.join(kinds)} block. "
            "Remove it, or start from another model."
        )
    for block in chosen:
        block[field] = value * block["size"] if key == "n_shared_experts" else value
