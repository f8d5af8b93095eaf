"""The records that a grid defines in place: `[hardware.NAME]` and `[model.NAME]`."""

from collections.abc import Mapping
from typing import Any

from sweep.catalog.chips import REQUIRED_FIELDS, Hardware, define_chip, parent_chip
from sweep.catalog.local import is_local, local_chip
from sweep.catalog.models import define_model
from sweep.errors import SweepError, at
from sweep.grid.settings import SETTINGS, Setting, folded_key
from sweep.grid.source import Source
from sweep.grid.values import Multiple, Records, check_range, parse_value

MODEL_FIELDS = ("quality", "scale")


def define_records(source: Source, chips: Mapping[str, Any], models: Mapping[str, Any]) -> Records:
    records = Records(source.folder)
    for name, table in chips.items():
        chip = _chip(source, name, _table(source, "hardware", name, table), records)
        records.chips[chip.id] = chip
    for name, given in models.items():
        table = _table(source, "model", name, given)
        fields = {
            key: _field(source, name, SETTINGS[f"model_{key}"], table.pop(key), 1.0)
            for key in MODEL_FIELDS
            if key in table
        }
        with at(source.place(f"model.{name}")):
            model = define_model(name, table, source.folder)
        records.models[model.label] = model
        records.model_fields[model.label] = fields
    return records


def _table(source: Source, kind: str, name: str, table: object) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise SweepError(
            f"{source.place(name, kind)}: a record needs a name of its own. "
            f"Write [{kind}.NAME], then its fields."
        )
    return {folded_key(key): value for key, value in table.items()}


def _chip(source: Source, name: str, table: dict[str, Any], records: Records) -> Hardware:
    place = source.place(f"hardware.{name}")
    with at(place):
        if (start := _start(name, table, records)) is not None:
            table = _inherited(start) | {key: v for key, v in table.items() if key != "like"}
        parent = parent_chip(name, table)
    for key, value in table.items():
        setting = SETTINGS.get(f"hardware_{key}")
        if setting is not None and setting.numeric:
            table[key] = _field(source, name, setting, value, getattr(parent, key, None))
    with at(place):
        return define_chip(name, table)


def _start(name: str, table: dict[str, Any], records: Records) -> Hardware | None:
    """The chip that a table starts from, if that is one of the same grid, or this machine."""
    like = table.get("like")
    if isinstance(like, str) and like in records.chips and like != name:
        return records.chips[like]
    is_partial = like is None and not table.keys() >= set(REQUIRED_FIELDS)
    return local_chip() if is_local(like) or (is_local(name) and is_partial) else None


def _inherited(chip: Hardware) -> dict[str, Any]:
    """The table that defines a copy of a chip of the same grid."""
    fields = {key: value for key, value in chip if f"hardware_{key}" in SETTINGS}
    return fields | ({"like": chip.like} if chip.like else {})


def _field(source: Source, name: str, setting: Setting, value: object, own: float | None) -> float:
    with at(source.place(setting.field, name)):
        number = parse_value(setting, value, Records())
        if isinstance(number, Multiple):
            if own is None:
                raise SweepError("a multiple needs a record to start from. Add like = ...")
            return check_range(setting, own * number.factor)
        if not isinstance(number, float):
            raise SweepError(f"a record holds a number. Put {setting.name} under [settings].")
        return number
