"""What a replica's users see and pay: from its way of batching to the results."""

from typing import NamedTuple

import jax
import numpy as np

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import row
from sweep.physics.batching.choice import batched
from sweep.physics.batching.disaggregated import prefill_workers
from sweep.physics.batching.lengths import mean_answer_so_far, replica_under
from sweep.physics.batching.prefix_cache import Idling, after_idling, cached_share, with_prefix_hits
from sweep.physics.batching.service import Service, latency
from sweep.physics.numerics import TINY, at_least, at_most, choose, for_each
from sweep.physics.outcomes.economics import Bill, bill, chip_power
from sweep.physics.outcomes.strategy import passes
from sweep.physics.outcomes.task import RequestResults, later_step, steps, task_results
from sweep.physics.placement.memory import Memory, memory
from sweep.physics.records.configuration import Configuration, Task, Traffic
from sweep.physics.records.flags import BOTTLENECKS
from sweep.physics.step.timing import TimeBreakdown


class Serving(NamedTuple):
    """One traffic on one replica."""

    request: RequestResults  # of a whole request, which a strategy makes several passes
    service: Service  # of one pass
    throughput: Array
    chip_power: Array
    bill: Bill
    input_tokens: Array
    cache_hit: Array


def _within_memory(config: Configuration, traffic: Traffic, offload: Array) -> Traffic:
    """With arrivals, the cap is lowered to the requests that the cache holds at once.

    Their caches grow as they go. Only a static batch reaches its full length all at once.
    """
    if traffic.request_rate is None:
        return traffic
    answer = mean_answer_so_far(traffic)
    if config.static is not None:
        answer = xp.where(
            config.static.full + config.static.timed > 0, traffic.output_tokens, answer
        )
    fixed = config._replace(offload=config.offload and config.offload.settled(offload))
    places = memory(fixed, config.pool, traffic._replace(output_tokens=answer)).places
    cap = at_most(traffic.batch, places)
    if traffic.always_full is not None:
        cap = xp.where(traffic.always_full > 0, traffic.batch, cap)
    return traffic._replace(batch=cap)


def serve(config: Configuration, traffic: Traffic, offload: Array) -> Serving:
    plan = passes(traffic, config.strategy)
    worker = replica_under(config, config.pool, _within_memory(config, plan.mean, offload), offload)
    prefiller = worker
    if config.disaggregated is not None:
        prefiller = replica_under(config, config.disaggregated.pool, plan.mean, offload)
    service = batched(config, worker, prefiller)

    draw = chip_power(config.pool, service.token, service.busy)
    total = bill(config.pool, draw)
    if config.disaggregated is not None:
        workers = config.disaggregated.used * prefill_workers(prefiller, service.rate)
        prefilling = chip_power(prefiller.pool, TimeBreakdown(prefill=1.0), 1.0)
        total = total.plus(bill(prefiller.pool, prefilling), workers)

    tpot, rate = service.token.total, service.rate / plan.number
    ttft = service.ttft
    whole = plan.number * latency(ttft, tpot, plan.mean.output_tokens)
    if config.strategy is not None:
        ttft = whole - plan.streamed * at_least(traffic.output_tokens - 1, 0.0) * tpot
        ttft = xp.where((plan.number == 1) & (plan.streamed > 0), service.ttft, ttft)
    dollars = total.dollars_an_hour / (3600 * config.utilization) / rate
    request = RequestResults(ttft, tpot + service.short_answers, whole, dollars)
    throughput = rate * traffic.output_tokens
    return Serving(
        request, service, throughput, draw, total, traffic.input_tokens, cached_share(traffic)
    )


def _bottleneck(token: TimeBreakdown) -> Array:
    code: Array = BOTTLENECKS.index("weights")
    largest = token.weights
    for name, part in list(token._asdict().items())[1:]:
        code = xp.where(part > largest, BOTTLENECKS.index(name), code)
        largest = xp.maximum(largest, part)
    return code


