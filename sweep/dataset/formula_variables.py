"""Formulas over a dataset that was computed without them. They are computed as they are read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from sweep.dataset.derived import check_input, described
from sweep.dataset.labels import attributes_of, derived_entry
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at
from sweep.grid.formulas import Formula, compute, name_taken, needed_for, plain_inputs
from sweep.grid.goals import Goals
from sweep.grid.settings import SETTINGS, folded_key
from sweep.physics.arrays import on_numpy


def with_formulas(
    dataset: xr.Dataset, goals: Goals, derived: Mapping[str, Formula] | None = None
) -> xr.Dataset:
    """`dataset` with a variable for each of `derived`, and for each formula among the goals.

    A variable that the same expression gave before is kept as it is.
    """
    held = {str(name): variable for name, variable in dataset.variables.items()}
    formulas = dict(derived or {})
    formulas |= goals.formulas([*held, *formulas])
    for name, formula in list(formulas.items()):
        if formula.text and name in held and held[name].attrs.get("long_name") == formula.text:
            del formulas[name]
        elif name in (*RESULTS, *SETTINGS) or (name in held and formula.function is None):
            raise name_taken(name, formula.place)
    if not formulas:
        return dataset

    by_key = {folded_key(name): variable for name, variable in held.items()} | held
    inputs: dict[str, xr.Variable] = {}
    for formula in formulas.values():
        with at(formula.place):
            inputs |= {n: _number(n, by_key) for n in formula.inputs if n not in formulas}
    units = {name: str(variable.attrs.get("units", "")) for name, variable in inputs.items()}
    earlier = (derived_entry(name, variable.attrs) for name, variable in inputs.items())
    entries = described(needed_for(formulas, formulas), units, filter(None, earlier))
    variables = {}
    for name in formulas:
        array = _FormulaArray(needed_for([name], formulas), inputs)
        lazy = indexing.LazilyIndexedArray(array)
        variables[name] = xr.Variable(array.dimensions, lazy, attributes_of(entries[name]))
    return dataset.assign(variables)


def _number(name: str, held: Mapping[str, xr.Variable]) -> xr.Variable:
    variable = held.get(name)
    numeric = variable is not None and variable.dtype.kind in "biuf"
    if name in SETTINGS and SETTINGS[name].numeric:
        # A label such as "2x" or "none" stands for a number that only the model knows.
        if variable is None or not numeric or variable.isnull().any():
            raise SweepError(
                f"the dataset does not hold {name} as plain numbers. "
                "Put the formula under [derived] or [goals], and run the grid again."
            )
    elif variable is None and name in RESULTS and not (RESULTS[name].needs or RESULTS[name].flags):
        raise SweepError(f"{name} is not among these results. Add it to variables, and run again.")
    if variable is None:
        check_input(name, held)
    elif numeric and "flag_meanings" not in variable.attrs:
        return variable
    raise SweepError(f"{name} holds names, not numbers. Leave it out of the formula.")


class _FormulaArray(BackendArray):
    """The last of some formulas. A file may be larger than memory, so only parts are computed."""

    def __init__(self, formulas: tuple[Formula, ...], held: Mapping[str, xr.Variable]) -> None:
        self.formulas = formulas
        self.inputs = {name: held[name].to_base_variable() for name in plain_inputs(formulas)}
        widest_first = sorted(self.inputs.values(), key=lambda variable: -variable.ndim)
        sizes = {name: size for one in widest_first for name, size in one.sizes.items()}
        self.dimensions, self.shape = tuple(sizes), tuple(sizes.values())
        precise = all(one.dtype != np.float32 for one in self.inputs.values())
        self.dtype = np.dtype(np.float64 if precise else np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._part)

    def _part(self, key: tuple[Any, ...]) -> np.ndarray:
        region = dict(zip(self.dimensions, key, strict=True))
        kept = [name for name, part in region.items() if isinstance(part, slice)]
        values = {
            name: one.isel(region, missing_dims="ignore").set_dims(kept).values.astype(float)
            for name, one in self.inputs.items()
        }
        with on_numpy():
            return np.asarray(compute(self.formulas, values)[self.formulas[-1].name], self.dtype)
