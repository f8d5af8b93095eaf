"""A tournament tree: the least of many keys that keep changing, in logarithmic time."""

import numpy as np

from sweep.replay.scheduler.compiling import compiled

_NODE = np.dtype([("key", "f8"), ("index", "i8")])


def tournament(count: int, key: float) -> np.ndarray:
    """`count` players with the same key. Node 1 is the root, and the leaves are the later half."""
    leaves = 1 << (count - 1).bit_length()
    tree = np.zeros(2 * leaves, _NODE)
    tree["key"][leaves:] = np.where(np.arange(leaves) < count, key, np.inf)
    tree["index"][leaves:] = np.arange(leaves)
    while leaves := leaves // 2:
        tree[leaves : 2 * leaves] = tree[2 * leaves : 4 * leaves : 2]
    return tree


@compiled
def key_of(tree: np.ndarray, index: int) -> float:
    return tree[len(tree) // 2 + index].key


@compiled
def least(tree: np.ndarray) -> int:
    """Of equals, the first."""
    return tree[1].index


@compiled
def update(tree: np.ndarray, index: int, key: float) -> None:
    node = len(tree) // 2 + index
    tree[node].key = key
    while node > 1:
        node //= 2
        winner = tree[2 * node + (tree[2 * node + 1].key < tree[2 * node].key)]
        tree[node].key, tree[node].index = winner.key, winner.index
