"""From the rows that a format's reader finds to a table, whole or in blocks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from reticent.errors import DataError, Fault, TableError, quoted
from reticent.schemas.features import Feature
from reticent.schemas.notices import Notice
from reticent.tables.grid import Cell, Row, Table, check_width, joined, to_cell
from reticent.tables.limits import WHOLE, Limits
from reticent.tables.margins import (
    LONGEST_FOOTER,
    SAMPLE_ROWS,
    footer_start,
    is_second_header,
    unit_in,
)
from reticent.text import as_text, fold
from reticent.wording.notices import table_notices

BLOCK_BYTES = 8 * 2**20
_BYTES_PER_CELL = 70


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

        The last has every notice.
        """
        names, notices, declared = self._names(), list(self.notices), self.declared
        rows = self._filled_rows(names, notices)
        sample = list(islice(rows, SAMPLE_ROWS))
        while self.margins and sample and is_second_header(names, sample[0][1], sample[1:]):
            number, cells = sample.pop(0)
            notices.append(table_notices.second_header(number))
            units = zip(names, map(unit_in, cells), strict=False)
            declared = {name: Feature(unit=unit) for name, unit in units if unit and unit != name}
        rows, size = chain(sample, rows), max(BLOCK_BYTES // (_BYTES_PER_CELL * len(names)), 1)
        held, whole = list(islice(rows, size + LONGEST_FOOTER + SAMPLE_ROWS)), True
        while more := list(islice(rows, size)):
            yield self._block(names, held[:size], declared)
            held, whole = held[size:] + more, False
        if not held:
            raise DataError(f"{self.source} has no rows under its header in row {self.header[0]}.")
        last = footer_start(held, len(names), whole=whole) if self.margins else len(held)
        notices += [table_notices.footer(number) for number, _ in held[last : last + 1]]
        yield self._block(names, held[:last], declared).noting(*notices)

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
        numbers, body = zip(*rows, strict=True)
        columns: dict[str, Sequence[Cell]] = {}
        uses, unnamed = Counter(map(fold, names)), []
        firsts = {fold(name): name for name in reversed(names)}
        for position, cells in enumerate(zip(*self._even(names, numbers, body), strict=True)):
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
        self, names: Sequence[str], numbers: Sequence[int], body: Sequence[Sequence[Cell]]
    ) -> Sequence[Sequence[Cell]]:
        """Give each row one cell for each name."""
        width = len(names)
        if set(map(len, body)) == {width}:
            return body
        last_named = max(position for position, name in enumerate(names) if name) + 1
        faults = [
            Fault(
                self.source,
                f"found {len(cells)} cells, but the header in row {self.header[0]} has {width}. "
                "Look for a stray separator or quote, or a decimal comma without quotes",
                [number],
                code="uneven_row",
            )
            for number, cells in zip(numbers, body, strict=True)
            if len(cells) < last_named or any(cell != "" for cell in cells[width:])
        ]
        if faults and not self.ragged:
            raise TableError(*faults)
        return [[*cells[:width], *[""] * (width - len(cells))] for cells in body]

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
