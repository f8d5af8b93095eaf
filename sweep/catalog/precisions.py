"""The one table of weight formats, and the one table of cache formats."""

import itertools
from typing import Literal, NamedTuple

from sweep.errors import unknown

Container = Literal["safetensors", "gguf", "mlx"]
"""The kind of checkpoint that an engine loads."""

# Bits of one weight in each of ggml's tensor types, with its share of its block's scales.
GGML_BITS = {
    "bf16": 16.0, "q8_0": 8.5, "q6_k": 6.5625, "q5_1": 6.0, "q5_0": 5.5, "q5_k": 5.5, "q4_1": 5.0,
    "q4_0": 4.5, "q4_k": 4.5, "iq4_nl": 4.5, "iq4_xs": 4.25, "mxfp4": 4.25, "q3_k": 3.4375,
    "iq3_s": 3.4375, "iq3_xxs": 3.0625, "q2_k": 2.625, "iq2_s": 2.5625, "iq2_xs": 2.3125,
    "iq2_xxs": 2.0625, "iq1_m": 1.75, "iq1_s": 1.5625,
}  # fmt: skip


class Precision(NamedTuple):
    """A format of weights. It has a fitted `loss`, a `divergence`, or neither if it is lossless."""

    bits: float  # of one weight, with its share of the scales; of a GGUF recipe's main type
    container: Container | None = None  # None: every kind of checkpoint can hold it
    arithmetic: str = ""  # the field of `Format` that multiplies it; empty if it is widened first
    group: int = 0  # weights of a row that share a scale; 0 for a whole row
    loss: str = ""  # the field of `QualityConstants` that holds its loss of score
    divergence: float = 0.0  # KL divergence from the 16-bit model, in nats, at 8B parameters
    recipe: str = ""  # its key in `gguf_recipes.RECIPES`

    @property
    def narrow(self) -> bool:
        return self.bits < 16


def _gguf(recipe: str, main_type: str, divergence: float) -> Precision:
    return Precision(GGML_BITS[main_type], "gguf", divergence=divergence, recipe=recipe)


# Each recipe's main tensor type, and its divergence on Llama 3 8B over Wikitext-2, with an
# importance matrix where one was tried (llama.cpp, tools/perplexity/README.md).
_GGUF = {
    "q8_0": ("q8_0", 0.001355), "q6_k": ("q6_k", 0.005452),
    "q5_k_m": ("q5_k", 0.010762), "q5_k_s": ("q5_k", 0.016595),
    "q5_1": ("q5_1", 0.018045), "q5_0": ("q5_0", 0.022239),
    "q4_k_m": ("q4_k", 0.028152), "q4_k": ("q4_k", 0.028152), "q4_k_s": ("q4_k", 0.031951),
    "iq4_nl": ("iq4_nl", 0.035742), "iq4_xs": ("iq4_xs", 0.036334),
    "q4_1": ("q4_1", 0.071683), "q4_0": ("q4_0", 0.07194),
    "q3_k_l": ("q3_k", 0.073077), "q3_k_m": ("q3_k", 0.084358), "q3_k_s": ("q3_k", 0.199821),
    "iq3_m": ("iq3_s", 0.102534), "iq3_s": ("iq3_s", 0.111278),
    "iq3_xs": ("iq3_s", 0.138693), "iq3_xxs": ("iq3_xxs", 0.183625),
    "q2_k": ("q2_k", 0.332223), "q2_k_s": ("q2_k", 0.40336),
    "iq2_m": ("iq2_s", 0.325989), "iq2_s": ("iq2_xs", 0.439197),
    "iq2_xs": ("iq2_xs", 0.54629), "iq2_xxs": ("iq2_xxs", 0.812022),
    "iq1_m": ("iq1_m", 1.393084), "iq1_s": ("iq1_s", 2.254554),
}  # fmt: skip

# Unsloth chooses tensor types model by model, so each name takes the nearest standard recipe's
# divergence, and its size too unless `gguf_recipes` has a closer mixture.
_UNSLOTH = {
    "q8_k_xl": "q8_0", "q6_k_xl": "q6_k", "q5_k_xl": "q5_k_m", "q4_k_xl": "q4_k_m",
    "q3_k_xl": "q3_k_m", "q2_k_xl": "q2_k",
}  # fmt: skip
_UNSLOTH_TOO = """q6_k q5_k_m q5_k_s q4_k_m q4_k_s iq4_nl iq4_xs q3_k_m q3_k_s iq3_s iq3_xxs iq2_m
iq2_xxs iq1_m iq1_s"""

# The expected range of that many normal draws, in standard deviations. It sets a group's step.
_GROUP_RANGE = {32: 4.14, 64: 4.69, 128: 5.19}


