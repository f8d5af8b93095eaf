"""From a whole config to an `Architecture`, with a refusal or a warning for what we can't read."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sweep.catalog.architecture import Architecture, plain_errors
from sweep.catalog.configs import feed_forward, mixers
from sweep.catalog.configs.families import ENCODERS, FAMILIES, UNREADABLE
from sweep.catalog.configs.keys import SPELLINGS, Keys, unreadable
from sweep.catalog.configs.quantization import read_precision
from sweep.catalog.layers import MAX_LAYERS, MAX_TOKENS
from sweep.errors import SweepError, closest, quoted, unknown, warn

_TEXT_TABLES = ("thinker_config", "text_config", "llm_config", "language_config")
_INHERITED = ("torch_dtype", "dtype", "quantization_config", "compression_config")

# A key that we did not read changes the count if its name suggests structure, unless it is one
# of those that only tune training, routing, positions or kernels.
_STRUCTURAL = re.compile(
    r"expert|moe|mamba|ssm|linear|lora|latent|_rank|window|sliding|pattern|layer_type|block_type"
    r"|block_config|per_layer|hybrid|recurr|conv|shar(e|ing)|cross_att|compress|spars|index_"
    r"|indexer|top_?k|ffn|mlp|intermediate|kv_|key_value|heads|head_dim|_layers|layer_group"
    r"|loop|use_cla|ngram_vocab|engram|adapter|gat(e|ing)|residual_|att(n|ention)_type|local|_proj_"
)
_HARMLESS = re.compile(
    r"bias|drop|eps|loss|jitter|noise|scal(e|ing)|multiplier|norm|_act$|activation|act_fn|init"
    r"|rope|rotary|dtype|fp32|kernels|clip|limit|mtp|nextn|router|routing|capacity|topk_group"
    r"|topk_method|^top_k$|n_group|expert_group|expert_selection|score|scoring|vision|visual|image"
    r"|audio|video|^mm_|summary|llm_compressor|fused|impl|parallel|^_|sink|hash_layers|sinkhorn"
    r"|^qk_head_dim$|^head_dim$|^num_key_value_heads$|^intermediate_size$|embedding_sharing"
    r"|interleaved_layers|block_use_|^conv_dim|post_layernorm|_token|use_mla|attention_types"
    r"|time_step|^intermediate_size_mlp$|^mlp_intermediate_size$|shared_moe_mode"
)
_KNOWN_KEYS = {name for names in SPELLINGS.values() for name in names}


def read_config(config: Any, *, id: str, label: str, source: str = "") -> Architecture:
    """The text model that `config` describes."""
    keys = config_keys(config)
    model = build(keys, id=id, label=label, source=source)
    family = keys.text("model_type")
    structural = unread_structure(keys)
    if family not in FAMILIES:
        if structural:
            raise unreadable(f"the unknown model_type {quoted(family)} has {structural}")
        warn(
            f"{label}: unknown model_type {quoted(family)}, read by its keys as a decoder of "
            f"{model.parameters / 1e9:.4g}B parameters. Check that against the model card."
        )
    elif structural:
        warn(
            f"{label}: sweep passed over {structural}, and counts {model.parameters / 1e9:.4g}B "
            "parameters. Check that against the model card."
        )
    return model


def read_table(table: Mapping[str, Any], *, id: str, label: str) -> Architecture:
    """A config's keys typed into a grid, where a slip is likelier than an unknown family."""
    source = "defined in the grid"
    if "model_type" in table:
        return read_config(table, id=id, label=label, source=source)
    keys = config_keys(table)
    for name in table:
        if name not in _KNOWN_KEYS and closest(str(name), ["like", *SPELLINGS], cutoff=0.85):
            raise unknown("key", str(name), ["like", *SPELLINGS])
    if keys.get("hidden_size") is None:
        raise SweepError(
            'needs like = "A-MODEL", or the keys of a config.json: hidden_size is one.'
        )
    model = build(keys, id=id, label=label, source=source)
    for name in keys.unread():
        if not _HARMLESS.search(str(name)):
            raise unknown("key", str(name), keys.asked, "docs/models.md lists the keys of a model.")
    return model


def config_keys(config: Any) -> Keys:
    """The keys of the text model, over its family's defaults."""
    if not isinstance(config, Mapping):
        raise SweepError("not a model's config.json, which is a JSON object. Check the file.")
    config = _text_config(config)
    keys = Keys(config, {})
    family = keys.text("model_type")
    _require_decoder(keys, family)
    # Transformers leaves this key out of a saved config when it is true.
    keys.defaults = FAMILIES.get(family, {"tie_word_embeddings": "transformers_version" in config})
    return keys


