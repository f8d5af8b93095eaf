"""Which checkpoint an engine would load, to serve a model at a precision."""

import functools
import math

from sweep.catalog.architecture import Architecture
from sweep.catalog.engines import ServingEngine
from sweep.catalog.refusals import groups_to_a_row
from sweep.catalog.storage import quantized_parts


@functools.lru_cache(maxsize=4096)
def whole_group_limits(
    engine: ServingEngine, model: Architecture, precision: str
) -> tuple[int, int]:
    """What tp must divide for the dense layers, and for one expert. 0 means no limit."""
    if not engine.whole_groups:
        return 0, 0
    dense = experts = 0
    is_own = precision in ("native", model.precision)
    for each in quantized_parts(model, precision, engine.container):
        group = each.group_size
        if not group or each.format not in engine.whole_groups:
            continue
        dense = math.gcd(dense, groups_to_a_row(model, each, group, experts=False))
        # Whoever first quantises a model can pad its experts to suit.
        if is_own:
            finest = min(group, engine.finest_expert_group.get(each.format, group))
            experts = math.gcd(experts, groups_to_a_row(model, each, finest, experts=True))
    return dense, experts
