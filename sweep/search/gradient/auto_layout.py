"""`shard = "auto"` as a discrete choice.

`auto` takes the smallest layout that fits, so results jump where one stops fitting, and no gradient
sees the jump. Each descent therefore keeps the layout of its start, and stays where `auto` would
choose it: where that layout fits, and the next smaller one does not.
"""

from sweep.grid.grid import Grid
from sweep.grid.shards import AUTO
from sweep.physics.arrays import Array, xp
from sweep.physics.predict import full_batch_margin
from sweep.physics.records.configuration import Configuration

_FIGURES = ("layout_used", "smaller_layout_holds")
_NO_FAULT = 0.5


def figures_for(grid: Grid) -> tuple[str, ...]:
    """The names of the figures that `pinned` gives in a search of this grid."""
    return _FIGURES if any(layout.pp == AUTO for layout in grid.axes["shard"].values) else ()


def pinned(config: Configuration, tp: Array, pp: Array) -> tuple[Configuration, dict[str, Array]]:
    """The configuration with these degrees in place of `auto`, and two shares of a capacity.

    They are what this layout needs over its memory, and the inverse for the next smaller one. Both
    are at most 1 where `auto` chooses this layout.
    """
    shard = config.pool.shard
    if shard.auto_pp is None:
        return config, {}
    is_auto = shard.auto_pp > 0
    shorter = is_auto & (pp > 1)
    narrower = shard.auto_tp is not None and (shard.auto_tp > 0) & (pp == 1) & (tp > 1)
    own = _laid_out(config, tp, pp)
    smaller = _laid_out(config, xp.where(narrower, tp // 2, tp), xp.where(shorter, pp - 1, pp))
    shares = (
        xp.where(is_auto, 1 - full_batch_margin(own), _NO_FAULT),
        xp.where(shorter | narrower, 1 / (1 - full_batch_margin(smaller)), _NO_FAULT),
    )
    return own, dict(zip(_FIGURES, shares, strict=True))


def _laid_out(config: Configuration, tp: Array, pp: Array) -> Configuration:
    shard = config.pool.shard._replace(tp=tp, pp=pp, auto_tp=None, auto_pp=None)
    return config._replace(pool=config.pool._replace(shard=shard))
