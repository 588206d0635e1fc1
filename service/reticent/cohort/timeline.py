"""A cohort in the order that its rows happened."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.assembly import cohort_from_rows, study_table
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.labelling.labelling import label_rows
from reticent.errors import DataError, StudyError, quoted
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import TIME_OF_DAY, Hints, are_numbers, gives_year_and_month, read_days
from reticent.text import fold


@dataclass(frozen=True)
class Timeline:
    cohort: Cohort
    times: Floats
    """(n,) Rising. Rows of equal time are in the table's order."""
    dated: bool
    """Whether times are seconds since 1970, and not numbers in some unit of the table's own."""


def read_timeline(study: Study, date_format: str | None = None) -> Timeline:
    return timeline_from_table(study_table(study), study, date_format)


def timeline_from_table(table: Table, study: Study, date_format: str | None = None) -> Timeline:
    """Order the labelled rows by the study's ``refresh.time``, or else by when follow-up began."""
    clock = study.clock
    name = study.refresh.time or clock.column
    if not name:
        raise StudyError("Name the column that puts the rows in order, with --time.")
    rows = label_rows(table, study)
    if fold(name) in map(fold, (rows.outcome_columns[0], *study.ending_columns)):
        raise StudyError(f"Column {quoted(name)} holds the outcome, so it cannot be the time.")
    date_format = date_format or study.refresh.date_format
    if fold(name) == fold(clock.column or ""):
        date_format = date_format or clock.date_format
    times, dated = read_times(
        rows.table,
        name,
        date_format=date_format,
        decimal=study.decimal,
        missing=study.missing_in(name),
    )
    times = times[rows.known]
    order = np.argsort(times, kind="stable")
    return Timeline(cohort_from_rows(rows, study).take(order), times[order], dated)


_CLOCK = re.compile(
    r"[, T:]+(?P<hour>\d{1,2})(?P<rest>:[\d:.,]+) *(?:(?P<half>[ap])\.?m\.?)?"
    r" *(?P<utc>z|utc|gmt)? *(?P<offset>[-+][\d:]+)?",
    re.IGNORECASE,
)
_HINTS = Hints(
    order="Write the dates as 2020-01-31, or state the date format, such as %d/%m/%Y or %m/%d/%Y.",
    numbers="A column of times holds either dates or numbers.",
    form="For another form, state the date format, such as %Y-%m.",
)


def read_times(
    table: Table,
    name: str,
    *,
    date_format: str | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
) -> tuple[Floats, bool]:
    """Return seconds since 1970 and True for dates, or else the column's numbers and False.

    Every row needs a time. A date alone is its midnight, and a time without an offset is in UTC.
    """
    if date_format is not None and not gives_year_and_month(date_format):
        raise StudyError(
            f"The date format {quoted(date_format)} needs codes for the day, month and year, such "
            "as %d/%m/%Y."
        )
    times = ParsedColumn(table, name, missing, numeric=True)
    numeric = date_format is None and are_numbers(set(times.counts))
    numbers = times.numbers(decimal) if numeric else None
    if len(rows := np.flatnonzero(times.is_gap if numbers is None else np.isnan(numbers))):
        more = f" ({len(rows) - 1} more in this column)" if len(rows) > 1 else ""
        raise DataError(
            f"{table.place(rows[0], name)}: the time is missing{more}, so the row cannot be put "
            "in order. Fill it in, or remove the row."
        )
    if numbers is not None:
        return numbers, False
    return _instants(table, name, times.texts, date_format), True


def _instants(table: Table, name: str, texts: list[str], date_format: str | None) -> Floats:
    # A long table has far fewer days than moments, and each is tried in three orders.
    day_texts = texts if date_format else [TIME_OF_DAY.sub("", text) for text in texts]
    dated = table.with_columns({name: day_texts})
    days = read_days(dated, {name: set(day_texts)}, date_format, _HINTS)
    seconds = np.empty(len(texts))
    zoned: dict[bool, int] = {}
    for row, (text, day) in enumerate(zip(texts, day_texts, strict=True)):
        try:
            clock = _clock(text, date_format)
        except ValueError:
            raise DataError(
                f"{table.place(row, name)}: expected a time of day such as 14:30, 2:30:15 PM or "
                "14:30+01:00."
            ) from None
        if clock != time():
            zoned.setdefault(clock.tzinfo is not None, row)
        seconds[row] = datetime.combine(days[day], clock, clock.tzinfo or UTC).timestamp()
    if len(zoned) > 1:
        raise DataError(
            f"{table.place(zoned[False], name)}: this time has no offset from UTC and others have "
            "one, so their order is unknown. Give all of them one, or none."
        )
    return seconds


def _clock(text: str, date_format: str | None) -> time:
    """Return the time of day in a date's text, or raise ``ValueError``."""
    if date_format:
        with suppress(ValueError):  # a format may also describe the day alone
            return datetime.strptime(text, date_format).timetz()  # noqa: DTZ007 - zoned by the caller
    found = TIME_OF_DAY.search(text)
    if found is None:
        return time()
    parts = _CLOCK.fullmatch(found[0])
    if parts is None or (parts["half"] and int(parts["hour"]) > 12):
        raise ValueError
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    zone = parts["offset"] or ("Z" if parts["utc"] else "")
    return time.fromisoformat(f"{hour:02d}{parts['rest']}{zone}")
