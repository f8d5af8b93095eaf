"""From a log's column of times, in any usual format, to seconds since its first request."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.errors import SweepError, quoted, warn
from sweep.io.tables import Table

MAX_YEARS = 2

_DAY = 86_400.0
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": _DAY}
# A time since 1970 shows its unit by its size.
_EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e9, "s"))
_SPREADSHEET_DAYS = (40_000, 55_000)  # 2009 to 2050
_HAS_DATE = r"\d{4}[-/.]\d|\d[-/. ]\d+[-/. ]\d\d|[A-Za-z]{3}.*\d{4}|^\d{8}T"
_WEB_SERVER_TIME = "%d/%b/%Y:%H:%M:%S %z"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"


@dataclass(frozen=True)
class Times:
    """One part of a log's column: numbers as written, or microseconds since 1970."""

    readings: dict[str, np.ndarray]  # "day" and "month" first where a date may be either
    unit: str  # empty if nothing says
    are_dates: bool
    places: tuple[str, str]  # of the earliest and of the latest


def read_times(table: Table) -> Times:
    cells, unit = _cells(table), table.units.get("arrival", "")
    first = str(cells.iloc[int(cells.notna().argmax())])
    are_dates = cells.dtype.kind == "M" or (
        cells.dtype.kind == "O" and bool(re.search(_HAS_DATE, first))
    )
    if are_dates:
        readings, unit = _dates(cells, first), "us"
    elif unit not in ("", *_SECONDS):
        raise SweepError(
            f"{table.place(0)}: {quoted(unit)} is not a unit of time. Use {', '.join(_SECONDS)}."
        )
    else:
        unit = unit or ("" if cells.dtype.kind == "f" else "s")
        readings = {"": _numbers(cells, _SECONDS[unit or "s"])}
    best = max(readings.values(), key=lambda times: np.isfinite(times).sum())
    if not (readable := np.isfinite(best)).all():
        row = int(readable.argmin())
        shown = "empty" if cells.isna().iloc[row] else quoted(str(cells.iloc[row]))
        raise SweepError(
            f"{table.place(row)}: the arrival is {shown}. Give every row seconds, or every row "
            "a date and time such as 2026-03-01 09:30:00."
        )
    valid = {order: times for order, times in readings.items() if np.isfinite(times).all()}
    ends = table.place(int(best.argmin())), table.place(int(best.argmax()))
    return Times(valid, unit, are_dates, ends)


def _cells(table: Table) -> pd.Series:
    """The arrivals, joined to the dates where those have a column of their own."""
    cells = pd.Series(table.columns.get("arrival", table.columns.get("date")))
    if {"arrival", "date"} <= table.headers.keys() and re.match(r"\s*\d\d?:", str(cells.iloc[0])):
        days = pd.Series(table.columns["date"]).astype("string").str.removesuffix(" 00:00:00")
        return days + " " + cells.astype("string")
    return cells


def _numbers(cells: pd.Series, seconds_each: float) -> np.ndarray:
    """Text such as `90 s` or `00:01:30` is converted to the unit of the numbers."""
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy() / seconds_each
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    if (unread := np.isnan(numbers) & cells.notna().to_numpy()).any():
        text = cells[unread].astype("string").str.replace(r"^(\d\d?:\d\d)$", r"\1:00", regex=True)
        spans = pd.to_timedelta(text.str.replace(",", "."), errors="coerce")
        numbers[unread] = spans.dt.total_seconds() / seconds_each
    return numbers


def _dates(cells: pd.Series, first: str) -> dict[str, np.ndarray]:
    if cells.dtype.kind == "M":
        return {"": _microseconds(cells)}
    text = cells.astype("string[pyarrow]")
    with suppress(ValueError):  # Arrow is much quicker, but takes only plain ISO 8601
        return {"": _microseconds(text.astype("timestamp[ns][pyarrow]").astype("datetime64[ns]"))}
    text = text.str.strip().str.removesuffix(" UTC")
    if not re.match(_YEAR_LAST, first.strip()):
        return {"": _parsed(text)}
    century = "20" if re.match(r"\s*\d+\D\d+\D\d\d\b", first) else ""
    orders = {"day": rf"{century}\3-\2-\1", "month": rf"{century}\3-\1-\2"}
    if re.match(r"\s*\d+\.", first):
        del orders["month"]
    real_month = r"\d{4}-(?:0?[1-9]|1[0-2])-"
    as_iso = {key: text.str.replace(_YEAR_LAST, form, regex=True) for key, form in orders.items()}
    return {key: _parsed(iso.where(iso.str.match(real_month))) for key, iso in as_iso.items()}


