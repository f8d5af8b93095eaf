"""The one table of settings. Validation, help, labels and the reference page all come from it."""

import re
from dataclasses import dataclass
from typing import Any, get_args

from sweep.catalog.chip_ranges import CHIP_RANGES, LinkTopology, MemoryKind
from sweep.catalog.engines import ENGINE_WORDS
from sweep.catalog.layers import MAX_LAYERS
from sweep.catalog.precisions import CACHE_PRECISIONS, PRECISIONS
from sweep.catalog.workloads.lengths import INPUT_NAMES, MOST_TOKENS, OUTPUT_NAMES
from sweep.errors import SweepError, quoted, unknown
from sweep.physics.records.configuration import DEGREES


@dataclass(frozen=True)
class Setting:
    name: str
    help: str
    default: str | float | None = None
    unit: str = ""  # empty for a setting that holds names
    low: float = 0.0
    high: float = 1e24
    words: tuple[str, ...] = ()  # the names that it takes, unless the catalogue knows them
    whole: bool = False  # ranges and searches give whole numbers
    log: bool = False  # spans decades, so searches move through it by ratios

    @property
    def numeric(self) -> bool:
        return bool(self.unit)

    @property
    def record(self) -> str:
        """The setting whose record this is a field of; empty for a setting in its own right."""
        prefix = self.name.partition("_")[0]
        return prefix if prefix in RECORDS and prefix != self.name else ""

    @property
    def field(self) -> str:
        return self.name.partition("_")[2]


def _chip_field(field: str, help: str, unit: str, **others: Any) -> Setting:
    return Setting(f"hardware_{field}", help, None, unit, *CHIP_RANGES[field], log=True, **others)


def _shape_field(field: str, help: str, most: int = 2**20) -> Setting:
    return Setting(f"model_{field}", help, None, "1", 1, most, whole=True, log=True)


RECORDS = ("model", "hardware", "engine", "batching", "decoding", "strategy", "task")

