"""Match a quantisation config's lists of modules against the weights of our blocks."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from sweep.catalog.architecture import part_of
from sweep.catalog.configs.keys import Keys
from sweep.catalog.layers import Recurrent, Sublayer, Weights
from sweep.errors import SweepError, quoted, warn

MAX_PATTERNS = 4096

# What checkpoints call each kind of block. A family in which one of these names belongs to
# another kind of block gives its own names, under the key `module_names`.
_FEED_FORWARDS = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "mixer")
_PARENTS = {
    "attention": ("self_attn", "attn", "attention", "self_attention", "mixer"),
    "recurrent": ("linear_attn", "mamba", "mixer"),
    "mlp": _FEED_FORWARDS,
    "routed_experts": (
        *(f"{name}.experts.{{expert}}" for name in _FEED_FORWARDS),
        *("experts.{expert}", "mlp.experts", "block_sparse_moe.experts"),
    ),
    "shared_experts": (
        *(f"{name}.shared_expert{plural}" for name in _FEED_FORWARDS for plural in ("", "s")),
        *("shared_experts", "share_expert"),
    ),
}
_MODULES = {
    "q_proj": ("q_proj", "qkv_proj", "wq"),
    "k_proj": ("k_proj", "qkv_proj", "wk"),
    "v_proj": ("v_proj", "qkv_proj", "wv"),
    "o_proj": ("o_proj", "wo", "wo_a"),
    "q_a_proj": ("q_a_proj", "wq_a", "fused_wqa_wkv"),
    "q_b_proj": ("q_b_proj", "q_proj", "wq_b"),
    "kv_a_proj": ("kv_a_proj_with_mqa", "wkv_a_with_mqa", "wkv", "fused_wqa_wkv"),
    "kv_b_proj": ("kv_b_proj", "wkv_b"),
    "indexer": ("indexer.wq_b",),
    "in_proj": ("in_proj", "in_proj_qkvz", "in_proj_qkv"),
    "gate_proj": ("gate_proj", "gate_up_proj", "w1"),
    "up_proj": ("up_proj", "gate_up_proj", "w3"),
    "down_proj": ("down_proj", "w2"),
}
TABLE_NAMES = {
    "embedding": ["embed_tokens", "embeddings", "tok_embeddings", "embed", "Embedding"],
    "head": ["lm_head", "head", "output", "output_layer", "embed_out"],
}
_ROOTS = (
    "",
    "model.",
    "model.language_model.",
    "language_model.model.",
    "language_model.",
    "backbone.",
)
_BACKTRACKING = re.compile(r"\(\?<?[=!]")
_ROOT = re.compile(r"^((model|language_model|backbone|transformer|thinker)\.)+")
_ONE_EXPERT = re.compile(r"experts\\?\.[\d\[(]")


def module_names(
    keys: Keys, layer: int, block: Sublayer, weights: Weights, expert: int
) -> list[str]:
    """The names that a checkpoint might give these weights, less the model's own prefix."""
    kind = "recurrent" if isinstance(block, Recurrent) else part_of(weights)
    parents = (_PARENTS | keys.defaults.get("module_names", {}))[kind]
    return [
        f"layers.{layer}.{parent.format(expert=expert)}.{module}"
        for parent in parents
        for module in _MODULES.get(weights.module, (weights.module,))
    ]


class Selection:
    """Modules named in full, by a part of their path, by a glob, or by a pattern after `re:`."""

    @staticmethod
    def checked(entries: Any) -> list[str]:
        if not isinstance(entries, list) or not all(isinstance(each, str) for each in entries):
            raise SweepError(f"{quoted(entries)} is not a list of module names. Give one.")
        return entries

    def __init__(self, entries: list[str]) -> None:
        self.entries = self.checked(entries)
        self.names_experts = any(map(_ONE_EXPERT.search, entries))
        patterns = [each for each in entries if each.startswith("re:") or "*" in each]
        if len(patterns) > MAX_PATTERNS:
            raise SweepError(f"past the limit of {MAX_PATTERNS} module patterns. Merge some.")
        self._paths = {_ROOT.sub("", each).strip(".") for each in set(entries) - set(patterns)}
        self._pattern = _compiled(map(_as_regex, patterns))

    def includes(self, names: list[str]) -> bool:
        if self._paths and any(not self._paths.isdisjoint(_spans(name)) for name in names):
            return True
        return self._pattern is not None and any(
            self._pattern.isinstance_python(root + name) for root in _ROOTS for name in names
        )


def _spans(name: str) -> Iterable[str]:
    steps = name.split(".")
    return (".".join(steps[i:j]) for j in range(len(steps) + 1) for i in range(j))


def _as_regex(pattern: str) -> str:
    if pattern.startswith("re:"):
        return f"^(?:{pattern[3:]})"
    literals = (re.escape(piece) for piece in pattern.split("*"))
    return rf"(?:^|\.){'.*'.join(literals)}(?:$|\.)"


def _compiled(patterns: Iterable[str]) -> SchemaValidator | None:
    """One matcher for all. Pydantic's engine takes linear time, whatever the pattern."""
    usable = list(patterns)
    if not usable:
        return None
    if matcher := _matcher("|".join(usable)):
        return matcher
    # That engine has no look-around.
    for pattern in filter(_BACKTRACKING.search, usable):
        warn(f"quantization_config: passed over the pattern {quoted(pattern)}, which looks around.")
    usable = [pattern for pattern in usable if not _BACKTRACKING.search(pattern)]
    if (matcher := _matcher("|".join(usable) or "^$")) is None:
        raise SweepError("a module pattern is not valid, or is too large to match. Mend it.")
    return matcher


def _matcher(pattern: str) -> SchemaValidator | None:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except (SchemaError, UnicodeError):
        return None
