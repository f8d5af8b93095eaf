"""From a whole config to an `Architecture`, with a refusal or a warning for what we can't read."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from sweep.catalog.architecture import Architecture, plain_errors
from sweep.catalog.configs import feed_forward, mixers
from sweep.catalog.configs.families import BUILT_IN, ENCODERS, FAMILIES, NESTED_DEFAULTS, UNREADABLE
from sweep.catalog.configs.keys import Keys, lower_case, unreadable
from sweep.catalog.configs.quantization import read_precision
from sweep.catalog.configs.towers import tower_parameters
from sweep.catalog.configs.unread import is_harmless, unread_sizes, unread_structure
from sweep.catalog.layers import MAX_LAYERS, MAX_TOKENS, AnyBlock, Sublayer
from sweep.errors import SweepError, listed, quoted, unknown, warn

_TEXT_TABLES = ("thinker_config", "text_config", "llm_config", "language_config")
_INHERITED = (
    "torch_dtype",
    "dtype",
    "quantization",
    "quantization_config",
    "compression_config",
    "tie_word_embeddings",
    "auto_map",
)


def read_config(
    config: Any, *, id: str, label: str, source: str = "", tensors_follow: bool = False
) -> Architecture:
    """The text model that `config` describes.

    With `tensors_follow`, sizes will come from the tensors, so a quantisation that cannot be read
    from the config is no obstacle.
    """
    keys = config_keys(config)
    model = build(keys, tensors_follow, id=id, label=label, source=source)
    model = model.changed(tower_parameters=tower_parameters(config, model.width))
    _report_doubts(keys, model)
    return model


def _report_doubts(keys: Keys, model: Architecture) -> None:
    family = keys.text("model_type")
    structure = listed(map(quoted, unread_structure(keys)))
    unread = listed(map(quoted, dict.fromkeys(unread_structure(keys) + unread_sizes(keys))))
    check = (
        f"It counts {model.parameters / 1e9:.4g}B parameters: check that against the model card."
    )
    if family in FAMILIES:
        if unread:
            warn(f"{model.label}: sweep passed over {unread}. {check}")
        return
    stranger = f"unknown model_type {quoted(family)}" if family else "config with no model_type"
    if structure:
        raise unreadable(f"the {stranger} has {structure}")
    if all(keys.get(key) is None for key in ("hidden_act", "gated_mlp", "rms_norm_eps")):
        raise SweepError(
            f"the {stranger} does not show whether its MLP has two matrices or three. "
            'Add "gated_mlp": true for three, or false for two.'
        )
    passed_over = f", but passed over {unread}" if unread else ""
    warn(f"{model.label}: sweep read the {stranger} by its keys{passed_over}. {check}")


def read_table(table: Mapping[str, Any], *, id: str, label: str) -> Architecture:
    """A config's keys typed into a grid, where a slip is likelier than an unknown family."""
    source = "defined in the grid"
    if "model_type" in table:
        return read_config(table, id=id, label=label, source=source)
    keys = config_keys(table)
    if keys.get("hidden_size") is None:
        raise SweepError(
            'needs like = "A-MODEL", or the keys of a config.json: hidden_size is one.'
        )
    model = build(keys, id=id, label=label, source=source)
    for name in keys.unread():
        if not is_harmless(name):
            raise unknown(
                "key", name, sorted(keys.asked), "docs/models.md lists the keys of a model."
            )
    return model


def config_keys(config: Any) -> Keys:
    """The keys of the text model, over its family's defaults."""
    if not isinstance(config, Mapping):
        raise SweepError("not a model's config.json, which is a JSON object. Check the file.")
    nested = lower_case(config)
    for name in _TEXT_TABLES:
        if isinstance(nested.get(name), Mapping):
            nested = _text_config(nested, lower_case(nested[name]))
    keys = Keys(nested | {"model_type": nested.get("model_type") or _family_of(nested)}, {})
    family = keys.text("model_type")
    _require_decoder(keys, family)
    # Transformers leaves this key out of a saved config when it is true.
    keys.defaults = FAMILIES.get(family, {"tie_word_embeddings": "transformers_version" in nested})
    if not config.keys().isdisjoint(_TEXT_TABLES):
        keys.defaults = {**NESTED_DEFAULTS.get(family, {}), **keys.defaults}
    return keys


def _family_of(config: Mapping[str, Any]) -> str:
    """The family of a config that has no `model_type`, where its other keys tell."""
    if "LongcatFlash" in str(config.get("architectures")):
        return "longcat_flash"
    return "mistral_params" if {"dim", "n_layers", "hidden_dim"} <= config.keys() else ""


