"""Continuous batching under arrivals: the batch that results, and the waits for a first token.

Prompts go before decoding, so a request meets two queues: one for a place in the batch, and one
behind the prompts that are already there.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.batching import open_batch
from sweep.physics.batching import queueing_laws as laws
from sweep.physics.batching.batch_table import Batches, row
from sweep.physics.batching.continuous import prefilling, stall
from sweep.physics.batching.queueing_laws import Wait
from sweep.physics.batching.service import Service, Tails, front_end_time
from sweep.physics.numerics import TINY, at_least, at_most, materialize
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

STEP_TOKENS = 300.0
"""Prompt tokens that cost about as much as an empty step. It only weighs two spreads of lengths."""


class Running(NamedTuple):
    """The steps of a continuous batch."""

    step: TimeBreakdown  # between two steps of a decoding request, with the stalls as `prefill`
    own: Array  # a request's own prefill
    group_time: Array  # the prefill of the prompts that start together


def _prompts_a_step(replica: Replica) -> Array:
    return replica.prompts_a_chunk * replica.pool.shard.dp * replica.pool.shard.pp


def most_running(replica: Replica) -> Array:
    """The cap, or fewer if the chunk limit lets fewer start while one request decodes."""
    advancing = at_least(1 - replica.pool.constants.prefill_first, 1e-3)
    cap = at_least(replica.traffic.batch, 1.0)
    return at_most(1 + replica.steps * _prompts_a_step(replica) / advancing, cap)


def _running(replica: Replica, batches: Batches, decode: TimeBreakdown, packed: Array) -> Running:
    """A table. By Little's law, `others / steps` prompts start in a step, whatever the rate."""
    starting = batches.others / replica.steps
    evenly = at_least(starting, 1.0)
    group = evenly + at_most(replica.traffic.arrival_cv, 1.0) * (laws.nonempty(starting) - evenly)
    group = at_most(group, at_least(_prompts_a_step(replica), 1.0))
    prefill = prefilling(replica, batches.others, group)
    return Running(
        step=decode._replace(prefill=stall(replica, prefill, decode.total, starting)),
        # A request is more likely to be in a large group than in a small one.
        own=prefill.own + at_least(1 + starting - group, 0.0) * packed,
        group_time=prefill.own,
    )


def _behind_prompts(
    replica: Replica, running: Running, packed: Array, rate: Array, cap: Array
) -> Wait:
    """Kingman's wait for a single server, whose prompts take `packed` each once they pile up.

    The cap limits the pile. Those beyond it wait for a place instead.
    """
    traffic = replica.traffic
    peaked = laws.peakedness(traffic.arrival_cv, traffic.input_cv)
    piling = laws.as_found(rate * packed, peaked)
    room = at_least(cap - 1, 0.0)
    pile = at_most(room, 1.0) / (1 - piling + piling / at_least(room, 1.0))
    spread = running.group_time * traffic.arrival_cv**2 + packed * traffic.input_cv**2
    return Wait(laws.as_found(rate * running.group_time, peaked), pile * spread / (2 * peaked))


def _service_cv(replica: Replica, cap: Array) -> Array:
    """The spread of the work that requests bring, from that of their prompts and their answers.

    Tokens weigh the two, and not times, so that a faster chip cannot make the queue longer.
    """
    traffic, prefilled = replica.traffic, cap * replica.prompt_tokens
    share = prefilled / (prefilled + open_batch.later_steps(replica) * (cap + STEP_TOKENS) + TINY)
    return laws.in_quadrature(share * traffic.input_cv, (1 - share) * traffic.output_cv)


def open_continuous(
    replica: Replica, rate: Array, batches: Batches, decode: TimeBreakdown, long_prompts: Tails
) -> Service:
    """`decode` is the table of decode steps at `batches`, which end at `most_running`."""
    traffic, cap = replica.traffic, batches.cap
    packed = materialize(replica.packed())
    table = materialize(_running(replica, batches, decode, packed))
    service_time = materialize(table.own + open_batch.later_steps(replica) * table.step.total)
    met = laws.arrivals(rate, cap / row(service_time, -1))

    # A request decodes beside the prompts that it waited behind, and as many that waited behind it.
    queued = 2 * _behind_prompts(replica, table, packed, met.rate, cap).mean
    present = met.rate * (service_time + queued * (1 - batches.fullness))
    others = open_batch.others_running(replica, batches, present)
    running, mean_time = batches.read((table, service_time), others)

    busy = open_batch.busy_share(replica, met, row(service_time, 0), mean_time)
    waits = open_batch.Waits(
        place=laws.wait_for_place(
            batches, service_time, met, traffic.arrival_cv, _service_cv(replica, cap)
        ),
        prompts=_behind_prompts(replica, running, packed, met.rate, cap),
        scheduler=open_batch.scheduler_wait(replica, cap, busy, running.step),
    )
    unhindered = front_end_time(replica) + running.own
    return Service(
        ttft=unhindered + waits.mean,
        token=running.step.times(1 / replica.stride.kept),
        rate=rate,
        busy=open_batch.stages_in_use(replica, others, busy),
        ttft_tails=waits.tails(unhindered, long_prompts),
        tpot_p95=open_batch.tpot_p95(replica, batches, table.step, running.step, others),
        load=met.load,
    )
