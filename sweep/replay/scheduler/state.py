"""All that the scheduler reads and writes, as NumPy records.

A fleet has replicas, and a replica has attention ranks (`dp`). Each rank has its own queue and
cache, and the ranks of a replica step together. Requests are numbered in order of arrival.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""

NONE = -1
"""In place of the number of a request, a rank, a step or a cache entry."""

ROUTINGS = ("least-loaded", "round-robin", "prefix")


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


RULES = _record(
    ranks="i8",  # in a replica
    cap="i8",  # running requests on a rank
    chunk="i8",  # prompt tokens on a rank in one pass
    room="f8",  # bytes of cache on one chip
    stages="i8",
    stage_share="f8",  # the slowest stage's share of a pass
    kept="f8",  # tokens that one decoding step gives a request
    launching="f8",  # host time of a pass that holds a prompt
    riding="f8",  # share of the steps with a prompt in which the other requests decode
    lag_steps="f8",  # by which a busy engine's answers trail its scheduler
    lineup_ranks="f8",  # with a prompt, which an engine waits for before it prefills
    lineup_steps="i8",  # the longest that it waits for them
    idle_bytes="f8",  # of a token in the prefix cache
    shared_bytes="f8",  # saved for each token that two running requests have in common
    tier_tokens=("f8", 2),  # held by the chips and the host; by those and the disk. 0 if unused
    fetch_time=("f8", 2),  # a token, from the host and from the disk
)

BY_TOKENS = _record(
    tokens="f8",  # the length of context that this entry is for
    attention="f8",  # seconds of one sequence in one decoding step
    prompt_attention="f8",  # seconds for each token of a prompt
    memory="f8",  # bytes of one sequence on one chip
    delay="f8",  # seconds that a prompt spends outside the scheduler: front end and transfer
)

BY_BATCH = _record(
    seconds="f8",  # of a decoding step with no context
    attention_weight="f8",  # the multiple of the busiest rank's attention that is added
)


class StepTimes(NamedTuple):
    """One kind of replica as tables. `lookup` interpolates them."""

    rules: Record
    by_tokens: np.ndarray  # at `lookup.knots`
    by_batch: np.ndarray  # at every count of decoding requests
    # Seconds of a pass with prompts, without attention: [on one rank or on all, knot of the
    # decoding requests, knot of the prompt tokens on a rank].
    mixed: np.ndarray


class Arrivals(NamedTuple):
    """Of each request. Its REQUEST record is filled in only when it arrives."""

    time: np.ndarray
    sent: np.ndarray  # by the client: earlier than `time` if a prefill pool had it first
    input_tokens: np.ndarray
    output_tokens: np.ndarray
    cached_tokens: np.ndarray


REQUEST = _record(
    arrival="f8",
    first_token="f8",  # these two by the scheduler's clock; the client sees them `delay` later
    finish="f8",
    delay="f8",
    since="i8",  # the replica's step at which it began to decode
    input_tokens="i4",
    output_tokens="i4",
    cached_tokens="i4",  # known to need no prefill; once it is admitted, all that needed none
    generated="i4",  # tokens, as of `since`
    rank="i4",
    behind="i4",  # the next request in the queue or list that it is in
    attention="f4",  # these four as on a rank, as of `since`
    attention_growth="f4",
    memory="f4",
    memory_growth="f4",
)

RANK = _record(
    replica="i8",
    first="i8",  # its queue. A prompt stays at the head until its last chunk is scheduled
    last="i8",
    prefilled="i8",  # tokens of the head's prompt that are done; NONE until it is admitted
    load="i8",  # requests that wait or run
    running="i8",
    attention="f8",  # of its decoding requests in the next step
    attention_growth="f8",  # with each step
    memory="f8",  # of its running requests in the next step
    memory_growth="f8",
    link_free="f8",  # when its fetches from the host and the disk end
)

REPLICA = _record(
    step="i8",  # decoding steps done
    decoding="i8",  # requests
    starting="i8",  # the list of requests whose prompts end in the steps under way
    lineup_due="i8",  # the step at which it stops waiting for other ranks' prompts
    credit="f8",  # toward decoding in a step with a prompt
    began="f8",  # the steps under way
    steps="i8",
    step_time="f8",  # of the first of them, had it only decoded; 0 if nothing decodes
    step_growth="f8",
    interruptible="?",  # they only decode, so an arrival cuts them short
    draining="f8",  # after them, until their prompts leave the last stage
)

SLOT = _record(last_step="i8", request="i8")

RUN = _record(
    routing="i8",  # an index into ROUTINGS
    known="i8",  # requests whose arrival is known. In a closed loop, each finish adds one
    preemptions="i8",
    counted=("i8", 2),  # the range of the requests that count; the others only keep it busy
    limits=("f8", 3),  # on ttft, tpot and latency
    misses_left=("i8", 3),  # once more requests than this are over a limit, the run is given up
    given_up="?",
)

SPAN = _record(
    segment="i4",  # a run of tokens that several prompts may share
    start="i4",  # its place in this prompt
    reusable="i4",  # tokens of it that this request can use
    stored="i4",  # tokens of it that this request leaves in a cache
)

ENTRY = _record(
    cache="i4",
    copy="i4",  # the same segment in another cache
    older="i4",  # neighbours in its cache's ring of idle entries
    newer="i4",
    tokens="i4",
    users="i4",  # running requests, which pin it
    shared="f8",  # tokens that they count more than once
)


class PrefixCaches(NamedTuple):
    """One cache for each rank, then two for each replica: its host's and its disk's."""

    offsets: np.ndarray  # request r has spans[offsets[r] : offsets[r + 1]]; empty without reuse
    spans: np.ndarray
    entries: np.ndarray  # entry c is the fixed point of cache c's ring, and holds nothing
    entries_used: np.ndarray  # one number
    first_copy: np.ndarray  # of each segment
    idle_tokens: np.ndarray  # in each cache


class FleetState(NamedTuple):
    run: Record
    arrivals: Arrivals
    requests: np.ndarray
    ranks: np.ndarray
    replicas: np.ndarray
    batches: np.ndarray  # each replica's decoding requests; the next to finish comes last
    wake: np.ndarray  # tournaments over replicas: when their steps end, and their requests
    load: np.ndarray
    conversation: np.ndarray  # of each request, under prefix routing
    homes: np.ndarray  # the rank of each conversation
