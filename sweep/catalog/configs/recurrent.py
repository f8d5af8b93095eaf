"""Reduce each kind of recurrent mixer to its projections and its state."""

import math
from typing import Any

from sweep.catalog.configs.keys import Keys, unreadable


def recurrent(keys: Keys) -> dict[str, Any]:
    telling_keys = {
        "linear_num_value_heads": _delta_net,
        "linear_head_dim": _kimi_delta,
        "conv_l_cache": _short_convolution,
        "mamba_n_heads": _mamba2,
        "mamba_d_head": _mamba2,
        "mamba_dt_rank": _mamba,
    }
    named = {"mamba": _mamba, "mamba2": _mamba2, "lightning": _lightning}.get(keys.text("mixer"))
    read = named or next((read for key, read in telling_keys.items() if keys.get(key)), None)
    if read is None:
        raise unreadable("it has recurrent layers of an unknown kind")
    fields = read(keys)
    # Engines keep Kimi's state in float32 unasked. A convolution's inputs stay at 16 bits.
    dtype = keys.text("mamba_ssm_dtype") or ("float32" if read is _kimi_delta else "")
    recurrence = fields["state"] - fields.pop("convolution_state", 0)
    wide = recurrence if dtype.removeprefix("torch.") in ("float32", "fp32") else 0
    return {"kind": "recurrent", **fields, "float32_state": wide}


def _with_convolution(channels: int, kernel: int, **fields: int) -> dict[str, int]:
    """Add a depthwise convolution, which remembers all but the newest of its inputs."""
    return fields | {
        "other": fields.get("other", 0) + channels * kernel,
        "state": fields.get("state", 0) + channels * (kernel - 1),
        "convolution_state": channels * (kernel - 1),
    }


def _mamba(keys: Keys) -> dict[str, int]:
    width, state = keys.size("hidden_size"), keys.size("mamba_d_state")
    inner = int(keys.number("mamba_expand", 2) * width)
    automatic = math.ceil(width / 16)
    rank = (
        automatic if keys.get("mamba_dt_rank") == "auto" else keys.size("mamba_dt_rank", automatic)
    )
    return _with_convolution(
        inner,
        keys.size("mamba_d_conv", 4),
        heads=inner,
        projected=2 * inner,
        inner=inner,
        other=inner * (2 * rank + 3 * state + 3),
        state=inner * state,
    )


def _mamba2(keys: Keys) -> dict[str, int]:
    expanded = int(keys.number("mamba_expand", 2) * keys.size("hidden_size"))
    inner = keys.size("mamba_d_ssm", expanded)
    heads = keys.integer("mamba_n_heads")
    if keys.get("mamba_d_head") not in (None, "auto"):
        inner = heads * keys.size("mamba_d_head") or inner
    heads = heads or inner // keys.size("mamba_d_head", keys.integer("head_dim"))
    state = keys.size("mamba_d_state")
    channels = inner + 2 * keys.size("mamba_n_groups", 1) * state
    return _with_convolution(
        channels,
        keys.size("mamba_d_conv", 4),
        heads=heads,
        projected=inner + channels + heads,
        inner=inner,
        other=channels + 3 * heads + inner,
        state=inner * state,
    )


def _delta_net(keys: Keys) -> dict[str, int]:
    heads, value_dim = keys.size("linear_num_value_heads"), keys.size("linear_value_head_dim")
    key_dim, inner = keys.size("linear_key_head_dim"), heads * value_dim
    channels = 2 * keys.size("linear_num_key_heads") * key_dim + inner
    return _with_convolution(
        channels,
        keys.size("linear_conv_kernel_dim", 4),
        heads=heads,
        projected=channels + inner + 2 * heads,
        inner=inner,
        other=2 * heads + value_dim,
        state=inner * key_dim,
    )


def _kimi_delta(keys: Keys) -> dict[str, int]:
    heads = keys.size("linear_num_heads")
    head_dim = keys.size("linear_head_dim")
    inner = heads * head_dim
    forget_rank = 0 if keys.flag("full_rank_gates") else head_dim  # 0: a whole matrix
    output_rank = 0 if keys.flag("full_rank_output_gate") else forget_rank
    return _with_convolution(
        3 * inner,
        keys.size("linear_conv_kernel_dim", 4),
        heads=heads,
        projected=3 * inner + (forget_rank or inner) + (output_rank or inner) + heads,
        inner=inner,
        other=(forget_rank + output_rank) * inner + inner + heads + head_dim,
        state=inner * head_dim,
    )


def _lightning(keys: Keys) -> dict[str, int]:
    heads = keys.size("num_attention_heads")
    head_dim = keys.size("head_dim", keys.size("hidden_size") // heads)
    inner = heads * head_dim
    return {
        "heads": heads,
        "projected": 4 * inner,
        "inner": inner,
        "other": inner,
        "state": inner * head_dim,
    }


def _short_convolution(keys: Keys) -> dict[str, int]:
    width = keys.size("hidden_size")
    kernel = keys.size("conv_l_cache")
    return _with_convolution(width, kernel, heads=width, projected=3 * width, inner=width)
