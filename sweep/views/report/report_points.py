"""One pass over a result, in bounded memory: the points worth holding, and a count of failures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.results import NEED_A_RUN
from sweep.grid.goals import Goals
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.quantities import encoded
from sweep.pareto.running_front import Block
from sweep.pareto.stored import Stored
from sweep.physics.records.flags import STATUSES
from sweep.views.report.sieve import Sieve

UNEXPLAINED = len(STATUSES)  # the code of a point with no figures, and no status to say why
COUNTED_BY = ("model", "hardware")


@dataclass(frozen=True)
class Survey:
    places: np.ndarray  # flat indices of the points to hold
    complete: bool  # they are all the points that run
    thinning: float  # the relative width within which one point stands for all; 0 if exact
    counts: pd.DataFrame  # a row for each model and chip; a column for each status code


def criteria_for(ds: xr.Dataset, goals: Goals) -> tuple[Criteria, dict[str, xr.Variable]]:
    """The checked goals, and the figures that they name, as numbers."""
    pairs = {name: encoded(name, ds.variables[name]) for name in goals.names}
    criteria = check_goals(goals, {name: quantity for name, (quantity, _) in pairs.items()})
    return criteria, {name: numbers for name, (_, numbers) in pairs.items()}


def survey(stored: Stored, wanted: Iterable[Goals], room: int) -> Survey:
    """Every point that runs if there is `room` for them, else the `wanted` fronts."""
    sieves = [Sieve(*criteria_for(stored.dataset, goals)) for goals in wanted]
    tally = _Tally(stored.dataset)
    columns = {name: v for sieve in sieves for name, v in sieve.columns.items()} | tally.columns
    running = [np.zeros(0, np.int64)]
    for read in stored.blocks(columns):
        block = replace(read, columns={**read.columns, "status": tally.status(read)})
        if sum(map(len, running)) <= room:
            runs = np.broadcast_to(block.columns["status"] == 0, block.shape)
            running.append(block.places(np.nonzero(runs)))
        tally.add(block)
        for sieve in sieves:
            sieve.add(block)
    if sum(map(len, running)) <= room:
        return Survey(np.sort(np.concatenate(running)), True, 0.0, tally.table())
    if not sieves:
        return Survey(np.concatenate(running)[:room], False, 0.0, tally.table())
    places = _fitted(sieves, room)
    return Survey(places, False, max(sieve.thinning for sieve in sieves), tally.table())


def _fitted(sieves: list[Sieve], room: int) -> np.ndarray:
    """Each front gets an equal share of the room that the smaller ones leave."""
    places = np.zeros(0, np.int64)
    by_size = sorted(sieves, key=lambda sieve: sieve.front().size)
    for done, sieve in enumerate(by_size):
        share = (room - len(places)) // (len(sieves) - done)
        places = np.union1d(places, sieve.front(share).places)
    return places


class _Tally:
    def __init__(self, ds: xr.Dataset) -> None:
        witnesses = (
            name for name in ("status", *NEED_A_RUN) if name in ds and ds[name].dtype.kind in "fiu"
        )
        self.witness = next(witnesses, None)
        self.columns = {self.witness: ds.variables[self.witness]} if self.witness else {}
        self.labels = {}
        for name in COUNTED_BY:
            if name in ds.variables:
                variable = ds.variables[name]
                codes, self.labels[name] = pd.factorize(
                    variable.values.ravel(), use_na_sentinel=False
                )
                self.columns[f"{name} code"] = xr.Variable(
                    variable.dims, codes.reshape(variable.shape)
                )
        self.shape = (*map(len, self.labels.values()), UNEXPLAINED + 1)
        self.counts = np.zeros(math.prod(self.shape), np.int64)

    def status(self, block: Block) -> np.ndarray:
        if self.witness is None:
            return np.zeros((), np.int8)
        values = block.columns[self.witness]
        if self.witness != "status":
            return np.isnan(values) * np.int8(UNEXPLAINED)
        return np.where((values >= 0) & (values < UNEXPLAINED), values, UNEXPLAINED).astype(np.int8)

    def add(self, block: Block) -> None:
        codes = [block.columns[f"{name} code"] for name in self.labels]
        keys = np.ravel(np.ravel_multi_index((*codes, block.columns["status"]), self.shape))
        repeats = math.prod(block.shape) // keys.size
        self.counts += repeats * np.bincount(keys, minlength=self.counts.size)

    def table(self) -> pd.DataFrame:
        labels = self.labels or {"dataset": ["all"]}
        index = pd.MultiIndex.from_product(list(labels.values()), names=list(labels))
        return pd.DataFrame(self.counts.reshape(-1, UNEXPLAINED + 1), index)
