"""Tables that are Python objects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reticent.tables.grid import Row, Table, to_cell
from reticent.tables.layout import Layout
from reticent.tables.limits import WHOLE


def table_from_records(records: Sequence[Mapping[str, Any]]) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records, start=1):
            yield number, [to_cell(record.get(name)) for name in names]

    return Layout("The cohort", WHOLE, (0, [str(name) for name in names]), rows).table()