def _mlx(bits: int, group: int) -> Precision:
    """MLX keeps a 16-bit scale and offset for each group, so 4 bits in groups of 32 is Q4_1.

    Divergence follows the square of the rounding step: Q5_1's is a quarter of Q4_1's.
    """
    step = 2.0 ** (4 - bits) * _GROUP_RANGE[group] / _GROUP_RANGE[32]
    divergence = max(_GGUF["q4_1"][1] * step**2, _GGUF["q8_0"][1])
    return Precision(bits + 32 / group, "mlx", group=group, divergence=divergence)


PRECISIONS: dict[str, Precision] = {
    "fp32": Precision(32),
    "bf16": Precision(16),
    "fp16": Precision(16),
    "fp8": Precision(8, "safetensors", "fp8", loss="weights_fp8"),
    "int8": Precision(8, "safetensors", "int8", loss="weights_int8"),
    # A 16-bit scale and a 4-bit zero point for each group.
    "int4": Precision(4 + (16 + 4) / 128, "safetensors", group=128, loss="weights_int4"),
    "nvfp4": Precision(4 + 8 / 16, "safetensors", "fp4", group=16, loss="weights_fp4"),
    "mxfp4": Precision(4 + 8 / 32, "safetensors", "fp4", group=32, loss="weights_fp4"),
    **{name: _gguf(name, *figures) for name, figures in _GGUF.items()},
    **{f"ud-{name}": _gguf(f"ud-{name}", *_GGUF[like]) for name, like in _UNSLOTH.items()},
    **{f"ud-{name}": _gguf(name, *_GGUF[name]) for name in _UNSLOTH_TOO.split()},
    **{
        f"mlx-{bits}bit{'' if group == 64 else f'-g{group}'}": _mlx(bits, group)
        for group, bits in itertools.product((64, 32, 128), (8, 6, 5, 4, 3, 2))
    },
}

# What a format of the datacentre engines stands for where the checkpoint is of another kind.
_EQUIVALENTS: dict[Container, dict[str, str]] = {
    "safetensors": {},
    "gguf": {"fp8": "q8_0", "int8": "q8_0", "int4": "q4_k_m"},
    "mlx": {"fp8": "mlx-8bit", "int8": "mlx-8bit", "int4": "mlx-4bit"},
}


class CachePrecision(NamedTuple):
    bits: float  # of one element, with its share of the scales
    loss: str = ""  # the field of `QualityConstants` that holds its loss of score


CACHE_PRECISIONS: dict[str, CachePrecision] = {
    "fp32": CachePrecision(32),
    "bf16": CachePrecision(16),
    "fp16": CachePrecision(16),
    "fp8": CachePrecision(8, "cache_8_bit"),
    "int8": CachePrecision(8, "cache_8_bit"),
    "int4": CachePrecision(4, "cache_4_bit"),
    "nvfp4": CachePrecision(PRECISIONS["nvfp4"].bits, "cache_4_bit"),
    "q8_0": CachePrecision(GGML_BITS["q8_0"], "cache_8_bit"),
    "q4_0": CachePrecision(GGML_BITS["q4_0"], "cache_4_bit"),
}
_GGUF_CACHES = {"fp8": "q8_0", "int8": "q8_0", "int4": "q4_0"}

OTHER_SPELLINGS = {
    "float32": "fp32", "f32": "fp32", "bfloat16": "bf16", "float16": "fp16", "f16": "fp16",
    "q3_k": "q3_k_m", "q5_k": "q5_k_m", "mxfp4_moe": "mxfp4",
    **{f"mlx-{bits}bit-g64": f"mlx-{bits}bit" for bits in (8, 6, 5, 4, 3, 2)},
}  # fmt: skip


def find_precision(name: str) -> Precision:
    if name not in PRECISIONS:
        raise unknown("precision", name, ["native", *PRECISIONS], "docs/models.md lists them.")
    return PRECISIONS[name]


def find_cache_precision(name: str) -> CachePrecision:
    if name not in CACHE_PRECISIONS:
        raise unknown("kv_precision", name, CACHE_PRECISIONS)
    return CACHE_PRECISIONS[name]


def precision_in(container: Container, name: str) -> str:
    """The format that `name` means in such a checkpoint: `int4` is `q4_k_m` in a GGUF file."""
    return _EQUIVALENTS[container].get(name, name)


def cache_precision_in(container: Container, name: str) -> str:
    """The cache format that `name` means to an engine that loads such checkpoints."""
    return _GGUF_CACHES.get(name, name) if container == "gguf" else name


def cache_element_bytes(name: str, container: Container = "safetensors") -> float:
    return find_cache_precision(cache_precision_in(container, name)).bits / 8
