"""CSV and TSV."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from reticent.errors import DataError, row_error
from reticent.tables.files import SEPARATORS, Text, too_long
from reticent.tables.grid import HEADER_SEARCH_ROWS, Row, find_header, is_header, no_header
from reticent.tables.layout import Layout
from reticent.tables.limits import LONGEST_ROW
from reticent.text import tidy
from reticent.wording.notices import table_notices

_HEAD_CHARACTERS = 2**21


def read_delimited(text: Text, expected: Collection[str]) -> Layout:
    """Read with the separator under which some row looks most like the expected header."""
    source, limits, opening = text.source.name, text.source.limits, text.head(_HEAD_CHARACTERS)
    heads = {separator: _head(opening, separator) for separator in SEPARATORS}
    found = {separator: find_header(rows, expected) for separator, rows in heads.items()}
    # Spaces separate only as a last resort, or every title would pass for a header.
    separator = max(SEPARATORS.strip(" "), key=lambda candidate: found[candidate][0])
    if found[separator][0] < (1, 0) <= found[" "][0] and found[separator][0][1] < 2:
        separator = " "
    likeness, position = found[separator]
    if not is_header(likeness, expected):
        raise no_header(source, heads[separator], expected)
    limits.check(source, cells=text.separators[separator])
    named = _has_row_names(heads[separator][position:], opening, separator)

    def body() -> Iterator[Row]:
        rows = islice(_rows(source, text.lines(), separator), position + 1, None)
        return ((number, cells[1:]) for number, cells in rows) if named else rows

    notices = (*text.notices, table_notices.row_names()) if named else text.notices
    header, semicolons = heads[separator][position], separator == ";"
    return Layout(
        source, limits, header, body, margins=True, semicolons=semicolons, notices=notices
    )


def _has_row_names(rows: Sequence[Row], opening: str, separator: str) -> bool:
    """R's write.table starts each row, but not the header, with a name of its own."""
    (_, header), *body = (row for row in rows if any(row[1]))
    firsts = {cells[0] for _, cells in body}
    if {len(cells) for _, cells in body} != {len(header) + 1} or len(firsts) < len(body):
        return False
    # Between commas, the cell too many could be a decimal comma's, unless the name is in quotes.
    quoted = f'\n"{body[0][1][0]}"' in opening
    return any(cells[-1] for _, cells in body) and (separator != "," or quoted)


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
            plain = plain and line.isascii() and not (" " in line or "\x00" in line or '"' in line)
            plain = plain and (separator == "\t" or "\t" not in line)
            yield line

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > start:
                _refuse_swallowed_rows(source, start, cells, separator)
            yield start, cells if plain else list(map(tidy, cells))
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
