"""From the rows that a format's reader finds to a table, whole or in blocks.

Its margins are left out: a row of units above the patients, and notes and totals below them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reticent.errors import DataError, Fault, TableError, quoted
from reticent.schemas.features import Feature
from reticent.schemas.notices import Notice
from reticent.tables.cells import Cells
from reticent.tables.grid import Table, check_width, joined, to_cell
from reticent.tables.limits import WHOLE, Limits
from reticent.tables.margins import (
    LONGEST_FOOTER,
    SAMPLE_ROWS,
    footer_start,
    is_second_header,
    unit_in,
)
from reticent.tables.rows import Row, Rows, in_batches
from reticent.text import as_text, fold
from reticent.wording.notices import table_notices

BLOCK_BYTES = 8 * 2**20
"""A row of totals without a label is recognised only in a table that fits one block."""
_BYTES_PER_CELL = 70
_LAST_ROWS = 500  # of a long table, against which its footer is judged
_MOST_TEXT = 2**24  # in a block whose cells are long
_SPARE_ROWS = LONGEST_FOOTER + SAMPLE_ROWS  # which the last block has at least


@dataclass(frozen=True)
class Layout:
    """A header, and a way to read the rows under it. The last five fields are ``Table``'s."""

    source: str
    limits: Limits
    header: Row
    body: Callable[[], Iterable[Rows]]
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
        uneven: dict[int, list[int]] = {}
        headers: list[int] = []
        batches = self._filled_rows(names, headers)
        held = _extended(Rows.of([]), batches, SAMPLE_ROWS)
        sample = list(held.between(0, SAMPLE_ROWS))
        while self.margins and sample and is_second_header(names, sample[0][1], sample[1:]):
            (number, cells), held = sample.pop(0), held.between(1)
            notices.append(table_notices.second_header(number))
            units = zip(names, map(unit_in, cells), strict=False)
            declared = {name: Feature(unit=unit) for name, unit in units if unit and unit != name}
        size, whole = max(BLOCK_BYTES // (_BYTES_PER_CELL * len(names)), 1), True
        while True:
            held = _extended(held, batches, size + _SPARE_ROWS)
            if not _is_enough(len(held), held.cells.size, size + _SPARE_ROWS):
                break
            end = min(size, len(held) - _SPARE_ROWS)
            yield self._block(names, self._even(names, held.between(0, end), uneven), declared)
            held, whole = held.between(end), False
        if not held:
            raise DataError(f"{self.source} has no rows under its header in row {self.header[0]}.")
        last = len(held)
        if self.margins:
            above = 0 if whole else max(last - _LAST_ROWS, 0)
            last = above + footer_start(list(held.between(above)), len(names), whole=whole)
        notices += map(table_notices.header_repeated, headers)
        notices += map(table_notices.footer, held.numbers[last : last + 1].tolist())
        patients = self._even(names, held.between(0, last), uneven)
        yield self._block(names, patients, declared).noting(*notices)
        if uneven:
            raise TableError(*(self._uneven(len(names), *each) for each in uneven.items()))

    def _names(self) -> list[str]:
        check_width(self.source, len(self.header[1]))
        names = [" ".join(as_text(cell).split()) for cell in self.header[1]]
        if not any(names):
            raise DataError(f"{self.source} is empty.")
        return names

    def _filled_rows(self, names: Sequence[str], headers: list[int]) -> Iterator[Rows]:
        """``headers`` gets the last row that repeats the header."""
        count = filled_count = cell_count = 0
        for rows in self.body():
            filled = rows.filled_from(0)
            count, filled_count = count + len(rows), filled_count + int(filled.sum())
            cell_count += int(np.maximum(rows.lengths, len(names) * filled).sum())
            self.limits.check(self.source, rows=count, filled_rows=filled_count, cells=cell_count)
            if self.margins and (again := rows.equal_to(self.header[1])).any():
                headers[:] = rows.numbers[again][-1:].tolist()
                filled &= ~again
            yield rows.where(filled)

    def _block(self, names: Sequence[str], rows: Rows, declared: Mapping[str, Feature]) -> Table:
        columns: dict[str, Cells] = {}
        uses, unnamed = Counter(map(fold, names)), []
        firsts = {fold(name): name for name in reversed(names)}
        for position, cells in enumerate(rows.columns(len(names))):
            if names[position]:
                columns.setdefault(firsts[fold(names[position])], cells)
            elif cells.is_filled.any():
                unnamed.append(position + 1)
        repeated = {
            name: self._repeat(name, uses[fold(name)]) for name in columns if uses[fold(name)] > 1
        }
        traits = self.semicolons, self.outcome, declared, self.sparse, repeated
        return Table(self.source, columns, rows.numbers.tolist(), tuple(unnamed), *traits)

    def _even(self, names: Sequence[str], rows: Rows, uneven: dict[int, list[int]]) -> Rows:
        """Keep the rows that fit the names, and list the others in ``uneven`` by their length."""
        if self.ragged or (rows.lengths == len(names)).all():
            return rows
        last_named = max(position for position, name in enumerate(names) if name) + 1
        odd = (rows.lengths < last_named) | rows.filled_from(len(names))
        for number, length in zip(rows.numbers[odd], rows.lengths[odd], strict=True):
            uneven.setdefault(int(length), []).append(int(number))
        return rows.where(~odd)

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


def _is_enough(rows: int, size: int, count: int) -> bool:
    return rows > (_SPARE_ROWS if size > _MOST_TEXT else count)


def _extended(held: Rows, batches: Iterator[Rows], count: int) -> Rows:
    """Read on until there are more than ``count`` rows, or much text, or no more rows."""
    parts, rows, size = [held], len(held), held.cells.size
    while not _is_enough(rows, size, count) and (more := next(batches, None)) is not None:
        parts.append(more)
        rows, size = rows + len(more), size + more.cells.size
    return Rows.join(parts) if len(parts) > 1 else held


def table_from_records(
    records: Sequence[Mapping[str, Any]], categorical: Iterable[str] = ()
) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))

    def rows() -> Iterator[Rows]:
        cells = ([to_cell(record.get(name)) for name in names] for record in records)
        return in_batches(enumerate(cells, start=1), WHOLE)

    declared = dict.fromkeys(categorical, Feature(type="categorical"))
    return Layout("The cohort", WHOLE, (0, list(map(str, names))), rows, declared=declared).table()
