"""Which checkpoint an engine would load, to serve a model at a precision."""

import functools
import math
from typing import NamedTuple

from sweep.catalog.architecture import Architecture
from sweep.catalog.engines import ServingEngine
from sweep.catalog.layers import Experts
from sweep.catalog.models import catalog_models
from sweep.catalog.precisions import PRECISIONS, precision_in
from sweep.catalog.published import published_checkpoints
from sweep.catalog.refusals import groups_to_a_row
from sweep.catalog.storage import quantized_parts

# AMD publishes in the format of its own quantiser, which other makers' chips only emulate.
_VENDOR_ONLY = "amd"


class Checkpoint(NamedTuple):
    name: str  # a Hub id, or a path
    converted_to: str = (
        ""  # the format that the engine makes of it, as it loads or with its own tools
    )


def exists(model: Architecture) -> bool:
    """Whether anyone has its weights: a model that a grid defines or changes has none."""
    if model.source in ("", "given") or model.id.endswith("(changed)"):
        return False
    return model.precision == _catalog_precisions().get(model.id, model.precision)


@functools.cache
def _catalog_precisions() -> dict[str, str]:
    return {model.id: model.precision for model in catalog_models().values()}


@functools.lru_cache(maxsize=4096)
def checkpoint_for(
    engine: ServingEngine, model: Architecture, precision: str, vendor: str
) -> Checkpoint | None:
    """The model's own, a published one or a conversion, in that order. None for a what-if."""
    wanted = precision_in(engine.container, model.precision if precision == "native" else precision)
    if {wanted, PRECISIONS[wanted].container}.isdisjoint(engine.loads) or not exists(model):
        return None
    if (engine.container == "gguf") != (model.container == "gguf"):
        return _as_gguf(engine, model, wanted)
    if wanted == model.precision:
        return Checkpoint(model.id)
    published = [
        name
        for name in published_checkpoints(model, wanted)
        if vendor == _VENDOR_ONLY or not name.startswith(f"{_VENDOR_ONLY}/")
    ]
    if published:
        return Checkpoint(min(published, key=lambda name: not name.startswith(f"{vendor}/")))
    return conversion(engine, model, wanted)


def _as_gguf(engine: ServingEngine, model: Architecture, precision: str) -> Checkpoint | None:
    """llama.cpp's converter widens 8-bit weights, and keeps MXFP4 experts as they are."""
    source = {"fp8": "bf16"}.get(model.precision, model.precision)
    can_make = precision == source or (precision != "mxfp4" and not PRECISIONS[source].narrow)
    if engine.container == "gguf" and can_make and precision in engine.converts:
        return Checkpoint(model.id, precision)
    return None


def conversion(engine: ServingEngine, model: Architecture, precision: str) -> Checkpoint | None:
    """The model's own checkpoint, if the engine can bring it to `precision` as it loads."""
    is_wide = not PRECISIONS[model.precision].narrow
    if is_wide and precision != model.precision and precision in engine.converts:
        return Checkpoint(model.id, precision)
    return None


def tower_bytes(engine: ServingEngine, model: Architecture) -> float:
    """Quantised checkpoints leave their towers at 16 bits."""
    return 2.0 * model.tower_parameters * engine.loads_towers


def draft_to_load(decoding: str, named: Architecture | None) -> Architecture | None:
    """`named`, if it suits the decoding. EAGLE-3 takes a head of one layer, not a whole model."""
    return None if named is None or (decoding == "eagle3" and named.layers > 1) else named


def has_draft(engine: ServingEngine, decoding: str, draft: Architecture | None) -> bool:
    """Whether the engine has all that it needs for this decoding. Only `mtp` comes with a model."""
    if decoding == "plain":
        return True
    draft = draft_to_load(decoding, draft)
    named = draft is not None and exists(draft)
    return decoding in engine.decodings and (decoding == "mtp" or named)


@functools.lru_cache(maxsize=4096)
def whole_group_limits(
    engine: ServingEngine, model: Architecture, precision: str
) -> tuple[int, int]:
    """What tp must divide for the dense layers, and for one expert. 0 means no limit."""
    is_real = precision in ("native", model.precision) or published_checkpoints(model, precision)
    # Those who quantise a mixture choose groups to suit its narrow matrices, so none is assumed.
    if not engine.whole_groups or (not is_real and model.blocks_of(Experts)):
        return 0, 0
    dense = experts = 0
    for each in quantized_parts(model, precision, engine.container):
        if (group := each.group_size) and each.format in engine.whole_groups:
            finest = min(group, engine.finest_expert_group.get(each.format, group))
            dense = math.gcd(dense, groups_to_a_row(model, each, group, experts=False))
            experts = math.gcd(experts, groups_to_a_row(model, each, finest, experts=True))
    return dense, experts
