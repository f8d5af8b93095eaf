"""Work out a model's blocks from a GGUF file.

The shapes of the tensors say what each layer holds, whatever the family. The metadata adds what
shapes cannot show: heads, windows and recurrent state.
"""

import re
from collections import Counter, defaultdict
from typing import Any

from sweep.catalog.architecture import Architecture, plain_errors
from sweep.catalog.checkpoints.tensors import Tensor
from sweep.catalog.configs.keys import Keys, unreadable
from sweep.catalog.configs.reader import parse_block
from sweep.catalog.configs.unread import unread_sizes
from sweep.catalog.layers import MAX_LAYERS, MAX_TOKENS
from sweep.errors import SweepError, listed, quoted, warn

Fields = dict[str, Any]
Layer = dict[str, Tensor]
"""A layer's tensors by their own names, such as "attn_q" and "attn_q.bias"."""

# One layer in this many is global where the file does not say. llama.cpp ignores others' windows.
_WINDOW_PERIODS = {
    "gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4, "olmo2": 4, "exaone4": 4,
    "exaone-moe": 4, "afmoe": 4, "llama4": 4,
}  # fmt: skip
_LLAMA4_CHUNK = 8192
_NOT_DECODERS = re.compile("bert|t5|embed|clip|wavtokenizer")
# Metadata that the shapes of the tensors repeat, or that changes no size.
_SHOWN_BY_SHAPES = re.compile(
    r"^(rope|expert|altup)|feed_forward_length|vocab_size|dense_block|moe_|_interval|per_layer"
    r"|_length(_swa)?$|time_step_rank|deepstack"
)


def read_shapes(metadata: Fields, tensors: list[Tensor], **names: str) -> Architecture:
    family = str(metadata.get("general.architecture", ""))
    named = {tensor.name: tensor for tensor in tensors}
    table = named.get("token_embd.weight")
    if _NOT_DECODERS.search(family) or table is None or len(table.shape) != 2:
        raise SweepError(
            f"this file (architecture {quoted(family)}) is not a whole model that generates text. "
            "Give the model's own .gguf file, not its projector's or an adapter's."
        )
    prefix = f"{family}."
    keys = Keys(
        {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}, {}
    )
    drafts = keys.integer("nextn_predict_layers")
    count = keys.size("block_count", limit=MAX_LAYERS) - drafts
    layers: dict[int | None, Layer] = defaultdict(dict)
    for tensor in tensors:
        layers[tensor.layer][tensor.name.split(".", 2)[-1].removesuffix(".weight")] = tensor
    vocabulary, width = table.shape
    blocks = Counter(
        parse_block(block)
        for i in range(count)
        for block in _blocks(
            keys.of_layer(i, count), layers[i], width, _place(keys, family, i, count)
        )
    )
    lookups = re.compile(
        r"^(position_embd|per_layer_(token_embd|model_proj))|\.\d+\.(inp_gate|proj)\."
    )
    fields = {
        "layers": count,
        "width": width,
        "vocabulary": vocabulary,
        "max_context": min(keys.integer("context_length", limit=2**63) or MAX_TOKENS, MAX_TOKENS),
        "tied": "output.weight" not in named,
        "lookups": sum(tensor.elements for tensor in tensors if lookups.search(tensor.name)),
        "blocks": [block.model_copy(update={"count": n}) for block, n in blocks.items()],
        "mtp_layers": drafts if layers[count] else 0,
        "model_type": family,
    }
    if unread := [name for name in unread_sizes(keys) if not _SHOWN_BY_SHAPES.search(name)]:
        warn(f"{names['label']}: sweep passed over {listed(map(quoted, unread))}. Check its cache.")
    with plain_errors():
        return Architecture.model_validate(names | fields)


def _place(keys: Keys, family: str, index: int, count: int) -> Fields:
    """The fields of an attention block that follow from its place among the layers."""
    pattern, chunked = keys.get("attention.sliding_window_pattern"), family == "llama4"
    if isinstance(pattern, list):
        windowed = keys.per_layer("attention.sliding_window_pattern", count, {0: 0, 1: 1})[index]
    else:
        period = keys.integer("attention.sliding_window_pattern", _WINDOW_PERIODS.get(family, 1))
        windowed = not period or (index + 1) % period > 0
    window = keys.integer("attention.sliding_window", _LLAMA4_CHUNK * chunked, MAX_TOKENS)
    return {
        "window": window if windowed else 0,
        "chunked": chunked and bool(windowed),
        "borrows_cache": index >= count - keys.integer("attention.shared_kv_layers"),
    }