# fmt: off
SETTINGS = {setting.name: setting for setting in (
    Setting("model", "A catalogue id, a config.json or its folder, a Hub id, or all"),
    Setting("model_quality", "Your own score for the model", None, "1", high=1),
    Setting("model_scale", "A model of the same proportions with this many times the parameters",
            None, "1", 1e-3, 1e3, log=True),
    _shape_field("layers", "Layers of the model", MAX_LAYERS),
    _shape_field("width", "Its hidden size; the query heads and their size stay"),
    _shape_field("ffn_width", "Inner width of one expert or, in a dense model, of an MLP"),
    _shape_field("kv_heads", "Key-value heads; they must divide the query heads"),
    _shape_field("experts", "Routed experts in a layer"),
    _shape_field("active_experts", "Routed experts that one token uses"),

    Setting("hardware", "A catalogue id, or all"),
    _chip_field("memory", "Memory of one chip", "bytes"),
    _chip_field("memory_bandwidth", "Memory bandwidth", "bytes/s"),
    _chip_field("flops_bf16", "Dense 16-bit arithmetic", "FLOP/s"),
    _chip_field("flops_fp8", "Dense FP8 arithmetic; 0 if absent", "FLOP/s"),
    _chip_field("flops_int8", "Dense int8 arithmetic; 0 if absent", "FLOP/s"),
    _chip_field("flops_fp4", "Dense FP4 arithmetic; 0 if absent", "FLOP/s"),
    _chip_field("domain_chips", "Chips that the fast links join", "1", whole=True),
    _chip_field("link_bandwidth", "All of a chip's fast links, one way", "bytes/s"),
    _chip_field("link_latency", "One hop over a fast link", "s"),
    _chip_field("network_bandwidth", "A chip's network beyond its domain, one way", "bytes/s"),
    _chip_field("network_latency", "One hop over the network", "s"),
    _chip_field("host_bandwidth", "From host memory to one chip", "bytes/s"),
    _chip_field("host_memory", "Memory of the whole host, for offload and host_cache", "bytes"),
    _chip_field("host_memory_bandwidth", "The host's own memory bandwidth", "bytes/s"),
    _chip_field("host_flops", "Arithmetic of the host's processors", "FLOP/s"),
    _chip_field("layer_latency", "The least time that a layer takes", "s"),
    _chip_field("watts", "TDP", "W"),
    _chip_field("wall_watts", "Power provisioned for a chip, with its host and cooling", "W"),
    _chip_field("price", "Dollars a chip-hour", "$/h", words=("estimated", "owned")),
    Setting("hardware_memory_kind", "Kind of memory", words=get_args(MemoryKind)),
    Setting("hardware_link_topology", "Shape of the fast links", words=get_args(LinkTopology)),

    Setting("precision", "Format of the weights", "native", words=("native", *PRECISIONS)),
    Setting("kv_precision", "Format of the cache", "bf16", words=tuple(CACHE_PRECISIONS)),
    Setting("shard", "Layout over chips, such as tp4-pp2, dp8-ep8, tp8-dcp8 or tp8-ppauto", "auto"),
    Setting("batch", "Requests in flight on one replica", 1, "1", 1e-6, 1e7, whole=True, log=True),
    Setting("workload", "A request log, or a preset such as chat; it supplies lengths and spreads"),
    Setting("input_tokens", "Mean prompt length", 1024, "tokens", high=MOST_TOKENS, log=True),
    Setting("output_tokens", "Mean answer length", 256, "tokens", high=MOST_TOKENS, log=True),
    Setting("cached_tokens", "Part of the input that needs no prefill",
            0, "tokens", high=MOST_TOKENS),
    Setting("shared_tokens", "Part of the input that the whole batch shares: cached, stored once",
            0, "tokens", high=MOST_TOKENS),

    Setting("engine", "Serving software; ideal is the data-sheet roofline", "auto",
            words=ENGINE_WORDS),
    Setting("engine_memory_utilization", "Share of a chip's memory that the engine may take",
            None, "1", 1e-3, 1),
    Setting("engine_prefill_chunk", "The most prompt tokens in one step",
            None, "tokens", 1, MOST_TOKENS, whole=True, log=True),
    Setting("engine_state_slots", "Recurrent states that the engine reserves for each sequence",
            None, "1", 1, 100, whole=True),

    Setting("batching", "How requests join a batch", "continuous",
            words=("continuous", "static-full", "static-timed", "disaggregated")),
    Setting("batching_interval", "Time between departures under static-timed",
            None, "s", 1e-6, 1e6, log=True),
    Setting("prefill_shard", "Layout of a prefill worker; by default, as shard"),
    Setting("prefill_hardware", "Chip of the prefill pool; by default, as hardware"),
    Setting("request_rate", "Arrivals a second on one replica; batch is then the cap",
            None, "1/s", 1e-6, 1e7, log=True),
    Setting("burst", "Share of requests that arrive all at once", 0, "1", high=1),
    Setting("lengths", "Whether requests differ in length, as real ones do", "varied",
            words=("varied", "fixed")),
    Setting("input_cv", "Standard deviation of prompt lengths over their mean; default as lengths",
            None, "1", high=10),
    Setting("output_cv", "The same for the lengths of answers", None, "1", high=10),
    Setting("arrival_cv", "The same for gaps between arrivals: 0 is even, 1 (default) is Poisson",
            None, "1", high=100),
    Setting("prefix_hit", "Share of the input found in the cache; default 0, or as the workload",
            None, "1", high=1),
    Setting("host_cache", "One replica's prefix cache in host memory", 0, "bytes", high=1e18),
    Setting("disk_cache", "One replica's prefix cache on disk", 0, "bytes", high=1e18),
    Setting("workload_scale", "A multiple of the workload's traffic",
            None, "1", 1e-6, 1e6, log=True),
    Setting("replicas", "Replicas that share the workload's traffic; 1 in a replay unless given",
            None, "1", 1, 1e4, whole=True, log=True),
    Setting("routing", "How a replay shares requests among replicas; by default, least-loaded",
            words=("least-loaded", "round-robin", "prefix")),
    Setting("prefill_replicas", "Workers of a replay's prefill pool; by default, it is 60% busy",
            None, "1", 1, 1e4, whole=True, log=True),

    Setting("decoding", "How tokens are produced", "plain",
            words=("plain", "mtp", "eagle3", "draft", "diffusion")),
    Setting("decoding_tokens", "Tokens proposed a step", None, "tokens", 0, 4096, whole=True),
    Setting("decoding_acceptance", "Chance that a proposed token is kept", None, "1", high=1),
    Setting("decoding_draft", "The draft model, under decoding = draft"),
    Setting("offload", "Share of the weights, experts or layers that the host holds",
            0, "1", high=1, words=("auto",)),
    Setting("offload_kind", "Whether offloaded weights stream to the chip, or the host computes "
            "those experts or layers", "stream", words=("stream", "experts", "layers")),

    Setting("strategy", "Test-time compute", "single",
            words=("single", "best-of-n", "majority", "refine", "parallel-distill-refine")),
    Setting("strategy_samples", "Attempts side by side", None, "1", 1, 1e6, whole=True, log=True),
    Setting("strategy_rounds", "Answers under refine; rounds of drafts under distillation",
            None, "1", 1, 1e3, whole=True),
    Setting("strategy_summary_tokens", "Length of the summary of a round's drafts",
            None, "tokens", high=MOST_TOKENS),
    Setting("strategy_verifier_accuracy", "Chance that the verifier judges an attempt rightly",
            None, "1", high=1),

    Setting("task", "A whole task around the request", words=("agent", "voice")),
    Setting("task_steps", "Steps of an agent", None, "1", 1, 1e5, whole=True, log=True),
    Setting("task_tool_time", "Time in tools at each step", None, "s", high=1e7),
    Setting("task_tool_tokens", "Tokens that tools add at each step",
            None, "tokens", high=MOST_TOKENS),
    Setting("task_mistake_time", "Time to recover from a failed step", None, "s", high=1e7),
    Setting("task_overhead", "Speech recognition and synthesis in a turn", None, "s", high=1e7),
    Setting("task_deadline", "The pause that a listener accepts", None, "s", high=1e7),
    Setting("task_precomputed", "Share of turns answered from stored replies", None, "1", high=1),

    Setting("benchmark", "Which published score quality is", "gpqa-diamond"),
    Setting("reasoning", "Whether the score was taken with thinking; auto is the maker's headline",
            "auto", words=("auto", "on", "off")),
    Setting("utilization", "Share of the paid hours that do work", 1, "1", 1e-6, 1),
    Setting("api_input_price", "A hosted API's price of input, for size; by default, as published",
            None, "$/Mtok", high=1e6),
    Setting("api_cached_price", "The same for input that it has cached", None, "$/Mtok", high=1e6),
    Setting("api_output_price", "The same for output", None, "$/Mtok", high=1e6),
)}
# fmt: on

