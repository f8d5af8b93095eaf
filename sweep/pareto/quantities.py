"""What a goal can name: a number, a flag or a label, each held as an array of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.catalog.shapes import SHAPE_SETTINGS
from sweep.dataset.derived import check_input, derived_results, grid_formulas
from sweep.dataset.labels import attributes_of, derived_entry, grid_coordinates, result_attributes
from sweep.dataset.results import A_CHANGED_SHAPE, RESULTS
from sweep.errors import at
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.grid.units import multiple
from sweep.physics.records.flags import STATUSES

MULTIPLE = "x"


@dataclass(frozen=True)
class Quantity:
    """How to read the numbers that stand for one variable."""

    name: str
    unit: str = "1"  # `MULTIPLE` for an axis such as "0.5x", "1x"
    codes: Mapping[str, float] = field(default_factory=dict)  # of a flag's or a label's words
    inputs: tuple[str, ...] = ()  # of a derived result: what it was computed from

    def shown(self, value: float) -> str:
        """The word for a code, or the number with its unit."""
        if self.codes:
            return next((word for word, code in self.codes.items() if code == value), "unknown")
        unit = {"1": "", "": "", MULTIPLE: MULTIPLE}.get(self.unit, f" {self.unit}")
        return f"{value:.6g}{unit}"


def encoded(name: str, variable: xr.Variable) -> tuple[Quantity, xr.Variable]:
    """The variable as numbers, and how to read them. A numeric variable is not loaded."""
    if name == "status" and variable.dtype.kind in "OUT":
        # A status read back from a table is text. An unknown word becomes -1, which is not `ok`.
        codes = pd.Index(STATUSES).get_indexer(variable.values.ravel())
        variable = xr.Variable(variable.dims, codes.reshape(variable.shape))
    if variable.dtype.kind == "b":
        return Quantity(name, codes={"false": 0, "true": 1}), variable
    if variable.dtype.kind in "iuf":
        return _numeric(name, variable.attrs), variable
    codes, found = pd.factorize(variable.values.ravel(), use_na_sentinel=False)
    labels = [one.decode() if isinstance(one, bytes) else str(one) for one in found]
    factors = [multiple(label) for label in labels]
    if labels and None not in factors:
        quantity, codes = Quantity(name, MULTIPLE), np.array(factors)[codes]
    else:
        quantity = Quantity(name, codes={label: code for code, label in enumerate(labels)})
    return quantity, xr.Variable(variable.dims, codes.reshape(variable.shape))


def _numeric(name: str, attributes: Mapping[str, Any]) -> Quantity:
    attributes = {**(result_attributes(name) if name in RESULTS else {}), **attributes}
    words = str(attributes.get("flag_meanings", "")).split()
    values = np.ravel(attributes.get("flag_values", np.arange(len(words)))).tolist()
    usual = SETTINGS[name].unit if name in SETTINGS else "1"
    codes = dict(zip(words, values, strict=False))
    derived = derived_entry(name, attributes)
    unit = str(attributes.get("units", usual))
    return Quantity(name, unit, codes, derived.inputs if derived else ())


def grid_quantities(grid: Grid) -> dict[str, Quantity]:
    """Every setting of the grid, its intervals too, and every result that it gives or derives."""
    settings = {name: encoded(name, labels)[0] for name, labels in grid_coordinates(grid).items()}
    for name, interval in grid.intervals.items():
        settings[name] = Quantity(name, MULTIPLE if interval.relative else SETTINGS[name].unit)
    used = {"", *grid.intervals} | {
        name for name, axis in grid.axes.items() if any(v is not None for v in axis.values)
    }
    if not used.isdisjoint(SHAPE_SETTINGS):
        used.add(A_CHANGED_SHAPE)
    found = settings | {name: _numeric(name, {}) for name in RESULTS if RESULTS[name].needs in used}
    entries = derived_results(grid)
    for formula in grid_formulas(grid):
        if all(name in found or name in SETTINGS for name in formula.inputs):
            found[formula.name] = _numeric(formula.name, attributes_of(entries[formula.name]))
        elif formula.name in (*grid.derived, *(one.name for one in grid.goals.functions)):
            with at(formula.place):
                check_input(next(n for n in formula.inputs if n not in (*found, *SETTINGS)), found)
    return found
