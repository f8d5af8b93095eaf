"""Kernels that multiply a tile of tokens by quantised weights, as llama.cpp's and MLX's do.

One kernel serves dense layers and experts alike. It wastes arithmetic on a tile that is not full,
spends some on unpacking weights, and reads the weights again for each further tile.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.numerics import at_least
from sweep.physics.records.configuration import Pool
from sweep.physics.records.model import Formats

HALF_PADDED_TOKENS = 6.0
"""About this many tokens pay for half of the padding. One token has a kernel of its own."""


class Waste(NamedTuple):
    """Arithmetic that one matrix wastes in a step, in tokens' worth."""

    padding: Array
    unpacking: Array

    def added_to(self, tokens: Array) -> Array:
        padded = at_least(tokens - 1, 0.0) / (tokens + HALF_PADDED_TOKENS)
        return tokens + self.unpacking + self.padding * padded


class Tiles(NamedTuple):
    dense: Waste
    expert: Waste

    def expert_tokens(self, tokens: Array, picked: Array, touched: Array) -> Array:
        """`tokens`, with the waste of each expert touched. A token visits the share `picked`."""
        an_expert = at_least(tokens * picked / at_least(touched, 1e-6), 1.0)
        return tokens * self.expert.added_to(an_expert) / an_expert


def tiles(formats: Formats, pool: Pool) -> Tiles | None:
    used, constants = pool.engine.pads_tokens, pool.constants
    if used is None:
        return None
    unpacking = used * constants.block_unpacking
    return Tiles(
        Waste(used * constants.dense_padding, unpacking * formats.attention.super_blocks),
        Waste(used * constants.expert_padding, unpacking * formats.routed_experts.super_blocks),
    )


def rereading(pool: Pool) -> Array:
    """The share of a matrix that is read again for each token of a large step."""
    used = pool.engine.pads_tokens
    return 0.0 if used is None else used * pool.constants.tile_rereading
