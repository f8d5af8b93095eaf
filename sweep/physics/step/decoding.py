"""How many tokens a step holds and yields, under speculation and diffusion."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least
from sweep.physics.records.configuration import Decoding


class Stride(NamedTuple):
    """For one sequence in one step."""

    queries: Array = 1.0  # tokens through the model
    kept: Array = 1.0  # tokens that the user gets
    drafted: Array = 0.0  # passes of the draft


def accepted_length(acceptance: Array, proposed: Array) -> Array:
    """`(1 − α^(γ+1)) / (1 − α)`: equation 1 of Leviathan et al., arXiv 2211.17192.

    Written with `expm1` and a clipped α, because the plain form is 0/0 at α = 1.
    """
    log_acceptance = xp.log(xp.clip(acceptance, 1e-9, 1 - 1e-6))
    return xp.expm1((proposed + 1) * log_acceptance) / xp.expm1(log_acceptance)


def stride(decoding: Decoding | None) -> Stride:
    if decoding is None:
        return Stride()
    drafted = decoding.speculative * decoding.tokens
    block = at_least(decoding.tokens, 1.0)
    return Stride(
        queries=xp.where(decoding.diffusion > 0, block, 1 + drafted),
        kept=xp.where(
            decoding.diffusion > 0,
            at_least(block * decoding.acceptance, 1.0),
            accepted_length(decoding.acceptance, drafted),
        ),
        drafted=drafted,
    )
