"""Reading a user's table, in any supported format, into named columns of cells."""

from collections.abc import Collection
from pathlib import Path

from reticent.cohort.tables.arff import read_arff
from reticent.cohort.tables.delimited import read_delimited
from reticent.cohort.tables.grid import Cell, Table
from reticent.cohort.tables.libsvm import looks_like_libsvm, read_libsvm
from reticent.cohort.tables.typed import as_records, read_parquet, table_from_records
from reticent.cohort.tables.workbook import read_workbook
from reticent.cohort.text import decode, read_bytes
from reticent.errors import DataError, StudyError

__all__ = [
    "NO_TARGET",
    "PARQUET",
    "WORKBOOK",
    "Cell",
    "Table",
    "as_records",
    "extension_of",
    "read_table",
    "table_from_bytes",
    "table_from_records",
]

NO_TARGET = "Name the outcome's column with --target, or with target in the study."

PARQUET = frozenset({".parquet", ".pq"})
WORKBOOK = frozenset({".xlsx", ".xlsm"})
_OTHER_FORMATS = frozenset(
    {".xls", ".xlsb", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".json", ".zip"}
)


def read_table(path: Path, expected: Collection[str], sheet: str | None = None) -> Table:
    """Read a file by its extension. The ``expected`` column names identify the header row."""
    return table_from_bytes(read_bytes(path), path, expected, sheet)


def extension_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def table_from_bytes(
    content: bytes, path: Path, expected: Collection[str], sheet: str | None = None
) -> Table:
    """As ``read_table``, for content that is not gzipped. The path only names it."""
    extension = extension_of(path)
    if extension in _OTHER_FORMATS:
        raise DataError(
            f"{path.name}: {extension} files are not supported. Save the table as CSV, TSV, "
            "xlsx, Parquet, ARFF or LIBSVM."
        )
    if extension in PARQUET:
        return read_parquet(path.name, content)
    if extension in WORKBOOK:
        return read_workbook(path, content, _some(expected), sheet)
    text = decode(content, path)
    if extension == ".arff":
        return read_arff(path.name, text)
    if extension in {".libsvm", ".svm", ".svmlight"} or looks_like_libsvm(text):
        return read_libsvm(path.name, text)
    return read_delimited(path.name, text, _some(expected))


def _some(expected: Collection[str]) -> Collection[str]:
    if not expected:
        raise StudyError(NO_TARGET)
    return expected
