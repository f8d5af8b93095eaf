"""A disaggregated decode worker under arrivals: a continuous batch without stalls."""

from sweep.physics.arrays import Array
from sweep.physics.batching import open_batch
from sweep.physics.batching import queueing_laws as laws
from sweep.physics.batching.batch_table import Batches, row
from sweep.physics.batching.service import Service, Tails
from sweep.physics.numerics import at_least, materialize
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown


def open_disaggregated(
    decoder: Replica,
    rate: Array,
    batches: Batches,
    decode: TimeBreakdown,
    handed_over: Array,
    long_prompts: Tails,
) -> Service:
    """`decode` is the table of decode steps at `batches`."""
    traffic, steps = decoder.traffic, at_least(open_batch.later_steps(decoder), 1.0)
    service_time = materialize(steps * decode.total)
    met = laws.arrivals(rate, batches.cap / row(service_time, -1))
    others = open_batch.others_running(decoder, batches, met.rate * service_time)
    step = batches.read(decode, others)

    busy = open_batch.busy_share(decoder, met, row(service_time, 0), steps * step.total)
    waits = open_batch.Waits(
        laws.wait_for_place(batches, service_time, met, traffic.arrival_cv, traffic.output_cv),
        open_batch.scheduler_wait(decoder, batches.cap, busy, step),
    )
    return Service(
        ttft=handed_over + waits.mean,
        token=step.times(1 / decoder.stride.kept),
        rate=rate,
        busy=open_batch.stages_in_use(decoder, others, busy),
        ttft_tails=waits.tails(handed_over, long_prompts),
        tpot_p95=open_batch.tpot_p95(decoder, batches, decode, step, others),
        load=met.load,
    )
