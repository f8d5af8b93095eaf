"""Poisson arrivals: the running batch that results, and the wait for a place in it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from sweep.physics.configuration import Static
from sweep.physics.numerics import at_least, at_most
from sweep.physics.records import Array
from sweep.physics.replica import Replica
from sweep.physics.service import Service


def open_continuous(replica: Replica, rate: Array) -> Service:
    from sweep.physics.continuous import continuous

    return _open(replica, rate, continuous)


def open_disaggregated(decoder: Replica, rate: Array, handed_over: Array) -> Service:
    from sweep.physics.disaggregated import disaggregated

    return _open(decoder, rate, lambda replica: disaggregated(replica, handed_over))


def open_static(replica: Replica, rate: Array, schedule: Static) -> Service:
    from sweep.physics.static import static

    return _open(replica, rate, lambda replica: static(replica, schedule))


def _open(replica: Replica, rate: Array, closed: Callable[[Replica], Service]) -> Service:
    def at(batch: Array) -> Service:
        return closed(replica._replace(traffic=replica.traffic._replace(batch=batch)))

    cap = replica.traffic.batch
    load = rate / at(cap).rate

    def settle(_: Array, batch: Array) -> Array:
        return at_most(at_least(1 + rate * batch / at(batch).rate, 1.0), cap)

    service = at(jax.lax.fori_loop(0, 20, settle, jnp.ones_like(load)))
    return service._replace(rate=rate, load=load, ttft_p95=2 * service.ttft)
