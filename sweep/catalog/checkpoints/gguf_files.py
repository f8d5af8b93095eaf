"""Read a model from a GGUF file's header: its metadata, and its list of tensors."""

import re
import struct
from collections import Counter
from pathlib import Path
from typing import Any

import gguf

from sweep.catalog.architecture import LAYER_PARTS, Architecture, Part, Quantized
from sweep.catalog.checkpoints.gguf_blocks import read_shapes
from sweep.catalog.checkpoints.sizes import Stored, measured_shares
from sweep.catalog.checkpoints.tensors import Tensor, by_part
from sweep.catalog.precisions import OTHER_SPELLINGS, PRECISIONS
from sweep.errors import SweepError, quoted

SPLIT_SUFFIX = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_LONGEST_ARRAY = 4096
"""Longer arrays are the tokenizer's. An array with an entry for each layer is shorter."""


class _HeaderReader(gguf.GGUFReader):
    """Steps over the tokenizer's arrays, which would take ten seconds to unpack."""

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        order = "<" if self.endianess == gguf.GGUFEndian.LITTLE else ">"
        data = self.data.data
        item_type, count = struct.unpack_from(f"{order}IQ", data, orig_offs)
        if count <= _LONGEST_ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        end = orig_offs + 12
        if item_type == gguf.GGUFValueType.STRING:
            for _ in range(count):
                end += 8 + struct.unpack_from(f"{order}Q", data, end)[0]
        else:
            end += count * self.gguf_scalar_to_np[gguf.GGUFValueType(item_type)](0).itemsize
        return end - orig_offs, [], [], [gguf.GGUFValueType.ARRAY]


def read_gguf(path: Path, **names: str) -> Architecture:
    """The model in `path`, and in the other files of its set if it is split."""
    headers = [_header(each) for each in _split_set(path)]
    metadata, tensors = headers[0][0], [tensor for _, own in headers for tensor in own]
    model = read_shapes(metadata, tensors, **names)
    precision = _precision(metadata, tensors)
    parts = by_part(tensors, model)
    stored: dict[Part, list[Stored]] = {
        part: [Stored(_scheme(t, precision), t.bytes, t.elements) for t in parts[part]]
        for part in (*LAYER_PARTS, "embedding", *(() if model.tied else ("head",)))
    }
    # Norms and routers are float32 here. What that adds goes with attention, so the sum is exact.
    wide_bytes = 4 if precision == "fp32" else 2
    extra = sum(tensor.bytes for tensor in parts["small"]) - wide_bytes * model.numbers().small
    largest = max(stored["attention"], key=lambda each: each.bytes)
    stored["attention"].remove(largest)
    stored["attention"].append(largest._replace(bytes=largest.bytes + float(extra)))
    quantized = measured_shares(model, stored)
    return model.changed(precision=precision, quantized=quantized, container="gguf")


def _split_set(path: Path) -> list[Path]:
    if not (split := SPLIT_SUFFIX.search(path.name)):
        return [path]
    suffixes = (f"-{number:05}-of-{split[1]}" for number in range(1, max(int(split[1]), 1) + 1))
    return [path.with_name(SPLIT_SUFFIX.sub(suffix, path.name)) for suffix in suffixes]


def _header(path: Path) -> tuple[dict[str, Any], list[Tensor]]:
    try:
        reader = _HeaderReader(path)
        metadata = {
            name: field.contents()
            for name, field in reader.fields.items()
            if not name.startswith("tokenizer.") and field.data
        }
    except OSError as error:
        raise SweepError(f"cannot read {quoted(path.name)}: {error.strerror}. Fetch it.") from None
    except (ValueError, LookupError, OverflowError, RecursionError, struct.error) as error:
        raise SweepError(
            f"{quoted(path.name)} is cut short, or is not a GGUF file of llama.cpp's types "
            f"({quoted(str(error))}). Fetch it again, or name the model and set `precision`."
        ) from None
    return metadata, [
        Tensor(each.name, each.tensor_type.name, tuple(each.shape.tolist()[::-1]), each.n_bytes)
        for each in reader.tensors
    ]


def _precision(metadata: dict[str, Any], tensors: list[Tensor]) -> str:
    """The file's own label where that is a recipe, or else its commonest type."""
    labels = {kind.value: kind.name.partition("_")[2].lower() for kind in gguf.LlamaFileType}
    stated = metadata.get("general.file_type")
    label = labels.get(stated, "") if isinstance(stated, int) else ""
    if label in PRECISIONS and PRECISIONS[label].container == "gguf":
        return label
    elements: Counter[str] = Counter()
    for tensor in tensors:
        elements[tensor.dtype] += tensor.elements
    return _nearest_precision(elements.most_common(1)[0][0])


def _nearest_precision(tensor_type: str) -> str:
    name = OTHER_SPELLINGS.get(tensor_type.lower(), tensor_type.lower())
    if name in PRECISIONS:
        return name
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[tensor_type]]
    recipes = [name for name, form in PRECISIONS.items() if form.container == "gguf"]
    return min(recipes, key=lambda name: abs(PRECISIONS[name].bits - 8 * size / weights))


def _scheme(tensor: Tensor, precision: str) -> Quantized:
    """The types of a recipe go under its name. Wide and FP4 tensors keep their own."""
    own = _nearest_precision(tensor.dtype)
    if not PRECISIONS[own].narrow:
        return Quantized(format="fp32" if precision == "fp32" else "fp16")
    in_recipe = PRECISIONS[own].container == PRECISIONS[precision].container == "gguf"
    return Quantized(format=precision if in_recipe else own)
