"""The limit of a request's lengths, and what other tools call them."""

MOST_TOKENS = 1e8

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
