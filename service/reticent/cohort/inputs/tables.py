"""New patients, read against the features of a model: from a file, an upload or Python."""

import pickle
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, product
from numbers import Integral, Real
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from reticent.arrays import Floats, join
from reticent.cohort.columns.cells import CellReader
from reticent.cohort.columns.names import is_id
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.visit_tables import AS_OF, read_visits, time_columns, visit_columns
from reticent.cohort.keys import read_ids
from reticent.cohort.redcap import has_several_rows, one_row_each
from reticent.errors import MOST_PROBLEMS, PatientError, Problem, TableError, shortened
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Blocks, Table
from reticent.tables.grid import Cell, joined, to_cell
from reticent.text import as_text, fold
from reticent.wording.notices import table_notices


class Block(NamedTuple):
    ids: list[str]
    """The id column's cells, or else the rows' numbers."""
    values: Floats
    histories: Histories | None = None
    as_of: list[datetime] | None = None
    """If the rows were read as visits, and have dates."""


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

    def blocks(self) -> Iterator[Block]:
        yield from self._first
        if self._file:
            self._file.seek(0)
            for _ in range(self._waiting):
                yield pickle.load(self._file)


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
        return has_several_rows(Table("", dict.fromkeys(self.ignored, ()), ()), self.study)

    def one_row_each(self, table: Table) -> Table:
        """Join a REDCap record's rows as training did. Any other table stays as it is."""
        return one_row_each(table, self.study, self.names, outcome=False)

    def read(
        self,
        blocks: Blocks,
        id_column: str | None = None,
        decimal: str | None = None,
        *,
        history: bool = False,
    ) -> NewPatients:
        """Check the whole table before giving any of it. Memory is bounded by a block's size.

        With ``history`` the rows are visits. A patient's may stand anywhere, so they come as one
        block.
        """
        reader, held = CellReader(self.columns, decimal), _Spool()
        marks_used: set[tuple[str | None, ...]] = set()
        unnamed: set[int] = set()
        visits: list[Table] = []
        for table in self._whole_records(blocks):
            table.require(filter(None, [id_column]))
            ids, unknown = self._other_columns(table, id_column)
            if history:
                visits.append(visit_columns(table, ids, self.study))
                unknown = [name for name in unknown if not visits[-1].find(name)]
            reader.survey(complete := self._completed(table))
            held.add(Block(_ids(table, ids, held.rows), reader.read(complete)))
            marks_used.add(reader.marks)
            unnamed.update(table.unnamed)
        if len(marks_used) > 1:  # a later block settled a mark, so earlier ones were misjudged
            reader.forget_faults()
            held = _Spool()
            for part in self._whole_records(blocks):
                held.add(Block(_ids(part, ids, held.rows), reader.read(self._completed(part))))
        if reader.faults:
            raise TableError(*reader.faults)
        found = [*table.notices, *map(table_notices.unnamed_column, sorted(unnamed))]
        others = (name for name in table.columns if fold(name) not in map(fold, self.names))
        if not ids and (offered := next(filter(is_id, others), None)):
            found.append(table_notices.id_offered(offered))
        if unknown:
            found.append(table_notices.unknown_column(unknown))
        if not history:
            return NewPatients(ids, found, held.blocks)
        names = [name for block in held.blocks() for name in block.ids]
        values = join([block.values for block in held.blocks()])
        whole = Block(names, values, *read_visits(joined(visits), values, self.study, decimal))
        return NewPatients(ids, found, lambda: iter([whole]))

    def read_whole(self, table: Table, decimal: str | None = None) -> Block:
        return next(self.read(lambda: [table], decimal=decimal).blocks())

    def read_records(
        self,
        records: Sequence[Mapping[Any, Any]],
        decimal: str | None = None,
        *,
        history: bool = False,
    ) -> Block:
        """Read mappings as the rows of a table, in which an absent field is an empty cell.

        A program gets ``PatientError``, and gets it for an unknown field too: it sees no warnings.
        """
        names = {fold(name): name for name in (*self.ignored, *self.names)}
        names = {"id": "id", AS_OF: AS_OF} | names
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
        try:
            table = Table("The patients", cells, range(len(records)))
            block = self.read_whole(table, decimal)
            if history and records:
                wanted = [id_name or "id", *time_columns(self.study)]
                given = Table("The table", _columns(records, wanted), table.row_numbers)
                visits = visit_columns(given, id_name, self.study)
                block = Block(
                    ids, block.values, *read_visits(visits, block.values, self.study, decimal)
                )
        except TableError as error:
            problems += [
                Problem(row, fault.column or "", fault.words(public=True))
                for fault in error.faults
                for row in fault.rows[:MOST_PROBLEMS]
            ]
        if problems:
            raise PatientError(sorted(problems, key=lambda p: (p.patient, p.field))[:MOST_PROBLEMS])
        return block._replace(ids=ids)

    def _whole_records(self, blocks: Blocks) -> Iterator[Table]:
        """A REDCap record's rows may stand in different blocks, so such a table is read whole."""
        rest = iter(blocks())
        first = next(rest)
        if has_several_rows(first, self.study):
            yield self.one_row_each(joined(chain([first], rest)))
        else:
            yield from chain([first], rest)

    def _completed(self, table: Table) -> Table:
        absent = [name for name in self.names if table.find(name) is None]
        filler = ["0" if table.sparse else ""] * len(table)
        filled = {name: filler for name in absent if table.sparse or name in self.unused}
        return replace(table, columns={**table.columns, **filled})

    def _other_columns(self, table: Table, id_column: str | None) -> tuple[str | None, list[str]]:
        """Return the column of ids, if there is one, and those that have no role."""
        known = {fold(name) for name in (*self.names, *self.ignored)}
        candidates = [id_column or self.study.id, None if "id" in known else "id"]
        id_column = next((name for name in candidates if name and table.find(name)), None)
        known.add(fold(id_column or ""))
        return id_column, [name for name in table.columns if fold(name) not in known]


def _columns(records: Sequence[Mapping[Any, Any]], names: Sequence[str]) -> dict[str, list[Cell]]:
    """Those of the named columns that any record has."""
    columns: dict[str, list[Cell]] = {}
    for key, name in product(set().union(*records), names):
        if fold(str(key)) == fold(name):
            cells = columns.setdefault(name, [""] * len(records))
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


def _ids(table: Table, id_column: str | None, after: int) -> list[str]:
    return read_ids(table, id_column) if id_column else _row_numbers(len(table), after)
