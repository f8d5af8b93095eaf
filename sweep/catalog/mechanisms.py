"""The defaults of each kind of batching, decoding and task."""

from typing import NamedTuple

from sweep.catalog.architecture import Architecture
from sweep.catalog.drafts import eagle_draft, mtp_draft
from sweep.physics.records.configuration import Task

DEPARTURE_INTERVAL = 1.0

UNNAMED_DRAFT_SCALE = 1 / 32
"""Without `decoding_draft`, the draft is the served model at this share of its size."""


class DecodingDefaults(NamedTuple):
    """Flags for the kind of decoding, the tokens proposed a step, and the share accepted."""

    speculative: float = 0.0
    diffusion: float = 0.0
    tokens: float = 0.0
    acceptance: float = 0.0


# The sources of these figures are in docs/formulas.md.
DECODINGS = {
    "plain": DecodingDefaults(),
    "mtp": DecodingDefaults(speculative=1, tokens=3, acceptance=0.7),
    "eagle3": DecodingDefaults(speculative=1, tokens=3, acceptance=0.72),
    "draft": DecodingDefaults(speculative=1, tokens=4, acceptance=0.75),
    "diffusion": DecodingDefaults(diffusion=1, tokens=8, acceptance=0.33),
}
FASTER_DECODINGS = tuple(DECODINGS)[1:]

TASK = Task(
    agent=0.0,
    voice=0.0,
    steps=10.0,
    tool_time=0.0,
    tool_tokens=0.0,
    mistake_time=0.0,
    overhead=0.3,
    deadline=0.8,
    precomputed=0.0,
)


class DraftChoice(NamedTuple):
    """A draft model. The other fields are those of the record `Draft`."""

    architecture: Architecture
    own_tables: bool = False
    scale: float = 1.0
    follows_scale: bool = True


def draft_for(model: Architecture, decoding: str, named: Architecture | None) -> DraftChoice:
    """Kinds without a draft get EAGLE's, which then runs for no tokens and takes no memory."""
    if decoding == "mtp":
        return DraftChoice(mtp_draft(model))
    if decoding != "draft":
        return DraftChoice(eagle_draft(model))
    if named is None:
        return DraftChoice(model, own_tables=True, scale=UNNAMED_DRAFT_SCALE)
    return DraftChoice(named, own_tables=True, follows_scale=False)


def can_decode(model: Architecture, decoding: str) -> bool:
    return decoding != "mtp" or model.mtp_layers > 0
