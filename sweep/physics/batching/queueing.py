"""Poisson arrivals: the running batch that results, and the wait for a place in it."""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.batching.continuous import prefilling
from sweep.physics.batching.queueing_laws import (
    Queue,
    Wait,
    in_quadrature,
    interpolation_counts,
    length_spread,
    mean_group_size,
    nonempty,
    occupied,
    queue,
    settle,
)
from sweep.physics.batching.queueing_static import open_static
from sweep.physics.batching.service import Service, arrival
from sweep.physics.numerics import at_each, at_least, at_most
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

__all__ = ["open_continuous", "open_disaggregated", "open_static"]


class Running(NamedTuple):
    """The steps of a continuous batch."""

    decode: TimeBreakdown
    prompts: Array  # that are prefilled together
    own: Array  # the time that they take
    stall: Array  # what each adds to the time of every decoding request


def _later_steps(replica: Replica) -> Array:
    """The first token comes with the prompt."""
    return at_least(replica.traffic.output_tokens - 1, 0.0) / replica.stride.kept


def _running(replica: Replica, count: Array, prompts: Array) -> Running:
    decode = replica.decode(count)
    prefill = prefilling(replica, decode.total, count - 1, prompts)
    return Running(decode, prompts, prefill.own, prefill.stall)


def _stay(replica: Replica, count: Array, running: Running) -> Array:
    stalls = (count - running.prompts) * running.stall
    return running.own + stalls + _later_steps(replica) * running.decode.total


def _prompts_a_step(replica: Replica) -> Array:
    return replica.prompts_a_chunk * replica.pool.shard.dp * replica.pool.shard.pp


def _most_running(replica: Replica, cap: Array) -> Array:
    """The chunk limit lets only so many start while one request decodes."""
    advancing = at_least(1 - replica.pool.constants.prefill_first, 1e-3)
    return at_most(1 + replica.steps * _prompts_a_step(replica) / advancing, cap)


def _refills(replica: Replica, count: Array) -> Array:
    """Prompts that start together when each takes the place of a request that ended."""
    return at_most(nonempty((count - 1) / replica.steps), _fullest_step(replica))


def _fullest_step(replica: Replica) -> Array:
    return at_least(_prompts_a_step(replica), 1.0)


def _admission(replica: Replica, step: Array) -> Array:
    """The wait at a busy scheduler after the step in progress, which is half a step."""
    return at_least(replica.pool.constants.admission_steps - 0.5, 0.0) * step


def _mid_step(line: Queue, busy: Array) -> Array:
    """The chance of waiting out a step. With one place, the wait for that place includes it."""
    return busy - line.wait.chance / line.cap


def _stages_in_use(replica: Replica, count: Array, busy: Array) -> Array:
    """The others that a request sees are all that an observer does."""
    when_busy = at_most(at_least((count - 1) / at_least(busy, 1e-6), 1.0), count)
    return busy * replica.micro_batches(when_busy) / replica.pool.shard.pp


def _behind_prompts(replica: Replica, line: Queue, running: Running, packed: Array) -> Wait:
    """Pollaczek and Khinchine's wait, for prompts that take `packed` each once they pile up."""
    spread = length_spread(replica.traffic)
    prefilling_now = at_most(line.rate * running.own / running.prompts, 1.0)
    piling = at_most(line.rate * packed, at_most(line.load, 0.999))
    pile = (1 - at_least(piling, 1e-6) ** (line.cap - 1)) / (1 - piling)
    length = running.own * (1 + spread * spread / 3) / 2 * pile
    return Wait(prefilling_now * (1 - line.wait.chance), length)


def open_continuous(replica: Replica, rate: Array) -> Service:
    cap, spread = at_least(replica.traffic.batch, 1.0), length_spread(replica.traffic)
    most = _most_running(replica, cap)
    held = interpolation_counts(cap)
    counts = [at_most(count, most) for count in held]
    groups = [_refills(replica, count) for count in counts]
    *marks, packed = at_each(
        lambda count, prompts: _running(replica, count, prompts),
        [*counts, most],
        [*groups, _fullest_step(replica)],
    )
    # Those that hold a place and cannot run yet lengthen the stay, and add nothing to the rate.
    stays = [_stay(replica, n, m) * h / n for h, n, m in zip(held, counts, marks, strict=True)]
    line = queue(rate, cap, stays, spread)

    def visit(count: Array, last: Running) -> tuple[Array, Running]:
        arriving = mean_group_size(line.rate * last.decode.total, line.rate * last.own)
        arriving = at_most(at_most(arriving, _fullest_step(replica)), count)
        prompts = arriving + line.wait.chance * (_refills(replica, count) - arriving)
        running = _running(replica, count, prompts)
        return _stay(replica, count, running), running

    count, running = settle(line, most, visit, marks[-1])
    busy = occupied(line, count, stays[0])
    prompts = _behind_prompts(replica, line, running, packed.own / packed.prompts)
    # Those that arrive while a request waits behind prompts stall it too, as far as there is room.
    followers, room = line.rate * prompts.mean, most - count
    stalls = count - 1 + followers * room / (followers + room + 1e-6)
    step = running.decode._replace(prefill=stalls * running.stall / replica.steps)
    decoding_now = at_least(_mid_step(line, busy) - prompts.chance, 0.0)
    admission = decoding_now * running.decode.total / 2 + busy * _admission(replica, step.total)
    floor = arrival(replica) + admission + running.own
    long_prompt = 0.9 * spread * running.stall * running.prompts**0.5
    return Service(
        ttft=floor + prompts.mean + line.wait.mean,
        token=step.times(1 / replica.stride.kept),
        rate=rate,
        busy=_stages_in_use(replica, count, busy),
        ttft_p95=floor + in_quadrature(line.wait.p95, prompts.p95, long_prompt, admission),
        load=line.load,
    )


def open_disaggregated(decoder: Replica, rate: Array, handed_over: Array) -> Service:
    cap, steps = at_least(decoder.traffic.batch, 1.0), at_least(_later_steps(decoder), 1.0)

    def visit(count: Array, _: TimeBreakdown | None = None) -> tuple[Array, TimeBreakdown]:
        step = decoder.decode(count)
        return steps * step.total, step

    marks = at_each(visit, interpolation_counts(cap))
    line = queue(rate, cap, [stay for stay, _ in marks], length_spread(decoder.traffic))
    count, step = settle(line, cap, visit, marks[-1][1])
    busy = occupied(line, count, marks[0][0])
    admission = _mid_step(line, busy) * step.total / 2 + busy * _admission(decoder, step.total)
    floor = handed_over + admission
    return Service(
        ttft=floor + line.wait.mean,
        token=step.times(1 / decoder.stride.kept),
        rate=rate,
        busy=_stages_in_use(decoder, count, busy),
        ttft_p95=floor + in_quadrature(line.wait.p95, busy * step.total / 2),
        load=line.load,
    )
