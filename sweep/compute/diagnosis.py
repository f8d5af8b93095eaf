"""In words: why one configuration cannot run, or why it could not be launched."""

from collections.abc import Iterator
from typing import Any

from sweep.catalog import loading
from sweep.catalog.engines import ServingEngine
from sweep.compute.what_if import Outcome, layout_of, resolved_configuration, status_of
from sweep.dataset.selection import labels_of
from sweep.grid import pools
from sweep.grid.choices import Choices
from sweep.grid.columns import NameColumn
from sweep.grid.grid import Grid
from sweep.grid.limits import engines_of, matching_refusals
from sweep.grid.rows import Rows
from sweep.io.numbers import byte_count
from sweep.physics.arrays import on_numpy
from sweep.physics.placement import layout, limits
from sweep.physics.records.configuration import Configuration, Pool


def value_of(grid: Grid, setting: str) -> Any:
    """A setting's value in a grid of one configuration; None if it is not set."""
    return grid.axes[setting].values[0] if setting in grid.axes else None


def _choices(grid: Grid) -> Choices:
    return Choices(Rows(grid, {}, 1).columns(), grid.records, grid.calibration)


def engine_of(grid: Grid) -> ServingEngine:
    choices = _choices(grid)
    return engines_of(choices, pools.chips_of(choices)).values[0]


def reasons(grid: Grid, outcome: Outcome) -> list[str]:
    """Each rule of the engine, the model or the layout that the configuration breaks."""
    if status_of(outcome) == "host_memory_does_not_fit":
        needs, has = outcome["host_memory"], resolved_configuration(grid).pool.chip.host_memory
        return [f"the host must hold {byte_count(needs)}, and has {byte_count(float(has))}"]
    if status_of(outcome) not in ("not_supported", "shard_not_possible"):
        return []
    config, choices = resolved_configuration(grid), _choices(grid)
    if config.offload is not None:
        config = config._replace(offload=config.offload.settled(outcome["offloaded"]))
    with on_numpy():
        found = list(_faults(choices, config, config.pool, pools.chips_of(choices), "main"))
        if config.disaggregated is not None:
            pool, chips = config.disaggregated.pool, pools.prefill_chips(choices)
            theirs = _faults(choices, config, pool, chips, "prefill")
            found += [f"in the prefill pool, {text}" for text in theirs if text not in found]
    return found


def _faults(
    choices: Choices, config: Configuration, pool: Pool, chips: NameColumn, role: str
) -> Iterator[str]:
    chip, model = chips.values[0], choices.names("model").values[0]
    if not pool.engine.supported:
        yield f"{engines_of(choices, chips).values[0].title} does not run on {chip.id}"
    if config.decoding is not None and not config.decoding.supported:
        yield f"{model.label} has no multi-token-prediction layers"
    if config.offload is not None and config.offload.share and not pool.chip.host_bandwidth:
        yield f"{chip.id} has no host to offload to"
    broken = [rule for rule, holds in layout.rules(config.model, pool.shard).items() if not holds]
    for rule in broken:
        yield f"the model cannot be split as {layout_of(pool.shard._asdict()).label}: {rule}"
    for engine, refusal, applies in matching_refusals(choices, chips, role):
        counts = refusal.layout == "any" or not broken
        if counts and applies and limits.FEATURES[refusal.layout](config, pool):
            yield f"{engine.release} {refusal.reason}"


def launch_gaps(grid: Grid) -> list[str]:
    """What makes a configuration that runs a what-if, and not `launchable`."""
    labels, engine = labels_of(grid), engine_of(grid)
    model, decoding = value_of(grid, "model"), labels["decoding"]
    precision = model.precision if labels["precision"] == "native" else labels["precision"]
    vendor = value_of(grid, "hardware").vendor
    if not engine.loads:
        return [f"{engine.title} is not software that can be launched"]
    gaps = []
    config = resolved_configuration(grid)
    reshaped = config.reshaped is not None and config.reshaped.changed
    if not loading.exists(model) or reshaped or config.scale not in (None, 1):
        gaps.append("the grid changes this model, so no checkpoint matches it")
    elif loading.checkpoint_for(engine, model, precision, vendor) is None:
        gaps.append(
            f"no {precision} checkpoint of {model.label} that {engine.title} loads on this chip is "
            "known, and it cannot make one as it loads"
        )
    if not loading.has_draft(engine, decoding, value_of(grid, "decoding_draft")):
        draft = "a one-layer draft" if decoding == "eagle3" else "the draft"
        gaps.append(
            f"decoding={decoding} needs a checkpoint of {draft}, named as decoding_draft"
            if decoding in engine.decodings
            else f"{engine.title} cannot give this model decoding={decoding}"
        )
    if labels["offload"] and not engine.offers_offload(kind := labels["offload_kind"]):
        gaps.append(f"{engine.title} has no option for offload_kind={kind}")
    if labels["batching"].startswith("static"):
        gaps.append(f"{engine.title} batches continuously, not as {labels['batching']}")
    return gaps
