"""Print a model's entry for sweep/catalog/data/models.toml.

python -m tools.model_record CONFIG HUB_ID SOURCE
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.catalog.models import find_model


def entry(hub_id: str, fields: Mapping[str, Any]) -> str:
    """A table of TOML, with each block and each quantised share on a line of its own."""
    lines = [f'["{hub_id}"]']
    for name, value in fields.items():
        if value and isinstance(value, list):
            lines += [f"{name} = [", *(f"    {_inline(each)}," for each in value), "]"]
        else:
            lines.append(f"{name} = {_inline(value)}")
    return "\n".join(lines) + "\n"


def _inline(value: Any) -> str:
    if not isinstance(value, dict):
        return json.dumps(value)
    names = sorted(value, key=lambda name: name != "kind")
    return f"{{ {', '.join(f'{name} = {_inline(value[name])}' for name in names)} }}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a model's entry for the catalogue.")
    for name in ("config", "hub_id", "source"):
        parser.add_argument(name)
    given = parser.parse_args()
    model = find_model(given.config, Path()).changed(source=given.source)
    fields = model.model_dump(mode="json", exclude_defaults=True, exclude={"id", "label"})
    print(entry(given.hub_id, fields))


if __name__ == "__main__":
    main()
