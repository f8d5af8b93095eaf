"""The small models that propose tokens in speculative decoding.

They are built without validation, since the served model may be reshaped and hold arrays.
"""

from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.catalog.layers import Attending, Attention, Experts, Mlp, Sublayer
from sweep.physics.arrays import library_of

EAGLE_VOCABULARY = 32_000


def mtp_draft(model: Architecture) -> Architecture:
    """A multi-token-prediction module: one more layer of the model's own kind."""
    attending = [block for block in model.blocks if isinstance(block, Attending)]
    feed_forward: list[Sublayer] = [*model.blocks_of(Mlp), *model.blocks_of(Experts)]
    layer: list[Sublayer] = [(attending or model.mixers)[-1], *feed_forward[-1:]]
    # The 2d × d matrix that joins the hidden state to the next embedding weighs as this MLP does.
    joining = Mlp.model_construct(kind="mlp", count=1, size=model.width, gated=False)
    return model.model_copy(
        update={
            "id": f"{model.id} (mtp)",
            "label": f"{model.label} (mtp)",
            "layers": 1,
            "lookups": 0,
            "mtp_layers": 0,
            "blocks": (*(block.model_copy(update={"count": 1}) for block in layer), joining),
        }
    )


def eagle_draft(model: Architecture) -> Architecture:
    """An EAGLE-3 head: one dense layer of the model's width, over the commonest tokens."""
    library = library_of(model.width)
    groups = library.clip(model.width // 512, 1, 8)
    heads = groups * library.maximum(library.round(model.width / 128 / groups), 1)
    size: Any = 3.5 * model.width
    if isinstance(model.width, int):
        groups, heads, size = int(groups), int(heads), int(size)
    return Architecture.model_construct(
        id=f"{model.id} (eagle3)",
        label=f"{model.label} (eagle3)",
        layers=1,
        width=model.width,
        vocabulary=min(EAGLE_VOCABULARY, model.vocabulary),
        max_context=model.max_context,
        tied=True,  # it looks its inputs up in the model's table, and stores only a head
        blocks=(
            Attention.model_construct(
                kind="attention", count=1, heads=heads, kv_heads=groups, head_dim=128
            ),
            Mlp.model_construct(kind="mlp", count=1, size=size),
        ),
    )
