"""A checkpoint's tensors, and which part of a model each belongs to."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sweep.catalog.architecture import Architecture

WIDE_TYPES = ("BF16", "F16", "F32", "F64")

_LAYER = re.compile(r"(?:^|\.)(?:layers?|h|blk|blocks)\.(\d{1,6})\.")
# The first pattern that a name matches decides. They cover safetensors' names and GGUF's.
_ANYWHERE = {
    "tower": r"vis(ion|ual)|audio|projector|multi_modal|patch_merger|^vit|^(v|a|mm)\.",
    "draft": r"(^|\.)(mtp|nextn)[._]",
    "unused": r"inv_freq|rope_f|attn\.(masked_)?bias$|tid2eid",
    "small": r"norm|(^|\.)ln_|router|(^|\.)gate\.|ffn_gate_inp|exp_probs|expert_gate|(^|\.)hc_",
}
_OUTSIDE_LAYERS = {"head": r"(^|\.)(lm_head|head|output|output_layer|embed_out)\.", "embedding": ""}
_IN_LAYERS = {
    "embedding": r"per_layer|\.(inp_gate|proj)\.weight$(?<!indexer\.proj\.weight)",
    "shared_experts": r"shared?_(expert|mlp)|shexp|latent|routed_expert_(up|down)",
    "routed_experts": r"experts|_exps|switch_(mlp|glu)|moe\.",
    "mlp": r"mlps?\.|feed_forward|ffn|(up|down|gate)_proj|\.fc[12]\.",
    "attention": "",
}


class Tensor(NamedTuple):
    name: str
    dtype: str  # as its file spells it: BF16, F8_E4M3, Q4_K
    shape: tuple[int, ...]  # outermost first, so a matrix is (outputs, inputs)
    bytes: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def layer(self) -> int | None:
        found = _LAYER.search(self.name)
        return int(found[1]) if found else None


def by_part(tensors: Iterable[Tensor], model: Architecture) -> dict[str, list[Tensor]]:
    """Tensors under a `Part`, "small", "tower", "draft" (the MTP layers) or "unused"."""
    parts: dict[str, list[Tensor]] = defaultdict(list)
    has_mlp = model.part_sizes()["mlp"] > 0
    for tensor in tensors:
        part = _part(tensor, model.layers)
        # A dense MLP that runs beside the routed experts is a shared expert by another name.
        parts["shared_experts" if part == "mlp" and not has_mlp else part].append(tensor)
    return parts


def _part(tensor: Tensor, layers: int) -> str:
    layer = tensor.layer
    patterns = _ANYWHERE | (_OUTSIDE_LAYERS if layer is None else _IN_LAYERS)
    part = next(part for part, pattern in patterns.items() if re.search(pattern, tensor.name))
    return "draft" if part != "tower" and (layer or 0) >= layers else part
