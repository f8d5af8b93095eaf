"""From one table of measurements, under the names that people use, to settings and metrics."""

import numpy as np
import pandas as pd

from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at, quoted
from sweep.grid.rows import NAMED
from sweep.grid.settings import DEGREES, SETTINGS, SYNONYMS
from sweep.grid.units import quantity, unit_size
from sweep.io.tables import KnownHeaders, Table

TAILS = ("ttft_p95", "ttft_p99", "tpot_p95")
METRICS = ("tpot", "ttft", "latency", "throughput", "chip_power", *TAILS)


def _means(*names: str) -> tuple[str, ...]:
    forms = ("{}", "mean_{}", "{}_mean", "avg_{}", "{}_avg", "average_{}")
    return tuple(form.format(name) for name in names for form in forms)


_DEGREE_NAMES = {"tp": "tensor", "pp": "pipeline", "dp": "data", "ep": "expert"}
_ALIASES = {
    **SYNONYMS,
    "input_tokens": _means("input_tokens", *SYNONYMS["input_tokens"]),
    "output_tokens": _means("output_tokens", *SYNONYMS["output_tokens"]),
    "ttft": _means("ttft", "time_to_first_token"),
    "tpot": _means("tpot", "time_per_output_token"),
    "latency": _means("latency", "e2el", "e2e_latency", "request_latency", "end_to_end_latency"),
    "throughput": ("output_throughput", "output_token_throughput", "output_tokens_per_second"),
    "chip_power": ("chip_watts",),
    **{tail: ("_".join(reversed(tail.split("_"))),) for tail in TAILS},
    "chips": ("gpus", "num_gpus", "n_gpus", "gpu_count", "num_chips", "chip_count"),
    **{
        degree: (f"{degree}_size", f"{word}_parallel_size", f"{word}_parallel")
        for degree, word in _DEGREE_NAMES.items()
    },
}
_TOTALS = {"input_tokens": "total_input_tokens", "output_tokens": "total_output_tokens"}
_LABELS = ("source", "flag")

MEASUREMENT_HEADERS = KnownHeaders(
    [*SETTINGS, *METRICS, *_LABELS, *DEGREES, "chips", "completed", *_TOTALS.values()],
    text=(*NAMED, *_LABELS),
    aliases=_ALIASES,
)


def measurement_frame(table: Table) -> tuple[pd.DataFrame, list[str]]:
    """The table's settings, its metrics in base units, and the columns that went into them."""
    used = [name for name in (*SETTINGS, *METRICS, *_LABELS) if name in table.headers]
    frame = pd.DataFrame({name: _cells(table, name) for name in used}, range(table.rows))
    if "request_rate" in frame:  # clients write "inf" for a closed loop
        frame["request_rate"] = frame.request_rate.mask(frame.request_rate == np.inf)
    for length, total in _TOTALS.items():
        if length not in frame and {total, "completed"} <= table.headers.keys():
            frame[length] = _positive(table, total, "tokens") / _positive(table, "completed", "1")
            used += [total, "completed"]
    counts = [name for name in (*DEGREES, "chips") if name in table.headers]
    if counts and "shard" not in frame:
        frame["shard"] = _shards(table, counts)
        used += counts
    return frame, used


def _cells(table: Table, name: str) -> np.ndarray:
    if name in METRICS:
        return _positive(table, name, RESULTS[name].unit)
    cells, unit = table.columns[name], table.units.get(name, "")
    if not unit:
        return cells
    is_finite = [isinstance(cell, float) and np.isfinite(cell) for cell in cells]
    return np.where(is_finite, np.array([f"{cell} {unit}" for cell in cells], object), cells)


def _positive(table: Table, name: str, unit: str) -> np.ndarray:
    """A column of figures above 0, in `unit`, with NaN for an empty cell."""
    cells = table.columns[name]
    with at(f"{table.place(0)}: column {quoted(table.headers[name])}"):
        size = unit_size(table.units.get(name, ""), unit)
    values = np.asarray(pd.to_numeric(cells, errors="coerce"), float) * size
    for row in np.flatnonzero(pd.notna(cells) & ~((values > 0) & np.isfinite(values))).tolist():
        with at(f"{table.place(row)}: {name}"):
            values[row] = quantity(cells[row], unit)
            if values[row] <= 0:
                raise SweepError(f"{values[row]:g} cannot have been measured. Empty the cell.")
    return values


def _shards(table: Table, names: list[str]) -> list[str | None]:
    """Layouts from columns of degrees. A count of chips alone is taken as tensor parallel."""
    counts = pd.DataFrame({name: _positive(table, name, "1") for name in names})
    layouts: list[str | None] = []
    for row, given in enumerate(counts.to_dict("records")):
        degrees = {name: size for name, size in given.items() if not np.isnan(size)}
        chips = degrees.pop("chips", None)
        spanned = np.prod([degrees.get(name, 1) for name in ("tp", "pp", "dp")])
        if chips and "tp" not in degrees:
            degrees = {"tp": chips / spanned} | degrees
        elif chips and chips != spanned:
            raise SweepError(
                f"{table.place(row)}: the degrees span {spanned:g} chips, and the row has "
                f"{chips:g}. Give the figures of one replica, and its layout as shard."
            )
        layouts.append("-".join(f"{name}{size:g}" for name, size in degrees.items()) or None)
    return layouts
