"""A table of new patients, read against the features of a model."""

from collections.abc import Sequence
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
) -> NewPatients:
    """Read every feature's column. Ids come from ``id_column``, a column named id, or the rows."""
    if table.sparse:
        zeros = {c.name: ["0"] * len(table) for c in columns if table.find(c.name) is None}
        table = replace(table, columns={**table.columns, **zeros})
    values = values_from_table(table, columns, decimal)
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


def row_ids(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
