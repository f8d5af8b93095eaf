"""Recognise the two kinds of stored result: a NetCDF-4 file, and a Zarr folder."""

from os import PathLike
from pathlib import Path

UNFINISHED = ".partial"
"""Ends the name of the journal beside an output that is not yet whole."""

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_ZARR_MARKERS = (".zgroup", "zarr.json")  # of formats 2 and 3


def is_store(path: str | PathLike[str]) -> bool:
    return is_netcdf(path) or zarr_marker(path) is not None


def is_netcdf(path: str | PathLike[str]) -> bool:
    file = Path(path).expanduser()
    try:
        if not file.is_file():  # Reading from a pipe would use up its start.
            return False
        with file.open("rb") as stream:
            return stream.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except (OSError, ValueError):
        return False


def zarr_marker(path: str | PathLike[str]) -> Path | None:
    """The file that makes a folder a Zarr store, if it has one."""
    markers = (Path(path).expanduser() / name for name in _ZARR_MARKERS)
    try:
        return next(filter(Path.is_file, markers), None)
    except OSError:
        return None
