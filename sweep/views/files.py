"""Save a list of points in the format that the file's name asks for."""

from pathlib import Path

import xarray as xr

from sweep.dataset.stores import write_dataset
from sweep.dataset.traffic import as_rows
from sweep.io import files
from sweep.io.outputs import POINT_FORMATS, STORES, format_of, output_path
from sweep.views.terminal.points import PointTable


def save_points(points: xr.Dataset, out: Path) -> None:
    path = output_path(out, POINT_FORMATS)
    format = format_of(path, POINT_FORMATS)
    if format in STORES:
        write_dataset(points, path)
    else:
        files.write_text(path, PointTable(as_rows(points)).as_records(format.lower()) + "\n")
