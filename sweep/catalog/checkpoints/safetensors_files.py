"""List the tensors of a folder's safetensors files, from their headers alone."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.catalog.checkpoints.tensors import Tensor
from sweep.errors import SweepError, quoted
from sweep.io.files import read_json

if TYPE_CHECKING:
    from huggingface_hub.utils import SafetensorsFileMetadata

_SHARD_COUNT = re.compile(r"-of-(\d+)")


def list_tensors(folder: Path, stem: str) -> list[Tensor]:
    """The tensors of the files called `stem`, or of all. Empty if the folder holds no weights.

    Mistral's folders hold the model twice: as "model", and as "consolidated".
    """
    paths = sorted(folder.glob(f"{stem}*.safetensors")) or sorted(folder.glob("*.safetensors"))
    index = folder / f"{stem}.safetensors.index.json"
    shards = _weight_map(index) if paths and index.is_file() else {}
    paths = [folder / name for name in sorted(set(map(str, shards.values())))] or paths
    tensors = [each for path in paths if "adapter" not in path.name for each in _in_file(path)]
    numbered = _SHARD_COUNT.search(paths[0].name) if paths and not shards else None
    if shards.keys() - {t.name for t in tensors} or (numbered and len(paths) < int(numbered[1])):
        raise SweepError("some of its tensors are missing.")
    return tensors


def from_headers(headers: Iterable["SafetensorsFileMetadata"]) -> list[Tensor]:
    return [
        Tensor(
            name,
            str(info.dtype),
            tuple(map(int, info.shape)),
            info.data_offsets[1] - info.data_offsets[0],
        )
        for header in headers
        for name, info in header.tensors.items()
    ]


def _weight_map(index: Path) -> dict[str, Any]:
    """The file of each tensor."""
    document = read_json(index)
    shards = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(shards, dict):
        raise SweepError(f"{index.name} has no weight_map.")
    return shards


def _in_file(path: Path) -> list[Tensor]:
    # Imported here, since it takes longer than all the rest of the catalogue.
    from huggingface_hub import errors, parse_local_safetensors_file_metadata

    if not path.is_file():
        raise SweepError(f"{quoted(path.name)} is missing.")
    try:
        return from_headers([parse_local_safetensors_file_metadata(path)])
    except (
        errors.SafetensorsParsingError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ):
        raise SweepError(f"{quoted(path.name)} has no safetensors header.") from None
