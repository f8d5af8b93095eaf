"""Sizes that follow from a model alone."""

from sweep.physics.arrays import Array
from sweep.physics.numerics import at_most
from sweep.physics.records.model import Cache, Model

_PARTS = (
    "embedding", "head", "attention", "key_value", "attention_copied",
    "mlp", "shared_experts", "routed_experts", "small",
)  # fmt: skip
_LAYER_COUNTS = (
    "sublayers", "expert_layers", "shared_expert_layers", "qk_norm_layers",
    "latent_layers", "recurrent_layers", "indexer_layers",
)  # fmt: skip


def parameters(model: Model) -> Array:
    return sum(getattr(model, part) for part in _PARTS) - model.tied * model.head


def routed_share(model: Model) -> Array:
    """The share of the routed experts that one token visits."""
    return model.experts_per_token / model.experts


def active_parameters(model: Model) -> Array:
    return parameters(model) - model.routed_experts * (1 - routed_share(model))


def entries_kept(cache: Cache, tokens: Array) -> Array:
    return at_most(tokens / cache.stride, cache.window)


def scaled(model: Model, scale: Array) -> Model:
    """The same proportions with `scale` times the parameters: depth and width by its cube root.

    Head and layer counts stay as the limits on a layout, which keeps the result smooth.
    """
    side = scale ** (1 / 3)
    area = side * side
    caches = tuple(
        cache._replace(
            elements=cache.elements * area,
            wide_elements=cache.wide_elements * area,
            scale_bytes=cache.scale_bytes * area,
            decode_flops=cache.decode_flops * area,
            prefill_flops=cache.prefill_flops * area,
        )
        for cache in model.caches
    )
    return model._replace(
        **{part: getattr(model, part) * scale for part in _PARTS},
        **{count: getattr(model, count) * side for count in _LAYER_COUNTS},
        width=model.width * side,
        state=model.state * area,
        state_bytes=model.state_bytes * area,
        caches=caches,
    )
