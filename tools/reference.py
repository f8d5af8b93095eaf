"""The reference page. `python -m tools.reference > docs/reference.md` rewrites it."""

from collections.abc import Iterable, Sequence

from sweep.grid.settings import SETTINGS
from sweep.views.terminal import listings

_OPENING = """\
# Settings and results

A name is spelled the same in TOML, Python, the command line and NetCDF. `sweep list settings` and
`sweep list results` print these tables. This page is generated:

```sh
python -m tools.reference > docs/reference.md
```

## Settings

Every setting but `calibration` takes one value, or several as an axis. Bare numbers are in the unit
shown, and text may carry another: `"80 GiB"`, `"500 ms"`.
"""
_FIELDS = """
## Fields

`<setting>_<field>` overrides one field of a record. `"1.5x"` is a multiple of each record's own
value. A field that the chosen kind does not use has no effect.
"""
_RESULTS = """
## Results

Where a configuration cannot run, `status` says why, its times, rates and costs are NaN, and its
memory figures stay. Files hold a flag as its position in the list, from 0.
"""


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(cells)} |" for cells in rows)
    return "\n".join([f"| {' | '.join(headers)} |", "|---" * len(headers) + "|", *lines])


def _values(row: listings.Row) -> str:
    words = [f"`{word}`" for word in row["words"].split(", ") if word]
    if not row["unit"]:
        return ", ".join(words)
    low, high = (
        f"{n:g}" if float(f"{n:g}") == n else f"{n:,.0f}" for n in (row["min"], row["max"])
    )
    span = f"{low} to {high} {listings.unit_text(row)}".replace("e+0", "e")
    return ", ".join([span.replace("e+", "e").replace("e-0", "e-").strip(), *words])


def _settings(*, fields: bool) -> str:
    rows = (
        (f"`{row['setting']}`", row["meaning"], row["default"], _values(row))
        for row in listings.settings().rows
        if fields == bool(row["setting"] in SETTINGS and SETTINGS[row["setting"]].record)
    )
    return _table(("Field" if fields else "Setting", "Meaning", "Default", "Values"), rows)


def reference_page() -> str:
    results = (
        (f"`{row['result']}`", row["unit"] or "flag", listings.result_meaning(row))
        for row in listings.results().rows
    )
    return "\n".join([
        _OPENING, _settings(fields=False),
        _FIELDS, _settings(fields=True),
        _RESULTS, _table(("Result", "Unit", "Meaning"), results),
    ])  # fmt: skip


if __name__ == "__main__":
    print(reference_page())
