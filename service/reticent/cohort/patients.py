"""A table of new patients, read against the features of a model."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from reticent.arrays import Floats
from reticent.cohort.cells import CellReader
from reticent.cohort.cohort import unnamed_notices
from reticent.cohort.values import values_from_table
from reticent.errors import listed
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.tables import Blocks, Table
from reticent.text import fold


@dataclass(frozen=True)
class NewPatients:
    ids: list[str]
    values: Floats
    notices: list[Notice]


def patients_from_table(
    table: Table,
    columns: Sequence[Column],
    ignored: Sequence[str],
    id_column: str | None,
    decimal: str | None,
    unused: Collection[str],
) -> NewPatients:
    """Read every feature's column. Ids come from ``id_column``, a column named id, or the rows."""
    values = model_values(table, columns, unused, decimal)
    id_column, notices = _other_columns(table, columns, ignored, id_column)
    return NewPatients(_ids(table, id_column, 0), values, notices)


def patients_in_blocks(
    blocks: Blocks,
    columns: Sequence[Column],
    ignored: Sequence[str],
    id_column: str | None,
    decimal: str | None,
    unused: Collection[str],
) -> tuple[list[Notice], Iterator[tuple[list[str], Floats]]]:
    """As ``patients_from_table``, in bounded memory: the notices, and each block's ids and values.

    The whole table is checked before this returns, and is then read again.
    """
    reader = CellReader(columns, decimal)
    marks_used: set[tuple[str | None, ...]] = set()
    unnamed: set[int] = set()
    for table in blocks():
        complete = _completed(table, columns, unused)
        reader.survey(complete)
        reader.read(complete)
        marks_used.add(reader.marks)
        unnamed.update(table.unnamed)
    if len(marks_used) > 1:  # a later block settled a decimal mark, so earlier ones were misjudged
        reader.forget_problems()
        for table in blocks():
            reader.read(_completed(table, columns, unused))
    reader.raise_problems()
    last = replace(table, unnamed=tuple(sorted(unnamed)))
    id_column, notices = _other_columns(last, columns, ignored, id_column)

    def patients() -> Iterator[tuple[list[str], Floats]]:
        done = 0
        for table in blocks():
            values = reader.read(_completed(table, columns, unused))
            reader.raise_problems()  # only if the file has changed since
            yield _ids(table, id_column, done), values
            done += len(table)

    return notices, patients()


def model_values(
    table: Table, columns: Sequence[Column], unused: Collection[str], decimal: str | None
) -> Floats:
    """Read a model's features. Only those that feature selection left ``unused`` may be absent."""
    return values_from_table(_completed(table, columns, unused), columns, decimal)


def row_ids(count: int, after: int = 0) -> list[str]:
    return [str(number) for number in range(after + 1, after + count + 1)]


def _completed(table: Table, columns: Sequence[Column], unused: Collection[str]) -> Table:
    absent = [column.name for column in columns if table.find(column.name) is None]
    filler = ["0" if table.sparse else ""] * len(table)
    filled = {name: filler for name in absent if table.sparse or name in unused}
    return replace(table, columns={**table.columns, **filled})


def _other_columns(
    table: Table, columns: Sequence[Column], ignored: Sequence[str], id_column: str | None
) -> tuple[str | None, list[Notice]]:
    """Return the column of ids, if there is one, and notices of those that have no role."""
    known = {fold(name) for name in (*(column.name for column in columns), *ignored)}
    candidates = [id_column, None if "id" in known else "id"]
    id_column = next((name for name in candidates if name and table.find(name)), None)
    known.add(fold(id_column or ""))
    notices = unnamed_notices(table)
    if unknown := [name for name in table.columns if fold(name) not in known]:
        message = f"The model does not know these columns and ignores them: {listed(unknown, 50)}."
        notices.append(Notice("unknown_column", message))
    return id_column, notices


def _ids(table: Table, id_column: str | None, after: int) -> list[str]:
    return table.texts(id_column) if id_column else row_ids(len(table), after)
