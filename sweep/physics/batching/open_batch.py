"""What the ways of batching share under arrivals: the batch that a request sees, and its waits."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching import queueing_laws as laws
from sweep.physics.batching.batch_table import Batches, row
from sweep.physics.batching.continuous import shared
from sweep.physics.batching.queueing_laws import Arrivals, Wait
from sweep.physics.batching.service import TAIL_LEVELS, Tails
from sweep.physics.numerics import TINY, at_least, at_most
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown


class Running(NamedTuple):
    """The steps of a continuous batch, at one size or as a table."""

    step: TimeBreakdown  # between two steps of a decoding request, with the stalls as `prefill`
    first_step: Array  # for how long a request holds its place before it decodes
    group_time: Array  # the prefill of the prompts that start together

    @property
    def decode(self) -> Array:
        return self.step._replace(prefill=0.0).total


class Steps(NamedTuple):
    """All that the queue needs to know of a worker's step times."""

    table: Running
    lone_prompt: Array  # its prefill on an idle replica
    packed: Array  # one prompt's share of the time when prompts fill every step
    prompts_a_step: Array  # that fill one
    prompt_tokens: Array
    admission_steps: Array


class Seen(NamedTuple):
    """What requests meet in the batch. The last three come only from a log's bursts."""

    running: Running
    tpot_p95: Array
    short_answers: Array = 0.0  # what they add to the mean of `tpot` over requests
    wait: Array = 0.0
    wait_tails: Tails = Tails()


def later_steps(replica: Replica) -> Array:
    """The steps of a request after its first token, which comes with the prompt."""
    return at_least(replica.traffic.output_tokens - 1, 0.0) / replica.stride.kept


def _peakedness(replica: Replica) -> Array:
    return laws.peakedness(replica.traffic.arrival_cv, replica.traffic.output_cv)


def others_running(replica: Replica, batches: Batches, present: Array) -> Array:
    """The others that a request sees, given a table of the mean number `present` (Little's law).

    Without a cap a request sees `present + peakedness`, itself included, and never less than
    itself. At the cap it sees just those present, because it took the place of one that ended.
    """
    peaked = _peakedness(replica)
    needed = batches.counts * (batches.others + TINY) / (batches.others + peaked)
    needed = xp.where(batches.others > 0, needed, at_least(1 - peaked, 0.0))
    near_cap = (batches.cap - row(needed, -1)) * batches.fullness**2
    return batches.balance(present - needed - near_cap)


def busy_share(replica: Replica, met: Arrivals, alone: Array, service_time: Array) -> Array:
    """The share of the time in which any place is taken, from a lone and the mean service time.

    Requests that slow each other come in clumps, which leave more time empty than Poisson's.
    """
    present = met.rate * xp.sqrt(alone * service_time)
    overlapping = at_most(-xp.expm1(-present / xp.sqrt(_peakedness(replica))), present)
    return at_least(overlapping, at_most(met.load, 1.0))


def stages_in_use(replica: Replica, others: Array, busy: Array) -> Array:
    """The share of the time that a pipeline stage has work."""
    when_busy = at_most(at_least(others / at_least(busy, 1e-6), 1.0), 1 + others)
    return busy * replica.micro_batches(when_busy) / replica.pool.shard.pp


class SchedulerWait(NamedTuple):
    mid_step: Wait  # for the decode step in progress to end
    admission: Array  # the mean of the further steps that the engine takes to admit a request


def scheduler_wait(
    replica: Replica, cap: Array, busy: Array, steps: Array, decode: Array
) -> SchedulerWait:
    """`steps` of admission, of which the step in progress is half a one.

    They count without their prompts, which are ahead in the queue and are waited for there.
    """
    found_busy = laws.as_found(busy, _peakedness(replica))
    # With a single place, the wait for that place includes all of this.
    decode = decode * shared(cap - 1)
    further = at_least(steps - 0.5, 0.0) * decode
    return SchedulerWait(Wait(found_busy, decode / 2), found_busy * further)


class Waits(NamedTuple):
    """All that a request may wait for before its own prefill."""

    place: Wait
    scheduler: SchedulerWait
    prompts: Wait
    bursts: Array  # what a log's own arrivals make of the same two queues
    burst_tails: Tails

    @property
    def mean(self) -> Array:
        """Each longer wait takes the place of the shorter ones, for the requests that meet it."""
        step, prompts = self.scheduler.mid_step, self.prompts
        behind_step = at_least(step.chance - prompts.chance, 0.0) * step.length
        behind_prompts = prompts.chance * at_least(prompts.length, step.length)
        queued = self.place.or_else(behind_step + behind_prompts)
        return self.scheduler.admission + laws.in_quadrature(queued, self.bursts)

    def tails(self, unhindered: Array, long_prompts: Tails) -> Tails:
        """Percentiles of the time to the first token, which is `unhindered` for a mean prompt."""
        usual = self.scheduler.mid_step.mean + self.scheduler.admission

        def tail(level: float, long_prompt: Array, burst: Array) -> Array:
            queues = self.place.percentile(level), self.prompts.percentile(level)
            queued = at_least(laws.in_quadrature(*queues), burst)
            return unhindered + usual + laws.in_quadrature(queued, long_prompt, usual)

        return Tails(*map(tail, TAIL_LEVELS, long_prompts, self.burst_tails))


def tpot_p95(
    replica: Replica, batches: Batches, table: TimeBreakdown, step: TimeBreakdown, others: Array
) -> Array:
    """The `table` of steps at the 95th percentile of the batch, whose mean `step` has `others`."""
    traffic, peaked = replica.traffic, _peakedness(replica)
    # Stalls vary more than the batch does: with the lengths of prompts, and over a short answer.
    stalls = (peaked + traffic.input_cv**2) * (1 + traffic.output_cv**2)
    stalling = step.prefill / at_least(step.total - row(table.total, 0), step.prefill + TINY)
    spread = xp.sqrt((peaked + stalling * (stalls - peaked)) * others + TINY)
    more = 1.645 * spread + 0.25 * at_most(spread, 1.0)
    # Slower steps keep requests for longer, which widens the spread of the batch in turn.
    slowing = batches.read(table.total, others + more) / step.total - 1
    more = more / xp.sqrt(1 - at_most(slowing * others / more, 0.98))
    return batches.read(table.total, others + more) / replica.stride.kept
