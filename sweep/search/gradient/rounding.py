"""From descents that allow fractions to answers whose counts are whole."""

import numpy as np

from sweep.search.gradient.descent import Descents, Optimizer, Schedule


def descend_to_whole_numbers(
    optimizer: Optimizer, descents: Descents, schedule: Schedule
) -> Descents:
    """Descend with fractions allowed. Then round each count down and up in turn, descend again in
    what is still free, and go on with the better of the two. Both ways of the last are returned.
    """
    space = optimizer.space
    descents, ranks = optimizer.descend(descents, schedule)
    count, again = len(ranks), Schedule(schedule.steps // 2, schedule.first_step / 2)
    held = []
    # Rounding a small count changes the most, so it goes while others can make up for it.
    sizes = np.median(space.values(descents.positions), axis=1)
    for index in sorted(space.wholes, key=lambda index: sizes[index]):
        held.append(index)
        better = ranks.reshape(-1, count).argmin(axis=0) * count + np.arange(count)
        ways = [
            space.rounded(descents.positions[better], [index], to) for to in (np.floor, np.ceil)
        ]
        both = descents.take(np.tile(better, 2))._replace(positions=np.vstack(ways))
        descents, ranks = optimizer.descend(both, again, held)
    return descents
