"""Estimate the vision and audio towers that a checkpoint holds beside its text model."""

from collections.abc import Mapping
from typing import Any

from sweep.catalog.configs.keys import Keys, lower_case
from sweep.errors import at

_TABLES = ("vision_config", "vision_encoder", "audio_config")
_GATED_TOWERS = ("pixtral", "gemma4_vision", "qwen2_5_vl")
_CONFORMER_LAYER = 24  # parameters over the square of the width: two MLPs and a convolution


def tower_parameters(config: Mapping[str, Any], text_width: int) -> int:
    """The towers' layers and their projections to the text model, without their small tables."""
    outer, total = lower_case(config), 0
    for name in _TABLES:
        if isinstance(outer.get(name), Mapping) and not outer.get("language_model_only"):
            with at(name):
                merge = Keys(outer, {}).integer("spatial_merge_size")
                total += _tower(Keys(outer[name], {}), name, merge, text_width)
    return total


def _tower(keys: Keys, name: str, outer_merge: int, text_width: int) -> int:
    def first(*spellings: str) -> int:
        return next(filter(None, map(keys.integer, spellings)), 0)

    width = first("vt_hidden_size", "embed_dim", "hidden_size", "width", "mm_embed_dim")
    layers = first("vt_num_hidden_layers", "depth", "num_hidden_layers", "layers")
    inner = first("vt_intermediate_size", "intermediate_size")
    gated = name == "vision_encoder" or keys.text("model_type") in _GATED_TOWERS
    layer = width * (4 * (first("qkv_hidden_size") or width) + (2 + gated) * (inner or 4 * width))
    if name == "audio_config" and not inner:
        layer = _CONFORMER_LAYER * width**2
    # Neighbouring patches are joined, and pass through an MLP of their joint width.
    joined = width * (first("spatial_merge_size", "merge_kernel_size") or outer_merge) ** 2
    return layers * layer + joined**2 + max(joined, width, 1) * text_width
