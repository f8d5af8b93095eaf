"""What hosts charge for a model's tokens, from the table inside the `genai-prices` package."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple


class ApiPrice(NamedTuple):
    """Dollars a million tokens."""

    host: str  # empty for a price that the user gave
    input: float
    output: float
    cached: float | None = None  # None where cached input costs as much as any

    def dollars(self, input_tokens: float, cached_tokens: float, output_tokens: float) -> float:
        """`cached_tokens` are among the `input_tokens`."""
        saving = 0.0 if self.cached is None else (self.input - self.cached) * cached_tokens
        return (self.input * input_tokens - saving + self.output * output_tokens) / 1e6


def hosted_prices(model: str) -> list[ApiPrice]:
    """Today's price at each host that lists this very model. Free trials are left out."""
    from genai_prices.data import providers  # slow to import

    # Some prices follow the hour of the day, and an answer should not.
    today = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    found: dict[str, ApiPrice] = {}
    for provider in providers:
        host = provider.id.removeprefix("huggingface_").removesuffix("-ai")
        for listed in provider.models:
            if _plain_name(listed.id) == _plain_name(model) and not listed.deprecated:
                price = listed.get_prices(today)
                parts = price.input_mtok, price.output_mtok, price.cache_read_mtok
                if price.input_mtok and price.output_mtok:
                    found[host] = ApiPrice(host, *map(_base_price, parts))
    return list(found.values())


def _plain_name(name: str) -> str:
    """Without the owner, the punctuation, and the format of the weights."""
    letters = re.sub(r"[^a-z0-9]", "", name.rpartition("/")[2].lower())
    return re.sub(r"^(meta|nvidia)|(bf16|fp8|nvfp4)$", "", letters)


def _base_price(price: Any) -> Any:
    """A price that rises with the prompt's length is taken at its lowest tier."""
    return None if price is None else float(getattr(price, "base", price))
