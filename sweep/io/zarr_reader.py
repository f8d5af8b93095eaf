"""Read a Zarr store. This module needs the extra `cluster`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import LocalStore

CONSOLIDATED = ".zmetadata"
COMPLETE = "has_every_chunk"
"""Our own key in the consolidated metadata. Other writers leave out the chunks that are empty."""


class _CompleteStore(LocalStore):
    """Zarr would read a chunk that is missing, as after a broken copy, as zeros."""

    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        found = await super().get(key, *arguments, **options)
        if found is None and key[-1].isdigit():
            raise FileNotFoundError(f"its chunk {key} is missing")
        return found


def open_zarr(path: Path) -> xr.Dataset:
    listing = path / CONSOLIDATED
    consolidated = listing.exists()
    complete = consolidated and json.loads(listing.read_bytes()).get(COMPLETE)
    store = (_CompleteStore if complete else LocalStore)(path, read_only=True)
    dataset = xr.open_dataset(store, engine="zarr", cache=False, consolidated=consolidated)  # type: ignore[arg-type]
    # JSON has lists where NetCDF has arrays.
    for attributes in (dataset.attrs, *(one.attrs for one in dataset.variables.values())):
        attributes |= {k: np.array(v) for k, v in attributes.items() if isinstance(v, list)}
    return dataset
