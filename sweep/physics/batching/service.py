"""What every way of batching answers with."""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.numerics import at_least
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

TAIL_LEVELS = (0.95, 0.99)


class Tails(NamedTuple):
    """A time at each of `TAIL_LEVELS`."""

    p95: Array = 0.0
    p99: Array = 0.0


class Service(NamedTuple):
    ttft: Array
    token: TimeBreakdown  # the time between two tokens; its total is `tpot`
    rate: Array  # requests finished a second
    busy: Array  # the share of the time that a stage has work
    ttft_tails: Tails = Tails()  # from here on, only with a request rate
    tpot_p95: Array = 0.0
    short_answers: Array = 0.0  # what they add to `tpot`, which is a mean over requests
    load: Array = 0.0  # arrivals over capacity


def latency(ttft: Array, tpot: Array, output_tokens: Array) -> Array:
    return ttft + at_least(output_tokens - 1, 0.0) * tpot


def front_end_time(replica: Replica) -> Array:
    """Host and fetch time that delays one request's first token, and nobody else's."""
    constants = replica.pool.constants
    return (
        constants.request_time
        + constants.token_time * replica.traffic.input_tokens
        + constants.first_token_time * replica.intricate_layers
        + replica.traffic.fetch_time
    )


def closed_loop(replica: Replica, ttft: Array, token: TimeBreakdown) -> Service:
    """The service when a new request replaces each one that ends: Little's law."""
    traffic = replica.traffic
    stages_in_use = replica.micro_batches(traffic.batch) / replica.pool.shard.pp
    return Service(
        ttft=ttft,
        token=token,
        rate=traffic.batch / latency(ttft, token.total, traffic.output_tokens),
        busy=stages_in_use * traffic.batch / at_least(traffic.batch, 1.0),
    )