def _means(serving: Serving, traffic: Traffic) -> dict[str, Array]:
    request, total, token = serving.request, serving.bill, serving.service.token
    # With no output there is no token to charge: huge, but finite for the sake of gradients.
    tokens = at_least(traffic.output_tokens, 1e-9)
    return {
        "speed": 1 / request.tpot,
        "cost": request.dollars * (1e6 / tokens),
        "ttft": request.ttft,
        "tpot": request.tpot,
        "latency": request.latency,
        "throughput": serving.throughput,
        "chips": total.chips,
        "power": total.watts,
        "energy": total.watts / at_least(serving.throughput, 1e-9),
        "chip_power": serving.chip_power,
        "bottleneck": _bottleneck(token),
        "cache_hit": serving.cache_hit,
        "load": serving.service.load,
        **{f"{name}_time": part for name, part in token._asdict().items()},
    }


def _tails(serving: Serving) -> dict[str, Array]:
    """Under a strategy, the passes before the one that is shown take their mean time."""
    service = serving.service
    earlier_passes = serving.request.ttft - service.ttft
    return {
        "ttft_p95": earlier_passes + service.ttft_tails.p95,
        "ttft_p99": earlier_passes + service.ttft_tails.p99,
        "tpot_p95": service.tpot_p95,
    }


def _two_steps(
    config: Configuration, task: Task, traffic: Traffic, held: Memory
) -> tuple[Serving, Serving]:
    """A task's first step, and the mean of its later ones."""
    later = later_step(traffic, task)
    if traffic.idles is None:
        return _side_by_side(config, traffic, later, held.offload)
    # An agent's context stays cached while its tools run only if the cache has room for it.
    first = serve(config, traffic, held.offload)
    running = first.throughput / at_least(traffic.output_tokens, 1e-9) * first.request.latency
    lasting = cached_share(traffic) * traffic.input_tokens
    later = after_idling(config, later, held, Idling(task.agent * task.tool_time, running, lasting))
    fetch_time = xp.where(task.agent > 0, later.fetch_time, traffic.fetch_time)
    return first, serve(config, later._replace(fetch_time=fetch_time), held.offload)


def _side_by_side(
    config: Configuration, first: Traffic, later: Traffic, offload: Array
) -> tuple[Serving, Serving]:
    """`serve` of two traffics that differ in their prompts, compiled once."""

    def step(is_later: Array) -> Serving:
        input_tokens, cached_tokens = choose(
            is_later,
            (later.input_tokens, later.cached_tokens),
            (first.input_tokens, first.cached_tokens),
        )
        traffic = first._replace(input_tokens=input_tokens, cached_tokens=cached_tokens)
        return serve(config, traffic, offload)

    both = for_each(2, step)
    # The first step is the same along the dimensions that only the task has.
    leaves = jax.tree.leaves((config._replace(task=None), first, offload))
    own_shape = np.broadcast_shapes(*map(np.shape, leaves))

    def first_of(values: Array) -> Array:
        rank = np.ndim(values) - 1
        sizes = ((1,) * rank + own_shape)[len(own_shape) :]
        return xp.asarray(values)[(0, *map(slice, sizes))]

    return jax.tree.map(first_of, both), jax.tree.map(lambda values: row(values, 1), both)


def _request_results(serving: Serving, traffic: Traffic) -> dict[str, Array]:
    results = _means(serving, traffic)
    return results if traffic.request_rate is None else results | _tails(serving)


def serving_results(config: Configuration, held: Memory, quality: Array) -> dict[str, Array]:
    """The times, rates and costs of a request, and of the task around it."""
    traffic = with_prefix_hits(config, held.budget)
    if config.task is None:
        return _request_results(serve(config, traffic, held.offload), traffic)
    first, later = _two_steps(config, config.task, traffic, held)
    later_tokens = (steps(config.task) - 1) * later.input_tokens
    in_later = later_tokens / (first.input_tokens + later_tokens + TINY)
    return (
        _request_results(first, traffic)
        | task_results(config.task, quality, first.request, later.request)._asdict()
        | {"load": xp.maximum(first.service.load, later.service.load)}
        | {"cache_hit": first.cache_hit + in_later * (later.cache_hit - first.cache_hit)}
    )
