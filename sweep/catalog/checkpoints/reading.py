"""Read the model in a file, a folder or a repository of the Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.catalog.checkpoints import hub, safetensors_files
from sweep.catalog.checkpoints.sizes import with_safetensors
from sweep.catalog.checkpoints.tensors import Tensor
from sweep.catalog.configs.reader import read_config
from sweep.errors import SweepError, at, listed, quoted, warn
from sweep.io.files import read_json

# Each kind of config, and the stem of the weights that go with it. The second is Mistral's.
CONFIGS = {"config.json": "model", "params.json": "consolidated"}
_MODELOPT_CONFIG = "hf_quant_config.json"
_NOT_FIRST_GGUF = re.compile(r"mmproj|-(?!00001)\d{5}-of-\d{5}", re.IGNORECASE)


def read_path(path: Path, name: str) -> Architecture:
    """The model of a config, a GGUF file or a folder. `name` is the path as the user wrote it."""
    if path.is_dir() or path.suffix.lower() == ".safetensors":
        path = _model_file(path if path.is_dir() else path.parent)
    if path.suffix.lower() == ".gguf":
        from sweep.catalog.checkpoints.gguf_files import read_gguf  # slow to import

        with at(str(path)):
            return read_gguf(path, id=name, label=name, source=str(path.absolute()))
    config, tensors = _config(path), []
    if path.name in CONFIGS:
        with _or_from_config(name):
            tensors = safetensors_files.list_tensors(path.parent, CONFIGS[path.name])
    with at(str(path)):
        return _model(config, tensors, id=name, label=name, source=name)


def read_repository(repository: str, label: str) -> Architecture:
    path = hub.download(repository, *CONFIGS)
    if re.search(r"fp[48]|modelopt", repository, re.IGNORECASE):
        with suppress(SweepError):
            hub.download(repository, _MODELOPT_CONFIG)
    config, source = _config(path), f"https://huggingface.co/{repository}"
    tensors = hub.list_tensors(repository, revision=path.parent.name)
    with at(label):
        return _model(config, tensors, id=repository, label=label, source=source)


def _model_file(folder: Path) -> Path:
    """A folder's config, or else its one GGUF model."""
    for name in CONFIGS:
        if (folder / name).is_file():
            return folder / name
    models = sorted(path for path in folder.glob("*.gguf") if not _NOT_FIRST_GGUF.search(path.name))
    if len(models) > 1:
        names = listed(quoted(path.name) for path in models)
        raise SweepError(f"{folder} holds several models: {names}. Give the path of one.")
    return models[0] if models else folder / "config.json"


def _config(path: Path) -> Any:
    """The config, with the quantisation that ModelOpt may keep in a second file."""
    config = read_json(path)
    prefix = path.name.removesuffix("config.json").removesuffix("json")
    beside = path.with_name(prefix + _MODELOPT_CONFIG)
    if isinstance(config, dict) and beside.is_file():
        extra, own = read_json(beside), config.get("quantization_config") or {}
        if isinstance(extra, dict) and isinstance(modelopt := extra.get("quantization"), dict):
            config["quantization_config"] = modelopt | own if isinstance(own, dict) else own
    return config


def _model(config: Any, tensors: list[Tensor], *, id: str, label: str, source: str) -> Architecture:
    """The config's model, with the sizes of its tensors where there are any."""
    if tensors:
        shapes = read_config(config, id=id, label=label, source=source, tensors_follow=True)
        with _or_from_config(label):
            return with_safetensors(shapes, tensors)
    return read_config(config, id=id, label=label, source=source)


@contextmanager
def _or_from_config(label: str) -> Iterator[None]:
    """A folder is often fetched in part, and its config is enough for an estimate."""
    try:
        yield
    except SweepError as error:
        warn(f"{label}: {error} Its size is worked out from its config instead.")
