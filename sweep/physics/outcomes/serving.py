"""Serve one traffic: pick the way of batching, and count the chips that it takes."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching import queueing
from sweep.physics.batching.continuous import continuous
from sweep.physics.batching.disaggregated import disaggregated, handover, prefill_workers
from sweep.physics.batching.service import Service, latency
from sweep.physics.batching.static import static
from sweep.physics.numerics import at_least, at_most, choose
from sweep.physics.outcomes.economics import Bill, bill, chip_power
from sweep.physics.outcomes.strategy import passes
from sweep.physics.outcomes.task import Request
from sweep.physics.placement.memory import memory
from sweep.physics.records.configuration import Configuration, Offload, Traffic
from sweep.physics.step.replica import Replica, replica
from sweep.physics.step.timing import TimeBreakdown


class Served(NamedTuple):
    request: Request
    service: Service
    throughput: Array
    ttft_p95: Array
    chip_power: Array
    bill: Bill


def _service(config: Configuration, worker: Replica, prefiller: Replica | None) -> Service:
    given = worker.traffic.request_rate
    # Where the batch is always full, a harmless rate keeps the unused branch finite.
    rate = 0.0 if given is None else xp.where(given > 0, given, 1e-3)

    service = continuous(worker)
    if given is not None:
        service = choose(given, queueing.open_continuous(worker, rate), service)
    if config.static is not None:
        batched = static(worker, config.static)
        if given is not None:
            batched = choose(given, queueing.open_static(worker, rate, config.static), batched)
        service = choose(config.static.full + config.static.timed, batched, service)
    if config.disaggregated is not None and prefiller is not None:
        handed_over = handover(config, prefiller, worker)
        apart = disaggregated(worker, handed_over)
        if given is not None:
            apart = choose(given, queueing.open_disaggregated(worker, rate, handed_over), apart)
        service = choose(config.disaggregated.used, apart, service)
    return service


def _within_memory(config: Configuration, traffic: Traffic, offload: Array) -> Traffic:
    """With arrivals, the cap is lowered to the requests that the cache holds at once."""
    if traffic.request_rate is None:
        return traffic
    settled = config._replace(offload=None if config.offload is None else Offload(offload))
    halfway = traffic._replace(output_tokens=traffic.output_tokens / 2)
    cap = at_most(traffic.batch, memory(settled, config.pool, halfway).places)
    return traffic._replace(batch=xp.where(traffic.request_rate > 0, cap, traffic.batch))


def serve(config: Configuration, traffic: Traffic, offload: Array) -> Served:
    if traffic.prefix_hit is not None:
        found = traffic.prefix_hit * traffic.input_tokens
        traffic = traffic._replace(cached_tokens=at_least(traffic.cached_tokens, found))
    plan = passes(traffic, config.strategy)
    worker = replica(config, config.pool, _within_memory(config, plan.mean, offload), offload)
    prefiller = None
    if config.disaggregated is not None:
        prefiller = replica(config, config.disaggregated.pool, plan.mean, offload)
    service = _service(config, worker, prefiller)

    draw = chip_power(config.pool, service.token, service.busy)
    total = bill(config.pool, draw)
    if config.disaggregated is not None and prefiller is not None:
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
    return Served(
        request=Request(ttft, tpot, whole, dollars),
        service=service,
        throughput=rate * traffic.output_tokens,
        ttft_p95=ttft + service.ttft_p95 - service.ttft,
        chip_power=draw,
        bill=total,
    )
