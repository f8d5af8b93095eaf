"""Work out from a config which weights a checkpoint stores in which format.

Every tool's config becomes a list of rules, and the first rule that names a matrix decides.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from sweep.catalog.architecture import LAYER_PARTS, PARTS, Architecture, Part, Quantized, part_of
from sweep.catalog.configs import schemes
from sweep.catalog.configs.keys import Keys
from sweep.catalog.configs.modules import TABLE_NAMES, Selection, module_names
from sweep.catalog.configs.schemes import table_keys
from sweep.catalog.configs.unread import unread_quantization
from sweep.catalog.layers import Sublayer
from sweep.catalog.precisions import PRECISIONS
from sweep.errors import SweepError, at, listed, quoted, warn

MAX_GROUPS = 16
SAMPLED_EXPERTS = 8
"""Where a config names single experts, this many of each layer stand for the rest."""

_MODELOPT_IGNORE_LISTS = ("ignore", "exclude_modules")
_OTHER_IGNORE_LISTS = (
    "modules_to_not_convert", "ignored_layers", "exclude", "llm_int8_skip_modules", "skip_modules",
)  # fmt: skip

# Targets outside the text model, or too small to be counted with it.
_NOT_COUNTED = re.compile(r"mtp|vis|audio|projector|router|gate\W*$|^(Linear|experts)$")

Sizes = Counter[tuple[Part, Quantized | None]]


class Rule(NamedTuple):
    scheme: Quantized | None  # None leaves the modules at 16 bits
    modules: Selection | None = None  # None is every matrix of `parts`
    parts: tuple[Part, ...] = PARTS

    def covers(self, part: Part, names: list[str]) -> bool:
        return part in self.parts and (self.modules is None or self.modules.includes(names))


def read_precision(
    keys: Keys, model: Architecture, layers: Sequence[Sequence[Sublayer]], tensors_follow: bool
) -> dict[str, Any]:
    """The `precision` and `quantized` fields of `model`, whose blocks by layer are `layers`."""
    rules: list[Rule] = []
    unread: list[str] = []
    with suppress(SweepError) if tensors_follow else nullcontext():
        rules, unread = _all_rules(keys)
    sizes = _sizes(rules, keys, model, layers) if rules else Sizes()
    if not tensors_follow and (unread := unread + _unmatched(rules, sizes)):
        warn(
            f"{model.label}: sweep passed over {listed(map(quoted, unread))} in its quantisation "
            "config, so its size may be wrong. Give the checkpoint's folder or Hub id, whose "
            "tensors sweep can list."
        )
    by_format: Counter[str] = Counter()
    for (_, scheme), size in sizes.items():
        if scheme:
            by_format[scheme.format] += size
    if not by_format:
        # Engines serve a float32 checkpoint in 16 bits unless they are told otherwise.
        dtype = keys.text("torch_dtype").removeprefix("torch.")
        return {"precision": "fp16" if dtype in ("float16", "half", "fp16") else "bf16"}
    precision, quantized = by_format.most_common(1)[0][0], _shares(sizes)
    is_usual = PRECISIONS[precision].container != "mlx" and quantized == [schemes.scheme(precision)]
    return {"precision": precision, "quantized": () if is_usual else quantized}


def _sizes(
    rules: list[Rule], keys: Keys, model: Architecture, layers: Sequence[Sequence[Sublayer]]
) -> Sizes:
    """Parameters by part and scheme."""

    def scheme_of(part: Part, names: list[str]) -> Quantized | None:
        return next((rule.scheme for rule in rules if rule.covers(part, names)), None)

    by_expert = any(rule.modules and rule.modules.names_experts for rule in rules)
    sizes = Sizes()
    for layer, blocks in enumerate(layers):
        for block, weights in ((b, w) for b in blocks for w in b.weights(model.width) if w.size):
            if part := part_of(weights):
                experts = getattr(block, "experts", 1) if part == "routed_experts" else 1
                sample = min(experts, SAMPLED_EXPERTS) if by_expert else 1
                for expert in (i * experts // sample for i in range(sample)):
                    names = module_names(keys, layer, block, weights, expert)
                    sizes[part, scheme_of(part, names)] += weights.size // sample
    tables: tuple[Part, ...] = ("embedding",) if model.tied else ("embedding", "head")
    for table in tables:
        sizes[table, scheme_of(table, TABLE_NAMES[table])] += model.part_sizes()[table]
    return sizes


def _unmatched(rules: list[Rule], sizes: Sizes) -> list[str]:
    """The targets of any scheme that reached no matrix, unless they are not meant to."""
    reached = {scheme for _, scheme in sizes}
    return [
        entry
        for rule in rules
        if rule.scheme and rule.modules and rule.scheme not in reached
        for entry in rule.modules.entries
        if not _NOT_COUNTED.search(entry)
    ]


def _shares(sizes: Sizes) -> list[Quantized]:
    totals: Counter[Part] = Counter()
    for (part, _), size in sizes.items():
        totals[part] += size
    groups: dict[tuple[Quantized, float], set[Part]] = {}
    for (part, scheme), size in sizes.items():
        if scheme and size and (share := round(size / totals[part], 4)):
            groups.setdefault((scheme, share), set()).add(part)
    shares = []
    for (scheme, share), parts in groups.items():
        if parts >= totals.keys() & set(LAYER_PARTS):
            parts.update(LAYER_PARTS)  # a draft layer may have parts that the model lacks
        named = tuple(part for part in PARTS if part in parts)
        shares.append(scheme.model_copy(update={"parts": named, "share": share}))
    return shares


def _all_rules(keys: Keys) -> tuple[list[Rule], list[str]]:
    """The rules, and the keys that may bear on them but were not read."""
    fp4_experts = [Rule(schemes.scheme("mxfp4"), Selection(["experts"]))]
    experts = fp4_experts if keys.text("expert_dtype") == "fp4" else []
    # MLX writes `quantization`, and may leave the source checkpoint's table beside it.
    spellings = ("quantization", "quantization_config", "compression_config")
    given = [name for name in spellings if keys.get(name)]
    if not given:
        return experts, []
    with at(given[0]):
        config = table_keys(keys.get(given[0]))
        is_mlx = given[0] == "quantization" and config.get("bits")
        rules = _mlx_rules(config) if is_mlx else _rules(config, experts)
    return rules, unread_quantization(config)


def _rules(keys: Keys, experts: list[Rule]) -> list[Rule]:
    method = keys.text("quant_method") or keys.text("qformat_weight")
    algorithm = keys.text("quant_algo")
    ignored = _selection(keys, _OTHER_IGNORE_LISTS)
    # ModelOpt, run over an FP8 checkpoint, leaves what it does not convert in FP8.
    over_fp8 = method == "fp8" and algorithm not in ("", "fp8")
    beneath = schemes.named_scheme(keys, method) if over_fp8 else None
    spared, rest = _selection(keys, _MODELOPT_IGNORE_LISTS), Rule(beneath, parts=LAYER_PARTS)
    rules = [Rule(None, ignored), rest._replace(modules=spared), Rule(None, spared)]
    if modules := keys.get("quantized_layers"):
        keys.get("config_groups")  # which say the same
        named = _by_module(modules, lambda own: schemes.named_scheme(own, own.text("quant_algo")))
        return [*named, *rules, *experts, rest]
    rules += _overrides(keys)
    # These two tools quantise every linear module that their list does not spare.
    listed_head = any(keys.get(name) is not None for name in _MODELOPT_IGNORE_LISTS) and (
        bool(algorithm) or method == "compressed-tensors"
    )
    parts: tuple[Part, ...] = (
        (*LAYER_PARTS, "head") if listed_head or keys.flag("lm_head") else LAYER_PARTS
    )
    if groups := keys.get("config_groups"):
        general = _group_rules(groups, parts)
    elif quark := keys.get("global_quant_config"):
        general = [Rule(schemes.quark_scheme(table_keys(quark)), parts=LAYER_PARTS)]
    else:
        general = [Rule(schemes.named_scheme(keys, algorithm or method), parts=parts)]
    # `expert_dtype` describes the original checkpoint. A later tool's word on the experts is newer.
    is_original = method == "fp8" and not algorithm
    return [*rules, *(experts + general if is_original else general + experts), rest]


def _selection(keys: Keys, lists: Sequence[str]) -> Selection:
    entries = [keys.get(name) for name in lists]
    return Selection([name for each in entries if each for name in Selection.checked(each)])


def _overrides(keys: Keys) -> list[Rule]:
    """Modules with a scheme of their own: GPTQModel's, AutoRound's and Quark's."""

    def over_main(own: Keys) -> Quantized | None:
        return schemes.named_scheme(Keys(keys.config | own.config, {}), keys.text("quant_method"))

    dynamic = keys.get("dynamic")
    patterns = dynamic if isinstance(dynamic, Mapping) else {}
    skipped = [f"re:{key[2:]}" for key in patterns if key.startswith("-:")]
    changed = {f"re:{k.removeprefix('+:')}": v for k, v in patterns.items() if k[:2] != "-:"}
    return [
        Rule(None, Selection(skipped)),
        *_by_module(changed, over_main),
        *_by_module(keys.get("extra_config") or {}, over_main),
        *_by_module(keys.get("layer_quant_config") or {}, schemes.quark_scheme),
    ]


