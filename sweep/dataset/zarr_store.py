"""Zarr stores of format 2, which every Zarr reader opens. They need the extra `cluster`."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from sweep.errors import extra_module
from sweep.io.outputs import writing


def require_zarr() -> None:
    extra_module("zarr", "cluster", "a Zarr store needs")


def write_whole(dataset: xr.Dataset, path: Path) -> None:
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with writing(path):
            save(dataset, scratch, {})
            put_in_place(scratch, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def save(dataset: xr.Dataset, folder: Path, arrays: Mapping[str, Mapping[str, Any]]) -> None:
    """Write `dataset`, and describe further `arrays`, whose chunks are in `folder` already."""
    require_zarr()
    import zarr

    from sweep.io.zarr_reader import COMPLETE, CONSOLIDATED

    plain = dataset.drop_encoding()
    for name, variable in dataset.variables.items():
        if variable.dtype.kind in "UT":  # A fixed width would cut longer labels in a later join.
            plain[name] = variable.to_base_variable().astype(object)
    # In memory first, so that a full disk cannot leave zarr's threads writing behind us.
    contents: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(contents)
    plain.to_zarr(store, zarr_format=2, consolidated=False, write_empty_chunks=True)  # type: ignore[call-overload]
    for name, options in arrays.items():
        zarr.create_array(store, name=name, zarr_format=2, **options)
    zarr.consolidate_metadata(store, zarr_format=2)
    data = {key: buffer.to_bytes() for key, buffer in contents.items()}
    data[CONSOLIDATED] = json.dumps(json.loads(data[CONSOLIDATED]) | {COMPLETE: True}).encode()
    for key, value in data.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        _write_durably(folder / key, value)


def _write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def put_in_place(folder: Path, target: Path) -> None:
    """No rename replaces a folder, so the earlier store steps aside until the new one is there."""
    earlier = target.parent / f".{target.name}.replaced"
    if target.exists():
        shutil.rmtree(earlier, ignore_errors=True)
        target.rename(earlier)
    folder.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)
