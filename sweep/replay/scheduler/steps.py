"""A replica's steps: plan the next ones, and complete them when their time is up.

A step with prompts is planned alone. Steps that only decode are planned together, up to the next
finish or full cache, and their times are summed in closed form.
"""

import math

from sweep.replay.scheduler import admission, batch
from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.lookup import mixed_pass
from sweep.replay.scheduler.state import NONE, FleetState, PrefixCaches, Record, StepTimes


@compiled
def plan(
    fleet: FleetState, times: StepTimes, caches: PrefixCaches, index: int, now: float
) -> float:
    """Start a replica's next steps, and return when they end; infinity if it has no work."""
    replica, rules = fleet.replicas[index], times.rules
    ranks = range(index * rules.ranks, (index + 1) * rules.ranks)
    for rank in ranks:
        admission.make_room(fleet, rules, caches, rank)
    holding = rules.ranks > 1 and admission.lines_up_prompts(fleet, rules, index)
    replica.began, replica.steps, replica.draining, replica.interruptible = now, 0, 0.0, False
    _time_decoding(fleet, times, index)

    weight = times.by_batch[replica.decoding].attention_weight
    tokens = busiest = passes = 0
    attention = 0.0
    for rank in ranks:
        if holding or fleet.ranks[rank].first == NONE:
            attention = max(attention, weight * fleet.ranks[rank].attention)
            continue
        prompts = admission.schedule_prompts(fleet, times, caches, rank, now)
        # In a pipeline, separate prompts and chunks travel in separate micro-batches.
        own = 1
        if rules.stages > 1:
            own = max(min(prompts.pieces, rules.stages), -(-prompts.tokens // rules.chunk), 1)
        attention = max(attention, weight * fleet.ranks[rank].attention + prompts.attention / own)
        tokens, busiest = tokens + prompts.tokens, max(busiest, prompts.tokens)
        passes = max(passes, own)

    if tokens:
        evenness = (tokens / busiest - 1) / max(rules.ranks - 1, 1)
        device = mixed_pass(times, replica.decoding, busiest / passes, evenness) + attention
        return now + _prompt_step(replica, rules, device, passes)
    if replica.starting != NONE:  # their caches came whole from a prefill pool
        return now
    replica.interruptible = True
    if replica.decoding == 0:
        return math.inf
    replica.steps = _steps_to_next_event(fleet, rules, index, holding)
    return _end(replica)


@compiled
def _pace(rules: Record, micro_batches: int) -> float:
    """The time of a step over that of one pass. In a full pipeline the slowest stage sets it."""
    return max(min(micro_batches, rules.stages) * rules.stage_share, 1.0)


@compiled
def _time_decoding(fleet: FleetState, times: StepTimes, index: int) -> None:
    """The time of the next step if it only decodes. All ranks wait for the one that reads most."""
    replica, rules = fleet.replicas[index], times.rules
    attention = growth = 0.0
    for rank in fleet.ranks[index * rules.ranks : (index + 1) * rules.ranks]:
        if rank.attention >= attention:
            attention, growth = rank.attention, rank.attention_growth
    own, pace = times.by_batch[replica.decoding], _pace(rules, replica.decoding)
    replica.step_time = pace * (own.seconds + own.attention_weight * attention)
    replica.step_growth = pace * own.attention_weight * growth


@compiled
def _prompt_step(replica: Record, rules: Record, device: float, passes: int) -> float:
    """Seconds of a step whose prompts take `passes`, in each of which the chips work `device`."""
    one_pass = math.sqrt(device * device + rules.launching * rules.launching)
    seconds = one_pass * _pace(rules, max(passes, replica.decoding))
    replica.draining = max(one_pass * (1 + (passes - 1) * rules.stage_share) - seconds, 0.0)
    # An engine that prefills first leaves the decoding requests out of some or all such steps.
    replica.credit += rules.riding
    replica.steps = int(replica.credit)
    replica.credit -= replica.steps
    return seconds


@compiled
def _steps_to_next_event(fleet: FleetState, rules: Record, index: int, holding: bool) -> int:
    replica = fleet.replicas[index]
    steps = fleet.batches[index, replica.decoding - 1].last_step - replica.step
    for rank in fleet.ranks[index * rules.ranks : (index + 1) * rules.ranks]:
        spare = rules.room - rank.memory
        if rank.running > 1 and steps * rank.memory_growth > spare:
            steps = int(spare / rank.memory_growth) + 1
    return min(steps, replica.lineup_due - replica.step) if holding else steps


@compiled
def _end(replica: Record) -> float:
    mean = replica.step_time + replica.step_growth * (replica.steps - 1) / 2
    return replica.began + replica.steps * mean


@compiled
def cut_short(replica: Record, now: float) -> float:
    """Keep only the decoding steps that have begun by `now`, and return when they end."""
    if replica.decoding == 0:
        return now
    # The root of `_end` = `now`, in a form that holds when steps do not grow.
    elapsed, linear = now - replica.began, replica.step_time - replica.step_growth / 2
    begun = 2 * elapsed / (linear + math.sqrt(linear * linear + 2 * replica.step_growth * elapsed))
    replica.steps = min(replica.steps, math.ceil(begun))
    return max(_end(replica), now)


@compiled
def complete(
    fleet: FleetState, times: StepTimes, caches: PrefixCaches, index: int, now: float
) -> None:
    replica, rules = fleet.replicas[index], times.rules
    replica.step += replica.steps
    for rank in fleet.ranks[index * rules.ranks : (index + 1) * rules.ranks]:
        rank.attention += replica.steps * rank.attention_growth
        rank.memory += replica.steps * rank.memory_growth
    while replica.starting != NONE:
        number = replica.starting
        replica.starting = fleet.requests[number].behind
        batch.join(fleet, times, index, number, now)
    batch.finish_those_due(fleet, rules, caches, index, now)
