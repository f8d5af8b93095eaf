"""The one table of results. NetCDF attributes, help and the reference page all come from it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from sweep.errors import SweepError, unknown
from sweep.physics.records.flags import BOTTLENECKS, STATUSES


@dataclass(frozen=True)
class Result:
    name: str
    unit: str  # a key of `grid.units.UNITS`; empty for a flag
    better: Literal["more", "less"]  # the direction that plots and the report optimise
    needs_a_run: bool  # it is NaN where the configuration cannot run
    help: str
    dtype: str = "float32"
    flags: tuple[str, ...] = ()
    needs: str = ""  # the setting, or the function, without which there is no such result
    share: bool = False  # shown as a percentage
    detail: bool = False  # left out of tables unless it is asked for
    gains_with_load: bool = False  # a busier replica improves it, so it cannot limit a capacity

    @property
    def how_to_get(self) -> str:
        """What to tell someone who asks for it where it does not exist."""
        if self.needs in FUNCTIONS:
            return f"It comes only from `{self.needs}`: use that"
        return f"It exists only with {self.needs}: set that"


FUNCTIONS = ("replay", "size", "compare")
"""A result that `needs` one of these has no formula."""

_RUN, _ALWAYS = True, False
A_CHANGED_SHAPE = "model_layers or another shape setting"
_TIMES = {
    "ttft": "the time to the first token",
    "tpot": "each request's mean time of a later token",
    "latency": "the time of a whole request",
}
# The formulas give these too, so each has its own entry.
_ESTIMATED_TAILS = ("ttft_p95", "ttft_p99", "tpot_p95")

# fmt: off
RESULTS = {result.name: result for result in (
    Result("status", "", "less", _ALWAYS, "Whether it runs, and if not, why",
           "int8", STATUSES, detail=True),
    Result("launchable", "1", "more", _ALWAYS,
           "1 if the engine accepts it, and the checkpoint is published or made as it loads",
           "int8", detail=True),
    Result("speed", "tokens/s", "more", _RUN, "Output speed for one user"),
    Result("cost", "$/Mtok", "less", _RUN, "Cost of a million output tokens, prefill included",
           gains_with_load=True),
    Result("quality", "1", "more", _ALWAYS,
           "Score on the benchmark, after quantisation and strategy", share=True),
    Result("quality_estimated", "1", "less", _ALWAYS,
           "1 where quality comes from a scaling law, not from a score of this model",
           "int8", needs=A_CHANGED_SHAPE),
    Result("ttft", "s", "less", _RUN, "Mean time to the first token"),
    Result("tpot", "s", "less", _RUN, "Mean time of each later token", detail=True),
    Result("latency", "s", "less", _RUN, "Mean time of a whole request"),
    Result("throughput", "tokens/s", "more", _RUN, "Output of the whole replica",
           gains_with_load=True),
    Result("chips", "1", "less", _ALWAYS,
           "Chips in the replica, with its share of any prefill pool"),
    Result("power", "W", "less", _RUN, "Power of the replica at the wall", detail=True),
    Result("energy", "J", "less", _RUN, "Energy of an output token at the wall",
           gains_with_load=True),
    Result("chip_power", "W", "less", _RUN, "Mean draw of one chip", detail=True),

    Result("tp", "1", "less", _ALWAYS, "Tensor-parallel degree", "int32"),
    Result("pp", "1", "less", _ALWAYS, "Pipeline stages", "int32"),
    Result("dp", "1", "less", _ALWAYS, "Data-parallel attention ranks", "int32"),
    Result("ep", "1", "less", _ALWAYS, "Expert groups", "int32", detail=True),
    Result("dcp", "1", "less", _ALWAYS, "Chips of the tp group that split the cache by token",
           "int32", detail=True),
    Result("weight_memory", "bytes", "less", _ALWAYS, "Weights on the fullest chip", detail=True),
    Result("kv_memory", "bytes", "less", _ALWAYS,
           "The batch's cache at full length on the fullest chip", detail=True),
    Result("kv_budget", "bytes", "more", _ALWAYS,
           "Room that the engine leaves for cache on the fullest chip", detail=True),
    Result("host_memory", "bytes", "less", _ALWAYS,
           "What one host must hold, for offload and host_cache", detail=True),
    Result("max_batch", "1", "more", _ALWAYS, "Largest batch that fits", detail=True),
    Result("memory_margin", "1", "more", _ALWAYS,
           "Share of memory to spare, negative where it does not fit", share=True),

    Result("parameters", "1", "less", _ALWAYS, "Parameters of the text model", detail=True),
    Result("active_parameters", "1", "less", _ALWAYS, "Parameters that one token uses",
           detail=True),
    Result("bottleneck", "", "less", _RUN, "Largest part of a token's time", "int8", BOTTLENECKS),
    Result("uncertainty", "1", "less", _ALWAYS,
           "Relative error in tpot that four of five measurements stay within", share=True),

    Result("cache_hit", "1", "more", _ALWAYS, "Share of the input tokens that needed no prefill",
           share=True, detail=True),
    Result("ttft_p95", "s", "less", _RUN, "95th percentile of the time to the first token",
           needs="request_rate"),
    Result("ttft_p99", "s", "less", _RUN, "99th percentile of the time to the first token",
           needs="request_rate"),
    Result("tpot_p95", "s", "less", _RUN,
           "95th percentile of each request's mean time of a later token", needs="request_rate"),

    Result("task_success", "1", "more", _RUN, "Chance that the task succeeds before any recovery",
           needs="task", share=True),
    Result("task_time", "s", "less", _RUN, "Mean time of the task", needs="task"),
    Result("task_cost", "$", "less", _RUN, "Mean cost of the task",
           needs="task", gains_with_load=True),
    Result("task_tokens_in_deadline", "1", "more", _RUN, "Tokens that fit in the deadline",
           needs="task"),

    *(Result(f"{time}_p{level}", "s", "less", _RUN, f"{level}th percentile of {meaning}",
             needs="replay", detail=level != 99)
      for time, meaning in _TIMES.items() for level in (50, 90, 95, 99)
      if f"{time}_p{level}" not in _ESTIMATED_TAILS),
    Result("preemptions", "1", "less", _RUN, "Times that a full cache sent a request back to wait",
           needs="replay"),
    Result("goodput", "1", "more", _RUN, "Share of the requests that are within subject_to",
           needs="replay", share=True),
    Result("request_ttft", "s", "less", _RUN, "One request's time to the first token",
           needs="replay", detail=True),
    Result("request_latency", "s", "less", _RUN, "One request's whole time",
           needs="replay", detail=True),

    Result("headroom", "1", "more", _RUN, "Multiple of the traffic at which a limit breaks",
           needs="size"),
    Result("hourly_replicas", "1", "less", _RUN, "Replicas that each hour needs", "int32",
           needs="size", detail=True),
    Result("hourly_prefill_replicas", "1", "less", _RUN, "Prefill workers that each hour needs",
           "int32", needs="size", detail=True),
    Result("hourly_rate", "1/s", "more", _RUN, "Requests a second in each hour",
           needs="size", detail=True),
    Result("monthly_fixed", "$", "less", _RUN, "A month's rent of the peak's replicas",
           needs="size"),
    Result("monthly_autoscaled", "$", "less", _RUN, "A month's rent of each hour's replicas",
           needs="size"),
    Result("monthly_owned", "$", "less", _RUN, "A month's cost of owning the peak's replicas",
           needs="size"),
    Result("monthly_api", "$", "less", _RUN, "A month of the same tokens from a hosted API",
           needs="size"),

    Result("chance_feasible", "1", "more", _ALWAYS, "Chance of really running within the limits",
           needs="compare", share=True),
    Result("chance_best", "1", "more", _ALWAYS, "Chance of really being the best within the limits",
           needs="compare", share=True),
    Result("low", "1", "less", _RUN, "Low end of the objective's 80% range, in its unit",
           needs="compare", detail=True),
    Result("high", "1", "less", _RUN, "High end of the objective's 80% range, in its unit",
           needs="compare", detail=True),
)}
# fmt: on

NEED_A_RUN = tuple(name for name, one in RESULTS.items() if one.needs_a_run and not one.flags)
"""The results that are NaN where `status` is not `ok`."""


def result_dtype(name: str) -> str:
    """Also for derived results, and for the private ones of `predict`."""
    return RESULTS[name].dtype if name in RESULTS else "float32"


def chosen_results(
    wanted: Collection[str] | None, offered: Collection[str], derived: Iterable[str] = ()
) -> tuple[str, ...]:
    """The results asked for, in the table's order and then `derived`; by default, all `offered`."""
    public = (*RESULTS, *derived)
    if wanted is None:
        return tuple(name for name in public if name in offered)
    if not wanted:
        raise SweepError("variables: the list is empty. Name at least one, such as speed.")
    for name in wanted:
        if name not in public:
            raise unknown("variable", name, public, "`sweep list results` shows them all.")
        if name not in offered and name in RESULTS and RESULTS[name].needs in FUNCTIONS:
            raise SweepError(f"{name} has no formula. {RESULTS[name].how_to_get}, or leave it out.")
        if name not in offered:
            needs = RESULTS[name].needs if name in RESULTS else "the results that it uses"
            raise SweepError(f"{name} exists only with {needs}. Set {needs}, or leave {name} out.")
    return tuple(name for name in public if name in wanted)
