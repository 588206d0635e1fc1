"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from reticent.errors import DataError, Fault, TableError, listed, quoted
from reticent.tables.grid import (
    HEADER_SEARCH_ROWS,
    Cell,
    Row,
    Table,
    find_header,
    no_header,
    to_cell,
)
from reticent.tables.layout import Layout
from reticent.tables.limits import WHOLE
from reticent.tables.source import Source
from reticent.text import fold

_ZERO_PADDED = re.compile("00+")


def read_workbook(source: Source, expected: Collection[str], sheet: str | None) -> Table:
    """Read the named sheet, or else the one that has the expected header.

    It is always read whole, because a workbook keeps all its texts in one list.
    """
    import openpyxl

    content = b"".join(replace(source, limits=WHOLE).chunks())
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        WHOLE.check_unpacked(source.name, size, source.size)
        with warnings.catch_warnings():
            # openpyxl remarks on styles and extensions that it skips; none of them is data.
            warnings.simplefilter("ignore", UserWarning)
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return _read_sheet(source.name, {s.title: s for s in book.worksheets}, expected, sheet)
    except DataError:
        raise
    except Exception:  # a damaged workbook raises whatever its zip or XML parser met first
        raise DataError(
            f"{source.name} is not a readable xlsx workbook. It may be damaged, protected by a "
            "password, or in another format."
        ) from None


def _read_sheet(
    source: str, sheets: dict[str, Any], expected: Collection[str], wanted: str | None
) -> Table:
    titles = [title for title in sheets if wanted is None or fold(title) == fold(wanted)]
    if not titles:
        raise DataError(f"{source} has no sheet {quoted(wanted or '')}, only {listed(sheets)}.")
    heads = {title: list(islice(_rows(sheets[title]), HEADER_SEARCH_ROWS)) for title in titles}
    found = {title: find_header(rows, expected) for title, rows in heads.items()}
    title = max(found, key=lambda candidate: found[candidate][0])
    likeness, position = found[title]
    if not likeness[0]:
        raise no_header(source, heads[title], expected)
    rivals = [other for other in titles if found[other][0] == likeness]
    if len(rivals) > 1:
        start = f"has the expected columns on the sheets {listed(rivals)}. Name one with"
        raise TableError(Fault(source, f"{start} --sheet", public=f"{start} the sheet option"))
    return Layout(
        source,
        WHOLE,
        heads[title][position],
        lambda: islice(_rows(sheets[title]), position + 1, None),
        ragged=True,
    ).table()


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell(cell) for cell in cells]


def _cell(cell: Any) -> Cell:
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # the sheet shows 7 as 007
    return to_cell(cell.value)
