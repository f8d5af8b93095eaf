"""Results as datasets hold them. The physics itself stays finite, for the sake of gradients."""

from collections.abc import Mapping

from sweep.dataset.results import RESULTS
from sweep.physics.arrays import Array, xp
from sweep.physics.predict import mask_unscored, predict
from sweep.physics.records.configuration import Configuration, Traffic


def predict_masked(config: Configuration) -> dict[str, Array]:
    return with_derived(config, mask_unrun(config.traffic, mask_unscored(config, predict(config))))


def with_derived(config: Configuration, results: dict[str, Array]) -> dict[str, Array]:
    return results if config.derived is None else results | config.derived(config, results)


def mask_unrun(traffic: Traffic, found: Mapping[str, Array]) -> dict[str, Array]:
    """NaN for the times, rates and costs of what cannot run, and a flag's first meaning."""
    results = dict(found)
    runs = results["status"] == 0
    for name in ("cost", "energy"):
        results[name] = xp.where(traffic.output_tokens > 0, results[name], xp.inf)
    for name, result in RESULTS.items():
        if name not in results or not result.needs_a_run:
            continue
        known = runs
        if result.needs == "request_rate" and traffic.request_rate is not None:
            known = runs & (traffic.request_rate > 0)
        results[name] = xp.where(known, results[name], 0 if result.flags else xp.nan)
    return results
