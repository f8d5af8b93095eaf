"""Drop most beaten points of two objectives in a few passes, however many groups there are.

The first objective is cut into bins. The best second objective in each bin and all better ones
forms a staircase, and a point that is not below it is beaten.
"""

from collections.abc import Sequence

import numpy as np

_BIN_SHIFT = 18  # leaves five bits of a float32's fraction: 32 bins to a doubling
_MOST_BINS = 2**20


def below_staircase(
    first: np.ndarray, second: np.ndarray, group_keys: Sequence[np.ndarray], mask: np.ndarray
) -> np.ndarray:
    """`mask`, less the points that one from a better bin of their group beats.

    Both objectives are minimised, and every array broadcasts to `mask`.
    """
    first, second, groups = (
        np.broadcast_to(values, mask.shape)[mask]
        for values in (first, second, _group_numbers(group_keys))
    )
    bins = _ordered_bins(first)
    shape = int(groups.max()) + 1, int(bins.max()) + 2
    if shape[0] * shape[1] > _MOST_BINS:
        return mask
    second = second.astype(np.result_type(second, np.float32), copy=False)
    cells = groups * shape[1] + bins
    # Each point is entered one bin late, so that the running minimum leaves out its own bin.
    best = np.full(shape, np.inf, second.dtype)
    np.minimum.at(best.reshape(-1), cells + 1, second)
    kept = mask.copy()
    kept[mask] = second < np.minimum.accumulate(best, axis=1).reshape(-1)[cells]
    return kept


def _ordered_bins(values: np.ndarray) -> np.ndarray:
    """From 0, and never lower for a larger value: a float's bits sort as its size does."""
    magnitudes = np.abs(values).astype(np.float32).view(np.int32) >> _BIN_SHIFT
    bins = np.where(values < 0, -magnitudes, magnitudes)
    return bins - bins.min()


def _group_numbers(group_keys: Sequence[np.ndarray]) -> np.ndarray:
    """One number for each combination of keys. Small keys go first, to keep the arrays small."""
    numbers, count = np.zeros((), np.int64), 1
    for key in sorted(group_keys, key=np.size):
        if key.dtype == bool:
            codes, distinct = key, 2
        else:
            values, codes = np.unique(key, return_inverse=True)
            distinct = len(values)
        numbers, count = numbers * distinct + codes, count * distinct
        if count > _MOST_BINS:
            values, numbers = np.unique(numbers, return_inverse=True)
            count = len(values)
    return numbers
