"""The price of a chip that nobody sells yet. Plain arithmetic, so that it loads without JAX."""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.records.chip import Chip


class PriceFit(NamedTuple):
    """Dollars a chip-hour for one unit of each part, and how far off their sum tends to be."""

    base: Array
    dram_byte: Array
    dram_bandwidth: Array
    sram_byte: Array
    sram_bandwidth: Array
    arithmetic: Array
    error: Array = 0.0  # median relative error, on a chip left out of the fit


def priced_amounts(chip: Chip) -> tuple[Array, ...]:
    """How much a chip has of each part, in the order of `PriceFit`."""
    dram = 1 - chip.sram
    # Rates weigh by their bits, so that no format comes free.
    arithmetic = chip.flops_bf16 + (chip.flops_fp8 + chip.flops_int8) / 2 + chip.flops_fp4 / 4
    return (
        1.0,
        dram * chip.memory,
        dram * chip.memory_bandwidth,
        chip.sram * chip.memory,
        chip.sram * chip.memory_bandwidth,
        arithmetic,
    )


def estimated_price(chip: Chip, fit: PriceFit) -> Array:
    """Dollars a chip-hour. Costs add, so that a chip of twice everything is never a bargain."""
    return sum(rate * amount for rate, amount in zip(fit, priced_amounts(chip), strict=False))
