"""Speed, cost and quality of LLM inference over millions of configurations."""

from sweep.errors import SweepError, SweepWarning

__all__ = ["SweepError", "SweepWarning"]
