"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import length_hint
from typing import Any

from reticent.cohort.tables.grid import Cell, Row, check_width, to_cell
from reticent.cohort.tables.layout import Layout
from reticent.cohort.tables.limits import WHOLE
from reticent.cohort.tables.source import Source
from reticent.errors import DataError

_BATCH_ROWS, _BATCH_CELLS = 1_024, 100_000
_BUFFER_BYTES = 2**14  # for each column
_LEAST_BYTES_PER_CELL = 2  # as in a CSV file
_LONGEST_CELL = 2**17  # likewise


def read_parquet(source: Source) -> Layout:
    if source.gzipped:  # the format is read out of order, which gzip cannot do
        content = b"".join(replace(source, limits=WHOLE).chunks())
        source = replace(source, content=content, gzipped=False)
    with _opened(source) as file:
        repeating = _inspect(source, file.metadata)
        # pandas stores an unnamed index under a name of its own.
        names = ["" if n.startswith("__index_level_") else n for n in file.schema_arrow.names]
    step = min(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 1))

    def rows() -> Iterator[Row]:
        done = size = 0
        with _opened(source, read_dictionary=repeating) as file:
            for batch in file.iter_batches(step, use_threads=False):
                columns = []
                for column in batch.columns:
                    columns.append(_cells(source.name, column))
                    size += sum(map(length_hint, columns[-1]))
                    source.limits.check(source.name, size=size)
                yield from enumerate(zip(*columns, strict=True), start=done + 1)
                done += batch.num_rows

    return Layout(source.name, source.limits, (0, names), rows)


@contextmanager
def _opened(source: Source, **options: Any) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with source.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options)
        except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError):
            raise DataError(f"{source.name} is not a readable Parquet file.") from None


def _inspect(source: Source, metadata: Any) -> list[str]:
    """Hold the stated sizes to the limits, and return the columns that store each text once.

    Those are read as dictionaries, or one long text could be copied into every row.
    """
    check_width(source.name, metadata.num_columns)
    cells = size = 0
    repeating = []
    for position in range(metadata.num_columns):
        column = metadata.schema.column(position)
        chunks = [metadata.row_group(n).column(position) for n in range(metadata.num_row_groups)]
        values = sum(chunk.num_values for chunk in chunks)
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        cells += values
        size += max(stored, values * max(column.length, _LEAST_BYTES_PER_CELL))
        if column.physical_type == "BYTE_ARRAY" and all(c.has_dictionary_page for c in chunks):
            repeating.append(column.path)
    source.limits.check(source.name, rows=metadata.num_rows, cells=cells)
    source.limits.check_unpacked(source.name, size, source.size)
    return repeating


def _cells(source: str, column: Any) -> list[Cell]:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        used = column.indices.drop_null().unique()
        texts = _cells(source, column.dictionary.take(used))
        cells = dict(zip(used.to_pylist(), texts, strict=True))
        return [cells.get(index, "") for index in column.indices.to_pylist()]
    if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        # By way of text, a single-precision 23.1 stays 23.1 and not 23.100000381.
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_binary(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_nested(column.type):
        return [_nested_cell(source, value) for value in column]
    return list(map(to_cell, column.to_pylist()))


def _nested_cell(source: str, value: Any) -> Cell:
    cell = to_cell(value.as_py())
    if length_hint(cell) > _LONGEST_CELL:
        raise DataError(f"{source} has a list of more than {_LONGEST_CELL:,} characters in a cell.")
    return cell
