"""The settings that a workload supplies wherever they are not given."""

from collections.abc import Callable, Mapping

from sweep.catalog.workloads.workload import Workload
from sweep.grid.columns import Column, NameColumn, NumberColumn, look_up
from sweep.grid.settings import SETTINGS

SUPPLIED: dict[str, Callable[[Workload], float]] = {
    "input_tokens": lambda workload: workload.input.mean,
    "output_tokens": lambda workload: workload.output.mean,
    "input_cv": lambda workload: workload.input.cv,
    "output_cv": lambda workload: workload.output.cv,
    "arrival_cv": lambda workload: workload.arrival_cv,
}
LENGTHS = ("input_tokens", "output_tokens")
_SPREADS = ("input_cv", "output_cv")


def supplied_value(name: str, workload: Workload | None) -> float:
    """Without a workload: the setting's default, or 0 if it has none."""
    return SUPPLIED[name](workload) if workload else float(SETTINGS[name].default or 0)


def with_supplied(columns: Mapping[str, Column]) -> Mapping[str, Column]:
    """`columns`, with each configuration's workload filling in what it leaves unset."""
    workloads = columns.get("workload")
    if not isinstance(workloads, NameColumn):
        return columns
    filled = {name: _filled(name, columns, workloads) for name in SUPPLIED}
    if "replicas" in columns or "workload_scale" in columns:
        filled["request_rate"] = _rate_on_each_replica(columns, workloads)
    return {**columns, **filled}


def _rate_on_each_replica(columns: Mapping[str, Column], workloads: NameColumn) -> Column:
    """Where `replicas` or `workload_scale` is set, the replicas share the workload's mean rate."""
    given, scale, replicas = (
        _numbers(columns, name) for name in ("request_rate", "workload_scale", "replicas")
    )
    whole = look_up(lambda workload: workload.rate if workload else 0.0, workloads)
    applies = (whole > 0) * (1 - replicas.multiple * scale.multiple)
    own = applies * whole * scale.over(1.0) / replicas.over(1.0)
    return NumberColumn(given.over(own), given.multiple * (1 - applies))


def _numbers(columns: Mapping[str, Column], name: str) -> NumberColumn:
    """A `multiple` of 1 marks the configurations in which the setting is unset."""
    found = columns.get(name, NumberColumn(0.0, 1.0))
    assert isinstance(found, NumberColumn)
    return found


def _filled(name: str, columns: Mapping[str, Column], workloads: NameColumn) -> Column:
    given = _numbers(columns, name)
    own = look_up(lambda workload: supplied_value(name, workload), workloads)
    if name in LENGTHS or (isinstance(given.multiple, float) and given.multiple == 0):
        return NumberColumn(given.over(own))
    applies = look_up(bool, workloads)
    if name in _SPREADS and isinstance(lengths := columns.get("lengths"), NameColumn):
        applies = applies * look_up(lambda word: word != "fixed", lengths)
    return NumberColumn(given.over(applies * own), given.multiple * (1 - applies))
