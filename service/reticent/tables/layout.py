"""From the rows that a format's reader finds to a table, whole or in blocks.

Its margins are left out: a row of units above the patients, and notes and totals below them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from reticent.errors import DataError, Fault, TableError, quoted
from reticent.schemas.features import ALWAYS_MISSING, Feature
from reticent.schemas.notices import Notice
from reticent.tables.grid import (
    Cell,
    Row,
    Table,
    check_width,
    is_number_like,
    joined,
    to_cell,
    words_in,
)
from reticent.tables.limits import WHOLE, Limits
from reticent.tables.numbers import readings
from reticent.text import as_text, fold
from reticent.wording.notices import table_notices

BLOCK_BYTES = 8 * 2**20
_BYTES_PER_CELL = 70
_SAMPLE_ROWS = 20
_LONGEST_FOOTER = 12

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


@dataclass(frozen=True)
class Layout:
    """A header, and a way to read the rows under it. The last five fields are ``Table``'s."""

    source: str
    limits: Limits
    header: Row
    body: Callable[[], Iterable[Row]]
    ragged: bool = False
    """Only a spreadsheet's rows may differ in length."""
    margins: bool = False
    """Whether people type in this format, and so may add units, notes and totals."""
    semicolons: bool = False
    outcome: str | None = None
    declared: Mapping[str, Feature] = field(default_factory=dict)
    sparse: bool = False
    notices: tuple[Notice, ...] = ()

    def table(self) -> Table:
        return joined(self.blocks())

    def blocks(self) -> Iterator[Table]:
        """Give the table a few megabytes at a time. There is at least one block, or an error.

        The last has every notice. Rows with too many or too few cells are left out, and raise an
        error after the last block, so that they hide nothing else.
        """
        names, notices, declared = self._names(), list(self.notices), self.declared
        rows = self._filled_rows(names, notices)
        uneven: dict[int, list[int]] = {}
        sample = list(islice(rows, _SAMPLE_ROWS))
        while self.margins and sample and _is_second_header(names, sample[0][1], sample[1:]):
            number, cells = sample.pop(0)
            notices.append(table_notices.second_header(number))
            units = zip(names, map(_unit_in, cells), strict=False)
            declared = {name: Feature(unit=unit) for name, unit in units if unit and unit != name}
        rows, size = chain(sample, rows), max(BLOCK_BYTES // (_BYTES_PER_CELL * len(names)), 1)
        held, whole = list(islice(rows, size + _LONGEST_FOOTER + _SAMPLE_ROWS)), True
        while more := list(islice(rows, size)):
            yield self._block(names, self._even(names, held[:size], uneven), declared)
            held, whole = held[size:] + more, False
        if not held:
            raise DataError(f"{self.source} has no rows under its header in row {self.header[0]}.")
        last = _footer_start(held, len(names), whole=whole) if self.margins else len(held)
        notices += [table_notices.footer(number) for number, _ in held[last : last + 1]]
        yield self._block(names, self._even(names, held[:last], uneven), declared).noting(*notices)
        if uneven:
            raise TableError(*(self._uneven(len(names), *each) for each in uneven.items()))

    def _names(self) -> list[str]:
        check_width(self.source, len(self.header[1]))
        names = [" ".join(as_text(cell).split()) for cell in self.header[1]]
        if not any(names):
            raise DataError(f"{self.source} is empty.")
        return names

    def _filled_rows(self, names: Sequence[str], notices: list[Notice]) -> Iterator[Row]:
        limits, width, header = self.limits, len(names), list(self.header[1])
        filled = cell_count = 0
        for count, row in enumerate(self.body(), start=1):
            cells = row[1]
            blank = not (cells and cells[0]) and cells.count("") == len(cells)
            cell_count += len(cells) if blank else max(len(cells), width)
            filled += not blank
            if count > limits.rows or filled > limits.filled_rows or cell_count > limits.cells:
                limits.check(self.source, rows=count, filled_rows=filled, cells=cell_count)
            if self.margins and cells == header:
                notices[:] = [n for n in notices if n.code != "header_repeated"]
                notices.append(table_notices.header_repeated(row[0]))
            elif not blank:
                yield row

    def _block(
        self, names: Sequence[str], rows: Sequence[Row], declared: Mapping[str, Feature]
    ) -> Table:
        numbers, body = zip(*rows, strict=True) if rows else ((), ())
        columns: dict[str, Sequence[Cell]] = {}
        uses, unnamed = Counter(map(fold, names)), []
        firsts = {fold(name): name for name in reversed(names)}
        for position, cells in enumerate(zip(*body, strict=True) if rows else [()] * len(names)):
            if names[position]:
                columns.setdefault(firsts[fold(names[position])], cells)
            elif cells.count("") < len(cells):
                unnamed.append(position + 1)
        repeated = {
            name: self._repeat(name, uses[fold(name)]) for name in columns if uses[fold(name)] > 1
        }
        traits = self.semicolons, self.outcome, declared, self.sparse, repeated
        return Table(self.source, columns, numbers, tuple(unnamed), *traits)

    def _even(
        self, names: Sequence[str], rows: Sequence[Row], uneven: dict[int, list[int]]
    ) -> Sequence[Row]:
        """Give each row one cell for each name, or else list it in ``uneven`` by its length."""
        width = len(names)
        if {len(cells) for _, cells in rows} == {width}:
            return rows
        last_named = max(position for position, name in enumerate(names) if name) + 1
        even: list[Row] = []
        for number, cells in rows:
            fits = len(cells) >= last_named and all(cell == "" for cell in cells[width:])
            if fits or self.ragged:
                even.append((number, [*cells[:width], *[""] * (width - len(cells))]))
            else:
                uneven.setdefault(len(cells), []).append(number)
        return even

    def _uneven(self, width: int, found: int, rows: Sequence[int]) -> Fault:
        message = (
            f"found {found} cells, but the header in row {self.header[0]} has {width}. "
            "Look for a stray separator or quote, or a decimal comma without quotes"
        )
        return Fault(self.source, message, rows, code="uneven_row")

    def _repeat(self, name: str, uses: int) -> Fault:
        message = (
            f"{uses} columns are named {quoted(name)}. Rename one, or leave both out with --drop"
        )
        public = f"{uses} columns have the same name"
        return Fault(self.source, message, [self.header[0]], public=public, code="repeated_name")


def table_from_records(
    records: Sequence[Mapping[str, Any]], categorical: Iterable[str] = ()
) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records, start=1):
            yield number, [to_cell(record.get(name)) for name in names]

    declared = dict.fromkeys(categorical, Feature(type="categorical"))
    return Layout("The cohort", WHOLE, (0, list(map(str, names))), rows, declared=declared).table()


def _is_second_header(names: Sequence[str], cells: Sequence[Cell], sample: Sequence[Row]) -> bool:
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


def _unit_in(cell: Cell) -> str | None:
    unit = str(cell).strip("()[] -\u2013")
    return unit if 0 < len(unit) <= 16 and " " not in unit else None


def _footer_start(rows: Sequence[Row], width: int, *, whole: bool) -> int:
    """Return how many of a table's last ``rows`` are patients. They may be the ``whole`` table."""
    last = len(rows)
    least = max(last - _LONGEST_FOOTER, 1)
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
