"""A table of new patients, read against the features of a model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from reticent.arrays import Floats
from reticent.cohort.cohort import unnamed_notices
from reticent.cohort.features import Column
from reticent.cohort.notices import Notice
from reticent.cohort.tables import Table
from reticent.cohort.text import fold
from reticent.cohort.values import values_from_table
from reticent.errors import listed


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
    known = {fold(name) for name in (*(column.name for column in columns), *ignored)}
    candidates = [id_column, None if "id" in known else "id"]
    id_column = next((name for name in candidates if name and table.find(name)), None)
    ids = table.texts(id_column) if id_column else row_ids(len(table))
    known.add(fold(id_column or ""))
    notices = unnamed_notices(table)
    if unknown := [name for name in table.columns if fold(name) not in known]:
        message = f"The model does not know these columns and ignores them: {listed(unknown, 50)}."
        notices.append(Notice("unknown_column", message))
    return NewPatients(ids, values, notices)


def model_values(
    table: Table, columns: Sequence[Column], unused: Collection[str], decimal: str | None
) -> Floats:
    """Read a model's features. Only those that feature selection left ``unused`` may be absent."""
    absent = [column.name for column in columns if table.find(column.name) is None]
    filler = ["0" if table.sparse else ""] * len(table)
    filled = {name: filler for name in absent if table.sparse or name in unused}
    return values_from_table(replace(table, columns={**table.columns, **filled}), columns, decimal)


def row_ids(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
