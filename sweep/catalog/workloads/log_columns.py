"""The names that public logs, benchmark clients and people give to a request's columns."""

from sweep.catalog.workloads.lengths import INPUT_NAMES, OUTPUT_NAMES
from sweep.io.tables import KnownHeaders

_ALIASES = {
    "arrival": (
        "arrival_time", "arrived_at", "arrival_timestamp", "request_start", "request_start_time",
        "start_time", "started_at", "received_at", "sent_at", "send_time", "timestamp",
        "@timestamp", "request_timestamp", "timestamp_utc", "created_at", "created", "date_time",
        "unix_time", "event_time", "start", "time", "ts", "t",
    ),
    "date": ("day",),
    "input_tokens": (*INPUT_NAMES, "input"),
    "output_tokens": (*OUTPUT_NAMES, "output"),
    "cached_tokens": (
        "reusable_tokens", "cached_input_tokens", "cached_prompt_tokens", "num_cached_tokens",
        "cache_read_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens",
    ),
    "cache_creation_input_tokens": (),
    "session": (
        "session_id", "x_correlation_id", "conversation_id", "conversation", "conv_id",
        "thread_id", "chat_id",
    ),
    "hash_ids": ("block_hashes", "block_ids"),
    "block_size": (),
    "error": ("error.message", "error_message", "error.error_type", "error_type"),
    "status": ("status_code", "http_status", "http_status_code", "response_code"),
}  # fmt: skip

COLUMNS = tuple(_ALIASES)
LOG_HEADERS = KnownHeaders(
    COLUMNS,
    text=("session", "error", "status", "date"),
    rich=("arrival", "hash_ids"),
    aliases=_ALIASES,
)
