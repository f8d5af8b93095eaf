"""Read one quantisation scheme: a format with its bits and groups, however a tool spells it."""

from collections.abc import Mapping
from typing import Any

from sweep.catalog.architecture import Quantized
from sweep.catalog.configs.keys import Keys, whole_number
from sweep.catalog.precisions import PRECISIONS
from sweep.errors import SweepError, quoted

_FP8_METHODS = (
    "fp8", "fbgemm_fp8", "fp8_pb_wo", "fp8_per_channel_per_token", "w8a8_fp8", "fp8_e4m3",
)  # fmt: skip
_BLOCK_FP8 = 128  # ModelOpt's FP8_PB_WO does not state its block


def table_keys(value: Any) -> Keys:
    if not isinstance(value, Mapping):
        raise SweepError(f"{quoted(value)} is not a table of keys. Give one.")
    return Keys(value, {})


def named_scheme(keys: Keys, method: str) -> Quantized | None:
    """The scheme of a table that names its `method`, or gives its bits. None is 16 bits."""
    if method in _FP8_METHODS:
        return _fp8(keys.get("weight_block_size") or (_BLOCK_FP8 if "pb" in method else None))
    if method.removeprefix("w4a16_").removeprefix("w4a8_")[:5] in ("nvfp4", "mxfp4"):
        name = "nvfp4" if "nvfp4" in method else "mxfp4"
        return scheme(name, weight_only=method.startswith("w4a16"))
    if method == "mxfp8":
        return _floats(8, 32, weight_only=False)
    if method in ("w8a8_int8", "w8a8_sq_per_channel"):
        return scheme("int8")
    if method in ("w4a16_awq", "w4a8_awq"):
        return _integers(4, _group_size(keys) or 128, zeros=True, weight_only=True)
    if keys.flag("load_in_4bit"):  # a float32 scale for each 64, unless the scales are quantised
        return scheme("int4", 4.127 if keys.flag("bnb_4bit_use_double_quant") else 4.5, group=0)
    if keys.flag("load_in_8bit") or method == "eetq":
        return scheme("int8", weight_only=True)
    if bits := keys.integer("bits", limit=32) or keys.integer("w_bit", limit=32):
        return _integers(bits, _group_size(keys), zeros=True, weight_only=True)
    raise _unknown_format(method)


def group_scheme(group: Keys) -> Quantized | None:
    """The scheme of one of the `config_groups` of compressed-tensors or ModelOpt."""
    if not group.get("weights"):
        return None
    weights, weight_only = table_keys(group.get("weights")), not group.get("input_activations")
    bits = weights.size("num_bits", limit=16)
    if weights.text("type") != "float":
        zeros = not weights.flag("symmetric", True)
        return _integers(bits, _group_size(weights), zeros, weight_only)
    if bits == 8 and weights.get("block_structure"):
        return _fp8(weights.get("block_structure"), weight_only)
    return _floats(bits, _group_size(weights), weight_only)


def quark_scheme(keys: Keys) -> Quantized | None:
    weight, weight_only = table_keys(keys.get("weight")), not keys.get("input_tensors")
    dtype = weight.text("dtype")
    for bits in (4, 8):
        if dtype.startswith(f"fp{bits}"):
            return _floats(bits, _group_size(weight), weight_only)
        if dtype.endswith(f"int{bits}"):
            return _integers(bits, _group_size(weight), True, weight_only)
    raise _unknown_format(dtype)


def mlx_scheme(keys: Keys) -> Quantized:
    mode = keys.text("mode") or "affine"
    if mode in ("mxfp4", "nvfp4"):
        return scheme(mode, weight_only=True)
    if mode == "mxfp8":
        return scheme("mlx-8bit-g32", 8 + 8 / 32)
    bits, group = keys.size("bits"), keys.size("group_size", 64)
    name = f"mlx-{bits}bit" + ("" if group == 64 else f"-g{group}")
    if mode != "affine" or name not in PRECISIONS:
        raise _unknown_format(name if mode == "affine" else mode)
    return scheme(name)


def scheme(name: str, bits: float | None = None, **fields: Any) -> Quantized:
    """A format with only what departs from its usual figures, so that equal schemes are equal."""
    usual = PRECISIONS[name]
    if fields.get("group") == usual.group:
        del fields["group"]
    return Quantized(format=name, bits=None if bits == usual.bits else bits, **fields)


def _unknown_format(name: str) -> SweepError:
    return SweepError(
        f"the format {quoted(name)} is not one that sweep reads. "
        "Use the config of the unquantised model, and set `precision`."
    )


def _group_size(keys: Keys) -> int:
    """Weights to a scale, or 0 where a whole row shares one."""
    whole_rows = keys.get("group_size") == -1
    return 0 if whole_rows else keys.integer("group_size") or keys.integer("q_group_size")


def _fp8(block: Any, weight_only: bool = False) -> Quantized:
    """`block` is the rows and columns that share a float32 scale, or None."""
    if not block:
        return scheme("fp8", weight_only=weight_only)
    sides = block if isinstance(block, list) else [block]
    rows, columns = (max(1, whole_number("weight_block_size", sides[at])) for at in (0, -1))
    # The scales of the usual 128 × 128 blocks add 0.02%, which is not worth recording.
    bits = min(8 + 32 / (rows * columns), 32) if rows * columns < 1024 else None
    return scheme("fp8", bits, weight_only=weight_only, group=columns, square_blocks=rows > 1)


def _floats(bits: int, group: int, weight_only: bool) -> Quantized:
    if bits not in (4, 8):
        raise _unknown_format(f"{bits}-bit floats")
    name = "fp8" if bits == 8 else "mxfp4" if group == 32 else "nvfp4"
    if not group:
        return scheme(name, weight_only=weight_only)
    return scheme(name, bits + 8 / group, weight_only=weight_only, group=group)


def _integers(bits: int, group: int, zeros: bool, weight_only: bool) -> Quantized | None:
    if bits > 8:
        return None
    scales = (16 + zeros * bits) / group if group else 0
    if bits <= 4:
        return scheme("int4", bits + scales, group=group)
    return scheme("int8", bits + scales, weight_only=weight_only, group=group)
