"""The names that public logs, benchmark clients and people give to a request's columns."""

from sweep.io.tables import KnownHeaders

# Case, spaces, hyphens and underscores do not count. The earlier of two names is taken.
INPUT_NAMES = (
    "prompt_tokens", "input_length", "input_len", "prompt_length", "prompt_len", "isl",
    "input_sequence_length", "input_seq_len", "context_tokens", "request_tokens", "prefill_tokens",
    "num_input_tokens", "num_prompt_tokens", "num_prefill_tokens", "input_token_count",
    "prompt_token_count", "input_toks", "tokens_in", "in_tokens", "in",
)  # fmt: skip
OUTPUT_NAMES = (
    "completion_tokens", "output_length", "output_len", "completion_length", "response_length",
    "osl", "output_sequence_length", "output_seq_len", "generated_tokens", "response_tokens",
    "decode_tokens", "gen_tokens", "num_output_tokens", "num_completion_tokens",
    "num_decode_tokens", "output_token_count", "completion_token_count", "output_toks",
    "tokens_out", "out_tokens", "out",
)  # fmt: skip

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
}  # fmt: skip

COLUMNS = tuple(_ALIASES)
LOG_HEADERS = KnownHeaders(
    COLUMNS, text=("session", "error", "date"), rich=("arrival", "hash_ids"), aliases=_ALIASES
)
