"""Parquet files."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from reticent.arrays import Ints
from reticent.errors import DataError, row_error
from reticent.schemas.features import Feature
from reticent.tables.cells import Cells, as_bools, as_numpy
from reticent.tables.files import Source
from reticent.tables.grid import check_width, to_cell
from reticent.tables.layout import Layout
from reticent.tables.limits import LONGEST_CELL, WHOLE
from reticent.tables.rows import Rows

_BATCH_ROWS, _BATCH_CELLS, _BATCH_BYTES = 1_024, 100_000, 2**22
_BATCH_ROWS_OF_PREFIXES = 32
_BUFFER_BYTES = 2**14  # for each column
_LEAST_BYTES_PER_CELL = 2  # as in a CSV file


def read_parquet(source: Source) -> Layout:
    if source.gzipped:  # the format is read out of order, which gzip cannot do
        source = replace(source, content=source.whole(), gzipped=False)
    with _opened(source) as file:
        repeating, step = _plan(source, file.metadata)
        # pandas stores an unnamed index under a name of its own.
        names = ["" if n.startswith("__index_level_") else n for n in file.schema_arrow.names]
        declared = dict.fromkeys(_categorical(file.schema_arrow), Feature(type="categorical"))

    def rows() -> Iterator[Rows]:
        if source.limits.held and repeating:  # before any text is copied into its rows
            deque(_measured(source, repeating, step, only=repeating), maxlen=0)
        done = 0
        for cells, places in _measured(source, repeating, step):
            for part in np.array_split(places, 1 + cells.sizes[places].sum() // _BATCH_BYTES):
                numbers, done = done + 1 + np.arange(len(part)), done + len(part)
                yield Rows(numbers, np.full(len(part), len(names)), cells.take(part.ravel()))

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


def _measured(
    source: Source, repeating: list[str], step: int, only: list[str] | None = None
) -> Iterator[tuple[Cells, Ints]]:
    """Give some rows at a time as ``_distinct`` does, for as long as they are within the limits."""
    done = size = 0
    with _opened(source, read_dictionary=repeating) as file:
        for batch in file.iter_batches(step, columns=only, use_threads=False):
            cells, places = _distinct(batch)
            if (long := cells.longer_than(LONGEST_CELL)[places].any(axis=1)).any():
                message = f"a cell has more than {LONGEST_CELL:,} characters"
                raise row_error(source.name, done + 1 + int(long.argmax()), message)
            done, size = done + len(places), size + int(cells.sizes[places].sum())
            source.limits.check(source.name, size=size)
            yield cells, places


def _distinct(batch: Any) -> tuple[Cells, Ints]:
    """Return the cells as stored, with a dictionary's only once, and their places (n, d)."""
    import pyarrow as pa

    parts, count = [Cells.of([""])], 1
    places = np.zeros((batch.num_rows, batch.num_columns), np.intp)
    for position, column in enumerate(batch.columns):
        values = column.drop_null()
        own = np.arange(len(values))
        if pa.types.is_dictionary(column.type):
            used = values.indices.dictionary_encode()
            values, own = values.dictionary.take(used.dictionary), as_numpy(used.indices, np.int32)
        places[as_bools(column.is_valid()), position] = count + own
        parts.append(_cells(values))
        count += len(values)
    return Cells.join(parts), places


def _cells(values: Any) -> Cells:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_float32(kind) or pa.types.is_decimal(kind):
        # By way of text, a single-precision 23.1 stays 23.1 and not 23.100000381.
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float64(values.type):
        return Cells.of_numbers(as_numpy(values, np.float64))
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.binary()):
        texts = values.cast(pa.large_string())
        texts.validate(full=True)
        return Cells(texts).tidied()
    return Cells.of(list(map(to_cell, values.to_pylist())))
