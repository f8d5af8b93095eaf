"""Match a quantisation config's lists of modules against the weights of our blocks."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from sweep.catalog.layers import Recurrent, Sublayer, Weights
from sweep.errors import SweepError, quoted, warn

MAX_PATTERNS = 4096

# What checkpoints call each block and matrix. Expert 0 stands for all.
_FEED_FORWARDS = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "mixer")
_PARENTS = {
    "attention": ("self_attn", "attn", "attention", "self_attention", "mixer"),
    "recurrent": ("linear_attn", "mamba", "mixer"),
    "mlp": _FEED_FORWARDS,
    "routed_experts": tuple(f"{name}.experts.0" for name in _FEED_FORWARDS),
    "shared_experts": tuple(
        f"{name}.shared_expert{plural}" for name in _FEED_FORWARDS for plural in ("", "s")
    ),
}
_MODULES = {
    "q_proj": ("q_proj", "qkv_proj"),
    "k_proj": ("k_proj", "qkv_proj"),
    "v_proj": ("v_proj", "qkv_proj"),
    "q_b_proj": ("q_b_proj", "q_proj"),
    "kv_a_proj": ("kv_a_proj_with_mqa",),
    "indexer": ("indexer.wq_b",),
    "in_proj": ("in_proj", "in_proj_qkvz", "in_proj_qkv"),
    "gate_proj": ("gate_proj", "gate_up_proj", "w1"),
    "up_proj": ("up_proj", "gate_up_proj", "w3"),
    "down_proj": ("down_proj", "w2"),
}
_ROOTS = ("model", "model.language_model", "language_model.model", "backbone")
_BACKTRACKING = re.compile(r"\(\?<?[=!]")
_ROOT = re.compile(r"^((model|language_model|backbone|transformer|thinker)\.)+(?=layers\.)")


def module_names(layer: int, block: Sublayer, weights: Weights) -> list[str]:
    """The names that a checkpoint might give these weights, less the model's own prefix."""
    parent = "recurrent" if isinstance(block, Recurrent) else weights.part
    return [
        f"layers.{layer}.{name}.{module}"
        for name in _PARENTS.get(parent, _PARENTS["attention"])
        for module in _MODULES.get(weights.module, (weights.module,))
    ]


class Selection:
    """Modules named in full, by a part of their path, by a glob, or by a pattern after `re:`."""

    def __init__(self, entries: Any) -> None:
        if not isinstance(entries, list) or not all(isinstance(each, str) for each in entries):
            raise SweepError(f"{quoted(entries)} is not a list of module names. Give one.")
        patterns = [each for each in entries if each.startswith("re:") or "*" in each]
        if len(patterns) > MAX_PATTERNS:
            raise SweepError(f"past the limit of {MAX_PATTERNS} module patterns. Merge some.")
        self._paths = {_ROOT.sub("", each).strip(".") for each in set(entries) - set(patterns)}
        self._pattern = _compiled(map(_as_regex, patterns))

    def includes(self, names: list[str]) -> bool:
        if self._paths and any(not self._paths.isdisjoint(_spans(name)) for name in names):
            return True
        return self._pattern is not None and any(
            self._pattern.isinstance_python(f"{root}.{name}") for root in _ROOTS for name in names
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
