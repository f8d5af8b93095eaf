"""`function`: the model as a pure function of numeric settings, for other people's optimisers."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from sweep.compute.function import number_column, smooth_results, traced_configuration
from sweep.dataset.derived import derived_results
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError
from sweep.grid.goals import Goal
from sweep.grid.grid import check_one_configuration, load_grid
from sweep.grid.source import GridSource


def function(
    *, grid: GridSource = None, derived: Mapping[str, Goal] | None = None, **settings: Any
) -> Callable[..., dict[str, jax.Array]]:
    """Return the model as a pure function from numeric settings to a dict of results.

    The function takes any numeric setting as a keyword, the model's shape and the chip's fields
    included. Its arguments broadcast, and it works under `jax.jit`, `jax.vmap` and `jax.grad`.

    It does not mask with NaN. Where a configuration cannot run, `status` says so, the figures
    carry on smoothly, and `memory_margin` is negative. `quality` is NaN only for a model without
    a score. Traced numbers are not checked against their ranges, and counts may be fractions.

    Args:
        grid: A TOML file, a dict or an earlier result, with one value or an interval for each
            setting. The function must be given a value for each interval.
        derived: Further results by name, each an expression or a JAX-traceable function.
        **settings: Settings to fix, each at one value. `model` and `hardware` are required.

    Returns:
        A function of numeric settings, which returns a JAX array for each result.

    Raises:
        SweepError: A setting is unknown, out of range or has several values, or a formula is
            not valid.

    Examples:
        >>> import jax
        >>> model = sweep.function(model="Qwen3-32B", hardware="h100-sxm", shard="tp2")
        >>> slope = jax.grad(lambda price: model(batch=32, hardware_price=price)["cost"])
        >>> bool(slope(2.0) > 0)
        True
    """
    fixed = load_grid(grid, {**settings, "derived": derived})
    check_one_configuration(fixed)
    names = (*RESULTS, *derived_results(fixed))

    def results(**numbers: Any) -> dict[str, jax.Array]:
        given = dict(number_column(key, value) for key, value in numbers.items())
        if unset := fixed.intervals.keys() - given.keys():
            raise SweepError(f"{min(unset)} is an interval in the grid. Pass a value for it.")
        found = smooth_results(traced_configuration(fixed, given))
        return {name: jnp.asarray(found[name]) for name in names if name in found}

    return results
