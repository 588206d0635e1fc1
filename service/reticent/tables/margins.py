"""Rows above and below the patients that are none: a row of units, notes and totals."""

import re
from collections.abc import Sequence

from reticent.schemas.features import ALWAYS_MISSING
from reticent.tables.grid import Cell, Row, is_number_like, words_in
from reticent.text import fold

SAMPLE_ROWS = 20
_LEAST_SAMPLE = 3
_SUMMARY = re.compile(
    r"(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|sd|std|stdev|min|max"
    r"|minimum|maximum|count|n|moyenne|mittelwert"
)
_AMOUNT = re.compile(r"[<>\u2264\u2265=$\u20ac\u00a3 ]*-?[\d.,]+ ?[^\d]*")


def is_second_header(names: Sequence[str], cells: Sequence[Cell], sample: Sequence[Row]) -> bool:
    """Whether the first row has words over the numbers, and nothing that a patient would have."""
    if len(sample) < _LEAST_SAMPLE:
        return False
    over_numbers = False
    for position, (name, cell) in enumerate(zip(names, cells, strict=False)):
        if isinstance(cell, str) and fold(cell) in {*ALWAYS_MISSING, fold(name)}:
            continue
        below = [row[position] for _, row in sample if position < len(row) and row[position] != ""]
        if not isinstance(cell, str) or _AMOUNT.fullmatch(cell) or cell in below:
            return False
        if 2 * sum(map(is_number_like, below)) > len(below):
            over_numbers = True
        elif re.search(r"\d", cell):  # an id or a date
            return False
    return over_numbers


def unit_in(cell: Cell) -> str | None:
    unit = str(cell).strip("()[] ")
    return unit if 0 < len(unit) <= 16 and " " not in unit else None


def is_footer(cells: Sequence[Cell], width: int, patients: Sequence[Row]) -> bool:
    """Whether one of the last rows is a note or a summary, given some rows that are patients."""
    filled = [(position, cell) for position, cell in enumerate(cells) if cell != ""]
    position, first = filled[0]
    if not (patients and isinstance(first, str)):
        return False
    above = [str(row[position]) for _, row in patients if position < len(row)]
    if _SUMMARY.fullmatch(fold(first).rstrip(":. =")):
        # Not the answer N in a column of Y and N, nor a Max among other first names.
        strange = len(first) > 3 or not any(cell.isalpha() for cell in above)
        return strange and first not in above and len(words_in(cells)) == 1
    sparse = len(cells) < width or len(filled) <= min(2, (width - 1) // 2)
    prose = " " in first and not any(" " in cell for cell in above)
    return sparse and (prose or bool(re.search(r":$|: |^[#*(]|^--", first)))
