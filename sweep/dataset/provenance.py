"""What every dataset says of where it came from. `grid.recorded` reads it back."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.grid import recorded
from sweep.grid.grid import Grid, load_grid
from sweep.grid.values import Records
from sweep.version import __version__


def with_provenance(
    dataset: xr.Dataset, source: Grid | recorded.Document, title: str = ""
) -> xr.Dataset:
    """Record the grid, and tag each label with its record.

    An answer that comes from several grids gives a title, and what they share as a document.
    """
    attributes: dict[str, Any] = {
        "title": source.title if isinstance(source, Grid) else title,
        recorded.FORMAT_ATTRIBUTE: recorded.FORMAT,
        "sweep_version": __version__,
    }
    if isinstance(source, Grid):
        attributes["calibration"] = source.calibration.name
    document = source.document() if isinstance(source, Grid) else source
    attributes[recorded.GRID_ATTRIBUTE] = json.dumps(document)
    attributes[recorded.BASIS_ATTRIBUTE] = recorded.basis(document)
    tags = {
        name: _tags(dataset[setting].variable, setting, document)
        for name, setting in recorded.TAGS.items()
        if setting in dataset.coords
    }
    return dataset.assign_coords(tags).assign_attrs(attributes)


def _tags(labels: xr.Variable, setting: str, document: recorded.Document) -> xr.Variable:
    by_label = recorded.tags(document, recorded.SECTIONS[setting])
    codes, distinct = pd.factorize(labels.values.ravel(), use_na_sentinel=False)
    tags = np.array([by_label.get(label, "") for label in distinct], object)[codes]
    attributes = {"long_name": f"Identifies the record behind {setting}"}
    return xr.Variable(labels.dims, tags.reshape(labels.shape), attributes)


def without_tags(dataset: xr.Dataset) -> xr.Dataset:
    """For showing a dataset: the tags mean nothing to a reader."""
    return dataset.drop_vars(list(recorded.TAGS), errors="ignore")


def with_recorded_goals(dataset: xr.Dataset, goals: recorded.Document) -> xr.Dataset:
    document = recorded.stored_document(dataset.attrs) | {"goals": goals}
    return dataset.assign_attrs({recorded.GRID_ATTRIBUTE: json.dumps(document)})


def records_of(result: xr.Dataset) -> Records:
    document = recorded.recorded(result)
    return load_grid({kind: document.get(kind, {}) for kind in recorded.SECTIONS.values()}).records


def is_set(value: object) -> bool:
    """Whether an optional setting has a value at a point."""
    return value not in (None, "none", "") and not (isinstance(value, float) and math.isnan(value))
