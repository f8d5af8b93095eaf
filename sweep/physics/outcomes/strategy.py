"""Test-time compute as traffic: a request becomes several passes through the server."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most
from sweep.physics.records.configuration import Strategy, Traffic


class Passes(NamedTuple):
    number: Array  # one after another, each a prefill and a decode
    mean: Traffic  # the mean pass, which sets the pace
    longest: Traffic  # the pass that needs the most memory
    streamed: Array  # flag: the answer is shown as it is written


def passes(traffic: Traffic, strategy: Strategy | None) -> Passes:
    """A refinement rereads the last answer. A distillation reads a round's drafts, and the next
    round reads its summary. The prompt itself is prefilled once."""
    if strategy is None:
        return Passes(1.0, traffic, traffic, 1.0)
    answer, summary = traffic.output_tokens, strategy.summary_tokens
    revisions = strategy.refine * (strategy.rounds - 1)
    distillations = strategy.distill * strategy.rounds
    count = 1 + revisions + 2 * distillations

    written = (1 + revisions) * answer + distillations * (answer + summary)
    reread = revisions * answer + distillations * (strategy.samples * answer + summary)
    carried = revisions * answer + distillations * (answer + summary)
    cached = at_most(xp.maximum(traffic.cached_tokens, traffic.shared_tokens), traffic.input_tokens)
    context = traffic.input_tokens + carried / count
    fresh = (traffic.input_tokens - cached + reread) / count
    # Summaries, and the answer that follows them, are written by one sequence.
    side_by_side = 1 - strategy.distill * (1 - distillations * answer / at_least(written, 1.0))
    rate = None if traffic.request_rate is None else traffic.request_rate * count
    mean = traffic._replace(
        input_tokens=xp.maximum(context, fresh),
        cached_tokens=xp.maximum(context - fresh, 0.0),
        output_tokens=written / count,
        request_rate=rate,
        samples=1 + (strategy.samples - 1) * side_by_side,
    )
    workspace = at_most(revisions, 1.0) * answer + strategy.distill * summary
    longest = traffic._replace(
        input_tokens=traffic.input_tokens + workspace, samples=strategy.samples
    )
    chosen_after = (strategy.best_of_n + strategy.majority) * (strategy.samples > 1)
    return Passes(count, mean, longest, 1 - chosen_after)
