"""Excel's xlsx. Unlike calamine, openpyxl tells a cell's format, and so what the sheet shows."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from reticent.errors import DataError
from reticent.tables.grid import Cell, Row, Table, to_cell
from reticent.tables.limits import WHOLE, TooManyRowsError
from reticent.tables.native import read_spreadsheet
from reticent.tables.sheets import Merge, Sheet, read_sheet
from reticent.tables.source import Source
from reticent.wording.notices import tables as reading

_ZERO_PADDED = re.compile("00+")
_LITERALS = re.compile(r'"[^"]*"|\\.')
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")


def read_workbook(source: Source, expected: Collection[str], sheet: str | None) -> Table:
    """It is always read whole, because a workbook keeps all its texts in one list."""
    import openpyxl

    source = replace(source, limits=min(source.limits, WHOLE, key=lambda limits: limits.cells))
    content, percentages = source.whole(), list[bool]()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            size = sum(member.file_size for member in archive.infolist())
            source.limits.check_unpacked(source.name, size, source.size)
            _refuse_long_sheet(source, archive, expected, sheet)
            # openpyxl remarks on styles and extensions that it skips; none of them is data.
            warnings.simplefilter("ignore", UserWarning)
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {
                own.title: Sheet(
                    partial(_rows, source, own, percentages), partial(_merges, archive, own)
                )
                for own in book.worksheets
            }
            table = read_sheet(source, sheets, expected, sheet)
    except DataError:
        raise
    except Exception:  # a damaged workbook raises whatever its zip or XML parser met first
        raise DataError(
            f"{source.name} is not a readable xlsx workbook. It may be damaged, protected by a "
            "password, or in another format."
        ) from None
    return table.noting(reading.percent_cells()) if percentages else table


def _refuse_long_sheet(
    source: Source, archive: zipfile.ZipFile, expected: Collection[str], sheet: str | None
) -> None:
    """openpyxl takes seconds to reach a limit on filled rows, so calamine looks first."""
    most = source.limits.filled_rows
    if most >= source.limits.rows:
        return
    parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    if any(part.count(b"row>") > most for part in parts):
        try:
            read_spreadsheet(source, ".xlsx", expected, sheet)
        except TooManyRowsError:
            raise
        except DataError:  # which openpyxl will meet too, if it is real
            return


def _rows(source: Source, sheet: Any, percentages: list[bool]) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    size = 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_cell(cell, percentages) for cell in cells]
        size += sum(
            len(cell) for cell in row if isinstance(cell, str)
        )  # one text may fill them all
        source.limits.check(source.name, size=size)
        yield number, row


def _cell(cell: Any, percentages: list[bool]) -> Cell:
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # the sheet shows 7 as 007
    if type(cell.value) in (int, float) and "%" in _LITERALS.sub("", cell.number_format):
        percentages[:] = [True]
        return float(f"{100 * cell.value:.15g}")
    return to_cell(cell.value)


def _merges(archive: zipfile.ZipFile, sheet: Any) -> Iterator[Merge]:
    """openpyxl lists them only for a workbook that it holds whole, at many times the memory."""
    from openpyxl.utils import column_index_from_string

    for found in _MERGED.finditer(archive.read(sheet._worksheet_path)):
        yield int(found[2]), int(found[3]), column_index_from_string(found[1].decode()) - 1
