"""A file in, a table of named columns out, whatever the format.

Use ``read_table``, or ``read_blocks`` to bound the memory. Each reader gives ``Rows``, and
``Layout`` makes a ``Table`` of them, whose columns are ``Cells``. ``numbers`` and ``dates`` read
cells as people write them.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from reticent.errors import DataError
from reticent.tables.arff import read_arff
from reticent.tables.cells import Cell, Cells
from reticent.tables.delimited import read_delimited
from reticent.tables.files import Source, Text
from reticent.tables.grid import Table
from reticent.tables.layout import Layout, table_from_records
from reticent.tables.libsvm import looks_like_libsvm, read_libsvm
from reticent.tables.limits import IN_BLOCKS, WHOLE
from reticent.tables.native import SPREADSHEETS, STATISTICAL, read_spreadsheet, read_statistical
from reticent.tables.parquet import read_parquet
from reticent.tables.sheets import read_workbook

__all__ = [
    "PARQUET",
    "ZIPPED",
    "Blocks",
    "Cell",
    "Cells",
    "Table",
    "blocks_from_bytes",
    "extension_of",
    "read_blocks",
    "read_table",
    "table_from_records",
]

Blocks = Callable[[], Iterable[Table]]
"""Each call reads the same table from its start, some rows at a time."""

PARQUET = frozenset({".parquet", ".pq"})
_WORKBOOK = frozenset({".xlsx", ".xlsm"})
ZIPPED = _WORKBOOK | {".xlsb", ".ods"}
_OTHER_FORMATS = frozenset({".rds", ".rdata", ".json", ".zip", ".por"})


def read_table(
    path: Path, expected: Collection[str], sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a file by its extension. The ``expected`` column names identify the header row."""
    return _whole(Source.at(path, WHOLE, encoding), expected, sheet)


def read_blocks(
    path: Path, expected: Collection[str], sheet: str | None = None, encoding: str | None = None
) -> Blocks:
    """As ``read_table``, without holding the table in memory."""
    return _in_blocks(Source.at(path, IN_BLOCKS, encoding), expected, sheet)


def blocks_from_bytes(
    content: bytes,
    path: Path,
    expected: Collection[str],
    sheet: str | None = None,
    encoding: str | None = None,
    most_cells: int = WHOLE.cells,
    most_rows: int = WHOLE.filled_rows,
) -> Blocks:
    """As ``read_blocks``, for content that is not gzipped. The path only names it.

    Reading stops with ``TooManyRowsError`` as soon as more than ``most_rows`` are not blank.
    """
    limits = replace(WHOLE, cells=min(most_cells, WHOLE.cells), filled_rows=most_rows)
    return _in_blocks(Source(path, limits, len(content), False, content, encoding), expected, sheet)


def extension_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _in_blocks(source: Source, expected: Collection[str], sheet: str | None) -> Blocks:
    found = _read(source, expected, sheet)
    return found.blocks if isinstance(found, Layout) else lambda: [found]


def _whole(source: Source, expected: Collection[str], sheet: str | None) -> Table:
    found = _read(source, expected, sheet)
    return found.table() if isinstance(found, Layout) else found


def _read(source: Source, expected: Collection[str], sheet: str | None) -> Layout | Table:
    extension = extension_of(source.path)
    if extension in _OTHER_FORMATS:
        raise DataError(
            f"{source.name}: {extension} files are not supported. Save the table as CSV."
        )
    if extension in PARQUET:
        return read_parquet(source)
    if extension in _WORKBOOK:
        return read_workbook(source.held(), expected, sheet)
    if extension in SPREADSHEETS:
        return read_spreadsheet(source.held(), extension, expected, sheet)
    if extension in STATISTICAL:
        return read_statistical(source.held(), extension)
    text = Text.of(source)
    if extension == ".arff":
        return read_arff(text)
    if extension in {".libsvm", ".svm", ".svmlight"} or looks_like_libsvm(text):
        return read_libsvm(text)
    return read_delimited(text, expected)
