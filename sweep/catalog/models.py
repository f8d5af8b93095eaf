"""Find a model: in the catalogue, in a checkpoint on disk, on the Hub, or in a grid's own table."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from sweep.catalog.architecture import Architecture, plain_errors
from sweep.catalog.changes import apply_changes
from sweep.catalog.checkpoints.reading import read_path, read_repository
from sweep.catalog.configs.keys import lower_case
from sweep.catalog.configs.reader import read_table
from sweep.errors import SweepError, closest, quoted, unknown

_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_HUB_PAGE = re.compile(r"^https?://(huggingface|hf)\.co/([^/]+/[^/?#]+).*")
_FILE_NAME = re.compile(r"\.(json|gguf|safetensors)$", re.IGNORECASE)
_NAMES = {"id", "label", "source"}
# Fields that may differ between two checkpoints of one model.
_SAME_CHECKPOINT = {
    "max_context", "precision", "quantized", "container", "remote_code", "tower_parameters",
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
        return read_path(path, name)
    repository = _HUB_PAGE.sub(r"\2", name.strip())
    if _HUB_ID.fullmatch(repository) and not _FILE_NAME.search(repository):
        return _read_hub(repository)
    if re.search(r"[/\\]", name) or _FILE_NAME.search(name):
        raise SweepError(
            f"model {quoted(name, 300)}: no such file or folder, looking from {folder}. "
            "Give the path of a config.json, of the folder that holds it, or of a .gguf file."
        )
    hint = "`sweep list` shows the catalogue; a path to a config.json or a Hub id works too."
    # A name that lacks only its ending is nearer than one with another version or size.
    longer = [label for label in _catalog() if _folded(label).startswith(_folded(name))]
    raise unknown("model", name, longer or _catalog(), hint)


def _existing_path(name: str, folder: Path) -> Path | None:
    for spelling in (name, name.strip().replace("\\", "/")):
        with suppress(OSError, ValueError, RuntimeError):  # too long, or not a path at all
            path = folder / Path(spelling).expanduser()
            if spelling and path.exists():
                return path
    return None


def _read_hub(repository: str) -> Architecture:
    label = repository.partition("/")[2]
    try:
        # Another owner's model must not pass for the catalogue's model of the same name.
        return read_repository(repository, repository if in_catalog(label) else label)
    except SweepError as error:
        near = [_catalog()[each].id for each in closest(label, _catalog(), cutoff=0.8)]
        hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise SweepError(f"{error}{hint}") from None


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
