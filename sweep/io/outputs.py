"""Check where an answer is to be written: its name says the format, and no other file is lost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from sweep.errors import SweepError, quoted
from sweep.io import files
from sweep.io.stores import is_netcdf, is_store, zarr_marker

SUFFIXES = {
    "NetCDF": (".nc", ".nc4", ".netcdf", ".cdf"),
    "Zarr": (".zarr",),
    "CSV": (".csv",),
    "JSON": (".json",),
    "HTML": (".html", ".htm"),
}
STORES = ("NetCDF", "Zarr")
POINT_FORMATS = (*STORES, "CSV", "JSON")

_CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05")


def output_path(out: object, formats: Sequence[str], source: object = None) -> Path:
    """`out` as a path at which one of `formats` can be written, from the grid `source`."""
    example = f"result{SUFFIXES[formats[0]][0]}"
    if not isinstance(out, str | PathLike) or not str(out).strip() or "\0" in str(out):
        raise SweepError(f"out: {quoted(out)} will not do. Name a file, such as {example}.")
    path = Path(out).expanduser()
    if isinstance(source, str | PathLike) and is_same_file(path, source) and not is_store(path):
        raise SweepError(f"{path}: this is the grid itself. Name another file, such as {example}.")
    with writing(path):
        obstacle = _obstacle(path, format_of(path, formats))
    if obstacle:
        raise SweepError(f"{path}: {obstacle}. Move it, or give another name, such as {example}.")
    return path


def format_of(path: Path, formats: Sequence[str]) -> str:
    """By the suffix. A name without one, such as "run" or "run-0.5", takes the first format."""
    suffix = path.suffix.lower()
    for format in formats:
        if suffix in SUFFIXES[format]:
            return format
    if not suffix[1:2].isalpha():
        return formats[0]
    choices = " or ".join(f"{SUFFIXES[format][0]} for {format}" for format in formats)
    raise SweepError(f"{path}: this is not written as {suffix}. End the name in {choices}.")


def is_same_file(one: str | PathLike[str], other: str | PathLike[str]) -> bool:
    try:
        return Path(one).expanduser().samefile(Path(other).expanduser())
    except (OSError, RuntimeError, ValueError):
        return False


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain any failure of the disk inside as one to write `path`."""
    try:
        yield
    except OSError as error:
        raise files.cannot_write(path, error) from None


def _obstacle(path: Path, format: str) -> str:
    """What stands at `path`, if writing `format` there must not replace it."""
    if not path.exists():
        return ""
    if format == "Zarr":
        replaceable = zarr_marker(path) or (path.is_dir() and not any(path.iterdir()))
        return "" if replaceable else "not a Zarr store, and would be lost"
    if not path.is_file():
        return "a folder, not a file" if path.is_dir() else "not a file"
    if format != "NetCDF":
        return "a result, which would be lost" if is_store(path) else ""
    with path.open("rb") as file:
        replaceable = file.read(4) in (b"", *_CLASSIC_NETCDF) or is_netcdf(path)
    return "" if replaceable else "not a NetCDF file, and would be lost"
