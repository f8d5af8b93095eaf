"""Labels and paragraphs for a terminal."""

import shutil
import textwrap
import unicodedata
from collections.abc import Iterable

_WIDTH_OF_A_PIPE = 120

# Control and format characters move the cursor, start escapes or reverse the text after them.
_UNSAFE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")


def plain(label: object) -> str:
    """Text that a terminal shows and does not obey."""
    text = str(label)
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE_CATEGORIES else char
        for char in text
    )


def screen_width() -> int:
    return max(shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns, 40)


def paragraph(text: str, width: int) -> str:
    return textwrap.fill(
        plain(text), width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def screen(*blocks: str) -> str:
    """Those that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, blocks))


def paragraphs(texts: Iterable[str], width: int) -> str:
    return "\n".join(paragraph(text, width) for text in texts if text)
