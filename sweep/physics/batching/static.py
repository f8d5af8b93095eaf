"""Static batching: a batch departs together, is prefilled together and ends together."""

from sweep.physics.arrays import Array
from sweep.physics.batching.service import Service, closed_loop, front_end_time, latency
from sweep.physics.numerics import at_least
from sweep.physics.records.configuration import Static
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown


def _batch_times(replica: Replica, requests: Array) -> tuple[Array, TimeBreakdown]:
    """For a batch of `requests`: from departure to the first token, and a later token's time."""
    token = replica.decode(requests).times(1 / replica.stride.kept)
    return replica.prefill_alone(requests), token


def static(replica: Replica, schedule: Static) -> Service:
    """With the batch always full, the only wait is for the next scheduled departure."""
    prefill, token = _batch_times(replica, at_least(replica.traffic.batch, 1.0))
    ttft = front_end_time(replica) + prefill
    # Half an interval on average, but never so little that two batches leave within one.
    spare = schedule.interval - latency(ttft, token.total, replica.traffic.output_tokens)
    wait = schedule.timed * at_least(spare, schedule.interval / 2)
    return closed_loop(replica, ttft + wait, token)
