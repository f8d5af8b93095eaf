"""The grid that a result recorded, read back. `dataset.provenance` writes it.

The grid is one attribute, and `xarray.concat` keeps only the first part's attributes. So beside
each model, chip and workload stands a coordinate of tags, such as `hardware_record`, which goes
wherever its label goes. A tag reads `3fa2c1d9.77ab {"price": 1.0}`: a digest of the record, a
digest of the grid's basis (see `basis`), and, if they are few, the changes to the catalogue's.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sweep.catalog.chips import catalog_chips
from sweep.catalog.models import catalog_models
from sweep.catalog.workloads.sources import as_record, presets
from sweep.errors import SweepError, quoted
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import LENGTHS
from sweep.io import files

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
FORMAT_ATTRIBUTE = "sweep_format"
GRID_ATTRIBUTE = "sweep_grid"
BASIS_ATTRIBUTE = "sweep_basis"

SECTIONS = {
    "model": "model",
    "decoding_draft": "model",
    "hardware": "hardware",
    "prefill_hardware": "hardware",
    "workload": "workloads",
}
"""For each setting whose labels stand for records: the section of a grid that holds them."""

TAGS = {f"{setting}_record": setting for setting in SECTIONS}

_LONGEST_CHANGES = 300  # characters, which every point of a stored front repeats
_MEND = "Use the results that were joined one at a time, or run them as one grid."

Document = dict[str, Any]


def stored_document(attributes: Mapping[str, Any], place: str = "the dataset") -> Document:
    """The grid exactly as it was stored; empty for a dataset from elsewhere."""
    if attributes.get(FORMAT_ATTRIBUTE, FORMAT) > FORMAT:
        raise SweepError(f"{place}: written by a later version of sweep. Upgrade this one.")
    if GRID_ATTRIBUTE not in attributes:
        return {}
    return files.parse_json(attributes[GRID_ATTRIBUTE], f"{place}: its recorded grid")


def recorded(result: "xr.Dataset") -> Document:
    """For describing a result: its grid, with each label's record as far as that is known."""
    return _with_records(result, "the dataset")[0]


def repeatable(result: "xr.Dataset", place: str = "the dataset") -> Document:
    """For computing a result again: its grid with the labels that it now has, and their records."""
    document, faults = _with_records(result, place)
    if faults:
        raise SweepError(f"{place}: {faults[0]}. {_MEND}")
    return document | {"settings": _held_settings(result, document.get("settings", {}))}


def basis(document: Document) -> str:
    """A digest of what a join cannot carry: the calibration, and which optional settings exist.

    Where only one part of a join has a fixed setting, xarray shows it for all the parts.
    """
    settings = document.get("settings", {})
    optional = [name for name in SETTINGS if SETTINGS[name].default is None and name in settings]
    return _digest([settings.get("calibration"), optional, document.get("derived")])[:4]


def tags(document: Document, section: str) -> dict[str, str]:
    """By label."""
    found, shared = {}, basis(document)
    for label, record in document.get(section, {}).items():
        usual = _catalog_record(section, record.get("like") or label)
        changes = json.dumps({key: v for key, v in record.items() if usual.get(key) != v})
        shown = usual and changes != "{}" and len(changes) <= _LONGEST_CHANGES
        found[label] = f"{_digest(record)}.{shared}" + (f" {changes}" if shown else "")
    return found


def record_table(record: Any) -> Document:
    """A chip or a model as a stored grid holds it."""
    return record.model_dump(mode="json", exclude_defaults=hasattr(record, "label"))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _catalog_record(section: str, label: str) -> Document:
    if section == "workloads":
        return as_record(presets()[label]) if label in presets() else {}
    record = (catalog_chips() if section == "hardware" else catalog_models()).get(label)
    return {} if record is None else record_table(record)


def _with_records(result: "xr.Dataset", place: str) -> tuple[Document, list[str]]:
    """The stored grid with the records that tags name, and what stands in the way of the others."""
    document, faults = stored_document(result.attrs, place), []
    bases = {result.attrs[BASIS_ATTRIBUTE]} if BASIS_ATTRIBUTE in result.attrs else set()
    digests: dict[tuple[str, str], str] = {}
    for section, label, tag in _tagged_labels(result):
        stored = document.get(section, {}).get(label)
        if not tag:
            if stored is None and document.get(section) and "settings" in document:
                faults.append(f"it holds no record of {quoted(label)}, as happens in a join")
            continue
        head, _, changes = tag.partition(" ")
        digest, _, shared = head.partition(".")
        bases.add(shared)
        if digests.setdefault((section, label), digest) != digest:
            faults.append(f"it joins results in which {quoted(label)} stands for different records")
        elif stored is None or _digest(stored) != digest:
            changed = files.parse_json(changes or "{}", place)
            rebuilt = _catalog_record(section, changed.get("like") or label) | changed
            if _digest(rebuilt) == digest:
                document[section] = document.get(section, {}) | {label: rebuilt}
            else:
                faults.append(f"it has lost the record of {quoted(label)}, as happens in a join")
    if len(bases) > 1:
        faults.append(
            "it joins results that differ in their calibration, their derived results, "
            "or a setting that only some of them have"
        )
    return document, faults


def _tagged_labels(result: "xr.Dataset") -> Iterator[tuple[str, str, str]]:
    """Each distinct section, label and tag. The tag is empty where the result has none."""
    for name, setting in TAGS.items():
        if setting not in result.variables:
            continue
        labels = result[setting].variable.to_base_variable()
        own = result.variables.get(name, labels.copy(data=np.full(labels.shape, "")))
        sizes = dict(labels.sizes) | dict(own.sizes)
        columns = (one.set_dims(sizes).values.ravel().tolist() for one in (labels, own))
        for label, tag in dict.fromkeys(zip(*columns, strict=True)):
            if isinstance(label, str) and label != "none":
                yield SECTIONS[setting], label, tag if isinstance(tag, str) else ""


def _held_settings(result: "xr.Dataset", stored: Document) -> Document:
    """A selection or a join has its own values. A list of points keeps its source's as well."""
    settings = dict(stored)
    for name in SETTINGS:
        given = stored.get(name, "none")
        own = {_text(one): one for one in (given if isinstance(given, list) else [given])}
        supplied = name in LENGTHS and "workload" in stored and "none" in own
        if name not in result.variables or isinstance(given, Mapping) or supplied:
            continue
        values = dict.fromkeys(np.ravel(result[name].values).tolist())
        held = {_text(one): own.get(_text(one), _text(one)) for one in values}
        if "point" not in result.dims:
            settings[name] = list(held.values()) if result[name].ndim else held.popitem()[1]
        elif name in stored and held.keys() - own.keys():
            settings[name] = list((own | held).values())
    return settings


def _text(label: Any) -> str:
    if isinstance(label, int | float):
        return "none" if math.isnan(label) else f"{label:.12g}"
    return str(label)
