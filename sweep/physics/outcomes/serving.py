"""What a replica's users see and pay: from its way of batching to the results."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.choice import batched
from sweep.physics.batching.disaggregated import prefill_workers
from sweep.physics.batching.lengths import mean_answer_so_far, replica_under
from sweep.physics.batching.prefix_cache import Idling, after_idling, cached_share, with_prefix_hits
from sweep.physics.batching.service import Service, latency
from sweep.physics.numerics import at_least, at_most
from sweep.physics.outcomes.economics import Bill, bill, chip_power
from sweep.physics.outcomes.strategy import passes
from sweep.physics.outcomes.task import RequestResults, later_step, task_results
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
    return Serving(request, service, rate * traffic.output_tokens, draw, total)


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
        "cache_hit": cached_share(traffic),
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


def _later_step(
    config: Configuration, task: Task, traffic: Traffic, held: Memory, first: Serving
) -> Traffic:
    """An agent's context stays cached while its tools run only if the cache has room for it."""
    later = later_step(traffic, task)
    if traffic.idles is None:
        return later
    running = first.throughput / at_least(traffic.output_tokens, 1e-9) * first.request.latency
    lasting = cached_share(traffic) * traffic.input_tokens
    idled = after_idling(config, later, held, Idling(task.agent * task.tool_time, running, lasting))
    return idled._replace(fetch_time=xp.where(task.agent > 0, idled.fetch_time, traffic.fetch_time))


def serving_results(config: Configuration, held: Memory, quality: Array) -> dict[str, Array]:
    """The times, rates and costs of a request, and of the task around it."""
    traffic = with_prefix_hits(config, held.budget)
    first = serve(config, traffic, held.offload)
    results = _means(first, traffic)
    if traffic.request_rate is not None:
        results |= _tails(first)
    if config.task is not None:
        later = serve(config, _later_step(config, config.task, traffic, held, first), held.offload)
        results |= task_results(config.task, quality, first.request, later.request)._asdict()
        results["load"] = xp.maximum(first.service.load, later.service.load)
    return results
