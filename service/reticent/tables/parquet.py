"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import length_hint
from typing import Any

from reticent.errors import DataError, row_error
from reticent.schemas.features import Feature
from reticent.tables.files import Source
from reticent.tables.grid import Cell, Row, check_width, to_cell
from reticent.tables.layout import Layout
from reticent.tables.limits import WHOLE

_BATCH_ROWS, _BATCH_CELLS = 1_024, 100_000
_BATCH_ROWS_OF_PREFIXES = 32
_BUFFER_BYTES = 2**14  # for each column
_LEAST_BYTES_PER_CELL = 2  # as in a CSV file
_LONGEST_CELL = 2**17  # likewise


def read_parquet(source: Source) -> Layout:
    if source.gzipped:  # the format is read out of order, which gzip cannot do
        source = replace(source, content=source.whole(), gzipped=False)
    with _opened(source) as file:
        repeating, step = _plan(source, file.metadata)
        # pandas stores an unnamed index under a name of its own.
        names = ["" if n.startswith("__index_level_") else n for n in file.schema_arrow.names]
        declared = dict.fromkeys(_categorical(file.schema_arrow), Feature(type="categorical"))

    def rows() -> Iterator[Row]:
        done = size = 0
        with _opened(source, read_dictionary=repeating) as file:
            for batch in file.iter_batches(step, use_threads=False):
                columns = [_short_cells(source.name, done, column) for column in batch.columns]
                size += sum(sum(map(length_hint, cells)) for cells in columns)
                source.limits.check(source.name, size=size)
                yield from enumerate(zip(*columns, strict=True), start=done + 1)
                done += batch.num_rows

    return Layout(source.name, source.limits, (0, names), rows, declared=declared)


def _categorical(schema: Any) -> list[str]:
    """Arrow restores categories of text as dictionaries. Only pandas's notes tell of the others."""
    import pyarrow as pa

    noted = (schema.pandas_metadata or {}).get("columns", ())
    names = [column["field_name"] for column in noted if column["pandas_type"] == "categorical"]
    return names + [column.name for column in schema if pa.types.is_dictionary(column.type)]


@contextmanager
def _opened(source: Source, **options: Any) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with source.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options)
        except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError, TypeError):
            raise DataError(f"{source.name} is not a readable Parquet file.") from None


def _plan(source: Source, metadata: Any) -> tuple[list[str], int]:
    """Hold the stated sizes to the limits. Return the dictionaries, and the rows to read at once.

    A long text that is stored once, in a dictionary or as the start of the texts after it, must
    not be copied into a thousand rows before its length is seen.
    """
    check_width(source.name, metadata.num_columns)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    step = min(_BATCH_ROWS, _BATCH_CELLS // max(metadata.num_columns, 1))
    cells = size = in_lists = 0
    repeating = []
    for position in range(metadata.num_columns):
        column = metadata.schema.column(position)
        chunks = [group.column(position) for group in groups]
        values = sum(chunk.num_values for chunk in chunks)
        least = values * max(column.length, _LEAST_BYTES_PER_CELL)
        cells += values
        size += max(least, sum(chunk.total_uncompressed_size for chunk in chunks))
        if column.max_repetition_level:
            in_lists += least
        if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks):
            step = min(step, _BATCH_ROWS_OF_PREFIXES)
        elif column.physical_type == "BYTE_ARRAY" and all(map(_is_dictionary, chunks)):
            repeating.append(column.path)
    source.limits.check(source.name, rows=metadata.num_rows, cells=cells)
    source.limits.check_unpacked(source.name, size, source.size)
    WHOLE.check_unpacked(source.name, in_lists, source.size)  # which may all be in one row
    return repeating, step


def _is_dictionary(chunk: Any) -> bool:
    return any(name.endswith("_DICTIONARY") for name in chunk.encodings)


def _short_cells(source: str, rows_before: int, column: Any) -> list[Cell]:
    cells = _cells(column)
    if max(map(length_hint, cells), default=0) > _LONGEST_CELL:
        row = rows_before + 1 + [length_hint(cell) > _LONGEST_CELL for cell in cells].index(True)
        raise row_error(source, row, f"a cell has more than {_LONGEST_CELL:,} characters")
    return cells


def _cells(column: Any) -> list[Cell]:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        used = column.indices.drop_null().unique()
        cells = dict(zip(used.to_pylist(), _cells(column.dictionary.take(used)), strict=True))
        return [cells.get(index, "") for index in column.indices.to_pylist()]
    if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        # By way of text, a single-precision 23.1 stays 23.1 and not 23.100000381.
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_binary(column.type):
        column = column.cast(pa.string())
    return list(map(to_cell, column.to_pylist()))
