"""What a rank puts into the next step: first come, first served, with prompts cut into chunks."""

from typing import NamedTuple

from sweep.replay.scheduler import batch, tiers
from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.lookup import prompt_attention, sequence_needs
from sweep.replay.scheduler.state import NONE, FleetState, PrefixCaches, Record, StepTimes


class Prompts(NamedTuple):
    """The prefill of one rank in one step."""

    pieces: int  # whole prompts, or chunks of them
    tokens: int
    attention: float  # seconds


@compiled
def enqueue(fleet: FleetState, rank_index: int, number: int) -> None:
    rank, request = fleet.ranks[rank_index], fleet.requests[number]
    request.rank, request.behind = rank_index, NONE
    if rank.first == NONE:
        rank.first = number
    else:
        fleet.requests[rank.last].behind = number
    rank.last = number
    rank.load += 1


@compiled
def schedule_prompts(
    fleet: FleetState, times: StepTimes, caches: PrefixCaches, rank_index: int, now: float
) -> Prompts:
    rank, rules = fleet.ranks[rank_index], times.rules
    replica = fleet.replicas[rank.replica]
    pieces, tokens, attention = 0, 0, 0.0
    budget = rules.chunk * rules.stages  # each stage can be at work on a chunk of its own
    while rank.first != NONE and tokens < budget:
        if rank.prefilled == NONE and not _admit(fleet, times, caches, rank, now):
            break
        number = rank.first
        request = fleet.requests[number]
        length = request.input_tokens + request.generated
        reached = min(length, rank.prefilled + budget - tokens)
        pieces += 1
        tokens += reached - rank.prefilled
        attention += prompt_attention(times, reached) - prompt_attention(times, rank.prefilled)
        rank.prefilled = reached
        if reached == length:
            rank.first, rank.prefilled = request.behind, NONE
            request.behind, replica.starting = replica.starting, number
    return Prompts(pieces, tokens, attention)


@compiled
def _admit(
    fleet: FleetState, times: StepTimes, caches: PrefixCaches, rank: Record, now: float
) -> bool:
    """Start the head of the queue, if there is a place under the cap and its whole prompt fits."""
    number, rules = rank.first, times.rules
    if rank.running >= rules.cap:
        return False
    request = fleet.requests[number]
    length = request.input_tokens + request.generated
    _, memory = sequence_needs(times, length)
    held, shared = tiers.on_chips(fleet, rules, caches, number)
    if rank.memory + memory - shared > rules.room:
        return False
    # The last token of a prompt is computed even if it is cached, for its logits.
    rank.prefilled = min(tiers.fetch(fleet, rules, caches, number, held, now), length - 1)
    if request.first_token == NONE:
        rank.prefilled = request.cached_tokens = max(rank.prefilled, request.cached_tokens)
        request.first_token = now  # until `batch.join` knows better
    request.memory = memory
    rank.memory += request.memory - shared
    rank.running += 1
    return True


@compiled
def make_room(fleet: FleetState, rules: Record, caches: PrefixCaches, rank_index: int) -> None:
    """Preempt until the running requests fit."""
    rank = fleet.ranks[rank_index]
    while rank.memory > rules.room and rank.running > 1:
        batch.preempt_latest(fleet, rules, caches, rank_index)


@compiled
def lines_up_prompts(fleet: FleetState, rules: Record, index: int) -> bool:
    """Whether a replica holds its prompts back for now, so that more ranks prefill together."""
    replica, waiting = fleet.replicas[index], 0
    for rank in fleet.ranks[index * rules.ranks : (index + 1) * rules.ranks]:
        waiting += rank.first != NONE and (rank.running < rules.cap or rank.prefilled != NONE)
    if waiting == 0:
        replica.lineup_due = NONE
    elif waiting >= rules.lineup_ranks or replica.decoding == 0:
        replica.lineup_due = replica.step
    elif replica.lineup_due == NONE:
        replica.lineup_due = replica.step + rules.lineup_steps
    return replica.step < replica.lineup_due
