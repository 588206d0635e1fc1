"""CSV and TSV."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from reticent.errors import DataError, row_error
from reticent.tables.grid import HEADER_SEARCH_ROWS, Row, find_header, no_header
from reticent.tables.layout import Layout
from reticent.tables.limits import LONGEST_ROW
from reticent.tables.source import SEPARATORS, Text, too_long
from reticent.text import tidy

_HEAD_CHARACTERS = 2**21


def read_delimited(text: Text, expected: Collection[str]) -> Layout:
    """Read with the separator under which some row looks most like the expected header."""
    source, limits, opening = text.source.name, text.source.limits, text.head(_HEAD_CHARACTERS)
    heads = {separator: _head(opening, separator) for separator in SEPARATORS}
    found = {separator: find_header(rows, expected) for separator, rows in heads.items()}
    separator = max(found, key=lambda candidate: found[candidate][0])
    (matches, _), position = found[separator]
    if not matches:
        raise no_header(source, heads[separator], expected)
    limits.check(source, cells=text.separators[separator])
    return Layout(
        source,
        limits,
        heads[separator][position],
        lambda: islice(_rows(source, text.lines(), separator), position + 1, None),
        semicolons=separator == ";",
    )


def _head(opening: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    # The wrong separator can make a cell of a whole file; the rows before that still count.
    with suppress(DataError):
        lines = io.StringIO(opening, newline="")
        rows.extend(islice(_rows("", lines, separator), HEADER_SEARCH_ROWS))
    return rows


def _rows(source: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    start, size, plain = 1, 0, True

    def watched() -> Iterator[str]:
        """Quotes can carry one row over any number of lines."""
        nonlocal size, plain
        for line in lines:
            size += len(line)
            if size > LONGEST_ROW:
                raise too_long(source, start)
            plain = plain and line.isascii() and "\x00" not in line
            yield line

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > start:
                _refuse_swallowed_rows(source, start, cells, separator)
            yield start, list(map(str.strip if plain else tidy, cells))
            start, size, plain = reader.line_num + 1, 0, True
    except csv.Error:
        raise _unclosed_quote(source, start) from None


def _refuse_swallowed_rows(source: str, start: int, cells: list[str], separator: str) -> None:
    """A quote left open takes the following patients into one cell, and nothing else notices."""
    for cell in cells:
        lines = cell.splitlines()[1:]
        if lines and all(line.count(separator) >= max(len(cells) - 1, 1) for line in lines if line):
            raise _unclosed_quote(source, start)


def _unclosed_quote(source: str, row: int) -> DataError:
    return row_error(source, row, "a quote is opened and not closed")
