"""Tables that are Python objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reticent.schemas.features import Feature
from reticent.tables.grid import Row, Table, to_cell
from reticent.tables.layout import Layout
from reticent.tables.limits import WHOLE


def table_from_records(
    records: Sequence[Mapping[str, Any]], categorical: Iterable[str] = ()
) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records, start=1):
            yield number, [to_cell(record.get(name)) for name in names]

    declared = dict.fromkeys(categorical, Feature(type="categorical"))
    return Layout("The cohort", WHOLE, (0, list(map(str, names))), rows, declared=declared).table()
