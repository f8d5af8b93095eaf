"""Count a result's configurations by status, for each model and chip, a block at a time."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.results import NEED_A_RUN
from sweep.pareto.running_front import Block
from sweep.physics.records.flags import STATUSES

UNEXPLAINED = len(STATUSES)  # the code of a point with no figures, and no status to say why
COUNTED_BY = ("model", "hardware")


class StatusCounts:
    """`columns` are the variables that each block must hold."""

    def __init__(self, ds: xr.Dataset) -> None:
        # Without a stored status, a gap in any figure that needs a run shows what did not run.
        numeric = (name for name in ds.data_vars if ds[name].dtype.kind in "fiu")
        self._source = min(
            {"status", *NEED_A_RUN}.intersection(map(str, numeric)),
            key=("status", *NEED_A_RUN).index,
            default=None,
        )
        self.columns = {self._source: ds.variables[self._source]} if self._source else {}
        self._labels = {}
        for name in COUNTED_BY:
            if name in ds.variables:
                labels = ds.variables[name]
                codes, self._labels[name] = pd.factorize(
                    labels.values.ravel(), use_na_sentinel=False
                )
                self.columns[f"{name} code"] = xr.Variable(labels.dims, codes.reshape(labels.shape))
        self._shape = (*map(len, self._labels.values()), UNEXPLAINED + 1)
        self._counts = np.zeros(math.prod(self._shape), np.int64)

    def add(self, block: Block) -> np.ndarray:
        """Count a block, and return its status codes."""
        status = self._status(block)
        codes = [block.columns[f"{name} code"] for name in self._labels]
        keys = np.ravel(np.ravel_multi_index((*codes, status), self._shape))
        repeats = math.prod(block.shape) // keys.size
        self._counts += repeats * np.bincount(keys, minlength=self._counts.size)
        return status

    def table(self) -> pd.DataFrame:
        """A row for each model and chip, and a column for each status code."""
        labels = self._labels or {"dataset": ["all"]}
        index = pd.MultiIndex.from_product(list(labels.values()), names=list(labels))
        return pd.DataFrame(self._counts.reshape(-1, UNEXPLAINED + 1), index)

    def _status(self, block: Block) -> np.ndarray:
        if self._source is None:
            return np.zeros((), np.int8)
        values = block.columns[self._source]
        if self._source != "status":
            return np.isnan(values) * np.int8(UNEXPLAINED)
        return np.where((values >= 0) & (values < UNEXPLAINED), values, UNEXPLAINED).astype(np.int8)
