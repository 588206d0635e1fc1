"""Excel's xlsx. Unlike calamine, openpyxl tells a cell's format, and so what the sheet shows.

Its read-only mode streams the rows, so reading stops at a limit. The other mode makes an object
for every cell up to the last that is formatted, which may be in a sheet's millionth row.
"""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any
from zipfile import ZipFile

from reticent.errors import DataError
from reticent.tables.grid import Cell, Row, Table, to_cell
from reticent.tables.sheets import Merge, Sheet, read_sheet
from reticent.tables.source import Source
from reticent.wording.notices import table_notices

_ZERO_PADDED = re.compile("00+")
_LITERALS = re.compile(r'"[^"]*"|\\.')
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")


def read_workbook(source: Source, expected: Collection[str], sheet: str | None) -> Table:
    """It is always read whole, because a workbook keeps all its texts in one list."""
    from openpyxl.reader.excel import ExcelReader

    content, percentages = source.whole(), list[bool]()
    try:
        reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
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
    except DataError:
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

    for found in _MERGED.finditer(archive.read(part)):
        yield int(found[2]), int(found[3]), column_index_from_string(found[1].decode()) - 1