REQUIRED = ("model", "hardware")
VOICE_FIELDS = ("task_overhead", "task_deadline", "task_precomputed")

CALIBRATION_HELP = "A file from sweep calibrate; not an axis"

# What other tools call our settings. A table of measurements may use these, the earlier first.
SYNONYMS = {
    "model": ("model_id", "model_name"),
    "hardware": ("gpu", "chip", "gpu_type", "gpu_name", "accelerator"),
    "batch": (
        "max_concurrency", "concurrency", "concurrent_requests", "concurrent_users", "users",
        "num_users", "batch_size", "conc", "bs",
    ),
    "input_tokens": INPUT_NAMES,
    "output_tokens": OUTPUT_NAMES,
    "request_rate": ("arrival_rate", "target_qps"),
}  # fmt: skip
# Anywhere else they are only suggested, as are these, which may mean something else.
OTHER_NAMES = {other: name for name, others in SYNONYMS.items() for other in others} | {
    "dtype": "precision", "quantization": "precision", "backend": "engine", "qps": "request_rate",
    "price": "hardware_price", "kv_cache_dtype": "kv_precision", "chips": "shard", "gpus": "shard",
    "memory_utilization": "engine_memory_utilization", "prefill_chunk": "engine_prefill_chunk",
}  # fmt: skip


def folded_key(key: object) -> str:
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


def find_setting(key: object) -> Setting:
    name = folded_key(key)
    if name in SETTINGS:
        return SETTINGS[name]
    if name in DEGREES:
        raise SweepError(f'{name} is part of the setting shard. Write shard = "{name}4".')
    if name in OTHER_NAMES:
        raise SweepError(f"unknown setting {quoted(key)}. Did you mean {OTHER_NAMES[name]!r}?")
    hint = "`sweep list settings` shows them all."
    raise unknown("setting", str(key), [*SETTINGS, "calibration"], hint)
