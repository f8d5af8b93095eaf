"""Checked access to a JSON object that another program wrote."""

import math
from dataclasses import dataclass
from typing import Any

from sweep.errors import SweepError, quoted

_LARGEST = 1e15


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    path: str = ""

    def child(self, key: str) -> "Fields":
        """A nested object, empty where there is none."""
        return self._nested(key, self.values.get(key))

    def children(self, key: str) -> list["Fields"]:
        """The objects in a list, or in an object keyed by name."""
        found = self.values.get(key)
        members = list(found.values()) if isinstance(found, dict) else self.items(key)
        return [self._nested(key, member) for member in members]

    def items(self, key: str) -> list[Any]:
        found = self.values.get(key)
        return found if isinstance(found, list) else []

    def text(self, key: str) -> str:
        found = self.values.get(key)
        return found.strip() if isinstance(found, str) else ""

    def number(self, key: str) -> float:
        """A number, or 0 where it is absent, null, NaN or infinite: how clients say "none"."""
        found = self.values.get(key)
        try:
            number = 0.0 if found is None else float(found)
        except (TypeError, ValueError, OverflowError):
            raise self.wrong(key, "a number") from None
        if math.isnan(number) or number == math.inf:
            return 0.0
        if number and not 1 / _LARGEST <= number <= _LARGEST:
            raise self.wrong(key, f"0, or from {1 / _LARGEST:g} to {_LARGEST:g}")
        return number

    def wrong(self, key: str, expected: str) -> SweepError:
        return SweepError(
            f"{self.path}{key} is {quoted(self.values.get(key))}, and should be {expected}. "
            "Give the file as the client wrote it."
        )

    def _nested(self, key: str, found: object) -> "Fields":
        return Fields(found if isinstance(found, dict) else {}, f"{self.path}{key}.")
