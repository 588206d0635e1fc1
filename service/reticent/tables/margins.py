"""What people type around a table: units above the patients, and notes and totals below."""

import re
from collections.abc import Sequence

from reticent.schemas.features import ALWAYS_MISSING
from reticent.tables.cells import Cell
from reticent.tables.grid import is_number_like, words_in
from reticent.tables.numbers import readings
from reticent.tables.rows import Row
from reticent.text import as_text, fold

SAMPLE_ROWS = 20
LONGEST_FOOTER = 12

_Cells = Sequence[Sequence[Cell]]
_LEAST_SAMPLE, _ENOUGH_PATIENTS = 3, 200
_DIGIT = re.compile(r"\d")
_NOTE = re.compile(r":$|: |^[#*(]|^--")
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?total[es]?|sum|summe|gesamt|mean|average|avg|median|sd|std|stdev|min|max"
    r"|minimum|maximum|count|n|moyenne|mittelwert|durchschnitt|totaal|overall)"
    r"(?: ?\(.*\)| ?(?:\u00b1|\+/-) ?sd| ?= ?\d+)?[:. =]*"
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
        elif _DIGIT.search(cell) and (" " not in cell or any(" " in str(other) for other in below)):
            return False  # an id or a date, and no label such as "0=No 1=Yes"
    return over_numbers


def unit_in(cell: Cell) -> str | None:
    unit = str(cell).strip("()[] -\u2013")
    return unit if 0 < len(unit) <= 16 and " " not in unit else None


def footer_start(rows: Sequence[Row], width: int, *, whole: bool) -> int:
    """Return how many of a table's last ``rows`` are patients. They may be the ``whole`` table."""
    last = len(rows)
    least = max(last - LONGEST_FOOTER, 1)
    patients = [cells for _, cells in rows[:least][-_ENOUGH_PATIENTS:]]
    while last > least:
        cells, before = rows[last - 1][1], [row for _, row in rows[: last - 1]]
        if not (
            _is_note(cells, width, patients)
            or _is_summary(cells, before, patients)
            or (whole and _adds_up(cells, before))
        ):
            break
        last -= 1
    return last


def _opening(cells: Sequence[Cell], patients: _Cells) -> tuple[Cell, list[str]]:
    """Return a row's first filled cell, and what the patients have in that column."""
    position = next(position for position, cell in enumerate(cells) if cell != "")
    return cells[position], [str(row[position]) for row in patients if position < len(row)]


def _is_note(cells: Sequence[Cell], width: int, patients: _Cells) -> bool:
    first, above = _opening(cells, patients)
    if not isinstance(first, str) or fold(first) in ALWAYS_MISSING:
        return False
    filled = len(cells) - cells.count("")
    sparse = len(cells) < width or filled <= min(2, (width - 1) // 2)
    prose = " " in first and not any(" " in cell for cell in above)
    heading = filled == 1 and first.isalpha() and all(map(_DIGIT.search, above))
    return sparse and (prose or heading or bool(_NOTE.search(first)))


def _is_summary(cells: Sequence[Cell], before: _Cells, patients: _Cells) -> bool:
    """Whether a row starts with a word such as Total, which is no value of its column."""
    first, above = _opening(cells, patients)
    if not (isinstance(first, str) and _SUMMARY.fullmatch(fold(first))):
        return False
    if first in _opening(cells, before)[1]:
        return False
    if all(_DIGIT.search(cell) or fold(cell) in ALWAYS_MISSING for cell in above) and any(above):
        return True
    # Among words, it may be a Total knee replacement, the answer N, or a Max among first names.
    fullest = min(len(row) - row.count("") for row in patients)
    gaps = len(cells) - cells.count("") < fullest
    return len(first) > 3 and len(words_in(cells)) == 1 and gaps


def _adds_up(cells: Sequence[Cell], before: _Cells) -> bool:
    """Whether each number in a row is the sum or the mean of its column, as a spreadsheet adds."""
    labelled = isinstance(cells[0], str) and bool(_SUMMARY.fullmatch(fold(cells[0])))
    filled = [(n, cell) for n, cell in enumerate(cells) if cell != "" and (n or not labelled)]
    if len(before) < 2 * _LEAST_SAMPLE or not all(readings(cell) for _, cell in filled):
        return False
    named = [row for row in before if row[0] != ""]
    # A patient may be average by chance, but not as the only one without a first cell.
    may_be_mean = labelled or (cells[0] == "" and len(named) >= len(before) - 2)
    mark, telling = "," if any("," in str(cell) for cell in cells) else ".", 0
    for position, cell in filled:
        found = (readings(row[position]) for row in named if position < len(row))
        column = [read.get(mark, next(iter(read.values()))) for read in found if read]
        if not column:
            return False
        total, decimals = sum(column), len(re.sub(r"^[^.,]*[.,]?", "", as_text(cell)))
        slack = 0.51 * 10.0 ** -min(decimals, 6)
        values = readings(cell).values()
        if any(abs(value - total) <= slack for value in values):
            telling += total > max(column) + slack
        elif may_be_mean and any(abs(value - total / len(column)) <= slack for value in values):
            telling += decimals > 0
        else:
            return False
    return telling >= (1 if len(filled) == 1 else 2)
