"""The one table of results. NetCDF attributes, help and the reference page all come from it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sweep.errors import SweepError, unknown
from sweep.physics.records.flags import BOTTLENECKS, STATUSES


@dataclass(frozen=True)
class Result:
    name: str
    unit: str  # a key of `grid.units.UNITS`; empty for a flag
    help: str
    dtype: str = "float32"
    flags: tuple[str, ...] = ()
    needs: str = ""  # the setting without which there is no such result


# fmt: off
RESULTS = {result.name: result for result in (
    Result("status", "", "Whether it runs, and if not, why", "int8", STATUSES),
    Result("speed", "tokens/s", "Output speed for one user"),
    Result("cost", "$/Mtok", "Cost of a million output tokens, prefill included"),
    Result("quality", "1", "Score on the benchmark, after quantisation and strategy"),
    Result("ttft", "s", "Mean time to the first token"),
    Result("tpot", "s", "Mean time of each later token"),
    Result("latency", "s", "Mean time of a whole request"),
    Result("throughput", "tokens/s", "Output of the whole replica"),
    Result("chips", "1", "Chips in the replica, with its share of any prefill pool"),
    Result("power", "W", "Power of the replica at the wall"),
    Result("energy", "J", "Energy of an output token at the wall"),
    Result("chip_power", "W", "Mean draw of one chip"),
    Result("tp", "1", "Tensor-parallel degree", "int32"),
    Result("pp", "1", "Pipeline stages", "int32"),
    Result("dp", "1", "Data-parallel attention ranks", "int32"),
    Result("ep", "1", "Expert groups", "int32"),
    Result("weight_memory", "bytes", "Weights on the fullest chip"),
    Result("kv_memory", "bytes", "The batch's cache at full length on the fullest chip"),
    Result("kv_budget", "bytes", "Room that the engine leaves for cache on the fullest chip"),
    Result("max_batch", "1", "Largest batch that fits"),
    Result("memory_margin", "1", "Share of memory to spare, negative where it does not fit"),
    Result("parameters", "1", "Parameters of the text model"),
    Result("active_parameters", "1", "Parameters that one token uses"),
    Result("bottleneck", "", "Largest part of a token's time", "int8", BOTTLENECKS),
    Result("uncertainty", "1", "Relative error in tpot that four of five measurements stay within"),
    Result("ttft_p95", "s", "95th percentile of the time to the first token", needs="request_rate"),
    Result("task_success", "1", "Chance that the task succeeds before any recovery", needs="task"),
    Result("task_time", "s", "Mean time of the task", needs="task"),
    Result("task_cost", "$", "Mean cost of the task", needs="task"),
    Result("task_tokens_in_deadline", "1", "Tokens that fit in the deadline", needs="task"),
)}
# fmt: on


def chosen_results(
    variables: str | Iterable[str] | None, offered: Collection[str]
) -> tuple[str, ...]:
    """The results asked for, in the table's order; by default, all that are `offered`."""
    if variables is None:
        return tuple(name for name in RESULTS if name in offered)
    listed = (
        variables
        if isinstance(variables, Iterable) and not isinstance(variables, str)
        else [variables]
    )
    wanted = {part.strip().lower() for item in listed for part in str(item).split(",")} - {""}
    if not wanted:
        raise SweepError("variables: the list is empty. Name at least one, such as speed.")
    for name in wanted:
        if name not in RESULTS:
            raise unknown("variable", name, RESULTS, "`sweep list results` shows them all.")
        if name not in offered:
            needs = RESULTS[name].needs
            raise SweepError(f"{name} exists only with {needs}. Set {needs}, or leave {name} out.")
    return tuple(name for name in RESULTS if name in wanted)
