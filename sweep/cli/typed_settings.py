"""From the text of one `name=value` to the value that a grid would hold."""

import os
import re
import tomllib
from typing import Any

from sweep.errors import SweepError, at, quoted
from sweep.grid.settings import SETTINGS, Setting, find_setting, folded_key
from sweep.grid.source import check_dotted_keys
from sweep.grid.units import quantity
from sweep.io import files

_PATH_SETTINGS = ("model", "decoding_draft", "workload")
_OPTIONS = (
    "maximize",
    "minimize",
    "subject_to",
    "per",
    "out",
    "variables",
    "method",
    "format",
    "grid",
)
_BARE_NUMBER = re.compile(r"[\d.]+")


def add_setting(settings: dict[str, Any], key: str, text: str, *, of_parts: bool) -> None:
    name = folded_key(key)
    if name in _OPTIONS:
        raise SweepError(f"{name} is an option. Write --{name.replace('_', '-')} and a value.")
    if name in settings:
        raise SweepError(
            f"{name} is given twice. Join the values with commas, and put a range in quotes "
            "so that the shell leaves it whole: 'batch={min=1,max=64,count=7}'."
        )
    setting = _of_part(name) if of_parts else _own(name)
    with at(name):
        if not text:
            raise SweepError("the value is empty. Write it straight after the = sign.")
        settings[name] = text if setting is None else _value(setting, text)


def _own(name: str) -> Setting | None:
    """None for a calibration, which is one path whatever it holds."""
    return None if name == "calibration" else find_setting(name)


def _of_part(name: str) -> Setting | None:
    """Only the grid knows its parts, so the library judges the name."""
    endings = (name.split("_", at)[-1] for at in range(name.count("_") + 1))
    known = next((end for end in endings if end in (*SETTINGS, "calibration")), None)
    return _own(known) if known else Setting(name, "")


def exists(path: str) -> bool:
    # Unlike Path.exists, this answers for text that is too long to be a path.
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def _value(setting: Setting, text: str) -> Any:
    if setting.name in _PATH_SETTINGS and exists(text):
        return text
    if text[0] in "[{\"'":
        return _toml_value(setting, text)
    return _listed(setting, text) if "," in text else text


def _toml_value(setting: Setting, text: str) -> Any:
    check_dotted_keys(text, "the value")
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except RecursionError:
        raise files.too_deep("the value") from None
    except ValueError:
        if bare := re.fullmatch(r"\[([^][{}\"']*)\]", text):
            return _listed(setting, bare[1])
        raise SweepError(
            f"{quoted(text)} is not a TOML array or table. Close every bracket and quote any "
            """text: '{min="40 GB",max="80 GB",count=3}'."""
        ) from None
    files.check_nesting(value, "the value")
    return value


def _listed(setting: Setting, text: str) -> list[str]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    if setting.numeric and len(items) > 1:
        if any(re.match(r"0\d", item) for item in items[1:]):
            raise SweepError(
                f"in {quoted(text)}, a comma separates values. Write numbers without one: 1024."
            )
        if _has_one_unit_for_all(setting, items):
            raise SweepError(
                f"in {quoted(text)}, a comma separates values, and only the last has a unit. "
                "Give each its own."
            )
    return items


def _has_one_unit_for_all(setting: Setting, items: list[str]) -> bool:
    """As in "80,96 GiB", which would otherwise be 80 bytes and 96 GiB."""
    *others, last = items
    digits = re.fullmatch(r"(\d+\.?\d*)\s*[^\d.eEx×].*", last)
    if setting.unit in ("1", "tokens") or digits is None:
        return False
    bare = all(_BARE_NUMBER.fullmatch(item) for item in others) and others != ["0"]
    return bare and quantity(last, setting.unit) != float(digits[1])
