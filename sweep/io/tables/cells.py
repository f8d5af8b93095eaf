"""Turn the text of cells into numbers, words and gaps, under either decimal mark."""

import re
import unicodedata

import numpy as np
import pandas as pd

Cell = float | str | None

POINT, COMMA = ".", ","

GAPS = {"", "-", "--", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"}
_NOES = {"false", "no", "n", "0", "0.0", "ok"}
_INVISIBLE = str.maketrans(
    {"−": "-", "\u2019": "'"}
    | dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f\u2060\x1a", "")
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I | re.A)
_QUANTITY = re.compile(r"(\$? ?[+-]?)([\d.,][\d.,' ]{0,60}(?<! ))( ?(?:[^\W\d_]|[%$×]).*)?")
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}](\d+))?")
    for mark, group in ((POINT, COMMA), (COMMA, POINT))
}


def clean(text: str) -> str:
    """Drop padding, invisible characters and the marks that force text in a spreadsheet."""
    if not (text.isascii() and text.isprintable()):
        text = _COLOUR_CODE.sub("", text.translate(_INVISIBLE))
    text = text.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    if text.startswith("'"):
        return text[1:].removesuffix("'").strip()
    return text


def is_gap(text: str) -> bool:
    """Whether a clean cell says that it has no value, as `NA` and `-` do."""
    return text.casefold() in GAPS


def is_unset(flags: np.ndarray) -> np.ndarray:
    """Where a column of text says no: by an empty cell, or by a word such as `FALSE`."""
    codes, words = pd.factorize(flags)
    says_no = [is_gap(str(word)) or str(word).casefold() in _NOES for word in words]
    return np.array([*says_no, True])[codes]


def spellings(text: str) -> dict[str, str]:
    """A number, with any unit, in plain spelling under each decimal mark that it allows."""
    # NFKC turns full-width digits into plain ones.
    if not (quantity := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text))):
        return {}
    sign, digits, unit = quantity.groups("")
    found = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(digits):
            whole = "".join(filter(str.isdigit, parts[1]))
            found[mark] = sign + whole + (f".{parts[2]}" if parts[2] else "") + unit
    return found


class TextColumn:
    """A column of text. Each distinct cell is looked at once."""

    def __init__(self, cells: pd.Series) -> None:
        codes, distinct = pd.factorize(cells)
        self._codes = codes
        # A missing value has the code -1, which picks the gap at the end.
        self._texts = [*map(clean, distinct.tolist()), ""]
        self._spellings = [spellings(text) for text in self._texts]

    def marks(self) -> set[str]:
        """The decimal marks that some cell proves: `0,5` does, `1,234` does not."""
        return {mark for found in self._spellings if len(found) == 1 for mark in found}

    def has_commas(self) -> bool:
        return any(COMMA in text for text in self._texts)

    def first_ambiguous(self) -> tuple[int, dict[str, str]] | None:
        """The first row whose value depends on the decimal mark, and its two readings."""
        for code, found in enumerate(self._spellings):
            if len(set(found.values())) > 1:
                return int(np.argmax(self._codes == code)), found
        return None

    def values(self, mark: str | None, *, strict: bool = False) -> np.ndarray:
        """Floats if every cell is a number or a gap, else objects.

        `mark` settles ambiguous cells; without one they stay text. Under `strict`, so do
        numbers written with the other mark.
        """
        cells = [
            _cell(text, found, mark, strict)
            for text, found in zip(self._texts, self._spellings, strict=True)
        ]
        has_words = any(isinstance(cell, str) for cell in cells)
        return np.array(cells, dtype=object if has_words else float)[self._codes]


def _cell(text: str, found: dict[str, str], mark: str | None, strict: bool) -> Cell:
    if is_gap(text):
        return None
    if mark in found:
        text = found[mark]
    elif found:
        if strict or len(set(found.values())) > 1:
            return text
        text = next(iter(found.values()))
    return float(text) if _PLAIN.fullmatch(text) else text
