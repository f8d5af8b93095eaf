"""Find a model: in the catalogue, in a config.json, on the Hub, or in a grid's own table."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from sweep.catalog import hub
from sweep.catalog.architecture import Architecture, plain_errors
from sweep.catalog.changes import apply_changes
from sweep.catalog.configs.keys import lower_case
from sweep.catalog.configs.reader import read_config, read_table
from sweep.errors import SweepError, at, closest, quoted, unknown
from sweep.io.files import read_json

_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_HUB_PAGE = re.compile(r"^https?://(huggingface|hf)\.co/([^/]+/[^/?#]+).*")
_NAMES = {"id", "label", "source"}
# Fields that may differ between two checkpoints of one model.
_SAME_CHECKPOINT = {
    "max_context", "precision", "quantized", "listed", "remote_code", "tower_parameters",
    "head_saved_twice",
}  # fmt: skip


@cache
def _catalog() -> dict[str, Architecture]:
    text = (files("sweep.catalog") / "data" / "models.toml").read_text(encoding="utf-8")
    by_id: dict[str, Architecture] = {}
    for name, record in tomllib.loads(text).items():
        fields = {**record, "id": name, "label": name.partition("/")[2]}
        if parent := by_id.get(fields.pop("like", "")):
            source = f"taken to have the shapes of {parent.id}: {parent.source}"
            fields = {**dict(parent), "source": source, **fields}
        by_id[name] = Architecture.model_validate(fields)
    return {model.label: model for model in by_id.values()}


def catalog_models() -> dict[str, Architecture]:
    """Every model of the catalogue, by label."""
    return dict(_catalog())


def distinct_models() -> list[str]:
    """One label for each architecture: the first, whatever the others' context or precision."""
    first: dict[str, str] = {}
    for label, model in _catalog().items():
        first.setdefault(_shape(model), label)
    return list(first.values())


def _shape(model: Architecture) -> str:
    return model.model_dump_json(exclude={"model_type"} | _NAMES | _SAME_CHECKPOINT)


def _folded(name: str) -> str:
    folded = re.sub(r"[\s_]+", "-", _HUB_PAGE.sub(r"\2", name.strip())).casefold()
    return folded.replace("meta-llama-3.1-", "llama-3.1-")  # their first ids, still in use


@cache
def _by_name() -> dict[str, Architecture]:
    models = _catalog().values()
    return {_folded(name): model for model in models for name in (model.id, model.label)}


def in_catalog(name: str) -> bool:
    return _folded(name) in _by_name()


def find_model(name: str, folder: Path) -> Architecture:
    """The model with this catalogue id, path (from `folder`) or Hub id, tried in that order."""
    if in_catalog(name):
        return _by_name()[_folded(name)]
    if path := _existing_path(name, folder):
        return _read_file(path, id=name, label=name, source=name)
    repository = _HUB_PAGE.sub(r"\2", name.strip())
    if _HUB_ID.fullmatch(repository) and not repository.lower().endswith(".json"):
        return _read_hub(repository)
    if re.search(r"[/\\]|\.json$", name, re.IGNORECASE):
        raise SweepError(
            f"model {quoted(name, 300)}: no such file or folder, looking from {folder}. "
            "Give the path of a config.json, or of the folder that holds it."
        )
    hint = "`sweep list` shows the catalogue; a path to a config.json or a Hub id works too."
    raise unknown("model", name, _catalog(), hint)


def _existing_path(name: str, folder: Path) -> Path | None:
    for spelling in (name, name.strip().replace("\\", "/")):
        with suppress(OSError, ValueError, RuntimeError):  # too long, or not a path at all
            path = folder / Path(spelling).expanduser()
            if spelling and path.exists():
                return path / "config.json" if path.is_dir() else path
    return None


def _read_file(path: Path, **names: str) -> Architecture:
    config = read_json(path)
    # ModelOpt checkpoints may keep their format in a second file.
    prefix = path.name.removesuffix("config.json").removesuffix("json")
    beside = path.with_name(f"{prefix}hf_quant_config.json")
    if isinstance(config, dict) and beside.is_file():
        extra, own = read_json(beside), config.get("quantization_config") or {}
        if isinstance(extra, dict) and isinstance(modelopt := extra.get("quantization"), dict):
            config["quantization_config"] = modelopt | own if isinstance(own, dict) else own
    with at(names["label"] if names["source"].startswith("https://") else str(path)):
        return read_config(config, **names)


def _read_hub(repository: str) -> Architecture:
    label = repository.partition("/")[2]
    try:
        path = hub.download(repository)
    except SweepError as error:
        near = [_catalog()[each].id for each in closest(label, _catalog(), cutoff=0.8)]
        hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise SweepError(f"{error}{hint}") from None
    if re.search(r"fp[48]", label, re.IGNORECASE):
        with suppress(SweepError):
            hub.download(repository, "hf_quant_config.json")
    source = f"https://huggingface.co/{repository}"
    # Another owner's model must not pass for the catalogue's model of the same name.
    return _read_file(
        path, id=repository, label=repository if in_catalog(label) else label, source=source
    )


def define_model(label: str, table: Mapping[str, Any], folder: Path) -> Architecture:
    """The model of a grid's `[model.NAME]` table. docs/models.md gives its four forms."""
    changes = lower_case(table)
    like = changes.pop("like", None)
    # Published scores are looked up by id, so a model that is not the published one needs another.
    changed_id = f"{label} (changed)"
    own_id = changed_id if in_catalog(label) else label
    if like is None and {"blocks", "width", "vocabulary"} <= changes.keys():
        with plain_errors():
            return Architecture.model_validate({"id": own_id, **changes, "label": label})
    if like is None and ("model_type" in changes or not in_catalog(label)):
        fields = {name: changes.pop(name) for name in _SAME_CHECKPOINT & changes.keys()}
        return apply_changes(read_table(changes, id=own_id, label=label), fields)
    if not isinstance(like, str | None):
        raise SweepError(f"like is {quoted(like)}. Give the name of one model, in quotes.")
    parent = find_model(label if like is None else like, folder)
    model = apply_changes(parent, changes)
    if _shape(model) == _shape(parent):
        return model.changed(id=parent.id, label=label)
    source = changes.get("source", f"{parent.id}, changed in the grid")
    return model.changed(id=changed_id, label=label, source=source)
