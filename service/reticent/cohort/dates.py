"""Dates as people write them, as years on a line."""

import re
from datetime import date, datetime

from reticent.cohort.tables import Table
from reticent.errors import DataError

_TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d{2}.*")
_PLAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_LEAP_YEAR = 2000


def read_dates(
    table: Table, cells: dict[str, set[str]], date_format: str | None
) -> dict[str, float]:
    """Read the distinct texts of some columns as years, with one order of day and month for all."""
    texts = set().union(*cells.values())
    readings = (
        [{text: _parse(text, (date_format,)) for text in texts}]
        if date_format
        else [{text: _guess(text, order) for text in texts} for order in (_DAY_FIRST, _MONTH_FIRST)]
    )
    readings.sort(key=lambda reading: sum(day is None for day in reading.values()))
    best, other = readings[0], readings[-1]
    if unread := {text for text, day in best.items() if day is None}:
        wanted = f"in the format {date_format}" if date_format else "written like the others"
        numeric = all(re.fullmatch(r"[\d.]{1,7}", text) for text in unread)
        hint = ' For day numbers, such as a spreadsheet\'s, set unit = "days".' if numeric else ""
        raise DataError(f"{_first_place(table, cells, unread)}: expected a date {wanted}.{hint}")
    if all(other.values()) and other != best:
        doubtful = {text for text in texts if best[text] != other[text]}
        raise DataError(
            f"{_first_place(table, cells, doubtful)}: cannot tell the day from the month. State "
            'the format in the study, as date_format = "%d/%m/%Y" or "%m/%d/%Y".'
        )
    return {text: _as_years(day) for text, day in best.items() if day is not None}


def _guess(text: str, order: tuple[str, ...]) -> date | None:
    if re.fullmatch(r"\d{8}", text):
        return _parse(text, ("%Y%m%d",))
    return _parse(re.sub(r"[-/., ]+", " ", _TIME_OF_DAY.sub("", text)), (*_PLAIN, *order))


def _parse(text: str, formats: tuple[str, ...]) -> date | None:
    for pattern in formats:
        for candidate in (text, _TIME_OF_DAY.sub("", text)):
            try:
                return datetime.strptime(candidate, pattern).date()  # noqa: DTZ007 - only the day
            except (ValueError, re.error):
                continue
    return None


def _as_years(day: date) -> float:
    """Counted on a leap year's calendar, so that anniversaries are whole years apart."""
    return day.year + (day.replace(year=_LEAP_YEAR).timetuple().tm_yday - 1) / 366


def _first_place(table: Table, cells: dict[str, set[str]], texts: set[str]) -> str:
    name = next(name for name, own in cells.items() if own & texts)
    return table.place(next(n for n, text in enumerate(table.texts(name)) if text in texts), name)
