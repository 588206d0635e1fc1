"""A CSV reply as an Excel workbook, which opens the same in every locale and keeps ids as text."""

import csv
import io
from collections.abc import Iterable
from contextlib import suppress

from reticent.model.export import PROBABILITY
from reticent.text import spreadsheet_text, visible

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

_NUMBERS = frozenset(
    {"uncertainty_estimate", "risk", "risk_low", "risk_high", "horizon", "competing_risk"}
    | {"threshold", "negative_threshold", "positive_threshold", "corrections", "visits_used"}
    | {"rule_out_cutoff", "rule_in_cutoff"}
)
_WIDEST = 40


def as_workbook(pieces: Iterable[str]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    header, *rows = csv.reader(io.StringIO("".join(pieces)))
    workbook, file = Workbook(), io.BytesIO()  # not write-only, which spools to a temporary file
    sheet = workbook.worksheets[0]
    for column, name in enumerate(header, start=1):
        texts, numeric = [name, *(row[column - 1] for row in rows)], name in _NUMBERS
        for row, text in enumerate(texts, start=1):
            value = _value(text, numeric or name.startswith(("input.", "threshold_", PROBABILITY)))
            cell = sheet.cell(row, column, value if text else None)
            if text and isinstance(value, str):
                cell.data_type = "s"  # or one that starts with = would be a formula
        sheet.cell(1, column).font = Font(bold=True)
        width = min(max(map(len, texts)) + 2, _WIDEST)
        sheet.column_dimensions[get_column_letter(column)].width = width
    sheet.title, sheet.freeze_panes = "Predictions", "A2"
    workbook.save(file)
    return file.getvalue()


def _value(text: str, numeric: bool) -> str | float:
    with suppress(ValueError):
        if numeric and abs(number := float(text)) < float("inf"):
            return number
    return visible(text[1:] if spreadsheet_text(text[1:]) == text else text)
