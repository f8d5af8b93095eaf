"""Read how a checkpoint stores its weights, and which of them it leaves wide."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sweep.catalog.architecture import LAYER_PARTS as PARTS
from sweep.catalog.architecture import Quantized
from sweep.catalog.configs.keys import Keys
from sweep.catalog.configs.modules import Selection, module_names
from sweep.catalog.layers import Sublayer
from sweep.catalog.precisions import PRECISIONS
from sweep.errors import SweepError, at, quoted

MAX_GROUPS = 16

_IGNORE_LISTS = (
    "ignore",
    "modules_to_not_convert",
    "ignored_layers",
    "exclude_modules",
    "exclude",
    "llm_int8_skip_modules",
    "skip_modules",
)


class Rule(NamedTuple):
    stored: Quantized | None  # None leaves the modules wide
    modules: Selection | None = None  # None is every matrix


def read_precision(keys: Keys, layers: Sequence[Sequence[Sublayer]]) -> dict[str, Any]:
    """The `precision` and `quantized` fields of the model with these layers."""
    # Engines serve a float32 checkpoint in 16 bits unless they are told otherwise.
    dtype = keys.text("torch_dtype").removeprefix("torch.")
    wide = {"precision": "fp16" if dtype in ("float16", "half", "fp16") else "bf16"}
    config = keys.get("quantization_config") or keys.get("compression_config")
    rules = [Rule(_stored("mxfp4"), Selection(["experts"]))] * (keys.text("expert_dtype") == "fp4")
    if config:
        with at("quantization_config"):
            quantization = _table(config)
            rules = [Rule(None, _ignored(quantization)), *rules, *_rules(quantization)]
    sizes = _sizes(rules, layers, keys.size("hidden_size")) if rules else Counter()
    by_format: Counter[str] = Counter()
    for (_, stored), size in sizes.items():
        if stored:
            by_format[stored.format] += size
    if not by_format:
        return wide
    precision, quantized = by_format.most_common(1)[0][0], _shares(sizes)
    return {
        "precision": precision,
        "quantized": () if quantized == [_stored(precision)] else quantized,
    }


def _sizes(
    rules: list[Rule], layers: Sequence[Sequence[Sublayer]], width: int
) -> Counter[tuple[str, Quantized | None]]:
    """Parameters by part and storage. The first rule that names a matrix decides."""
    sizes: Counter[tuple[str, Quantized | None]] = Counter()
    for layer, blocks in enumerate(layers):
        for block in blocks:
            for weights in block.weights(width):
                if weights.part == "small" or not weights.size:
                    continue
                names = module_names(layer, block, weights)
                matching = (r.stored for r in rules if not r.modules or r.modules.includes(names))
                part = weights.part if weights.part in PARTS else "attention"
                sizes[part, next(matching, None)] += weights.size
    return sizes


def _shares(sizes: Counter[tuple[str, Quantized | None]]) -> list[Quantized]:
    totals: Counter[str] = Counter()
    for (part, _), size in sizes.items():
        totals[part] += size
    groups: dict[tuple[Quantized, float], list[str]] = {}
    for (part, stored), size in sizes.items():
        if stored and (share := round(size / totals[part], 4)):
            groups.setdefault((stored, share), []).append(part)
    shares = []
    for (stored, share), parts in groups.items():
        named = PARTS if len(parts) == len(totals) else tuple(p for p in PARTS if p in parts)
        shares.append(stored.model_copy(update={"parts": named, "share": share}))
    return shares


def _table(value: Any) -> Keys:
    if not isinstance(value, Mapping):
        raise SweepError(f"{quoted(value)} is not a table of keys. Give one.")
    return Keys(value, {})


def _ignored(keys: Keys) -> Selection:
    entries: Any = next(filter(None, map(keys.get, _IGNORE_LISTS)), [])
    dynamic = keys.get("dynamic")
    if isinstance(dynamic, Mapping) and isinstance(entries, list):
        entries = [*entries, *(f"re:{key[2:]}" for key in dynamic if key.startswith("-:"))]
    return Selection(entries)


def _rules(keys: Keys) -> list[Rule]:
    if groups := keys.get("config_groups"):
        tables = _table(groups).config.values()
        if len(tables) > MAX_GROUPS:
            raise SweepError(f"config_groups is past the limit of {MAX_GROUPS}. Merge some.")
        rules = [_group_rule(_table(group)) for group in tables]
        return sorted(rules, key=lambda rule: rule.modules is None)
    if quark := keys.get("global_quant_config"):
        return [Rule(_quark(_table(quark)))]
    return [Rule(_by_method(keys))]


def _group_rule(group: Keys) -> Rule:
    """A group of compressed-tensors or ModelOpt."""
    targets = group.get("targets") or ["Linear"]
    modules = Selection(targets)
    stored = None
    if group.get("weights"):
        weights = _table(group.get("weights"))
        weight_only = not group.get("input_activations")
        bits = weights.size("num_bits", limit=16)
        if weights.text("type") == "float":
            stored = _floats(bits, _group_size(weights), weight_only)
        else:
            zeros = not weights.flag("symmetric", True)
            stored = _integers(bits, _group_size(weights), zeros, weight_only)
    return Rule(stored, None if "Linear" in targets else modules)


def _quark(keys: Keys) -> Quantized | None:
    weight, weight_only = _table(keys.get("weight")), not keys.get("input_tensors")
    dtype = weight.text("dtype")
    for bits in (4, 8):
        if dtype.startswith(f"fp{bits}"):
            return _floats(bits, _group_size(weight), weight_only)
        if dtype.endswith(f"int{bits}"):
            return _integers(bits, _group_size(weight), True, weight_only)
    raise _unknown_format(dtype)


def _by_method(keys: Keys) -> Quantized | None:
    method = keys.text("quant_algo") or keys.text("quant_method")
    if method in ("fp8", "fbgemm_fp8", "fp8_pb_wo", "fp8_per_channel_per_token", "w8a8_fp8"):
        return _stored("fp8")
    if method in ("nvfp4", "mxfp4", "nvfp4_awq"):
        return _stored(method[:5])
    if method == "mxfp8":
        return _floats(8, 32, weight_only=False)
    if method in ("w8a8_int8", "w8a8_sq_per_channel"):
        return _stored("int8")
    if method in ("w4a16_awq", "w4a8_awq"):
        return _stored("int4")
    if keys.flag("load_in_4bit"):  # a float32 scale for each 64, unless the scales are quantised
        return _stored("int4", 4.127 if keys.flag("bnb_4bit_use_double_quant") else 4.5)
    if keys.flag("load_in_8bit") or method == "eetq":
        return _stored("int8", weight_only=True)
    if bits := keys.integer("bits", limit=16) or keys.integer("w_bit", limit=16):
        return _integers(bits, _group_size(keys), zeros=True, weight_only=True)
    raise _unknown_format(method)


def _unknown_format(name: str) -> SweepError:
    return SweepError(
        f"the format {quoted(name)} is not one that sweep reads. "
        "Use the config of the unquantised model, and set `precision`."
    )


def _group_size(keys: Keys) -> int:
    """Weights to a scale, or 0 where a whole row shares one."""
    whole_rows = keys.get("group_size") == -1
    return 0 if whole_rows else keys.integer("group_size") or keys.integer("q_group_size")


def _floats(bits: int, group: int, weight_only: bool) -> Quantized | None:
    if bits not in (4, 8):
        raise _unknown_format(f"{bits}-bit floats")
    name = "fp8" if bits == 8 else "mxfp4" if group == 32 else "nvfp4"
    return _stored(name, bits + 8 / group if group else None, weight_only)


def _integers(bits: int, group: int, zeros: bool, weight_only: bool) -> Quantized | None:
    if bits > 8:
        return None
    scales = (16 + zeros * bits) / group if group else 0
    if bits <= 4:
        return _stored("int4", bits + scales)
    return _stored("int8", bits + scales, weight_only)


def _stored(name: str, bits: float | None = None, weight_only: bool = False) -> Quantized:
    return Quantized.model_validate(
        {
            "format": name,
            "bits": None if bits == PRECISIONS[name].bits else bits,
            "weight_only": weight_only,
        }
    )
