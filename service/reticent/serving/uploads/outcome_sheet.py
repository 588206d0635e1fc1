"""The outcomes that are due, as a workbook to fill in and upload."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from reticent.model.metadata import Metadata
from reticent.model.wording import facts_of
from reticent.records import Caller
from reticent.records.audit.lookup import Selection, show_assessments
from reticent.records.audit.outcome_tables import DATE_COLUMN
from reticent.records.audit.precedence import CONTACT
from reticent.records.audit.reports import REMOVE
from reticent.records.db.store import Store
from reticent.text import visible

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

# A spreadsheet keeps 007 only in a cell of text, and saves a date in a CSV file as it shows it.
_TEXT, _DAY = "@", "yyyy-mm-dd"
_COLUMNS = {
    "patient": (_TEXT, 20),
    "assessed": (_DAY, 13),
    "horizon": ("General", 10),
    "outcome": (_TEXT, 18),
    DATE_COLUMN: (_DAY, 16),
    "prediction_id": (_TEXT, 40),
}
_LAST_ROW = 1_048_576


def outcome_sheet(
    store: Store, name: str, metadata: Metadata, caller: Caller, most: int | None = None
) -> bytes:
    """It leaves out the model's answers, which could sway whoever decides on the outcomes."""
    from openpyxl import Workbook

    due = show_assessments(store, Selection(model=name, due=metadata.study), most, caller)
    names = list(_COLUMNS)
    if not metadata.study.horizons:
        names.remove("horizon")
    if not _is_dated(metadata):
        names.remove(DATE_COLUMN)
    workbook, file, words = Workbook(), io.BytesIO(), _words(metadata)
    sheet = workbook.worksheets[0]
    sheet.title = "Outcomes"
    _lay_out(sheet, {each: _COLUMNS[each] for each in names})
    for number, row in enumerate(due, start=2):
        values = {"patient": row.patient, "assessed": row.as_of.date(), "prediction_id": row.id}
        values["horizon"] = row.horizon or metadata.study.years_ahead
        for column, each in enumerate(names, start=1):
            _put(sheet, number, column, values.get(each), _COLUMNS[each][0])
    _restrict(sheet, names, len(words))

    legend = workbook.create_sheet("Words")
    _lay_out(legend, {"Write": (_TEXT, 18), "If": (_TEXT, 100)})
    for number, entry in enumerate(words.items(), start=2):
        for column, text in enumerate(entry, start=1):
            _put(legend, number, column, text, _TEXT)
    workbook.save(file)
    return file.getvalue()


def _is_dated(metadata: Metadata) -> bool:
    return bool(metadata.study.horizons and metadata.outcome.positive_class)


def _words(metadata: Metadata) -> dict[str, str]:
    names = facts_of(metadata, metadata.thresholds).names
    words = {label: f"It proved to be: {names.classes[label]}." for label in metadata.classes}
    if _is_dated(metadata):
        words = {
            "event": f"The event happened: {names.event}. Give its date, even if it came late.",
            "competing": "A competing event, such as death, came first. Give its date.",
            CONTACT: "Neither had happened at the last contact. Give the date of that contact.",
        }
    words.setdefault(REMOVE, "An earlier upload gave this row an outcome in error.")
    return words


def _lay_out(sheet: "Worksheet", columns: dict[str, tuple[str, int]]) -> None:
    """Whole columns get their format, for the rows that someone adds."""
    from openpyxl.styles import Font

    for column, (name, (shown_as, width)) in enumerate(columns.items(), start=1):
        cell = sheet.cell(1, column, name)
        cell.font = Font(bold=True)
        whole = sheet.column_dimensions[cell.column_letter]
        whole.width, whole.number_format = width, shown_as
    sheet.freeze_panes = "A2"


def _put(sheet: "Worksheet", row: int, column: int, value: Any, shown_as: str) -> None:
    cell = sheet.cell(row, column, visible(value) if isinstance(value, str) else value)
    cell.number_format = shown_as
    if isinstance(value, str):
        cell.data_type = "s"  # or one that starts with = would be a formula


def _restrict(sheet: "Worksheet", names: Sequence[str], words: int) -> None:
    """The drop-down refers to cells, since a list in place can hold no comma and little text."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    rules = {
        "outcome": DataValidation(
            "list", f"Words!$A$2:$A${words + 1}", error="Choose one of the words in the list."
        ),
        DATE_COLUMN: DataValidation(
            "date", "TODAY()", operator="lessThanOrEqual", error="Enter a date that has passed."
        ),
    }
    for column, name in enumerate(names, start=1):
        if rule := rules.get(name):
            letter = get_column_letter(column)
            rule.allowBlank = rule.showErrorMessage = True
            rule.add(f"{letter}2:{letter}{_LAST_ROW}")
            sheet.add_data_validation(rule)
