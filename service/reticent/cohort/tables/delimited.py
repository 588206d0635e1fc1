"""CSV and TSV."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from reticent.cohort.tables.grid import (
    HEADER_SEARCH_ROWS,
    Row,
    Table,
    build_table,
    find_header,
    no_header,
)
from reticent.cohort.text import tidy
from reticent.errors import DataError

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 2**21


def read_delimited(source: str, text: str, expected: Collection[str]) -> Table:
    """Read with the separator under which some row looks most like the expected header."""
    heads = {separator: _head(text, separator) for separator in _SEPARATORS}
    found = {separator: find_header(rows, expected) for separator, rows in heads.items()}
    separator = max(found, key=lambda candidate: found[candidate][0])
    (matches, _), position = found[separator]
    if not matches:
        raise no_header(source, heads[separator], expected)
    body = islice(_rows(source, text, separator), position + 1, None)
    table = build_table(source, heads[separator][position], body)
    return replace(table, semicolons=separator == ";")


def _head(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    # The wrong separator can make a cell of a whole file; the rows before that still count.
    with suppress(DataError):
        rows.extend(islice(_rows("", text[:_HEAD_CHARACTERS], separator), HEADER_SEARCH_ROWS))
    return rows


def _rows(source: str, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    clean = str.strip if text.isascii() and "\x00" not in text else tidy
    start = 1
    try:
        for cells in reader:
            if reader.line_num > start:
                _refuse_swallowed_rows(source, start, cells, separator)
            yield start, list(map(clean, cells))
            start = reader.line_num + 1
    except csv.Error:
        raise _unclosed_quote(source, start) from None


def _refuse_swallowed_rows(source: str, start: int, cells: list[str], separator: str) -> None:
    """A quote left open takes the following patients into one cell, and nothing else notices."""
    for cell in cells:
        lines = cell.splitlines()[1:]
        if lines and all(line.count(separator) >= max(len(cells) - 1, 1) for line in lines if line):
            raise _unclosed_quote(source, start)


def _unclosed_quote(source: str, row: int) -> DataError:
    return DataError(f"{source}, row {row}: a quote is opened and not closed.")
