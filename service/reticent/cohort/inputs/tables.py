"""New patients, read against the features of a model: from a file, an upload or Python."""

import pickle
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from numbers import Integral, Real
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from reticent.arrays import Floats, join
from reticent.cohort.columns.cells import CellReader
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.key_columns import AS_OF, KeyColumn, Reading, find_date, find_id
from reticent.cohort.inputs.row_dates import Dates
from reticent.cohort.inputs.row_keys import RowKeys
from reticent.cohort.redcap import has_several_rows, one_row_each
from reticent.errors import (
    MOST_PROBLEMS,
    DataError,
    Fault,
    PatientError,
    Problem,
    TableError,
    collecting,
    shortened,
)
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Blocks, Cell, Table
from reticent.tables.grid import joined, to_cell
from reticent.text import as_text, fold
from reticent.wording.notices import table_notices

_PLAINLY = Reading()


class Block(NamedTuple):
    ids: list[str]
    """The id column's cells, or else the rows' numbers."""
    values: Floats
    histories: Histories | None = None
    as_of: Dates | None = None
    """If the table dates its rows."""


class _Spool:
    """Blocks that wait until the whole table is checked: the first in memory, the rest on disk."""

    def __init__(self) -> None:
        self.rows, self._waiting = 0, 0
        self._first: list[Block] = []
        self._file: IO[bytes] | None = None

    def add(self, block: Block) -> None:
        self.rows += len(block.ids)
        if not self._first:
            self._first.append(block)
            return
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115  # it has no name, so no other program opens it
            weakref.finalize(self, self._file.close)
        pickle.dump(block, self._file)
        self._waiting += 1

    def dated(self, dates: Dates | None) -> Iterator[Block]:
        end = 0
        for block in self.blocks():
            start, end = end, end + len(block.ids)
            yield block._replace(as_of=dates and dates[start:end])

    def blocks(self) -> Iterator[Block]:
        yield from self._first
        if self._file:
            self._file.seek(0)
            for _ in range(self._waiting):
                yield pickle.load(self._file)


@dataclass(frozen=True)
class NewPatients:
    id_column: str | None
    dated: bool
    notices: list[Notice]
    blocks: Callable[[], Iterator[Block]]

    def whole(self) -> Block:
        """Visits come as one block, so there are never histories to join."""
        blocks = list(self.blocks())
        ids = [name for block in blocks for name in block.ids]
        as_of = [moment for block in blocks for moment in block.as_of or ()]
        values = join([block.values for block in blocks])
        return Block(ids, values, blocks[0].histories, as_of if self.dated else None)


