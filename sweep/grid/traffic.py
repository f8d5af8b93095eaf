"""From the settings that describe requests to the `Traffic` record."""

from sweep.grid.choices import Choices
from sweep.grid.observed import observed
from sweep.physics.arrays import Array
from sweep.physics.records.configuration import VARIED_CV, CacheTiers, Traffic


def traffic(choices: Choices) -> Traffic:
    usual_cv: Array = VARIED_CV
    if choices.offers("lengths", "fixed"):
        usual_cv = VARIED_CV * (1 - choices.flag("lengths", "fixed"))
    output_cv = choices.numbers("output_cv").over(usual_cv)
    some_fixed = choices.offers("lengths", "fixed") or "output_cv" in choices.columns
    return Traffic(
        batch=choices.amount("batch"),
        input_tokens=choices.amount("input_tokens"),
        output_tokens=choices.amount("output_tokens"),
        cached_tokens=choices.amount("cached_tokens"),
        shared_tokens=choices.amount("shared_tokens"),
        burst=_if_used(choices, "burst"),
        fixed_lengths=1.0 * (output_cv == 0) if some_fixed else None,
        request_rate=_if_used(choices, "request_rate"),
        always_full=_always_full(choices),
        input_cv=choices.numbers("input_cv").over(usual_cv),
        output_cv=output_cv,
        arrival_cv=choices.numbers("arrival_cv").over(1.0),
        prefix_hit=_if_used(choices, "prefix_hit"),
        observed=observed(choices),
        idles=1.0 if choices.varies_from_zero("task_tool_time") else None,
    )


def cache_tiers(choices: Choices) -> CacheTiers | None:
    if not (choices.varies_from_zero("host_cache") or choices.varies_from_zero("disk_cache")):
        return None
    return CacheTiers(choices.amount("host_cache"), choices.amount("disk_cache"))


def _if_used(choices: Choices, setting: str) -> Array | None:
    return choices.amount(setting) if choices.varies_from_zero(setting) else None


def _always_full(choices: Choices) -> Array | None:
    """Rows of a table may leave `request_rate` blank. A column marks those in its `multiple`."""
    blank = choices.numbers("request_rate").multiple
    return None if isinstance(blank, float) else blank
