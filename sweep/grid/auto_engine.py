"""`engine = "auto"` where a format or a kind of offload needs one engine, whatever the chip."""

from collections.abc import Callable, Mapping
from typing import Any

from sweep.catalog.engines import engine_needed_for
from sweep.catalog.precisions import CACHE_PRECISIONS, PRECISIONS
from sweep.grid.columns import Column, NameColumn, distinct, mapped, paired

_DEMANDS: dict[str, Callable[[Any], str | None]] = {
    "precision": lambda word: PRECISIONS[word].container if word in PRECISIONS else None,
    "model": lambda model: model.container,
    "offload_kind": lambda word: word,
    "kv_precision": lambda word: word if word in CACHE_PRECISIONS else None,
}
"""By setting, the word that an engine may list as `default_for`. The first that one lists wins."""


def with_needed_engines(columns: Mapping[str, Column]) -> Mapping[str, Column]:
    """`columns`, with that engine's name in place of `auto`. Elsewhere the chip decides later."""
    words = columns.get("engine")
    if not isinstance(words, NameColumn) or "auto" not in words.values:
        return columns
    for name, demand in _DEMANDS.items():
        if isinstance(values := columns.get(name), NameColumn):
            needed = mapped(engine_needed_for, mapped(demand, values))
            if any(needed.values):
                words = paired(_unless_given, words, distinct(needed))
    return {**columns, "engine": words}


def _unless_given(word: str, needed: str | None) -> str:
    return needed if word == "auto" and needed else word
