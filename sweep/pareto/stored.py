"""A dataset read in blocks or at a few points, so that a lazy file is never loaded whole."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from sweep.compute.tiling import Tiling
from sweep.dataset.labels import POINT
from sweep.dataset.traffic import without_details
from sweep.grid.settings import SETTINGS
from sweep.pareto.dominance import members
from sweep.pareto.running_front import Block

BLOCK_POINTS = 2**18


def aligned(
    variable: xr.Variable, dimensions: tuple[str, ...], region: tuple[slice, ...]
) -> np.ndarray:
    """The variable's part of a region, with an axis for every dimension."""
    part = variable.isel(dict(zip(dimensions, region, strict=True)), missing_dims="ignore")
    order = [variable.dims.index(name) for name in dimensions if name in variable.dims]
    return part.values.transpose(order).reshape([part.sizes.get(name, 1) for name in dimensions])


class Stored:
    """A dataset, with its dimensions in the order that flat indices and blocks follow."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = _plain(without_details(dataset))
        self.dimensions = _in_storage_order(self.dataset)
        self.shape = tuple(self.dataset.sizes[name] for name in self.dimensions)

    @property
    def names(self) -> list[str]:
        return [name for name in self.dataset.variables if isinstance(name, str)]

    def blocks(self, variables: Mapping[str, xr.Variable]) -> Iterator[Block]:
        """Some variables, a region of the dataset at a time."""
        if 0 in self.shape:
            return
        tiling = Tiling.of(self.shape, BLOCK_POINTS)
        for region in map(tiling.region, range(len(tiling))):
            columns = {name: aligned(v, self.dimensions, region) for name, v in variables.items()}
            yield Block(columns, region, self.shape)

    def points(self, places: np.ndarray) -> xr.Dataset:
        """Every variable at some flat indices. Fixed settings stay scalar coordinates."""
        source = self.dataset
        index = np.array(np.unravel_index(places, self.shape)).T
        picked = {
            name: xr.Variable(POINT, self._picked(variable, index), variable.attrs)
            if variable.dims or name in source.data_vars
            else xr.Variable((), variable.values, variable.attrs)
            for name, variable in source.variables.items()
        }
        order = [name for name in SETTINGS if name in source.coords]
        coordinates = {name: picked[name] for name in (*order, *source.coords)}
        return xr.Dataset({name: picked[name] for name in source}, coordinates, source.attrs)

    def values_at(self, variable: xr.Variable, places: np.ndarray) -> np.ndarray:
        return self._picked(variable, np.array(np.unravel_index(places, self.shape)).T)

    def _picked(self, variable: xr.Variable, index: np.ndarray) -> np.ndarray:
        """The values at some points, read as one small box for each block that they fall in.

        Asked for scattered points, a NetCDF file would read the product of their indices.
        """
        # Text of a fixed width would be cut when fronts are joined and saved again.
        values = np.empty(len(index), object if variable.dtype.kind in "UT" else variable.dtype)
        if not (len(index) and variable.dims):
            return values if variable.dims else np.repeat(variable.values, len(index))
        index = index[:, [self.dimensions.index(str(name)) for name in variable.dims]]
        for rows in members(index // Tiling.of(variable.shape, BLOCK_POINTS).block):
            low, high = index[rows].min(axis=0), index[rows].max(axis=0)
            box = variable[tuple(map(slice, low, high + 1))].values
            values[rows] = box[tuple((index[rows] - low).T)]
        return values


def _plain(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with at least one dimension, no MultiIndex, and labels on every dimension."""
    stacked = [
        name for name in dataset.dims if getattr(dataset.indexes.get(name), "nlevels", 1) > 1
    ]
    dataset = dataset.reset_index(stacked) if stacked else dataset
    if POINT in dataset.variables and POINT not in dataset.dims:
        dataset = dataset.drop_vars(POINT)
    labelled = {name for labels in dataset.coords.values() for name in labels.dims}
    bare = [name for name in dataset.dims if name not in labelled and name != POINT]
    dataset = dataset.assign_coords({name: np.arange(dataset.sizes[name]) for name in bare})
    return dataset if dataset.dims else dataset.expand_dims(POINT)


def _in_storage_order(dataset: xr.Dataset) -> tuple[str, ...]:
    if set(dataset.dims) <= set(SETTINGS):
        return tuple(name for name in SETTINGS if name in dataset.dims)
    largest = max(dataset.variables.values(), key=lambda variable: variable.size, default=None)
    return tuple(map(str, dict.fromkeys((*getattr(largest, "dims", ()), *dataset.dims))))