def _blocks(keys: Keys, layer: Layer, width: int, place: Fields) -> list[Fields]:
    if any(name.startswith("time_mix") for name in layer):
        raise unreadable("it has RWKV's layers")
    blocks = []
    # Kimi's recurrent layers use the names of attention.
    attends = "attn_output" in layer and "ssm_conv1d_q" not in layer
    if attends:
        blocks.append(
            _latent(keys, layer) if "attn_kv_a_mqa" in layer else _attention(keys, layer) | place
        )
    if any(name.startswith(("ssm_", "shortconv")) for name in layer):
        blocks.append(
            _recurrent(keys, layer, width, ("ssm_", "shortconv") + ("attn_",) * (not attends))
        )
    elif not attends and any(re.match("attn_[qkv]", name) for name in layer):
        raise unreadable("it has attention of an unknown kind")
    if "ffn_down_exps" in layer:
        blocks.append(_experts(keys, layer, width))
    elif size := _inputs(layer, "ffn_down"):
        gated = "ffn_gate" in layer or _outputs(layer, "ffn_up") == 2 * size
        blocks.append(
            {"kind": "mlp", "size": size, "gated": gated, "bias": "ffn_down.bias" in layer}
        )
    return blocks


def _inputs(layer: Layer, name: str) -> int:
    return layer[name].shape[-1] if name in layer and layer[name].shape else 0


def _outputs(layer: Layer, name: str) -> int:
    return layer[name].shape[-2] if name in layer and len(layer[name].shape) > 1 else 0


def _attention(keys: Keys, layer: Layer) -> Fields:
    heads = keys.size("attention.head_count")
    kv_heads = keys.size("attention.head_count_kv", heads)
    value_dim = _inputs(layer, "attn_output") // heads
    head_dim = _outputs(layer, "attn_k") // kv_heads or value_dim
    queries = _outputs(layer, "attn_q") + _outputs(layer, "attn_gate")
    normed = _inputs(layer, "attn_q_norm")
    return {
        "kind": "attention",
        "heads": heads,
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "value_dim": 0 if value_dim == head_dim else value_dim,
        "bias": "attn_q.bias" in layer or "attn_qkv.bias" in layer,
        "qk_norm": "none" if not normed else "head" if normed == head_dim else "layer",
        "output_gate": queries == heads * (head_dim + value_dim),
        "keys_are_values": "attn_k" in layer and "attn_v" not in layer,
    }


def _latent(keys: Keys, layer: Layer) -> Fields:
    heads, rank = keys.size("attention.head_count"), keys.size("attention.kv_lora_rank")
    keys.get("attention.head_count_kv"), keys.get("attention.q_lora_rank")  # the shapes show these
    rope_dim = _outputs(layer, "attn_kv_a_mqa") - rank
    queries = _outputs(layer, "attn_q_b") or _outputs(layer, "attn_q")
    indexer = {
        "heads": keys.integer("attention.indexer.head_count"),
        "head_dim": keys.integer("attention.indexer.key_length"),
        "top_k": keys.integer("attention.indexer.top_k"),
        "borrowed": "indexer.attn_k" not in layer,
    }
    return {
        "kind": "latent",
        "heads": heads,
        "query_rank": _outputs(layer, "attn_q_a"),
        "kv_rank": rank,
        "nope_dim": queries // heads - rope_dim,
        "rope_dim": rope_dim,
        "value_dim": _inputs(layer, "attn_output") // heads,
        "indexer": indexer if indexer["top_k"] else None,
    }


def _recurrent(keys: Keys, layer: Layer, width: int, prefixes: tuple[str, ...]) -> Fields:
    """llama.cpp keeps all of the state in float32, a convolution's inputs included."""
    outputs = (_inputs(layer, name) for name in ("ssm_out", "shortconv.out_proj", "attn_output"))
    inner = next(filter(None, outputs), 0)
    own = [t for name, t in layer.items() if name.startswith(prefixes) and "norm" not in name]
    projected, other = divmod(sum(tensor.elements for tensor in own) - inner * width, width)
    kernel = keys.integer("ssm.conv_kernel") or keys.size("shortconv.l_cache")
    columns = keys.integer("kda.head_dim") or keys.integer("ssm.state_size")
    channels = (keys.integer("ssm.inner_size") or inner) + 2 * keys.integer(
        "ssm.group_count"
    ) * columns
    state = inner * columns + (kernel - 1) * (3 * inner if "ssm_conv1d_q" in layer else channels)
    return {
        "kind": "recurrent",
        "heads": inner,
        "projected": projected,
        "inner": inner,
        "other": other,
        "state": state,
        "float32_state": state,
    }


def _experts(keys: Keys, layer: Layer, width: int) -> Fields:
    outputs = _outputs(layer, "ffn_down_exps")
    return {
        "kind": "experts",
        "experts": keys.size("expert_count"),
        "per_token": keys.size("expert_used_count"),
        "size": _inputs(layer, "ffn_down_exps"),
        "shared_size": _inputs(layer, "ffn_down_shexp") + _inputs(layer, "ffn_down"),
        "latent": 0 if outputs == width else outputs,
        "gated": "ffn_gate_exps" in layer or "ffn_gate_up_exps" in layer,
        "bias": "ffn_down_exps.bias" in layer,
    }
