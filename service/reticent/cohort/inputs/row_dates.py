"""When each row of a table was assessed, from a column of dates as people save them."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.inputs.key_columns import Reading
from reticent.errors import Choice, Fault, TableError
from reticent.schemas.times import DATE_ORDERS, now, read_time
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import HALF_CONVERTED, Hints, half_converted, try_days
from reticent.text import fold

Dates = list[datetime | None]

_HINTS = Hints(
    order="Write the year first, as in 2020-01-31, or give the order with --date-order.",
    numbers="If these are a spreadsheet's date numbers, format the cells as dates.",
    form="Write the dates in that form.",
    no_date="",
)
_EASTMOST_ZONE = timedelta(hours=14)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?$", re.IGNORECASE
)


def read_dates(
    table: Table,
    name: str,
    study: Study,
    reading: Reading,
    *,
    gaps: bool = False,
    future: bool = False,
) -> Dates | None:
    """Return None for an empty column, or raise ``TableError`` for every bad cell.

    ``gaps`` and dates in the ``future`` are bad, unless they are allowed.
    """
    column = ParsedColumn(table, name, study.missing_in(name), numeric=True)
    texts = set(column.counts)
    if not texts and not reading.history:
        return None
    if half_converted(texts):
        raise TableError(Fault(table.source, HALF_CONVERTED.removesuffix("."), column=name))

    def fault(culprits: Collection[str], message: str) -> Fault:
        rows = zip(table.row_numbers, column.texts, strict=True)
        numbers = [number for number, text in rows if text in culprits]
        return Fault(table.source, message.strip(" ."), numbers, name)

    date_format = None if reading.date_order else _format_of(name, texts, study)
    orders = [reading.date_order] if reading.date_order else DATE_ORDERS
    found = try_days(texts, date_format, _HINTS, orders)
    faults = [fault(culprits, message) for culprits, message in found.problems]
    if found.ambiguous:
        # One answer settles every such row, so only the first is named.
        asked, choice = fault(found.ambiguous, found.ambiguity), tuple(found.orders)
        faults.append(asked._replace(rows=asked.rows[:1], choice=Choice("date_order", choice)))
    moments = {text: _with_time_of_day(text, day) for text, day in found.days.items()}
    latest = now() + _EASTMOST_ZONE
    ahead = {text for text, moment in moments.items() if moment > latest} - found.ambiguous
    if ahead and not future:
        faults.append(
            fault(ahead, "this date is in the future, but expected a time that has passed")
        )
    if column.gaps and not gaps:
        faults.append(fault(column.gaps, "the date is missing. Give every row its date"))
    if faults:
        raise TableError(*faults)
    return list(map(moments.get, column.texts))


def _format_of(name: str, texts: set[str], study: Study) -> str | None:
    """The study's format is that of its own column, unless a workbook has made dates of it."""
    is_own = fold(name) == fold(study.clock.column or "")
    return study.clock.date_format if is_own and not all(map(_ISO_DATE.match, texts)) else None


def _with_time_of_day(text: str, day: date) -> datetime:
    if text.startswith(day.isoformat()):
        with suppress(ValueError):
            return read_time(text)  # with its zone, as a request's would be
    midnight = datetime.combine(day, time())
    if (found := _CLOCK.search(text)) is None:
        return midnight
    hours, minutes, seconds = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        hours = hours % 12 + (12 if found[4].lower() == "p" else 0)
    return midnight + timedelta(hours=hours, minutes=minutes, seconds=seconds)