def _text_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in _TEXT_TABLES:
        if isinstance(inner := config.get(name), Mapping):
            outer = (*_INHERITED, "tie_word_embeddings", "is_encoder_decoder")
            merged = {key: config[key] for key in outer if config.get(key) is not None}
            merged |= {k: v for k, v in inner.items() if v is not None or k not in merged}
            family = f"{config.get('model_type', '')}"
            merged.setdefault(
                "model_type", f"{family}_text" if f"{family}_text" in FAMILIES else family
            )
            config = merged
    return config


def _require_decoder(keys: Keys, family: str) -> None:
    classes = str(keys.get("architectures"))
    if keys.get("peft_type"):
        raise SweepError("this is an adapter's config. Give the config.json of its base model.")
    if family in ENCODERS or keys.flag("is_encoder_decoder") or "MaskedLM" in classes:
        raise SweepError(
            f"model_type {quoted(family)} has an encoder, and sweep models only decoders that "
            "generate text. Choose a decoder-only model."
        )
    if family in UNREADABLE:
        raise unreadable(f"model_type {quoted(family)} has layers of its own design")


def unread_structure(keys: Keys) -> str:
    """The keys that seem to shape the model but were not read, as a phrase."""
    names = [
        name
        for name, value in keys.unread().items()
        if value and _STRUCTURAL.search(name.lower()) and not _HARMLESS.search(name.lower())
    ]
    return ", ".join(quoted(name) for name in names[:6])


def build(keys: Keys, **names: str) -> Architecture:
    width, layers = keys.size("hidden_size"), _layers(keys)
    count = keys.size("num_hidden_layers", len(layers))
    stated_context = keys.integer("max_position_embeddings", limit=2**63)
    learned_positions = keys.get("position_offset") is not None
    fields = {
        "layers": count,
        "width": width,
        "vocabulary": keys.size("vocab_size"),
        "max_context": min(stated_context or MAX_TOKENS, MAX_TOKENS),
        "tied": keys.flag("tie_word_embeddings"),
        "positions": stated_context + keys.integer("position_offset") if learned_positions else 0,
        "lookups": count
        * keys.integer("hidden_size_per_layer_input")
        * (keys.integer("vocab_size_per_layer_input") + 3 * width),
        "mtp_layers": keys.integer("num_nextn_predict_layers"),
    }
    counts = Counter(json.dumps(block) for layer in layers for block in layer)
    blocks = [{**json.loads(block), "count": count} for block, count in counts.items()]
    with plain_errors():
        model = Architecture.model_validate({**names, **fields, "blocks": blocks})
        by_text = dict(zip(counts, model.blocks, strict=True))
        stack = [[by_text[json.dumps(block)] for block in layer] for layer in layers]
        return model.changed(**read_precision(keys, stack))


def _layers(keys: Keys) -> list[list[dict[str, Any]]]:
    """The fields of each layer's blocks."""
    listed = keys.get("layer_types")
    count = keys.size(
        "num_hidden_layers", len(listed) if isinstance(listed, list) else 0, MAX_LAYERS
    )
    if count > MAX_LAYERS:
        raise SweepError(f"layer_types is past the limit of {MAX_LAYERS} layers. Shorten it.")
    kinds, routed = mixers.layer_kinds(keys, count), feed_forward.expert_layers(keys, count)
    single = keys.flag("single_block") or not {"mlp", "experts"}.isdisjoint(kinds)
    layers = []
    for layer, kind in enumerate(kinds):
        blocks = mixers.mixers(keys, kind, layer)
        if kind == "experts" or (not single and routed[layer]):
            blocks.append(feed_forward.experts(keys))
        elif kind == "mlp" or not single:
            blocks.append(feed_forward.mlp(keys, layer))
        if not single:
            blocks[-1]["norms"] = max(0, _norms(keys) - len(blocks) + 1)
            blocks[0]["norms"] = min(1, _norms(keys))
        layers.append(blocks)
    return layers


def _norms(keys: Keys) -> int:
    """Vectors of the model's width in one layer, the mixing weights of hyper-connections too."""
    streams = keys.integer("hc_mult")
    return keys.integer("norms", 2) + 2 * streams**2 * (streams + 2)
