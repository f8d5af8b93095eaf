"""Where a grid comes from: a dict, a TOML file, or a result file that recorded its own."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from sweep.errors import SweepError, quoted
from sweep.grid.recorded import GRID_ATTRIBUTE, repeatable
from sweep.io import files
from sweep.io.stores import is_store

GridSource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | None

_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{files.MAX_NESTING + 1}}}", re.MULTILINE)
_TYPOGRAPHY = str.maketrans(
    {"“": '"', "”": '"', "„": '"', "\u2018": "'", "\u2019": "'", "\xa0": " "}
)


@dataclass(frozen=True)
class Source:
    document: Mapping[str, Any]
    name: str = ""
    folder: Path = field(default_factory=Path)
    text: str = ""

    def place(self, key: str, table: str = "") -> str:
        """The file, the line and the key, as far as they are known."""
        lines = self.text.split("\n") if self.text else []
        start = _line_of(lines, rf"\s*\[[^=]*{re.escape(table)}", 0) if table else None
        line = _line_of(lines, rf"""\s*["']?{re.escape(key)}["']?\s*[=.]""", start or 0)
        if line is None:
            line = _line_of(lines, rf"\s*\[[^=]*{re.escape(key)}", 0)
        where = self.name if line is None else f"{self.name}, line {line + 1}"
        return f"{where}: {key}" if where else key


def _line_of(lines: list[str], pattern: str, start: int) -> int | None:
    matching = (at for at in range(start, len(lines)) if re.match(f"(?i){pattern}", lines[at]))
    return next(matching, None)


def shipped_grids() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package; a checkout, beside it.
    folder = package / "grids" if (package / "grids").is_dir() else package.parent / "grids"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_source(grid: GridSource | Source) -> Source:
    if isinstance(grid, Source):
        return grid
    if grid is None:
        return Source({})
    if hasattr(grid, "attrs"):  # first, since a Dataset is a Mapping too
        return Source(_grid_of(grid, "the dataset"))
    if isinstance(grid, Mapping):
        return Source(grid)
    if not isinstance(grid, str | PathLike):
        raise SweepError(f"grid: {quoted(grid)} will not do. Give a path or a dict.")
    path = Path(grid).expanduser()
    if is_store(path):
        from sweep.io.lazy_store import open_store  # imports xarray, which is slow

        with open_store(path) as result:
            return Source(_grid_of(result, str(path)), str(path), path.parent)
    if path.stem in shipped_grids() and not path.exists():
        raise SweepError(f"{path}: no such file. `sweep init {path.stem}` writes that grid here.")
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES:
        raise SweepError(
            f"{path}: a grid is TOML, and this is a table. Give a request log as workload={path}, "
            "or rows of settings to `sweep evaluate`."
        )
    text = files.read_text(path)
    return Source(parse_toml(text, str(path)), str(path), path.parent, text)


def _grid_of(result: Any, place: str) -> dict[str, Any]:
    if GRID_ATTRIBUTE not in result.attrs:
        raise SweepError(f"{place}: records no grid. Give a result of sweep, or a TOML grid.")
    return repeatable(result, place)


def parse_toml(text: str, place: str) -> dict[str, Any]:
    """TOML, forgiving the quotes and spaces that a word processor puts in."""
    check_dotted_keys(text.translate(_TYPOGRAPHY), place)
    try:
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            document = tomllib.loads(text.translate(_TYPOGRAPHY))
    except RecursionError:
        raise files.too_deep(place) from None
    except ValueError as error:
        raise SweepError(
            f'{place}: not valid TOML: {error}. TOML has text in quotes (precision = "fp8"), '
            "forward slashes in paths, each key once, brackets closed, and no Markdown fence."
        ) from None
    files.check_nesting(document, place)
    return document


def check_dotted_keys(text: str, place: str) -> None:
    """Before parsing, since `tomllib` takes memory as the square of a key's parts."""
    if _DEEP_KEY.search(text):
        raise files.too_deep(place)
