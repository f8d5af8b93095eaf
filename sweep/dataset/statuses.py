"""What each status means, and what to try. Every message about a status takes its words here."""

from typing import NamedTuple


class Advice(NamedTuple):
    cause: str  # a clause
    mend: str  # a sentence

    @property
    def clause(self) -> str:
        return f"{self.cause}. {self.mend}"

    @property
    def sentence(self) -> str:
        return self.clause[0].upper() + self.clause[1:]


ADVICE = {
    "model_not_possible": Advice(
        "the model cannot have that shape",
        "KV heads must divide its query heads, active experts cannot exceed its experts, and a "
        "part that it lacks cannot be sized.",
    ),
    "not_supported": Advice(
        "the engine refuses that chip, format, layout, decoding or offload",
        "`sweep explain` gives the reason.",
    ),
    "shard_not_possible": Advice("the model cannot be split that way", "Try other shards."),
    "context_too_long": Advice("the context is longer than the model takes", "Give fewer tokens."),
    "weights_do_not_fit": Advice(
        "the weights do not fit in memory", "Use more chips or fewer bits."
    ),
    "cache_does_not_fit": Advice(
        "the weights fit, but the cache does not",
        "Lower batch or the lengths, or use more chips or a smaller kv_precision.",
    ),
    "host_memory_does_not_fit": Advice(
        "the host has too little memory for what is offloaded or cached there",
        "The result host_memory is what it needs: raise hardware_host_memory, or use fewer bits.",
    ),
    "overloaded": Advice(
        "requests arrive faster than they are served", "Lower request_rate, or raise batch."
    ),
    "not_replayable": Advice(
        "a replay has no scheduler for these settings", "The formulas do: use run."
    ),
}
"""By status, in the order that a configuration meets them."""
