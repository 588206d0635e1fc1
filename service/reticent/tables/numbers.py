"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5.

``1,234`` and ``1.234`` each have two readings. In training, the other cells of the column decide
between them, then the other numeric columns; where nothing does, the table is refused. For new
patients, other rows can get such a cell refused, but never change what it is read as.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.tables.cells import Cell, Cells

MARK_NAMES = {".": "point", ",": "comma"}


class AmbiguousNumberError(ValueError):
    """A cell has two readings, and nothing settles which is meant."""

    def __init__(self, trained: str | None = None) -> None:
        start = "cannot tell a decimal mark from a thousands separator here; state the mark with"
        end = f" (the model was trained with a decimal {MARK_NAMES[trained]})" if trained else ""
        super().__init__(f"{start} --decimal . or --decimal ,{end}")
        self.public = f"{start} the decimal option{end}"


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping} '\u2019])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )


def _signed(number: str) -> re.Pattern[str]:
    return re.compile(rf"-?{number}(?:[eE][-+]?\d++)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# Nearly all of a large table is in a few plain forms, which need no look at each cell.
_PLAIN = {".": _signed(r"\d+(?:\.\d+)?"), ",": _signed(r"\d+(?:,\d+)?"), None: _signed(r"\d+")}
_DIGITS = _signed(r"[\d.,]+")
_GROUPED = _signed(r"\d{1,3}[.,]\d{3}")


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


def plain_numbers(cells: Cells, mark: str | None) -> Floats:
    """Read the plainly written numbers at once, and leave NaN for ``parse_number`` to decide.

    With no mark, only whole numbers are plain.
    """
    return cells.numbers(cells.shaped_like(_PLAIN[mark]), mark)


def are_plain(cells: Cells) -> Bools:
    """Which cells are stored as numbers, or plainly written with a decimal point."""
    return np.asarray(cells.shaped_like(_PLAIN["."]) | (cells.is_filled & (cells.sizes == 0)))


def marks_in(cells: Cells, known: Collection[str] = ()) -> Counter[str]:
    """Count the different cells that can be read with only one decimal mark, by mark.

    If one mark is ``known`` and the cells have no other, they can change nothing and are skipped.
    """
    counts: Counter[str] = Counter()
    if len(known) == 1 and not cells.holds("," if "." in known else "."):
        return counts
    if not (telling := (cells.sizes > 0) & ~cells.shaped_like(_PLAIN[None])).any():
        return counts
    rest = cells.where(telling).unique()
    # 1.234 reads either way, but no thousands start with a zero.
    rest = rest.where(
        ~rest.shaped_like(_GROUPED) | rest.starting_with("0") | rest.starting_with("-0")
    )
    for mark in MARK_NAMES:
        plain = rest.shaped_like(_PLAIN[mark])
        counts[mark], rest = int(plain.sum()), rest.where(~plain)
    return counts + Counter(m for cell in rest if len(found := readings(cell)) == 1 for m in found)


def has_attachment(cells: Cells) -> Bools:
    """Which texts are more than digits and separators, such as "<5" or "56%"."""
    odd = cells.is_filled & ~are_plain(cells)
    odd[odd] = ~cells.where(odd).shaped_like(_DIGITS)
    return odd


def unsafe_separators(assumed: str | None, trained: str | None, *, semicolons: bool) -> set[str]:
    """Return the separators with which a new patient's cell of two readings must be refused.

    Such a cell may have only one reading, fixed by the model and the kind of file. Its separator
    groups thousands if the model was trained with the other mark and the file is of the kind that
    goes with that mark: semicolons with a comma, anything else with a point. Otherwise it is the
    decimal mark. Where the table's ``assumed`` mark gives the other reading, the cell is refused.
    """
    of_that_kind = trained == ("," if semicolons else ".")
    return {
        separator
        for separator in MARK_NAMES
        if assumed is None or (separator != assumed) != (of_that_kind and separator != trained)
    }


def has_two_readings(cell: Cell) -> bool:
    return len(set(readings(cell).values())) > 1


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
    raise AmbiguousNumberError
