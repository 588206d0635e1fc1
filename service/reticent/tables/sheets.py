"""Which sheet of a workbook holds the table, whatever the format, and how xlsx is read.

Unlike calamine, openpyxl tells a cell's format, and so what the sheet shows. Its read-only mode
streams the rows, so reading stops at a limit. The other mode makes an object for every cell up to
the last that is formatted, which may be in a sheet's millionth row.
"""

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from zipfile import ZipFile, ZipInfo

from reticent.errors import DataError, Fault, TableError, listed, quoted
from reticent.tables.cells import Cell
from reticent.tables.files import Source
from reticent.tables.grid import (
    HEADER_SEARCH_ROWS,
    Table,
    find_header,
    is_header,
    no_header,
    to_cell,
    words_in,
)
from reticent.tables.layout import Layout
from reticent.tables.rows import Row, Rows, in_batches
from reticent.text import fold
from reticent.wording.notices import table_notices

Merge = tuple[int, int, int]
"""A merged cell's first and last row, from 1, and its column, from 0."""

_ZERO_PADDED = re.compile("00+")
_LITERALS = re.compile(r'"[^"]*"|\\.')
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")
# Excel keeps 65,490 cell formats at most, and about as many named styles, of a few elements each.
_MOST_ELEMENTS = 500_000


class _Archive(ZipFile):
    """openpyxl streams the cells, but makes slow objects of every part that it reads whole."""

    def __init__(self, content: bytes, source: str) -> None:
        super().__init__(io.BytesIO(content))
        self._source, self._elements = source, 0

    def read(self, name: str | ZipInfo, pwd: bytes | None = None) -> bytes:
        part = super().read(name, pwd)
        self._elements += part.count(b"<") - part.count(b"</")
        if self._elements > _MOST_ELEMENTS:
            raise DataError(
                f"{self._source} has over {_MOST_ELEMENTS:,} styles, names and other entries "
                "beside its cells. If it is sound, save it as plain CSV."
            )
        return part


class Sheet(NamedTuple):
    rows: Callable[[], Iterable[Row]]
    merges: Callable[[], Iterable[Merge]]


def read_sheet(
    source: Source, sheets: Mapping[str, Sheet], expected: Collection[str], wanted: str | None
) -> Table:
    """Read the named sheet, or else the only one that has the expected header."""
    titles = [title for title in sheets if wanted is None or fold(title) == fold(wanted)]
    if not titles:
        raise DataError(
            f"{source.name} has no sheet {quoted(wanted or '')}, only {listed(sheets)}."
        )
    heads = {title: list(islice(sheets[title].rows(), HEADER_SEARCH_ROWS)) for title in titles}
    found = {title: find_header(rows, expected) for title, rows in heads.items()}
    title = max(found, key=lambda candidate: found[candidate][0])
    likeness, position = found[title]
    if not is_header(likeness, expected):
        raise no_header(source.name, heads[title], expected)

    tables = {name: heads[name][found[name][1] :] for name in titles}
    alike = (name for name in titles if found[name][0][0] == likeness[0])
    if len(rivals := [n for n in alike if n == title or _are_rivals(tables[n], tables[title])]) > 1:
        message = f"has the expected columns on the sheets {listed(rivals)}. Name one with --sheet"
        raise TableError(Fault(source.name, message, code="several_sheets"))
    header = heads[title][position]
    merges = [merge for merge in sheets[title].merges() if header[0] < merge[0] < merge[1]]
    others = [name for name in titles if name != title and len(tables[name]) > 1]
    notices = [table_notices.sheet_chosen(title, others)] if others else []
    if merges:
        notices.append(table_notices.merged_cells(len(merges)))

    def body() -> Iterator[Rows]:
        rows = islice(sheets[title].rows(), position + 1, None)
        return in_batches(_filled_down(rows, merges), source.limits)

    return Layout(
        source.name, source.limits, header, body, ragged=True, margins=True, notices=tuple(notices)
    ).table()


def _are_rivals(one: Sequence[Row], other: Sequence[Row]) -> bool:
    """A codebook names the same columns too, but one to a row."""
    if len(one) < 2:
        return False
    names, others = (set(map(fold, words_in(rows[0][1]))) for rows in (one, other))
    return len(names & others) > max(min(len(names), len(others)) / 2, 1) or names == others


def _filled_down(rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
    starts: dict[int, list[Merge]] = {}
    for merge in merges:
        starts.setdefault(merge[0], []).append(merge)
    open_cells: dict[int, tuple[int, Cell]] = {}
    for number, cells in rows:
        for _, last, column in starts.get(number, ()):
            if column < len(cells):
                open_cells[column] = last, cells[column]
        if open_cells := {c: held for c, held in open_cells.items() if held[0] >= number}:
            cells = [*cells, *[""] * (max(open_cells) + 1 - len(cells))]
            for column, (_, value) in open_cells.items():
                cells[column] = value
        yield number, cells


def read_workbook(source: Source, expected: Collection[str], sheet: str | None) -> Table:
    """It is always read whole, because a workbook keeps all its texts in one list."""
    from openpyxl.reader.excel import ExcelReader

    content, percentages = source.whole(), list[bool]()
    try:
        reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
        reader.archive = _Archive(content, source.name)
        with reader.archive as archive, warnings.catch_warnings():
            size = sum(member.file_size for member in archive.infolist())
            source.limits.check_unpacked(source.name, size, source.size)
            # openpyxl remarks on styles and extensions that it skips; none of them is data.
            warnings.simplefilter("ignore", UserWarning)
            reader.read()
            parts = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
            sheets = {
                found.title: Sheet(
                    partial(_rows, source, found, percentages),
                    partial(_merges, archive, parts[found.title]),
                )
                for found in reader.wb.worksheets
            }
            table = read_sheet(source, sheets, expected, sheet)
    except (DataError, MemoryError):
        raise
    except Exception:  # a damaged workbook raises whatever its zip or XML parser met first
        raise DataError(
            f"{source.name} is not a readable xlsx workbook. It may be damaged, protected by a "
            "password, or in another format."
        ) from None
    return table.noting(table_notices.percent_cells()) if percentages else table


def _rows(source: Source, sheet: Any, percentages: list[bool]) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    size = 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_cell(cell, percentages) for cell in cells]
        # A text that is stored once may fill every row.
        size += sum(len(cell) for cell in row if isinstance(cell, str))
        source.limits.check(source.name, size=size)
        yield number, row


def _cell(cell: Any, percentages: list[bool]) -> Cell:
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # the sheet shows 7 as 007
    if type(cell.value) in (int, float) and "%" in _LITERALS.sub("", cell.number_format):
        percentages[:] = [True]
        return float(f"{100 * cell.value:.15g}")
    return to_cell(cell.value)


def _merges(archive: ZipFile, part: str) -> Iterator[Merge]:
    """The read-only mode does not list them, so they are taken from the sheet's XML."""
    from openpyxl.utils import column_index_from_string

    with archive.open(part) as file:
        content = file.read()
    for found in _MERGED.finditer(content):
        yield int(found[2]), int(found[3]), column_index_from_string(found[1].decode()) - 1
