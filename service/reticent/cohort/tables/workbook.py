"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from reticent.cohort.tables.grid import (
    HEADER_SEARCH_ROWS,
    Cell,
    Row,
    Table,
    build_table,
    find_header,
    no_header,
    to_cell,
)
from reticent.cohort.text import check_size, fold
from reticent.errors import DataError, listed, quoted

_ZERO_PADDED = re.compile("00+")


def read_workbook(
    path: Path, content: bytes, expected: Collection[str], sheet: str | None
) -> Table:
    """Read the named sheet, or else the one that has the expected header."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), path)
        with warnings.catch_warnings():
            # openpyxl remarks on styles and extensions that it skips; none of them is data.
            warnings.simplefilter("ignore", UserWarning)
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return _read_sheet(path.name, {s.title: s for s in book.worksheets}, expected, sheet)
    except DataError:
        raise
    except Exception:  # a damaged workbook raises whatever its zip or XML parser met first
        raise DataError(
            f"{path.name} is not a readable xlsx workbook. It may be damaged, protected by a "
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
        raise DataError(
            f"{source} has the expected columns on the sheets {listed(rivals)}. "
            "Name one with --sheet."
        )
    body = islice(_rows(sheets[title]), position + 1, None)
    return build_table(source, heads[title][position], body, ragged=True)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell(cell) for cell in cells]


def _cell(cell: Any) -> Cell:
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # the sheet shows 7 as 007
    return to_cell(cell.value)
