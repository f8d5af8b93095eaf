"""Datasets as NetCDF-4 files.

Labels are arrays of UTF-8 characters, not NetCDF-4 strings. Xarray reads those at a fixed width,
and cuts longer labels when files are joined and saved again. They can also crash a process that
opens a file twice (https://github.com/HDFGroup/hdf5/issues/5359).
"""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr

from sweep.io import files


def write_whole(dataset: xr.Dataset, path: Path) -> None:
    memory = in_memory(dataset)
    with files.replacing(Path(os.path.realpath(path)) if path.is_symlink() else path) as scratch:
        scratch.write_bytes(memory.getbuffer())


def in_memory(dataset: xr.Dataset) -> io.BytesIO:
    """The whole file. HDF5 never meets a disk, since it cannot close a file on a full one."""
    plain = dataset.drop_encoding()
    for name, variable in dataset.variables.items():
        is_text = variable.dtype.kind in "OUT"
        if is_text:
            text = np.array(variable.values.tolist(), str).reshape(variable.shape)
            plain[name] = xr.Variable(variable.dims, text, variable.attrs, {"dtype": "S1"})
        elif name in dataset.dims:
            plain[name].encoding["_FillValue"] = None  # An axis has no missing values.
        if variable.size and (variable.ndim or is_text):
            # Deflate carries a checksum, so that damage cannot pass for values.
            plain[name].encoding |= {"zlib": True, "complevel": 1}
    memory = io.BytesIO()
    plain.to_netcdf(memory, engine="h5netcdf")
    memory.seek(0)
    with h5netcdf.File(memory, "a") as file:
        for holder in (file, *file.variables.values()):
            holder.attrs.update(classic(holder.attrs))
    return memory


def classic(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Plain text as characters, which older tools read, and not as NetCDF-4 strings."""
    return {
        name: np.bytes_(value) if isinstance(value, str) and value and value.isascii() else value
        for name, value in attributes.items()
    }
