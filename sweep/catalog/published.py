"""The quantised checkpoints that have been published of the catalogue's models."""

import tomllib
from functools import cache
from importlib.resources import files

from sweep.catalog.architecture import Architecture, Quantized
from sweep.catalog.layers import Frozen


class Publication(Frozen):
    repository: str  # its Hub id
    source: str  # the recipe or benchmark that names it
    quantized: tuple[Quantized, ...] = ()  # where it is known to depart from the usual conversion


def publications(model: Architecture, precision: str) -> tuple[Publication, ...]:
    """The known checkpoints of `model` at `precision`. Sizes are those of the first."""
    name = model.precision if precision == "native" else precision
    return _table().get((model.id.casefold(), name), ())


def published_checkpoints(model: Architecture, precision: str) -> tuple[str, ...]:
    """Their Hub ids. A model's own repository is among them only where a recipe names it."""
    return tuple(each.repository for each in publications(model, precision))


@cache
def _table() -> dict[tuple[str, str], tuple[Publication, ...]]:
    text = (files("sweep.catalog") / "data" / "published.toml").read_text(encoding="utf-8")
    return {
        (model.casefold(), precision): tuple(map(Publication.model_validate, entries))
        for model, by_precision in tomllib.loads(text).items()
        for precision, entries in by_precision.items()
    }
