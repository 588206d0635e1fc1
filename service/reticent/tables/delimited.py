"""CSV and TSV."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from reticent.arrays import Bools
from reticent.errors import DataError, row_error
from reticent.tables.cells import Cells
from reticent.tables.files import SEPARATORS, Text, too_long
from reticent.tables.grid import HEADER_SEARCH_ROWS, find_header, is_header, no_header
from reticent.tables.layout import Layout
from reticent.tables.limits import LONGEST_CELL, LONGEST_ROW
from reticent.tables.rows import Row, Rows
from reticent.wording.notices import table_notices

_HEAD_CHARACTERS, _CHUNK_CHARACTERS = 2**21, 2**17


def read_delimited(text: Text, expected: Collection[str]) -> Layout:
    """Read with the separator under which some row looks most like the expected header."""
    source, limits = text.source.name, text.source.limits
    with text.open() as file:
        opening = file.readlines(_HEAD_CHARACTERS)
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

    header, semicolons = heads[separator][position], separator == ";"

    def body() -> Iterator[Rows]:
        with text.open() as file:
            chunks = iter(lambda: file.readlines(_CHUNK_CHARACTERS), [])
            for found in _rows(source, chunks, separator):
                rows = found.where(found.numbers > header[0])
                yield _without_first_cells(rows) if named else rows

    notices = (*text.notices, table_notices.row_names()) if named else text.notices
    return Layout(
        source, limits, header, body, margins=True, semicolons=semicolons, notices=notices
    )


def _has_row_names(rows: Sequence[Row], opening: list[str], separator: str) -> bool:
    """R's write.table starts each row, but not the header, with a name of its own."""
    (_, header), *body = (row for row in rows if any(row[1]))
    firsts = {cells[0] for _, cells in body}
    if {len(cells) for _, cells in body} != {len(header) + 1} or len(firsts) < len(body):
        return False
    # Between commas, the cell too many could be a decimal comma's, unless the name is in quotes.
    quoted = opening[body[0][0] - 1].startswith('"')
    return any(cells[-1] for _, cells in body) and (separator != "," or quoted)


def _without_first_cells(rows: Rows) -> Rows:
    others = np.delete(np.arange(len(rows.cells)), rows.starts)
    return Rows(rows.numbers, rows.lengths - 1, rows.cells.take(others))


def _head(opening: list[str], separator: str) -> list[Row]:
    head: list[Row] = []
    ends = [0, *(HEADER_SEARCH_ROWS * 8**step for step in range(7))]  # an open quote needs more
    chunks = (opening[start:end] for start, end in pairwise(ends))
    # The wrong separator can make a cell of a whole file; the rows before that still count.
    with suppress(DataError):
        for rows in _rows("", chunks, separator):
            head += rows.between(0, HEADER_SEARCH_ROWS - len(head))
            if len(head) == HEADER_SEARCH_ROWS:
                break
    return head


def _rows(source: str, chunks: Iterator[list[str]], separator: str) -> Iterator[Rows]:
    """Parse whole lines at a time. A row whose quote is still open waits for the next lines."""
    start, waiting = 1, list[str]()
    while (more := next(chunks, [])) or waiting:
        lines = waiting + more
        rows, is_open = _parse(lines, separator)
        bounds = np.append(rows.numbers, len(lines))
        sizes = np.add.reduceat(list(map(len, lines)), rows.numbers)
        done = len(rows) - 1 if is_open and more else len(rows)
        rows, waiting = replace(rows, numbers=start + rows.numbers), lines[bounds[done] :]
        spanning = (np.diff(bounds) > 1) & (np.arange(len(rows)) < done)
        unclosed = _with_long_cells(rows) + _swallowing(rows, spanning, separator)
        errors = dict.fromkeys(unclosed, _unclosed_quote)
        errors |= dict.fromkeys(np.flatnonzero(sizes > LONGEST_ROW).tolist(), too_long)
        if count := min([done, *errors]):  # even an empty view would keep an open row in memory
            sound = rows.between(0, count)
            yield replace(sound, cells=sound.cells.tidied())
        if errors:
            raise errors[min(errors)](source, int(rows.numbers[min(errors)]))
        start += int(bounds[done])


def _parse(lines: Sequence[str], separator: str) -> tuple[Rows, bool]:
    """Return the rows, numbered by their first line from 0, and whether the last is left open.

    Arrow wants rows of one length, which titles, notes and slips are not. So it gets a single
    column: a separator becomes a CR and a line's end a CRLF, either of which ends a cell unless
    it is in quotes. Counting those then tells which cells end a row.
    """
    import pyarrow as pa
    from pyarrow import csv

    text = "".join(lines).removesuffix("\n") + "\n"
    if separator == " " or ('"' in text and ' "' in text):
        text = _without_leading_spaces(text, separator)
    content = text.encode(errors="backslashreplace")
    codes = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero((codes == ord(separator)) | (codes == ord("\n")))
    line_ends = 1 + np.flatnonzero(codes[ends] == ord("\n"))
    content = content.replace(b"\n", b"\r\n").replace(separator.encode(), b"\r")
    table = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(content)),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"cell": pa.large_string()}, check_utf8=False),
    )
    cells = Cells(table["cell"].combine_chunks())
    if len(cells) == line_ends[-1] and not cells.holds("\r"):
        return Rows(np.arange(len(lines)), np.diff(line_ends, prepend=0), cells), False
    inside = cells.counts_of("\r")
    cell_ends = np.cumsum(inside + 1)
    lasts = np.append(np.flatnonzero(np.isin(cell_ends[:-1], line_ends)), len(cells) - 1)
    firsts = np.append(0, line_ends.searchsorted(cell_ends[lasts[:-1]]) + 1)
    cells = cells.edited(inside > 0, lambda c: c.replace("\r\n", "\n").replace("\r", separator))
    return Rows(firsts, np.diff(lasts, prepend=-1), cells), bool(cell_ends[-1] > line_ends[-1])


def _without_leading_spaces(text: str, separator: str) -> str:
    """Arrow sees a quote only at the very start of a cell, and a cell between any two spaces."""
    return re.sub(rf'(?<![^{separator}\n])(?: ++|(?="))("(?:[^"]++|"")*+"?)?', r"\1", text)


def _with_long_cells(rows: Rows) -> list[int]:
    long = np.flatnonzero(rows.cells.longer_than(LONGEST_CELL))
    return list(rows.lengths.cumsum().searchsorted(long, side="right").tolist())


def _swallowing(rows: Rows, spanning: Bools, separator: str) -> list[int]:
    """A quote left open takes the following patients into one cell, and nothing else notices."""
    found = []
    for row, (_, cells) in zip(np.flatnonzero(spanning), rows.where(spanning), strict=True):
        least = max(len(cells) - 1, 1)
        for lines in (str(cell).splitlines()[1:] for cell in cells):
            if lines and all(line.count(separator) >= least for line in lines if line):
                found.append(int(row))
    return found


def _unclosed_quote(source: str, row: int) -> DataError:
    return row_error(source, row, "a quote is opened and not closed")
