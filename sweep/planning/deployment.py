"""One configuration as whole workers on whole servers, in the terms that engines share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Literal

from sweep.catalog import loading
from sweep.catalog.architecture import Architecture
from sweep.catalog.chips import USUAL_SERVER_CHIPS, Hardware, catalog_chips
from sweep.catalog.engines import ServingEngine
from sweep.catalog.precisions import precision_in
from sweep.catalog.refusals import model_traits
from sweep.compute.diagnosis import engine_of, launch_gaps, value_of
from sweep.compute.what_if import Outcome, layout_of, resolved_configuration
from sweep.dataset.selection import labels_of
from sweep.grid.grid import Grid
from sweep.grid.shards import Layout
from sweep.physics.arrays import on_numpy
from sweep.physics.placement.memory import GIB, memory
from sweep.physics.placement.offload import first_layers
from sweep.physics.placement.stages import layers_by_stage
from sweep.physics.predict import one_prompt, peak_traffic
from sweep.physics.records.configuration import Configuration, Pool, Traffic
from sweep.physics.records.model import UNLIMITED
from sweep.planning.benchmark_load import Load, benchmark_load

Role = Literal["", "prefill", "decode"]

MOST_DECODE_WORKERS = 8
SPARE_CHIPS = 0.1
"""The share of idle chips that rounding to whole workers may add, before more are tried."""

_PAGE_TOKENS = 64


@dataclass(frozen=True)
class Worker:
    """One running engine, and how many alike there are. Shares are of one device's memory."""

    role: Role  # empty where it both prefills and decodes
    count: int
    chip: Hardware
    layout: Layout  # over chips
    stage_layers: list[int]
    rank_sequences: int  # the most at once on one dp rank
    prefill_chunk: int
    memory_utilization: float
    static_share: float  # for weights and cache
    cache_share: float  # of what the weights and the engine leave
    window_ratio: float | None  # tokens that windowed layers keep, over those that the others do
    state_slots: int  # recurrent states for each sequence; 0 if the model has none
    offloaded_gib: int  # from each device
    host_layers: int  # from the first, that the host computes, whole or just their experts
    most_tokens: float  # of one sequence, before the cache is full

    @property
    def devices(self) -> Layout:
        """The layout as the engine sees it, where a chip is several devices."""
        each, layout = self.chip.devices, self.layout
        return layout._replace(tp=layout.tp * each, ep=layout.ep * each if layout.ep > 1 else 1)

    @property
    def servers(self) -> int:
        """The fewest that share its chips evenly, as engines require."""
        # A chip that an older result stored does not know its server, but the catalogue does.
        known = catalog_chips().get(self.chip.like or self.chip.id, self.chip)
        most = self.chip.server_chips or known.server_chips or USUAL_SERVER_CHIPS
        chips = self.layout.chips
        return chips // max(each for each in range(1, min(most, chips) + 1) if chips % each == 0)


@dataclass(frozen=True)
class Deployment:
    settings: Mapping[str, Any]  # labels
    outcome: Outcome  # predicted for one decoding worker, with its share of any prefill workers
    engine: ServingEngine
    model: Architecture
    checkpoint: str
    converted_to: str  # the format that the engine makes of the checkpoint as it loads
    draft: str  # its checkpoint, where one is named
    proposed_tokens: int
    host_cache: float  # bytes of one worker
    workers: tuple[Worker, ...]  # the one that decodes is last
    load: Load
    copies: int  # of all these workers, that share a workload
    logged_reuse: bool  # the workload shows that prefixes repeat
    gaps: list[str]  # why it is not launchable as it stands

    @property
    def chips(self) -> int:
        return sum(worker.count * worker.layout.chips for worker in self.workers)

    @property
    def precision(self) -> str:
        """The format of the weights, in the engine's kind of checkpoint."""
        asked = self.settings["precision"]
        own = self.model.precision if asked == "native" else asked
        return precision_in(self.engine.container, own)

    @property
    def is_on_disk(self) -> bool:
        """Whether the model was read from a path, and not named by a Hub id."""
        return PurePath(self.model.source).is_absolute()

    @property
    def cache_word(self) -> str:
        """The engine's word for `kv_precision`.

        Left to itself, an engine makes the cache FP8 where the checkpoint asks. But it refuses a
        named 16-bit cache beside weights of another type, or for compressed attention.
        """
        cache, asked = self.settings["kv_precision"], self.settings["precision"]
        weights = self.model.precision if asked == "native" else asked
        may_differ = weights in ("fp16", "fp32", "int4") or "compressed" in model_traits(self.model)
        return self.engine.caches.get("fp16" if cache == "bf16" and may_differ else cache, "")

    @property
    def reuses_prefixes(self) -> bool:
        """Whether the prediction rests on a prefix cache."""
        several_passes = self.settings["strategy"] != "single" or self.settings.get("task")
        return bool(
            self.load.prefix_tokens or self.logged_reuse or self.host_cache or several_passes
        )

    @property
    def cost(self) -> float:
        """Dollars a million tokens, with the prefill workers that rounding up adds."""
        *others, decode = self.workers
        if not others:
            return self.outcome["cost"]
        prefill, own = others[0], decode.layout.chips * decode.chip.price
        needed = (self.outcome["chips"] - decode.layout.chips) * prefill.chip.price
        whole = prefill.count * prefill.layout.chips * prefill.chip.price / decode.count
        return self.outcome["cost"] * (own + whole) / max(own + needed, 1e-12)


