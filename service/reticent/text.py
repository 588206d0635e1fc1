"""The spelling under which names and values are compared and written."""

import re
import unicodedata
from collections.abc import Sequence

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def tidy(text: str) -> str:
    """Remove what a reader cannot see: outer spaces, padding, and accents stored apart."""
    if text.isascii() and "\x00" not in text:
        return text.strip()
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def fold(text: str) -> str:
    """Return the spelling under which two names count as one: case and spacing are ignored."""
    if not text.isascii() or "\x00" in text:
        text = unicodedata.normalize("NFKC", tidy(text))
    return " ".join(text.casefold().split())


def fold_value(text: str) -> str:
    """As ``fold``, for labels and categories, where 1, +1 and 1.0 are also one value."""
    folded = fold(text)
    whole = _WHOLE_NUMBER.fullmatch(folded)
    return whole[1] if whole else folded


def as_text(value: str | float | bool) -> str:
    """Write a typed value as it would stand in a CSV file: 7.0 as 7, a boolean as True."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_HARMLESS = re.compile(r"[-+]?\d*\.?\d*")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Labels such as -1 are safe."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def counted(number: float, noun: str) -> str:
    return f"{round(number, 3):,.12g} {noun}{'' if number == 1 else 's'}"


def with_unit(spelt: str, unit: str | None) -> str:
    """Return "1 point" for the unit "points". A symbol such as ms is left as it is."""
    if spelt == "1" and re.fullmatch(r"[a-z]{2,}[a-hj-rtv-z]s", unit or ""):
        return f"1 {unit}"[:-1]
    return f"{spelt} {unit}" if unit else spelt


def visible(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]], left: int) -> list[str]:
    """Columns of which the first ``left`` are text and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if position < left else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
