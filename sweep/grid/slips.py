"""Bare numbers that are in range, but were most likely meant in another unit."""

from sweep.grid.settings import Setting

# By unit: no real figure is this small, and the units that data sheets use, the larger first.
_TOO_SMALL = {
    "bytes": (1e7, "GB", "MB"),
    "bytes/s": (1e7, "GB/s", "MB/s"),
    "FLOP/s": (1e9, "TFLOP/s", "GFLOP/s"),
    "W": (2.5, "kW", "kW"),
}
_LARGEST_IN_A_DATA_SHEET = 1e5
# By setting: no real figure is this large, and the unit that it is usually quoted in.
_TOO_LARGE = {
    "hardware_link_latency": (0.2, "us"),
    "hardware_network_latency": (0.5, "us"),
    "hardware_layer_latency": (0.2, "us"),
    "batching_interval": (100, "ms"),
    "task_overhead": (30, "ms"),
    "task_deadline": (30, "ms"),
}
_HOURLY_PRICE_AT_MOST = 2000


def likely_slip(setting: Setting, number: float) -> str | None:
    """A warning that names the likely meaning of `number`, which was given without a unit."""
    read = f"{setting.name} = {number:g} is read as {number:g} {setting.unit}."
    floor, larger, smaller = _TOO_SMALL.get(setting.unit, (0, "", ""))
    ceiling, usual = _TOO_LARGE.get(setting.name, (float("inf"), ""))
    if 0 < number < floor:
        usual = larger if number < _LARGEST_IN_A_DATA_SHEET else smaller
    if 0 < number < floor or number >= ceiling:
        return f'{read} If you meant "{number:g} {usual}", write that.'
    if setting.name in ("cached_tokens", "shared_tokens") and 0 < number < 1:
        return f"{read} For a share of the input, write prefix_hit = {number:g}."
    if setting.name == "hardware_price" and number > _HOURLY_PRICE_AT_MOST:
        return f"{read} If that is the price to buy the chip, divide it by the hours of its life."
    return None
