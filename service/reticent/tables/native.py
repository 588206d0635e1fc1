"""The formats that compiled libraries read: SPSS, Stata and SAS, and xls, xlsb and ods.

A damaged or forged file can make such a library abort, or ask for any amount of memory. So it runs
in a process of its own, which has a limit on both its memory and its time.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from reticent.errors import DataError
from reticent.isolation import Allowance, HelperEndedError, call_apart
from reticent.schemas.features import MAX_CATEGORIES, Feature
from reticent.tables.cells import Cell
from reticent.tables.files import Source
from reticent.tables.grid import MAX_COLUMNS, Table, check_width, labels_clash, to_cell
from reticent.tables.layout import Layout
from reticent.tables.native_worker import read_values
from reticent.tables.rows import Row, Rows, in_batches
from reticent.tables.sheets import Sheet, read_sheet
from reticent.text import as_text, fold_value, tidy

STATISTICAL = {
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
}
SPREADSHEETS = {".xls": "Excel", ".xlsb": "Excel", ".ods": "OpenDocument"}

_LEAST_MEMORY, _MOST_MEMORY, _MEMORY_PER_BYTE = 2**29, 2**32, 200
_LEAST_SECONDS, _BYTES_PER_SECOND = 20, 200_000


def read_statistical(source: Source, extension: str) -> Table:
    """Value labels take the place of their codes, and declared missing codes are gaps."""
    values, labels, descriptions = _run(source, extension, STATISTICAL[extension])
    columns, declared = [], {}
    words = {
        name: {as_text(code): tidy(label) for code, label in codes.items() if tidy(label)}
        for name, codes in labels.items()
    }
    for name, column in values.items():
        cells, feature = _labelled(list(map(to_cell, column)), words.get(name, {}))
        columns.append(cells)
        declared[name] = feature.model_copy(update={"description": descriptions.get(name) or None})

    def rows() -> Iterator[Rows]:
        return in_batches(enumerate(zip(*columns, strict=True), start=1), source.limits)

    layout = Layout(source.name, source.limits, (0, list(values)), rows, declared=declared)
    return replace(layout.table(), labels=words)


def read_spreadsheet(
    source: Source, extension: str, expected: Collection[str], sheet: str | None
) -> Table:
    sheets = {
        title: Sheet(partial(_numbered, rows), partial(list, merges))
        for title, (rows, merges) in _run(source, extension, SPREADSHEETS[extension]).items()
    }
    return read_sheet(source, sheets, expected, sheet)


def _numbered(rows: list[list[Any]]) -> Iterator[Row]:
    return ((number, list(map(to_cell, row))) for number, row in enumerate(rows, start=1))


def _labelled(cells: list[Cell], words: dict[str, str]) -> tuple[list[Cell], Feature]:
    """A scale that has labels for only some of its values, such as its ends, stays numbers."""
    codes = {cell: as_text(cell) for cell in set(cells) - {""}}
    if not codes or not words.keys() >= set(codes.values()) or len(codes) > MAX_CATEGORIES:
        return cells, Feature()
    recode = {code: words[code] for code in sorted(codes.values())}
    categories = tuple(sorted(set(recode.values()), key=fold_value))
    named: list[Cell] = [recode[codes[cell]] if cell != "" else cell for cell in cells]
    return named, Feature(categories=categories, recode={} if labels_clash(recode) else recode)


def _run(source: Source, extension: str, program: str) -> Any:
    content, limits = source.whole(), source.limits
    memory = min(_LEAST_MEMORY + _MEMORY_PER_BYTE * len(content), _MOST_MEMORY)
    # Only a sheet has blank rows, and only the sheet that is chosen must be short enough.
    most_rows = min(limits.rows, limits.filled_rows) if extension in STATISTICAL else limits.rows
    request = content, extension, source.encoding, (most_rows, MAX_COLUMNS, limits.cells)
    seconds = _LEAST_SECONDS + len(content) / _BYTES_PER_SECOND
    try:
        reply = call_apart(Allowance(seconds, memory), read_values, *request)
    except HelperEndedError:
        reply = None
    if reply is None:
        raise DataError(
            f"{source.name} is not a readable {program} file. It may be damaged, protected by a "
            "password, in another format or encoding, or far larger inside than it looks."
        )
    (rows, columns, size), found = reply
    check_width(source.name, columns)
    filled = rows if extension in STATISTICAL else 0
    limits.check(source.name, rows=rows, filled_rows=filled, cells=rows * columns, size=size)
    return found
