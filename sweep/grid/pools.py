"""From the hardware, shard and engine settings to a pool of chips, in numbers."""

from collections.abc import Callable
from typing import Any

import jax

from sweep.catalog.chips import Hardware, catalog_chips
from sweep.catalog.engines import ENGINE_FLAGS, ServingEngine, engine_on
from sweep.catalog.prices import price_fit
from sweep.errors import SweepError
from sweep.grid.auto_engine import with_needed_engines
from sweep.grid.choices import Choices
from sweep.grid.columns import NameColumn, distinct, look_up, mapped, paired
from sweep.grid.limits import engines_of, limits
from sweep.grid.shards import AUTO, Layout
from sweep.physics.arrays import Array
from sweep.physics.records.chip import Chip
from sweep.physics.records.configuration import Disaggregated, Engine, Pool, Pricing, Shard

_USUAL_SRAM_CHIP = "cerebras-wse3"


def _with_words(field: str) -> Callable[[Hardware, str | None], Hardware]:
    def change(chip: Hardware, word: str | None) -> Hardware:
        changes: dict[str, Any] = {} if word is None else {field: word}
        if word == "sram" and not chip.layer_latency:
            # By bandwidth alone, an SRAM chip would come out hundreds of times too fast.
            changes["layer_latency"] = catalog_chips()[_USUAL_SRAM_CHIP].layer_latency
        return chip.model_copy(update=changes) if changes else chip

    return change


def chips_of(choices: Choices) -> NameColumn:
    chips = choices.names("hardware")
    for field in ("memory_kind", "link_topology"):
        chips = paired(_with_words(field), chips, choices.names(f"hardware_{field}"))
    return chips


def _owned_price(chip: Hardware) -> float:
    if not chip.owned_price:
        known = ", ".join(name for name, other in catalog_chips().items() if other.owned_price)
        raise SweepError(
            f"hardware_price: no cost of ownership is known for {chip.id}. "
            f"Give it an owned_price in [hardware.{chip.id}], or keep to {known}."
        )
    return chip.owned_price


def _priced(choices: Choices, chips: NameColumn, chip: Chip) -> Chip:
    owned = choices.numbers("hardware_price").words.get("owned")
    if owned is None:
        return chip
    return chip._replace(price=_blend(owned, look_up(_owned_price, chips), chip.price))


def _blend(flag: Array, chosen: Any, otherwise: Any) -> Any:
    """`where` over records, in arithmetic that serves NumPy and traced arrays alike."""
    return jax.tree.map(lambda yes, no: flag * yes + (1 - flag) * no, chosen, otherwise)


def _shard(layouts: NameColumn, chips: NameColumn) -> Shard:
    def numbers(layout: Layout) -> Shard:
        degrees = {name: max(size, 1) for name, size in layout._asdict().items()}
        return Shard(**degrees, auto_tp=layout.tp == AUTO, auto_pp=layout.pp == AUTO)

    shard: Shard = look_up(numbers, layouts)
    if all(layout.pp == 1 for layout in layouts.values):
        shard = shard._replace(pipelined=None)
    if all(layout.dcp == 1 for layout in layouts.values):
        shard = shard._replace(dcp=None)
    if all(layout.tp != AUTO for layout in layouts.values):
        shard = shard._replace(auto_tp=None)
    if all(layout.pp != AUTO for layout in layouts.values):
        shard = shard._replace(auto_pp=None)
    if any(chip.memory_kind == "sram" for chip in chips.values):
        shard = shard._replace(spatial=look_up(lambda chip: chip.memory_kind == "sram", chips))
    return shard


def _utilization(choices: Choices, engines: NameColumn, chips: NameColumn) -> Array:
    """The engine's share of a memory that the grid may resize: macOS grants more of a large one."""
    memory = choices.numbers("hardware_memory").over(look_up(lambda chip: chip.memory, chips))

    def at_size(size: float) -> Array:
        resized = mapped(lambda chip: chip.model_copy(update={"memory": size}), chips)
        return look_up(lambda e, chip: e.default("memory_utilization", chip), engines, resized)

    share = at_size(0.0)
    entries = [entry for engine in engines.values for entry in engine.on_chips]
    for size in sorted({one.least_memory for one in entries if one.memory_utilization} - {0.0}):
        share = _blend(memory >= size, at_size(size), share)
    return share