@dataclass(frozen=True)
class TableReader:
    """Reads tables of new patients as a model's training table was read."""

    columns: Sequence[Column]
    ignored: Sequence[str] = ()
    """The training table's columns that are no features."""
    unused: Collection[str] = ()
    """The features that selection left out. Only these may be absent."""
    study: Study = field(default_factory=Study)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def id_name(self) -> str | None:
        """The field that names a patient in a mapping."""
        names = {fold(name): name for name in (*self.ignored, *self.names)}
        return names.get(fold(self.study.id or "")) or (None if "id" in names else "id")

    @property
    def joins_rows(self) -> bool:
        """Whether the training table was an export with several rows for each patient."""
        return has_several_rows(self.ignored, self.study)

    def one_row_each(self, table: Table) -> Table:
        """Join a REDCap record's rows as training did. Any other table stays as it is."""
        return one_row_each(table, self.study, self.names, outcome=False)

    def read(self, blocks: Blocks, reading: Reading = _PLAINLY) -> NewPatients:
        """Check the whole table before giving any of it, or raise all its faults at once.

        Only its dates are held in memory whole, unless the rows are visits. A patient's may stand
        anywhere, so they come as one block.
        """
        faults: list[Fault] = []
        tables = self._until_a_fault(blocks, faults)
        if (first := next(tables, None)) is None:
            raise TableError(*faults)
        ids = find_id(first, self.names, self.ignored, self.study, reading)
        dates = find_date(first, [*self.names, *filter(None, [ids.name])], self.study, reading)
        readable = self._readable(first, faults)
        if len(self.columns) - len(readable) > sum(bool(first.find(name)) for name in self.names):
            # What was taken for the header may be a patient's row, which no question may quote.
            ids, dates = ids._replace(candidates=()), dates._replace(candidates=())
        keys = RowKeys(first, ids, dates, self.study, reading)
        reader, held = CellReader(readable, reading.decimal), _Spool()
        marks_used: set[tuple[str | None, ...]] = set()
        unnamed: set[int] = set()
        for table in chain([first], tables):
            reader.survey(complete := self._completed(table))
            names = keys.add(table) or _row_numbers(len(table), held.rows)
            held.add(Block(names, reader.read(complete)))
            marks_used.add(reader.marks)
            unnamed.update(table.unnamed)
        if len(marks_used) > 1:  # a later block settled a mark, so earlier ones were misjudged
            reader.forget_faults()
            misjudged, held = held, _Spool()
            for block, part in zip(misjudged.blocks(), self._whole_records(blocks), strict=False):
                held.add(Block(block.ids, reader.read(self._completed(part))))
        keys.finish()
        if faults := [*faults, *keys.faults, *reader.faults]:
            raise TableError(*faults)
        found = [*table.notices, *map(table_notices.unnamed_column, sorted(unnamed)), *keys.notices]
        roles = (*self.names, *self.ignored, keys.id_column or "", keys.date_column or "")
        known = set(map(fold, roles))
        if unknown := [name for name in table.columns if fold(name) not in known]:
            found.append(table_notices.unknown_column(unknown))
        patients = NewPatients(
            keys.id_column, keys.dates is not None, found, partial(held.dated, keys.dates)
        )
        if not reading.history:
            return patients
        whole = patients.whole()
        visits = whole._replace(histories=keys.histories(whole.values))
        return replace(patients, blocks=lambda: iter([visits]))

    def read_whole(self, table: Table, decimal: str | None = None) -> Block:
        """Read a table's values alone."""
        reading = Reading(decimal=decimal, no_id=True, no_date=True)
        return next(self.read(lambda: [table], reading).blocks())

    def read_records(
        self, records: Sequence[Mapping[Any, Any]], reading: Reading = _PLAINLY
    ) -> Block:
        """Read mappings as the rows of a table, in which an absent field is an empty cell.

        A program gets ``PatientError``, and gets it for an unknown field too: it sees no warnings.
        As in a request, only a visit must have a date.
        """
        keys = self._keys_of_records(records, reading)
        names = {fold(name): name for name in (*self.ignored, *self.names)}
        names = {fold(name): name for name in ("id", AS_OF, keys.date_column or AS_OF)} | names
        # An empty checkbox is unticked, but an absent one is unknown.
        cells: dict[str, list[Cell]] = {
            column.name: ["?" if "" in column.recode else ""] * len(records)
            for column in self.columns
        }
        spellings = {key: names.get(fold(str(key))) for key in set().union(*records)}
        problems, ids = [], _row_numbers(len(records), 0)
        id_name = self.id_name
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
        faults = list(keys.faults)
        with collecting(faults):
            table = Table("The patients", {}, range(len(records))).with_columns(cells)
            values = self.read_whole(table, reading.decimal).values
        problems += [
            Problem(row, fault.column or "", fault.words(public=True))
            for fault in faults
            for row in fault.rows[:MOST_PROBLEMS]
        ]
        if whole := [fault for fault in faults if not fault.rows]:
            raise DataError(str(TableError(*whole)))
        if problems:
            raise PatientError(sorted(problems, key=lambda p: (p.patient, p.field))[:MOST_PROBLEMS])
        return Block(ids, values, keys.histories(values), keys.dates)

    def _keys_of_records(self, records: Sequence[Mapping[Any, Any]], reading: Reading) -> RowKeys:
        timing = {fold(self.id_name or ""), fold(self.study.clock.column or "")}
        columns = _other_fields(records, set(map(fold, self.names)) - timing)
        table = Table("The table", {}, range(len(records))).with_columns(columns)
        reading = replace(reading, history=reading.history and bool(records))
        ids = KeyColumn(table.find(self.id_name or "") if reading.history else None)
        dates = find_date(table, [*self.names, self.id_name or ""], self.study, reading)
        keys = RowKeys(table, ids, dates, self.study, reading)
        keys.add(table)
        keys.finish(gaps=True)
        return keys

    def _until_a_fault(self, blocks: Blocks, faults: list[Fault]) -> Iterator[Table]:
        with collecting(faults):
            yield from self._whole_records(blocks)

    def _readable(self, table: Table, faults: list[Fault]) -> list[Column]:
        """Return the features that a table has, once each, and add a fault for the others."""
        table, readable = self._completed(table), []
        with collecting(faults):
            table.require(self.names)
        for column in self.columns:
            with collecting(faults):
                if table.find(column.name):
                    table.cells(column.name)
                    readable.append(column)
        return readable

    def _whole_records(self, blocks: Blocks) -> Iterator[Table]:
        """A REDCap record's rows may stand in different blocks, so such a table is read whole."""
        rest = iter(blocks())
        first = next(rest)
        if has_several_rows(first.columns, self.study):
            yield self.one_row_each(joined(chain([first], rest)))
        else:
            yield from chain([first], rest)

    def _completed(self, table: Table) -> Table:
        absent = [name for name in self.names if table.find(name) is None]
        filler = ["0" if table.sparse else ""] * len(table)
        filled = {name: filler for name in absent if table.sparse or name in self.unused}
        return table.with_columns(filled)


def _other_fields(
    records: Sequence[Mapping[Any, Any]], features: set[str]
) -> dict[str, list[Cell]]:
    """Fields whose names differ only in case or spacing are one column."""
    spellings: dict[str, str] = {}
    columns: dict[str, list[Cell]] = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        if (folded := fold(str(key))) not in features:
            cells = columns.setdefault(spellings.setdefault(folded, str(key)), [""] * len(records))
            for row, record in enumerate(records):
                if key in record:
                    cells[row] = _cell(record[key])
    return columns


def _cell(value: Any) -> Cell:
    if isinstance(value, bool) or not isinstance(value, Real):
        return to_cell(value)
    if not isinstance(value, Integral):
        return to_cell(float(value))
    return str(int(value)) if int(value).bit_length() < 1024 else "too large"


def _row_numbers(count: int, after: int) -> list[str]:
    return [str(number) for number in range(after + 1, after + count + 1)]
