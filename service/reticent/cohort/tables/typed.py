"""Tables whose columns already have names and types: Parquet files and Python objects."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reticent.cohort.tables.grid import Cell, Table, build_table, check_shape, to_cell
from reticent.errors import DataError


def read_parquet(source: str, content: bytes) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cells(column: Any) -> list[Cell]:
        if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
            # By way of text, a single-precision 23.1 stays 23.1 and not 23.100000381.
            column = column.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_binary(column.type):
            column = column.cast(pa.string())
        return [to_cell(value) for value in column.to_pylist()]

    try:
        file = pq.ParquetFile(io.BytesIO(content))
        check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read(use_threads=False)
        columns = [cells(column) for column in table.columns]
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise DataError(f"{source} is not a readable Parquet file.") from None
    # pandas stores an unnamed index under a name of its own.
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _assemble(source, names, zip(*columns, strict=True))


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
    rows = ([to_cell(record.get(name)) for name in names] for record in records)
    return _assemble("The cohort", [str(name) for name in names], rows)


def _assemble(source: str, names: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
    return build_table(source, (0, names), enumerate(rows, start=1))