def _by_module(tables: Any, read: Callable[[Keys], Quantized | None]) -> list[Rule]:
    """One rule for each scheme in a table from modules to their own tables; false is 16 bits."""
    table_keys(tables)
    modules: dict[Quantized | None, list[str]] = {}
    for name, table in tables.items():
        modules.setdefault(None if table is False else read(table_keys(table)), []).append(name)
    if len(modules) > MAX_GROUPS:
        raise SweepError(f"past the limit of {MAX_GROUPS} schemes. Merge some.")
    return [Rule(scheme, Selection(names)) for scheme, names in modules.items()]


def _group_rules(groups: Any, parts: tuple[Part, ...]) -> list[Rule]:
    if len(table_keys(groups).config) > MAX_GROUPS:
        raise SweepError(f"config_groups is past the limit of {MAX_GROUPS}. Merge some.")
    rules = []
    for group in map(table_keys, groups.values()):
        targets = Selection.checked(group.get("targets") or ["Linear"])
        scheme = schemes.group_scheme(group)
        rules.append(Rule(scheme, Selection(targets)))
        if "Linear" in targets:
            rules.append(Rule(scheme, parts=parts))
    return sorted(rules, key=lambda rule: rule.modules is None)


def _mlx_rules(keys: Keys) -> list[Rule]:
    """MLX quantises the tables too, and lists any module that departs beside its own keys."""
    own = {
        re.sub(r"(experts\.)?switch_(mlp|glu)", "experts", name): keys.get(name)
        for name, value in keys.config.items()
        if isinstance(value, Mapping) or value is False
    }
    return [*_by_module(own, schemes.mlx_scheme), Rule(schemes.mlx_scheme(keys))]
