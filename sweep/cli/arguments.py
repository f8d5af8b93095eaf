"""Files and `name=value` settings, as typed after a command."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweep.errors import SweepError, quoted

_ASSIGNMENT = re.compile(r"([A-Za-z][\w -]*)=(.*)", re.DOTALL)


class Arguments(NamedTuple):
    files: list[str]
    settings: dict[str, Any]

    def optional_file(self) -> str | None:
        if len(self.files) > 1:
            raise SweepError(
                f"{quoted(self.files[1])} is not name=value, and this command takes one file. "
                'Leave no space around = or a comma, and quote others: hardware_memory="80 GiB".'
            )
        return next(iter(self.files), None)

    def file(self, wanted: str) -> str:
        if path := self.optional_file():
            return path
        raise SweepError(f"no file is given. Name {wanted}.")


def read_arguments(words: Sequence[str] | None, *, of_parts: bool = False) -> Arguments:
    """With `of_parts`, a name may start with that of a role or a tier, as in planner_model."""
    from sweep.cli.typed_settings import add_setting, exists

    found = Arguments([], {})
    for word in words or ():
        match = _ASSIGNMENT.fullmatch(word)
        if match is None or exists(word):
            found.files.append(word)
            continue
        add_setting(found.settings, match[1], match[2].strip(), of_parts=of_parts)
    return found