def whole_workers(ratio: float, prefill_chips: int, decode_chips: int) -> tuple[int, int]:
    """Prefill and decode workers, with at least `ratio` of the first to each of the second."""

    def prefill(decode: int) -> int:
        return max(math.ceil(ratio * decode - 1e-6), 1)

    def spare(decode: int) -> float:
        idle = (prefill(decode) - ratio * decode) * prefill_chips
        return max(idle / (prefill(decode) * prefill_chips + decode * decode_chips), SPARE_CHIPS)

    decode = min(range(1, MOST_DECODE_WORKERS + 1), key=spare)
    return prefill(decode), decode


def _window_ratio(config: Configuration, length: float, spare: float) -> float | None:
    """`spare` is the share of the pool that a chunk of prompt takes before its window slides."""
    windows = [float(cache.window) for cache in config.model.caches if cache.elements]
    short = [window for window in windows if window < UNLIMITED]
    if not short or len(short) == len(windows) or any(c.stride > 1 for c in config.model.caches):
        return None
    return min((max(short) + _PAGE_TOKENS) / length + spare, 1.0)


def _host_layers(config: Configuration, share: float) -> int:
    if config.offload is None or config.offload.host is None:
        return 0
    return first_layers(config.model, "experts" if config.offload.host.experts else "layers", share)


def _worker(config: Configuration, pool: Pool, traffic: Traffic, chip: Hardware) -> Worker:
    with on_numpy():
        held = memory(config, pool, traffic)
    layout, total = layout_of(pool.shard._asdict()), float(pool.chip.memory)
    weights, budget, offload = float(held.weights), float(held.budget), float(held.offload)
    length = max(float(traffic.input_tokens + traffic.output_tokens), 1.0)
    tokens = length * float(held.places * traffic.samples) / layout.dp
    sequences = math.ceil(float(traffic.batch * traffic.samples) / layout.dp)
    slots = round(float(pool.engine.state_slots or 1)) if config.model.state_bytes else 0
    if slots:
        # A state is reserved whole, so the cap cannot exceed what fits.
        sequences = max(min(sequences, int(tokens / length + 1e-3)), 1)
    chunk = round(float(pool.engine.prefill_chunk))
    return Worker(
        role="",
        count=1,
        chip=chip,
        layout=layout,
        stage_layers=layers_by_stage(round(float(config.model.layers)), layout.pp),
        rank_sequences=sequences,
        prefill_chunk=chunk,
        memory_utilization=float(pool.engine.memory_utilization),
        static_share=(weights + budget) / total,
        cache_share=budget / (total - weights - float(held.reserve)),
        window_ratio=_window_ratio(config, length, chunk / tokens),
        state_slots=slots,
        offloaded_gib=math.ceil(float(held.on_host) / GIB / chip.devices),
        host_layers=_host_layers(config, offload),
        most_tokens=max(tokens, length),
    )


def _workers(grid: Grid, config: Configuration, outcome: Outcome) -> tuple[Worker, ...]:
    peak, chip = peak_traffic(config), value_of(grid, "hardware")
    decode = _worker(config, config.pool, peak, chip)
    if config.disaggregated is None:
        return (decode,)
    other = value_of(grid, "prefill_hardware") or chip
    prefill = _worker(config, config.disaggregated.pool, one_prompt(peak), other)
    ratio = (outcome["chips"] - decode.layout.chips) / prefill.layout.chips
    counts = whole_workers(ratio, prefill.layout.chips, decode.layout.chips)
    if replicas := value_of(grid, "replicas"):
        needed = value_of(grid, "prefill_replicas") or max(math.ceil(ratio * replicas), 1)
        counts = round(needed), round(replicas)
    prompts = int(prefill.most_tokens / max(float(peak.input_tokens), 1.0))
    sequences = max(min(prompts, decode.rank_sequences), 1)
    return (
        replace(prefill, role="prefill", count=counts[0], rank_sequences=sequences),
        replace(decode, role="decode", count=counts[1]),
    )


def _as_argument(name: str) -> str:
    """A Hub id, or the folder of a config.json. It never reads as an option."""
    name = str(PurePath(name).parent) if name.lower().endswith(".json") else name
    return f"./{name}" if name.startswith("-") else name


def deployment(grid: Grid, outcome: Outcome) -> Deployment:
    """Of a grid of one configuration that runs."""
    labels, config, engine = labels_of(grid), resolved_configuration(grid), engine_of(grid)
    model = value_of(grid, "model")
    draft = loading.draft_to_load(labels["decoding"], value_of(grid, "decoding_draft"))
    vendor, workload = value_of(grid, "hardware").vendor, value_of(grid, "workload")
    found = loading.checkpoint_for(engine, model, labels["precision"], vendor)
    checkpoint = found or loading.conversion(engine, model, labels["precision"])
    workers = _workers(grid, config, outcome)
    # An engine starts only if its cache holds one sequence of the longest length allowed.
    most_context = int(min(model.max_context, *(worker.most_tokens for worker in workers)))
    speculates = config.decoding is not None and labels["decoding"] in engine.decodings
    return Deployment(
        settings=labels,
        outcome=outcome,
        engine=engine,
        model=model,
        checkpoint=_as_argument(checkpoint.name if checkpoint else model.id),
        converted_to=checkpoint.converted_to if checkpoint else "",
        draft=_as_argument(draft.id) if draft else "",
        proposed_tokens=round(float(config.decoding.tokens)) if speculates else 0,  # type: ignore[union-attr]
        host_cache=float(config.cache_tiers.host) if config.cache_tiers else 0.0,
        workers=workers,
        load=benchmark_load(
            config.traffic,
            peak_traffic(config),
            outcome,
            workers=workers[-1].count,
            most_context=most_context,
            workload=workload,
        ),
        copies=round(labels.get("replicas", 1)) // workers[-1].count or 1,
        logged_reuse=workload is not None and any(workload.hit_rates),
        gaps=launch_gaps(grid),
    )
