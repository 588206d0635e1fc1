"""New patients, read against the features of a model: from a file, an upload or Python."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from reticent.arrays import Floats
from reticent.cohort.cells import CellReader
from reticent.errors import MOST_PROBLEMS, PatientError, Problem, TableError, shortened
from reticent.messages import notice
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.tables import Blocks, Table
from reticent.tables.grid import Cell, to_cell
from reticent.text import as_text, fold


class Block(NamedTuple):
    ids: list[str]
    """The id column's cells, or else the rows' numbers."""
    values: Floats


@dataclass(frozen=True)
class NewPatients:
    id_column: str | None
    notices: list[Notice]
    blocks: Callable[[], Iterator[Block]]


@dataclass(frozen=True)
class TableReader:
    """Reads tables of new patients as a model's training table was read."""

    columns: Sequence[Column]
    ignored: Sequence[str] = ()
    """The training table's columns that are no features."""
    unused: Collection[str] = ()
    """The features that selection left out. Only these may be absent."""
    id_column: str | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def read(
        self, blocks: Blocks, id_column: str | None = None, decimal: str | None = None
    ) -> NewPatients:
        """Check the whole table. One of several blocks is read again, which bounds the memory."""
        reader = CellReader(self.columns, decimal)
        marks_used: list[tuple[str | None, ...]] = []
        unnamed: set[int] = set()
        for table in blocks():
            table.require(filter(None, [id_column]))
            reader.survey(complete := self._completed(table))
            values = reader.read(complete)
            marks_used.append(reader.marks)
            unnamed.update(table.unnamed)
        if len(set(marks_used)) > 1:  # a later block settled a mark, so earlier ones were misjudged
            reader.forget_problems()
            for table in blocks():
                reader.read(self._completed(table))
        reader.raise_problems()
        id_column, unknown = self._other_columns(table, id_column)

        def again() -> Iterator[Block]:
            done = 0
            for own in blocks():
                own_values = reader.read(self._completed(own))
                reader.raise_problems()  # only if the file has changed since
                yield Block(_ids(own, id_column, done), own_values)
                done += len(own)

        def once() -> Iterator[Block]:
            yield Block(_ids(table, id_column, 0), values)

        found = [*map(notice.unnamed_column, sorted(unnamed))]
        found += [notice.unknown_column(unknown)] if unknown else []
        return NewPatients(id_column, found, once if len(marks_used) == 1 else again)

    def read_whole(self, table: Table, decimal: str | None = None) -> Block:
        return next(self.read(lambda: [table], decimal=decimal).blocks())

    def read_records(
        self, records: Sequence[Mapping[Any, Any]], decimal: str | None = None
    ) -> Block:
        """Read mappings as the rows of a table, in which an absent field is an empty cell.

        A program gets ``PatientError``, and gets it for an unknown field too: it sees no warnings.
        """
        names = {fold(name): name for name in (*self.ignored, *self.names)}
        names.setdefault("id", "id")
        cells: dict[str, list[Cell]] = {name: [""] * len(records) for name in self.names}
        spellings = {key: names.get(fold(str(key))) for key in set().union(*records)}
        problems, ids = [], _row_numbers(len(records), 0)
        id_name = names.get(fold(self.id_column)) if self.id_column else None
        if id_name is None and names["id"] not in (*self.names, *self.ignored):
            id_name = "id"
        for row, record in enumerate(records):
            seen = set()
            for key, value in record.items():
                if (name := spellings[key]) is None or name in seen:
                    why = "this feature is given twice" if name else "the model has no such feature"
                    problems.append(Problem(row, shortened(str(key)), why))
                    continue
                if name == id_name:
                    ids[row] = as_text(value)  # untouched, so that the caller can join on it
                elif name in cells:
                    cells[name][row] = _cell(value)
                seen.add(name)
        try:
            block = self.read_whole(Table("The patients", cells, range(len(records))), decimal)
        except TableError as error:
            problems += [
                Problem(row, fault.column or "", fault.public or fault.message)
                for fault in error.faults
                for row in fault.rows[:MOST_PROBLEMS]
            ]
        if problems:
            raise PatientError(sorted(problems, key=lambda p: (p.patient, p.field))[:MOST_PROBLEMS])
        return Block(ids, block.values)

    def _completed(self, table: Table) -> Table:
        absent = [name for name in self.names if table.find(name) is None]
        filler = ["0" if table.sparse else ""] * len(table)
        filled = {name: filler for name in absent if table.sparse or name in self.unused}
        return replace(table, columns={**table.columns, **filled})

    def _other_columns(self, table: Table, id_column: str | None) -> tuple[str | None, list[str]]:
        """Return the column of ids, if there is one, and those that have no role."""
        known = {fold(name) for name in (*self.names, *self.ignored)}
        candidates = [id_column or self.id_column, None if "id" in known else "id"]
        id_column = next((name for name in candidates if name and table.find(name)), None)
        known.add(fold(id_column or ""))
        return id_column, [name for name in table.columns if fold(name) not in known]


def _cell(value: Any) -> Cell:
    if isinstance(value, bool) or not isinstance(value, Real):
        return to_cell(value)
    if not isinstance(value, Integral):
        return to_cell(float(value))
    return str(int(value)) if int(value).bit_length() < 1024 else "too large"


def _row_numbers(count: int, after: int) -> list[str]:
    return [str(number) for number in range(after + 1, after + count + 1)]


def _ids(table: Table, id_column: str | None, after: int) -> list[str]:
    return table.texts(id_column) if id_column else _row_numbers(len(table), after)
