"""Power and price."""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.numerics import at_least
from sweep.physics.placement.layout import chips
from sweep.physics.records.configuration import Pool
from sweep.physics.step.timing import TimeBreakdown


class Bill(NamedTuple):
    chips: Array
    watts: Array  # at the wall
    dollars_an_hour: Array

    def plus(self, other: "Bill", workers: Array) -> "Bill":
        return Bill(*(mine + workers * theirs for mine, theirs in zip(self, other, strict=True)))


def chip_power(pool: Pool, token: TimeBreakdown, busy: Array) -> Array:
    """A chip's mean draw: each kind of work draws its own share of the range from idle to TDP."""
    constants = pool.constants
    drawing = (
        constants.memory_power * (token.weights + token.cache)
        + constants.compute_power * (token.compute + token.prefill)
        + constants.waiting_power * (token.network + token.overhead + token.host_link)
    )
    activity = busy * drawing / token.total
    return pool.chip.watts * (constants.idle_power + (1 - constants.idle_power) * activity)


def bill(pool: Pool, draw: Array) -> Bill:
    """Hosts, network and cooling draw what is provisioned for them, whatever the chip does."""
    count, chip = chips(pool.shard), pool.chip
    around = at_least(chip.wall_watts - chip.watts, 0.0)
    return Bill(count, count * (draw + around), count * chip.price)
