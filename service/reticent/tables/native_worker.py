"""The calls of the compiled libraries, which ``native`` makes only in a process of their own."""

import io
import math
from typing import Any

Size = tuple[int, int, int]
_READERS = {".dta": "read_dta", ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}


def _fits(rows: int, columns: int, most: Size) -> bool:
    return rows <= most[0] and columns <= most[1] and rows * columns <= most[2]


def _statistical(
    content: bytes, extension: str, encoding: str | None, most: Size
) -> tuple[Size, Any]:
    import numpy as np
    import pyreadstat

    def read(**options: Any) -> tuple[dict[str, Any], Any]:
        reader = getattr(pyreadstat, _READERS.get(extension, "read_sav"))
        return reader(io.BytesIO(content), output_format="dict", encoding=encoding, **options)  # type: ignore[no-any-return]

    stated = read(metadataonly=True)[1]
    rows, columns = stated.number_rows or 0, stated.number_columns
    if not _fits(rows, columns, most):
        return (rows, columns, 0), None
    if extension == ".xpt" and len(content) % 80:  # it states no count, but has records of 80 bytes
        raise ValueError
    found, meta = read(row_limit=0 if rows else most[0] + 1)
    count = len(next(iter(found.values()), ()))
    if not _fits(count, columns, most):
        return (count, columns, 0), None
    values = {name: v.tolist() if hasattr(v, "tolist") else v for name, v in found.items()}
    for name, kind in meta.readstat_variable_types.items():
        if kind == "float":  # by way of text, a single-precision 23.1 stays 23.1
            values[name] = [
                float(str(np.float32(v))) if isinstance(v, float) else v for v in values[name]
            ]
    if count < rows:
        raise ValueError
    size = sum(len(v) for column in values.values() for v in column if isinstance(v, str))
    return (count, columns, size), (values, meta.variable_value_labels, meta.column_names_to_labels)


def _spreadsheet(content: bytes, most: Size) -> tuple[Size, Any]:
    from python_calamine import CalamineWorkbook

    book, sheets, largest = CalamineWorkbook.from_filelike(io.BytesIO(content)), {}, (0, 0)
    for title in book.sheet_names:
        sheet = book.get_sheet_by_name(title)
        rows, columns = (last + 1 for last in sheet.end or (-1, -1))
        if not _fits(rows, columns, most):
            return (rows, columns, 0), None
        merges = [
            (top + 1, end + 1, left) for (top, left), (end, _) in sheet.merged_cell_ranges or ()
        ]
        sheets[title] = sheet.to_python(skip_empty_area=False), merges
        largest = max(largest, (rows, columns), key=math.prod)
    size = sum(
        len(v) for rows, _ in sheets.values() for row in rows for v in row if isinstance(v, str)
    )
    return (*largest, size), sheets


def read_values(
    content: bytes, extension: str, encoding: str | None, most: Size
) -> tuple[Size, Any] | None:
    """Return the table's rows, columns and characters, and its content unless those pass a limit.

    Return None for a file that the library refuses, since its own words may quote a cell.
    """
    try:
        if extension in (".xls", ".xlsb", ".ods"):
            return _spreadsheet(content, most)
        return _statistical(content, extension, encoding, most)
    except MemoryError:
        raise
    except Exception:
        return None