def _parsed(text: pd.Series) -> np.ndarray:
    """Known formats first, then that of the first row left, then row by row, which is slow."""
    times = np.full(len(text), np.nan)
    unread = text.str.contains(_HAS_DATE).to_numpy(bool, na_value=False)
    for layout in ("ISO8601", _WEB_SERVER_TIME, None, "mixed"):
        left = text[unread].str.replace(",", ".") if layout == "ISO8601" else text[unread]
        with warnings.catch_warnings(action="ignore"):  # of formats that it could not infer
            dates = pd.to_datetime(left, format=layout, utc=True, errors="coerce", cache=False)
        times[unread] = _microseconds(dates.dt.tz_localize(None))
        if not (unread := unread & np.isnan(times)).any():
            break
    return times


def _microseconds(dates: pd.Series) -> np.ndarray:
    """Exact in a float until the year 2255."""
    return np.where(dates.isna(), np.nan, dates.to_numpy("datetime64[us]").astype(float))


def seconds_from_start(
    parts: list[Times], *, as_mooncake: bool, has_hashes: bool
) -> tuple[np.ndarray, str]:
    """All the parts' arrivals, and the unit in which they were written."""
    if len({part.are_dates for part in parts}) > 1:
        odd = next(part for part in parts if part.are_dates != parts[0].are_dates)
        raise SweepError(f"{odd.places[0]}: dates and plain numbers are mixed. Use one of the two.")
    readings = _one_reading(parts)
    low = int(np.argmin([reading.min() for reading in readings]))
    high = int(np.argmax([reading.max() for reading in readings]))
    times, place = np.concatenate(readings), parts[low].places[0]
    start, end = times.min(), times.max()
    unit = parts[0].unit or _unit_of(times, place, as_mooncake, has_hashes)
    times -= start
    times /= 1 / _SECONDS[unit]
    if times.max() > MAX_YEARS * 366 * _DAY:
        raise SweepError(
            f"{place}: more than the limit of {MAX_YEARS} years before {parts[high].places[1]}. "
            "Mend one of the two times, or give their unit in the header, as in arrival_ms."
        )
    if end > 1e9 and unit == "s":
        times = times.round(6)  # a float has no finer digits that far from 0
    return times, "dates" if parts[0].are_dates else unit


def _one_reading(parts: list[Times]) -> list[np.ndarray]:
    """Dates such as 03/04/2026 are read the one way that suits every row, if it matters which."""
    if all("" in part.readings for part in parts):
        return [part.readings[""] for part in parts]
    choices = [
        [part.readings[order if order in part.readings else ""] for part in parts]
        for order in ("day", "month")
        if all(part.readings.keys() & {order, ""} for part in parts)
    ]
    if not choices or np.ptp(np.concatenate(choices[0]) - np.concatenate(choices[-1])):
        raise SweepError(
            f"{parts[0].places[0]}: the dates could have the day or the month first. "
            "Write them year first, as in 2026-03-04."
        )
    return choices[0]


def _unit_of(times: np.ndarray, place: str, as_mooncake: bool, has_hashes: bool) -> str:
    """Of plain numbers under a header that gives none."""
    start, end = times.min(), times.max()
    if by_size := [unit for least, unit in _EPOCH_UNITS if start >= least]:
        return by_size[0]
    are_whole = not (times % 1).any()
    if as_mooncake and are_whole:
        if not has_hashes:
            warn(
                f"{place}: timestamp is read as milliseconds, as in Mooncake's logs, whose columns "
                "these are. To say which it is, name it timestamp_ms or timestamp_s."
            )
        return "ms"
    if _SPREADSHEET_DAYS[0] < start < end < min(start + 32, _SPREADSHEET_DAYS[1]) and not are_whole:
        raise SweepError(
            f"{place}: {start:g} could be seconds or a spreadsheet's date. "
            "Name the column arrival (s) or arrival (days)."
        )
    return "s"
