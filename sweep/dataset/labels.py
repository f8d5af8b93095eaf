"""Coordinates and attributes: what turns arrays of results into a dataset that explains itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.derived import DerivedResult, derived_results
from sweep.dataset.provenance import with_provenance
from sweep.dataset.results import NEED_A_RUN, RESULTS, Result
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import LENGTHS, supplied_value

POINT = "point"
SUPPLIED_ATTRIBUTE = "supplied_by"


def result_attributes(name: str, grid: Grid | None = None) -> dict[str, Any]:
    """Of a result, or of one that `grid` derives."""
    return attributes_of(
        RESULTS[name] if name in RESULTS or not grid else derived_results(grid)[name]
    )


def attributes_of(result: Result) -> dict[str, Any]:
    attributes: dict[str, Any] = {"long_name": result.help}
    if result.flags:
        attributes["flag_values"] = np.arange(len(result.flags), dtype=result.dtype)
        attributes["flag_meanings"] = " ".join(result.flags)
    elif result.unit:
        attributes["units"] = result.unit
    if isinstance(result, DerivedResult):
        attributes |= {"better": result.better, "derived_from": " ".join(result.inputs)}
    return attributes


def derived_entry(name: str, attributes: Mapping[Any, Any]) -> DerivedResult | None:
    """The inverse of `attributes_of` for a derived result; None for any other variable."""
    if "derived_from" not in attributes:
        return None
    inputs = tuple(str(attributes["derived_from"]).split())
    return DerivedResult(
        name,
        str(attributes.get("units", "")),
        better="more" if attributes.get("better") == "more" else "less",
        needs_a_run=not set(inputs).isdisjoint(NEED_A_RUN),
        help=str(attributes.get("long_name", "")),
        inputs=inputs,
    )


def label_array(name: str, labels: Sequence[str | float]) -> np.ndarray:
    """Numbers where every label is one, with NaN for "none"; else text of no fixed width."""
    setting = SETTINGS[name]
    if not setting.numeric or any(isinstance(label, str) and label != "none" for label in labels):
        return np.array(
            [text if isinstance(text, str) else f"{text:.12g}" for text in labels], object
        )
    numbers = np.array([np.nan if label == "none" else label for label in labels], float)
    counted = setting.whole or setting.unit == "tokens"
    return numbers.astype(np.int64) if counted and np.all(numbers % 1 == 0) else numbers


def coordinate(name: str, dimensions: tuple[str, ...], labels: np.ndarray) -> xr.Variable:
    attributes = {"long_name": SETTINGS[name].help}
    if labels.dtype != object:
        attributes["units"] = SETTINGS[name].unit
    return xr.Variable(dimensions, labels if dimensions else labels.reshape(()), attributes)


def grid_coordinates(grid: Grid) -> dict[str, xr.Variable]:
    """Axes as dimensions, and fixed settings as scalars."""
    coordinates = {
        name: coordinate(name, (name,) if axis.is_dimension else (), label_array(name, axis.labels))
        for name, axis in grid.axes.items()
    }
    return _with_supplied_lengths(coordinates, grid, slice(None))


def _with_supplied_lengths(
    coordinates: dict[str, xr.Variable], grid: Grid, codes: np.ndarray | slice
) -> dict[str, xr.Variable]:
    """Every result has its lengths. `codes` pick each point's workload among the grid's."""
    if "workload" not in coordinates:
        return coordinates
    workloads, along = grid.axes["workload"].values, coordinates["workload"].dims
    for name in set(LENGTHS) - grid.intervals.keys():
        lengths = np.array([supplied_value(name, workload) for workload in workloads])[codes]
        supplied = coordinate(name, tuple(map(str, along)), lengths)
        if name not in coordinates:
            supplied.attrs[SUPPLIED_ATTRIBUTE] = "workload"
            coordinates[name] = supplied
        elif (blank := coordinates[name].isnull()).any():
            coordinates[name] = coordinates[name].where(~blank, supplied)
    return {name: coordinates[name] for name in SETTINGS if name in coordinates}


def held_settings(result: xr.Dataset, overrides: Mapping[str, Any]) -> list[str]:
    """The settings among a result's variables, less the lengths of a workload that is replaced."""
    held = [name for name in SETTINGS if name in result.variables]
    if overrides.get("workload") is None:
        return held
    return [name for name in held if SUPPLIED_ATTRIBUTE not in result[name].attrs]


def grid_dataset(
    grid: Grid, arrays: Mapping[str, np.ndarray], dimensions: Mapping[str, tuple[str, ...]]
) -> xr.Dataset:
    variables = {
        name: xr.Variable(dimensions[name], array, result_attributes(name, grid))
        for name, array in arrays.items()
    }
    return with_provenance(xr.Dataset(variables, grid_coordinates(grid)), grid)


def point_dataset(rows: Rows, arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    """One result for each row, along `point`, with the settings that reproduce it."""
    coordinates = {}
    for name, axis in rows.grid.axes.items():
        labels = label_array(name, axis.labels)
        if name in rows.codes:
            coordinates[name] = coordinate(name, (POINT,), labels[rows.codes[name]])
        else:
            coordinates[name] = coordinate(name, (), labels)
    workloads = rows.codes.get("workload", slice(None))
    coordinates = _with_supplied_lengths(coordinates, rows.grid, workloads)
    variables = {
        name: xr.Variable(POINT, array, result_attributes(name, rows.grid))
        for name, array in arrays.items()
    }
    # A column of numbers is in the coordinates already, and may be as long as the table.
    listed = {name for name in rows.codes if SETTINGS[name].numeric}
    axes = {name: axis for name, axis in rows.grid.axes.items() if name not in listed}
    return with_provenance(xr.Dataset(variables, coordinates), replace(rows.grid, axes=axes))
