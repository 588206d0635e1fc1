"""Tables that are Python objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reticent.cohort.tables.grid import Row, Table, to_cell
from reticent.cohort.tables.layout import Layout
from reticent.cohort.tables.limits import WHOLE
from reticent.errors import DataError


def as_records(patients: Any) -> list[Mapping[str, Any]]:
    """Return mappings as they are, and a pandas DataFrame's rows with None for its gaps."""
    if hasattr(patients, "notna"):
        patients = patients.astype(object).where(patients.notna(), None).to_dict("records")
    records = list(patients) if isinstance(patients, Iterable) else [patients]
    if not all(isinstance(record, Mapping) for record in records):
        raise DataError("Expected a pandas DataFrame, or one mapping of name to value per patient.")
    return records


def table_from_records(records: Sequence[Mapping[str, Any]]) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records, start=1):
            yield number, [to_cell(record.get(name)) for name in names]

    return Layout("The cohort", WHOLE, (0, [str(name) for name in names]), rows).table()
