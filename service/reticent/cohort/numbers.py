"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5.

``1,234`` and ``1.234`` each have two readings. The other cells of the column decide between them,
then the other numeric columns; where nothing does, the table is refused.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from reticent.cohort.tables import Cell

MARK_NAMES = {".": "point", ",": "comma"}


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping} '\u2019])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@lru_cache(maxsize=2**16)
def readings(cell: Cell) -> Mapping[str, float]:
    """Return a cell's value under each decimal mark that makes it a number."""
    if isinstance(cell, float):
        return {".": cell, ",": cell}
    if not cell.isascii():
        # Full-width digits and no-break spaces are other spellings; the 3 of 10^3 is not.
        if any(unicodedata.category(character) == "No" for character in cell):
            return {}
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(cell):
            found[mark] = float(
                (cell.replace(match[1], "") if match[1] else cell).replace(",", ".")
            )
    return found


def marks_in(cells: Iterable[Cell]) -> Counter[str]:
    """Count the cells that can be read with only one decimal mark, by mark."""
    return Counter(mark for cell in cells if len(found := readings(cell)) == 1 for mark in found)


def parse_number(cell: Cell, mark: str | None, *, semicolons: bool) -> float:
    """Read a cell with the given decimal mark, if one is known, or raise ``ValueError``."""
    found = readings(cell)
    if not found:
        raise ValueError("expected a number")
    if mark is not None:
        if mark not in found:
            raise ValueError(f"expected a decimal {MARK_NAMES[mark]}, like the other numbers")
        return found[mark]
    values = set(found.values())
    if len(values) == 1:
        return values.pop()
    if not semicolons and "," not in str(cell):
        return found["."]
    raise ValueError(
        "cannot tell a decimal mark from a thousands separator here; "
        "state the mark with --decimal . or --decimal ,"
    )
