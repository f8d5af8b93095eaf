"""Each configuration's own way of batching, with a full batch or with arrivals."""

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import batches_up_to
from sweep.physics.batching.continuous import continuous
from sweep.physics.batching.disaggregated import disaggregated, handover
from sweep.physics.batching.lengths import long_prompt_delays
from sweep.physics.batching.open_continuous import (
    decode_only,
    most_running,
    open_continuous,
    with_prompts,
)
from sweep.physics.batching.open_static import open_static
from sweep.physics.batching.service import Service, front_end_time
from sweep.physics.batching.static import static
from sweep.physics.numerics import at_least, choose, materialize
from sweep.physics.records.configuration import Configuration
from sweep.physics.step.replica import Replica


def batched(config: Configuration, worker: Replica, prefiller: Replica) -> Service:
    """`prefiller` is a worker of the prefill pool where there is one, and otherwise `worker`."""
    rate, always_full = worker.traffic.request_rate, worker.traffic.always_full
    handed_over: Array = 0.0
    if config.disaggregated is not None:
        handed_over = handover(config, prefiller, worker)
    if rate is None:
        return _closed_loop(config, worker, handed_over)
    if always_full is None:
        return _open_loop(config, worker, prefiller, handed_over, rate)
    # Where the batch is always full, a harmless rate keeps the unused branch finite.
    arriving = _open_loop(config, worker, prefiller, handed_over, rate + 1e-3 * always_full)
    return choose(always_full, _closed_loop(config, worker, handed_over), arriving)


def _closed_loop(config: Configuration, worker: Replica, handed_over: Array) -> Service:
    service = continuous(worker)
    if config.static is not None:
        service = choose(
            config.static.full + config.static.timed, static(worker, config.static), service
        )
    if config.disaggregated is not None:
        service = choose(config.disaggregated.used, disaggregated(worker, handed_over), service)
    return service


def _open_loop(
    config: Configuration, worker: Replica, prefiller: Replica, handed_over: Array, rate: Array
) -> Service:
    """Every way of batching reads the one table of decode steps."""
    cap = most_running(worker)
    given_cap = at_least(worker.traffic.batch, 1.0)
    if config.static is not None:
        cap = xp.where(config.static.full + config.static.timed > 0, given_cap, cap)
    if config.disaggregated is not None:
        cap = xp.where(config.disaggregated.used > 0, given_cap, cap)
    batches = batches_up_to(materialize(cap), (config, worker))
    decode = materialize(worker.decode(batches.counts))

    steps, before = with_prompts(worker, batches, decode), front_end_time(worker)
    long_prompts = long_prompt_delays(config, worker)
    if config.disaggregated is not None:
        apart = decode_only(worker, decode), handed_over, long_prompt_delays(config, prefiller)
        together = steps, before, long_prompts
        steps, before, long_prompts = choose(config.disaggregated.used, apart, together)
    service = open_continuous(worker, rate, batches, *materialize((steps, before, long_prompts)))
    if config.static is not None:
        in_batches = open_static(worker, rate, batches, decode, config.static)
        service = choose(config.static.full + config.static.timed, in_batches, service)
    # As with a full batch, the rates and costs have the shape of the times.
    return service._replace(rate=xp.broadcast_arrays(service.rate, service.ttft)[0])
