"""Continuous batching under arrivals: the batch that results, and the waits for a first token.

Prompts go before decoding, so a request meets two queues: one for a place in the batch, and one
behind the prompts that are already there. A disaggregated decode worker has only the first.
"""

from sweep.physics.arrays import Array
from sweep.physics.batching import bursts, open_batch
from sweep.physics.batching import queueing_laws as laws
from sweep.physics.batching.batch_table import Batches, row
from sweep.physics.batching.continuous import admission_steps, prefilling, stall
from sweep.physics.batching.lengths import prefill_cv
from sweep.physics.batching.open_batch import Running, Seen, Steps
from sweep.physics.batching.queueing_laws import Wait
from sweep.physics.batching.service import Service, Tails
from sweep.physics.numerics import TINY, at_least, at_most, materialize
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

STEP_TOKENS = 300.0
"""Prompt tokens that cost about as much as an empty step. It only weighs two spreads of lengths."""


def _prompts_a_step(replica: Replica) -> Array:
    return replica.prompts_a_chunk * replica.pool.shard.dp * replica.pool.shard.pp


def most_running(replica: Replica) -> Array:
    """The cap, or fewer if the chunk limit lets fewer start while one request decodes."""
    advancing = at_least(1 - replica.pool.constants.prefill_first, 1e-3)
    cap = at_least(replica.traffic.batch, 1.0)
    return at_most(1 + replica.steps * _prompts_a_step(replica) / advancing, cap)


def with_prompts(replica: Replica, batches: Batches, decode: TimeBreakdown) -> Steps:
    """By Little's law, `others / steps` prompts start in a step, whatever the rate."""
    packed = materialize(replica.packed())
    starting = batches.others / replica.steps
    evenly = at_least(starting, 1.0)
    group = evenly + at_most(replica.traffic.arrival_cv, 1.0) * (laws.nonempty(starting) - evenly)
    group = at_most(group, at_least(_prompts_a_step(replica), 1.0))
    prefill = prefilling(replica, batches.others, group)
    table = Running(
        step=decode._replace(prefill=stall(replica, prefill, decode.total, starting)),
        # A request is more likely to be in a large group than in a small one.
        first_step=prefill.own + at_least(1 + starting - group, 0.0) * packed,
        group_time=prefill.own,
    )
    return Steps(
        table,
        lone_prompt=row(prefill.own, 0),
        packed=packed,
        prompts_a_step=_prompts_a_step(replica),
        prompt_tokens=replica.prompt_tokens,
        admission_steps=admission_steps(replica),
    )


def decode_only(replica: Replica, decode: TimeBreakdown) -> Steps:
    """A disaggregated decode worker. Even an answer of one token holds its place for a step."""
    first_step = at_least(1 - open_batch.later_steps(replica), 0.0) * decode.total
    return Steps(
        Running(decode, first_step, 0.0),
        lone_prompt=0.0,
        packed=0.0,
        prompts_a_step=1.0,
        prompt_tokens=0.0,
        admission_steps=replica.pool.constants.admission_steps,
    )


def _behind_prompts(
    replica: Replica, steps: Steps, running: Running, rate: Array, cap: Array
) -> Wait:
    """Kingman's wait for a single server, whose prompts take `packed` each once they pile up.

    The cap limits the pile. Those beyond it wait for a place instead.
    """
    arrival_cv, length_cv = replica.traffic.arrival_cv, prefill_cv(replica)
    peaked = laws.peakedness(arrival_cv, length_cv)
    piling = laws.as_found(rate * steps.packed, peaked)
    room = at_least(cap - 1, 0.0)
    pile = at_most(room, 1.0) / (1 - piling + piling / at_least(room, 1.0))
    spread = running.group_time * arrival_cv**2 + steps.packed * length_cv**2
    # A group of prompts takes the server no longer than they would one by one.
    each = at_most(running.group_time, steps.lone_prompt + running.decode)
    return Wait(laws.as_found(rate * each, peaked), pile * spread / (2 * peaked))


def _service_cv(replica: Replica, steps: Steps, cap: Array) -> Array:
    """The spread of the work that requests bring, from that of their prompts and their answers.

    Tokens weigh the two, and not times, so that a faster chip cannot make the queue longer.
    """
    prefilled = cap * steps.prompt_tokens
    share = prefilled / (prefilled + open_batch.later_steps(replica) * (cap + STEP_TOKENS) + TINY)
    return laws.in_quadrature(share * prefill_cv(replica), (1 - share) * replica.traffic.output_cv)


def open_continuous(
    replica: Replica,
    rate: Array,
    batches: Batches,
    steps: Steps,
    before: Array,
    long_prompts: Tails,
) -> Service:
    """`before` is the time that a request takes to reach the scheduler."""
    replica, cap, table = bursts.as_poisson(replica), batches.cap, steps.table
    service_time = materialize(
        table.first_step + open_batch.later_steps(replica) * table.step.total
    )
    met = materialize(laws.arrivals(rate, cap / row(service_time, -1)))

    # A request decodes beside the prompts that it waited behind, and as many that waited behind it.
    queued = 2 * _behind_prompts(replica, steps, table, met.rate, cap).mean
    present = met.rate * (service_time + queued * (1 - batches.fullness))
    others = open_batch.others_running(replica, batches, present)
    running, mean_time = batches.read((table, service_time), others)
    busy = open_batch.busy_share(replica, met, row(service_time, 0), mean_time)
    stages_in_use = open_batch.stages_in_use(replica, others, busy)
    seen = Seen(running, open_batch.tpot_p95(replica, batches, table.step, running.step, others))
    seen = bursts.as_logged(replica, batches, steps, service_time, met, seen)

    arrival_cv, service_cv = replica.traffic.arrival_cv, _service_cv(replica, steps, cap)
    waits = open_batch.Waits(
        place=laws.wait_for_place(batches, service_time, met, arrival_cv, service_cv),
        prompts=_behind_prompts(replica, steps, running, met.rate, cap),
        scheduler=open_batch.scheduler_wait(
            replica, cap, busy, steps.admission_steps, seen.running.decode
        ),
        bursts=seen.wait,
        burst_tails=seen.wait_tails,
    )
    unhindered = before + seen.running.group_time
    return Service(
        ttft=materialize(unhindered + waits.mean),
        token=seen.running.step.times(1 / replica.stride.kept),
        rate=rate,
        busy=stages_in_use,
        ttft_tails=waits.tails(unhindered, long_prompts),
        tpot_p95=seen.tpot_p95,
        short_answers=seen.short_answers,
        load=met.load,
    )