def _text_config(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    inherited = {key: outer[key] for key in _INHERITED if outer.get(key) is not None}
    merged = inherited | {k: v for k, v in inner.items() if v is not None or k not in inherited}
    for flag in ("tie_word_embeddings", "is_encoder_decoder"):
        if outer.get(flag) is True:
            merged[flag] = True
    family = str(outer.get("model_type", ""))
    return {"model_type": f"{family}_text" if f"{family}_text" in FAMILIES else family} | merged


def _require_decoder(keys: Keys, family: str) -> None:
    masked = "MaskedLM" in str(keys.get("architectures")) or keys.get("type_vocab_size")
    if keys.get("peft_type"):
        raise SweepError("this is an adapter's config. Give the config.json of its base model.")
    if family in ENCODERS or keys.flag("is_encoder_decoder") or masked:
        raise SweepError(
            f"model_type {quoted(family)} has an encoder, and sweep models only decoders that "
            "generate text. Choose a decoder-only model."
        )
    if family in UNREADABLE:
        raise unreadable(f"model_type {quoted(family)} has layers of its own design")


def build(keys: Keys, tensors_follow: bool = False, **names: str) -> Architecture:
    count = _layer_count(keys)
    kinds, routed = mixers.layer_kinds(keys, count), feed_forward.expert_layers(keys, count)
    single = keys.flag("single_block") or not {"mlp", "experts"}.isdisjoint(kinds)
    stack = []
    for layer, kind in enumerate(kinds):
        closing = kind if single else "experts" if routed[layer] else "mlp"
        stack.append(_blocks(keys.of_layer(layer, count), layer, kind, closing))
    counts = Counter(block for layer in stack for block in layer)
    with plain_errors():
        model = Architecture.model_validate(
            {
                **names,
                **_tables(keys, count),
                "layers": count,
                "model_type": keys.text("model_type"),
                "remote_code": bool(keys.get("auto_map"))
                and keys.text("model_type") not in BUILT_IN,
                "mtp_layers": keys.integer("num_nextn_predict_layers"),
                "blocks": [block.model_copy(update={"count": n}) for block, n in counts.items()],
            }
        )
        return model.changed(**read_precision(keys, model, stack, tensors_follow))


def _layer_count(keys: Keys) -> int:
    kinds = keys.get("layer_types")
    if keys.get("num_hidden_layers") is None and isinstance(kinds, list):
        keys.config["num_hidden_layers"] = len(kinds)
    return keys.size("num_hidden_layers", limit=MAX_LAYERS)


def _tables(keys: Keys, layers: int) -> dict[str, int]:
    width, context = keys.size("hidden_size"), keys.integer("max_position_embeddings", limit=2**63)
    learned_positions = keys.get("position_offset") is not None
    # Each layer's own input has a table, and three projections to and from the model's width.
    layer_input = keys.integer("vocab_size_per_layer_input") + 3 * width
    return {
        "width": width,
        "vocabulary": keys.size("vocab_size"),
        "max_context": min(context or MAX_TOKENS, MAX_TOKENS),
        "tied": keys.flag("tie_word_embeddings"),
        "positions": context + keys.integer("position_offset") if learned_positions else 0,
        "lookups": layers * keys.integer("hidden_size_per_layer_input") * layer_input
        + _ngram_tables(keys),
    }


def _ngram_tables(keys: Keys) -> int:
    """LongCat's hashed tables of n-grams. Together they are one table of the model's width."""
    if not keys.get("ngram_vocab_size_ratio"):
        return 0
    keys.get("emb_neighbor_num"), keys.get("emb_split_num")  # these only divide that width
    rows = keys.number("ngram_vocab_size_ratio", 0) * keys.size("vocab_size")
    return int(rows + keys.size("hidden_size")) * keys.size("hidden_size")


def _blocks(keys: Keys, layer: int, kind: str, closing: str) -> list[Sublayer]:
    """One layer: its mixers, then a feed-forward block if `closing` names one."""
    blocks = mixers.mixers(keys, kind, layer)
    if doubled := keys.flag("double_layers"):
        blocks = [*blocks, feed_forward.mlp(keys, layer)] * 2
    if closing == "experts":
        blocks.append(feed_forward.experts(keys))
    elif closing == "mlp" and not doubled:
        blocks.append(feed_forward.mlp(keys, layer))
    if len(blocks) > 1 and not doubled:
        blocks[0]["norms"] = min(1, _norms(keys))
        blocks[-1]["norms"] = max(0, _norms(keys) - len(blocks) + 1)
    return [parse_block(block) for block in blocks]


def parse_block(fields: Mapping[str, Any]) -> Sublayer:
    """One block of the `kind` that `fields` name."""
    with plain_errors():
        return _block_adapter().validate_python({**fields, "count": 1})


@cache
def _block_adapter() -> TypeAdapter[Sublayer]:
    return TypeAdapter(AnyBlock)


def _norms(keys: Keys) -> int:
    """Vectors of the model's width in one layer, the mixing weights of hyper-connections too."""
    streams = keys.integer("hc_mult")
    return keys.integer("norms", 2) + 2 * streams**2 * (streams + 2)