def _roofline_as_auto(choices: Choices, engines: NameColumn, chips: NameColumn) -> NameColumn:
    """With what `auto` means in place of the roofline, which must have room wherever that has."""
    words = with_needed_engines({**choices.columns, "engine": NameColumn(["auto"])})["engine"]
    assert isinstance(words, NameColumn)
    usual = distinct(paired(engine_on, words, chips))
    return paired(lambda own, auto: auto if own.timing == "roofline" else own, engines, usual)


def _engine(choices: Choices, chips: NameColumn) -> Engine:
    engines = engines_of(choices, chips)
    usual = look_up(ServingEngine.numbers, engines, chips)
    has_roofline = any(engine.timing == "roofline" for engine in engines.values)
    if has_roofline or "hardware_memory" in choices.columns:
        owners = _roofline_as_auto(choices, engines, chips) if has_roofline else engines
        usual = usual._replace(memory_utilization=_utilization(choices, owners, chips))
    numbers: Engine = choices.with_fields("engine", usual)
    if "engine_state_slots" not in choices.columns and all(
        engine.state_slots == 1 for engine in engines.values
    ):
        numbers = numbers._replace(state_slots=None, state_share=None)
    if has_roofline:
        uniform = look_up(lambda engine: engine.timing == "roofline", engines)
        numbers = numbers._replace(uniform_routing=uniform)
    unused = (flag for flag in ENGINE_FLAGS if not any(getattr(e, flag) for e in engines.values))
    absent: dict[str, Any] = dict.fromkeys(unused)
    return numbers._replace(**absent)


def _pool(choices: Choices, chips: NameColumn, layouts: NameColumn, chip: Chip, role: str) -> Pool:
    return Pool(
        chip=_priced(choices, chips, chip),
        shard=_shard(layouts, chips),
        engine=_engine(choices, chips),
        constants=look_up(choices.calibration.constants, choices.names("engine"), chips),
        limits=limits(choices, chips, role),
    )


def main_pool(choices: Choices) -> Pool:
    chips = chips_of(choices)
    chip = choices.with_fields("hardware", look_up(Hardware.numbers, chips))
    unset = choices.numbers("hardware_host_memory").multiple == 1
    chip = chip._replace(host_assumed=chip.host_assumed * unset)
    return _pool(choices, chips, choices.names("shard"), chip, "main")


def prefill_chips(choices: Choices) -> NameColumn:
    main, own = chips_of(choices), choices.names("prefill_hardware")
    return paired(lambda chip, other: other if other and other.id != chip.id else chip, main, own)


def prefill_pool(choices: Choices) -> Disaggregated | None:
    """`hardware_<field>` settings reach the prefill pool where it has the same chip."""
    if not choices.offers("batching", "disaggregated"):
        return None
    main, own = chips_of(choices), choices.names("prefill_hardware")
    same = look_up(lambda chip, other: other is None or other.id == chip.id, main, own)
    chips = prefill_chips(choices)
    layouts = paired(
        # A prefill worker does no decoding, so it has no use for the decode worker's dcp.
        lambda layout, other: other or layout._replace(dcp=1),
        choices.names("shard"),
        choices.names("prefill_shard"),
    )
    plain = look_up(Hardware.numbers, chips)
    chip = _blend(same, choices.with_fields("hardware", plain), plain)
    used = choices.flag("batching", "disaggregated")
    return Disaggregated(used, _pool(choices, chips, layouts, chip, "prefill"))


def pricing(choices: Choices) -> Pricing | None:
    estimated = choices.numbers("hardware_price").words.get("estimated")
    return None if estimated is None else Pricing(estimated, price_fit())
