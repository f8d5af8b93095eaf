"""One file from a page's parts, which can load nothing and run no script but its own."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import xarray as xr
from plotly.offline import get_plotlyjs

from sweep.version import __version__
from sweep.views.figures import style


class Page(NamedTuple):
    title: str  # unless the dataset has one
    body: str  # this and the scripts are files in `assets`
    scripts: tuple[str, ...]


EXPLORER = Page(
    "Speed and cost of inference",
    "explorer.html",
    ("data.js", "commands.js", "controls.js", "chart.js", "tables.js", "detail.js", "explorer.js"),
)
SIZING = Page("Deployments for a workload", "sizing.html", ("sizing.js",))

_STYLE = {
    "colours": style.COLOURS,
    "darkest": style.DARKEST,
    "dashes": style.DASHES,
    "symbols": style.SYMBOLS,
    "layout": style.LAYOUT,
    "notice": style.NOTICE,
}


def render(page: Page, ds: xr.Dataset, data: Mapping[str, Any]) -> str:
    plotly = get_plotlyjs()
    script = "\n".join(['"use strict";', *map(_asset, ("page.js", *page.scripts))])
    document = json.dumps({**data, "style": _STYLE}, allow_nan=False, separators=(",", ":"))
    return Template(_asset("page.html")).substitute(
        title=html.escape(style.label_text(ds.attrs.get("title") or page.title)),
        version=html.escape(str(ds.attrs.get("sweep_version", __version__))),
        style=_asset("page.css"),
        body=_asset(page.body),
        # With no "<" in it, the data cannot close its element.
        data=document.replace("<", "\\u003c"),
        plotly=plotly,
        script=script,
        script_hashes=" ".join(map(_permit, (plotly, script))),
    )


def _asset(name: str) -> str:
    return (files("sweep.views.report") / "assets" / name).read_text(encoding="utf-8")


def _permit(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
