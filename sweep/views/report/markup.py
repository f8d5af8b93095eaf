"""One file from the page's parts, which can load nothing and run no script but its own."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

SCRIPTS = ("data.js", "chart.js", "controls.js", "tables.js", "main.js")


def render(title: str, data: Mapping[str, Any]) -> str:
    plotly = get_plotlyjs()
    script = "\n".join(['"use strict";', *map(_part, SCRIPTS)])
    return Template(_part("report.html")).substitute(
        title=html.escape(title),
        style=_part("report.css"),
        # With no "<" in it, the data cannot close its element.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        plotly=plotly,
        script=script,
        script_hashes=" ".join(map(_permit, (plotly, script))),
    )


def _part(name: str) -> str:
    return (files("sweep.views.report") / name).read_text(encoding="utf-8")


def _permit(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
