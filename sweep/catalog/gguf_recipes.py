"""The tensor types that llama-quantize chooses, from which a GGUF file's size follows.

A recipe such as Q4_K_M is a mixture: most matrices take its main type, and the sensitive ones take
a wider type in some or all layers. The facts are from llama.cpp's src/llama-quant.cpp, for files
made with an importance matrix. Rules that move a file by 1% or less are left out.
"""

from collections.abc import Sequence

from sweep.catalog.precisions import GGML_BITS

Recipe = dict[str, tuple[str, float]]
"""For each kind of matrix: its type, and the share of layers that take it over the main type."""


def _recipe(main: str, head: str = "q6_k", **others: str | tuple[str, float]) -> Recipe:
    kinds = {"main": main, "head": head, "value_eight_experts": "q8_0", **others}
    return {kind: (rule, 1.0) if isinstance(rule, str) else rule for kind, rule in kinds.items()}


def _grouped_values(grouped: str, ungrouped: str) -> dict[str, str]:
    """Values that many heads share are few, so they can be wide at little cost."""
    return {"value": grouped, "value_ungrouped": ungrouped}


def _low_bit(main: str, wider: str, output: str) -> Recipe:
    values = _grouped_values("q4_k", wider) | {"value_eight_experts": "q4_k"}
    return _recipe(main, "q5_k", table=wider, output=output, down=(wider, 1 / 8), **values)


def _unsloth(experts: Recipe, dense: str) -> Recipe:
    """Attention and shared experts are kept wide, which costs a mixture of experts little."""
    return experts | {"beside_experts": (dense, 1.0)}


RECIPES: dict[str, Recipe] = {
    "q8_0": _recipe("q8_0", "q8_0"),
    "q6_k": _recipe("q6_k"),
    "q5_k_m": _recipe("q5_k", value=("q6_k", 1 / 2), down=("q6_k", 1 / 2), fused="q6_k"),
    "q5_k_s": _recipe("q5_k"),
    "q5_1": _recipe("q5_1"),
    "q5_0": _recipe("q5_0"),
    "q4_k_m": _recipe("q4_k", value=("q6_k", 1 / 2), down=("q6_k", 1 / 2), fused="q5_k"),
    "q4_k_s": _recipe("q4_k", value=("q5_k", 1 / 8), down=("q5_k", 1 / 8)),
    "iq4_nl": _recipe("iq4_nl", **_grouped_values("q5_k", "iq4_nl")),
    "iq4_xs": _recipe("iq4_xs", **_grouped_values("q5_k", "iq4_xs")),
    "q4_1": _recipe("q4_1"),
    "q4_0": _recipe("q4_0"),
    "q3_k_l": _recipe("q3_k", value="q5_k", output="q5_k", down="q5_k", fused="q4_k"),
    "q3_k_m": _recipe("q3_k", value="q4_k", output="q4_k", down="q4_k", fused="q4_k"),
    "q3_k_s": _recipe("q3_k"),
    "iq3_m": _recipe(
        "iq3_s",
        value="q4_k",
        output="q4_k",
        down=("q4_k", 1 / 8),
        down_eight_experts=("q4_k", 1 / 2),
        fused="q4_k",
    ),
    "iq3_s": _recipe("iq3_s", **_grouped_values("q4_k", "iq3_s")),
    "iq3_xs": _recipe(
        "iq3_s", query="iq3_xxs", up=("iq3_xxs", 3 / 4), **_grouped_values("q4_k", "iq3_s")
    ),
    "iq3_xxs": _recipe(
        "iq3_xxs",
        "q5_k",
        table="iq3_s",
        query="iq2_s",
        output="iq3_s",
        **_grouped_values("q4_k", "iq3_xxs"),
    ),
    "q2_k": _recipe("q2_k", output="q3_k", down="q3_k", **_grouped_values("q4_k", "q3_k")),
    "q2_k_s": _recipe("q2_k", down=("q4_k", 1 / 8), **_grouped_values("q4_k", "q2_k")),
    "iq2_m": _low_bit("iq2_s", "iq3_s", output="iq3_s"),
    "iq2_s": _low_bit("iq2_xs", "iq3_s", output="iq3_s"),
    "iq2_xs": _low_bit("iq2_xs", "q2_k", output="iq2_xs"),
    "iq2_xxs": _low_bit("iq2_xxs", "q2_k", output="iq2_xxs"),
    "iq1_m": _low_bit("iq1_m", "q2_k", output="iq2_xxs"),
    "iq1_s": _low_bit("iq1_s", "q2_k", output="iq2_xxs"),
    # The routed experts are MXFP4, which `storage` sees to, and all else is this.
    "mxfp4": _recipe("q8_0", "q8_0"),
}
# llama-quantize's short name for Q4_K_M. Published mixtures so named keep experts at 4.5 bits.
RECIPES["q4_k"] = RECIPES["q4_k_m"] | {"experts": ("q4_0", 1.0)}
# Unsloth's files have no fixed recipe. These mixtures are model-labelled, and typical of them.
RECIPES |= {
    "ud-q8_k_xl": _recipe("q8_0", "bf16", table="bf16", value="bf16", down=("bf16", 1 / 4)),
    "ud-q6_k_xl": _unsloth(_recipe("q6_k", "q8_0", table="q8_0", down=("q8_0", 1 / 2)), "q8_0"),
    "ud-q5_k_xl": _unsloth(RECIPES["q5_k_m"], "q8_0"),
    "ud-q4_k_xl": _unsloth(RECIPES["q4_k_m"], "q5_k"),
    "ud-q3_k_xl": _unsloth(_recipe("q3_k", value="q5_k", down=("q4_k", 1 / 2)), "q4_k"),
    "ud-q2_k_xl": _unsloth(_recipe("q2_k", value="q4_k", down=("q3_k", 1 / 2)), "q4_k"),
}

_KINDS = {
    "q_proj": "query", "k_proj": "query", "v_proj": "value", "o_proj": "output",
    "in_proj": "fused", "gate_proj": "up", "up_proj": "up", "down_proj": "down",
    "embedding": "table", "head": "head",
}  # fmt: skip

_SUPER_BLOCK = 256
_PLAIN_TYPES = ("bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")  # in blocks of 32
_FALLBACKS = {"q6_k": "q8_0", "q5_k": "q5_1", "q4_k": "q5_0"}


def matrix_bits(recipe: str, module: str, inputs: int, traits: Sequence[str] = ()) -> float:
    """Mean bits of a weight in the matrices called `module`, whose rows hold `inputs` weights.

    Of `traits`, "experts" and "beside_experts" place a matrix in a mixture of experts, and
    "eight_experts" marks Mixtral's kind. "ungrouped" attention has under four heads to a key.
    """
    rules, kind = RECIPES[recipe], _KINDS.get(module, "main")
    if kind == "head" and inputs % _SUPER_BLOCK:
        return max(GGML_BITS["q8_0"], GGML_BITS[rules["head"][0]])
    choices = (*(f"{kind}_{trait}" for trait in traits), *traits, kind, "main")
    tensor_type, share = next(rules[choice] for choice in choices if choice in rules)
    return share * _bits(tensor_type, inputs) + (1 - share) * _bits(rules["main"][0], inputs)


def _bits(tensor_type: str, inputs: int) -> float:
    """A row that is not a whole number of super-blocks falls back to a wider, plain type."""
    if inputs % _SUPER_BLOCK and tensor_type not in _PLAIN_TYPES:
        tensor_type = _FALLBACKS.get(tensor_type, "iq4_nl")
    return GGML_BITS[tensor_type]
