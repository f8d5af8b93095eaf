"""Static batching: a batch departs together, is prefilled together and ends together."""

from sweep.physics.configuration import Static
from sweep.physics.numerics import at_least
from sweep.physics.records import Array
from sweep.physics.replica import Replica
from sweep.physics.service import Service, arrival, closed_loop, latency
from sweep.physics.step import Parts


def trip(replica: Replica, requests: Array) -> tuple[Array, Parts]:
    """For a batch of `requests`: from departure to the first token, and a later token's time."""
    token = replica.decode(requests).times(1 / replica.stride.kept)
    return replica.prefill_alone(requests), token


def static(replica: Replica, schedule: Static) -> Service:
    """With the batch always full, the only wait is for the next scheduled departure."""
    prefill, token = trip(replica, at_least(replica.traffic.batch, 1.0))
    ttft = arrival(replica) + prefill
    # Half an interval on average, but never so little that two batches leave within one.
    spare = schedule.interval - latency(ttft, token.total, replica.traffic.output_tokens)
    wait = schedule.timed * at_least(spare, schedule.interval / 2)
    return closed_loop(replica, ttft + wait, token)
