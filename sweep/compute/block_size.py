"""How many points a CPU should compute at once.

A kernel makes many passes over a block. They are two or three times as fast while all its arrays
stay in the processor's last cache, and in memory that the allocator reuses.
"""

from sweep.physics.records.configuration import Configuration

CACHE_BYTES = 24 * 10**6
NUMPY_POINTS_A_BLOCK = 100_000  # Below this, the interpreter takes longer than the arithmetic.

# A point's results and intermediate arrays, rounded from XLA's `memory_analysis`.
_PLAIN_BYTES, _QUEUE_BYTES = 60, 2000
_AUTO_ADDS, _TASK_ADDS, _OTHER_BATCHING_ADDS = 160, 180, 70


def _point_bytes(config: Configuration) -> int:
    if config.traffic.request_rate is not None:
        return _QUEUE_BYTES if config.task is None else 2 * _QUEUE_BYTES
    return (
        _PLAIN_BYTES
        + _AUTO_ADDS * (config.pool.shard.auto_pp is not None)
        + _TASK_ADDS * (config.task is not None)
        + _OTHER_BATCHING_ADDS * (config.static is not None or config.disaggregated is not None)
    )


def cpu_block_points(config: Configuration, *, on_numpy: bool) -> int:
    fitting = CACHE_BYTES // _point_bytes(config)
    return min(4 * fitting, NUMPY_POINTS_A_BLOCK) if on_numpy else fitting
