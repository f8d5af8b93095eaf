"""The meanings of the two flag results, in the order of their codes. Files store the codes."""

STATUSES = (
    "ok",
    "weights_do_not_fit",
    "cache_does_not_fit",
    "shard_not_possible",
    "context_too_long",
    "not_supported",
    "overloaded",
    "not_replayable",
    "model_not_possible",
    "host_memory_does_not_fit",
)
BOTTLENECKS = ("none", "weights", "cache", "compute", "network", "overhead", "prefill", "host_link")
