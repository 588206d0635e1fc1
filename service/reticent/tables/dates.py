"""Dates as people write them, as years on a line."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from reticent.errors import DataError, quoted
from reticent.schemas.times import DATE_ORDERS
from reticent.tables import numbers
from reticent.tables.grid import Table

TIME_OF_DAY = re.compile(r",?[ T:]\s*\d{1,2}:\d{2}.*")
_PART = r"(\d+(?!\d)|[a-zA-Z]+(?![a-zA-Z]))"
_THREE_PARTS = re.compile(rf"{_PART}[-/., ]*{_PART}[-/., ]*{_PART}\.?")
_COMPACT_DATE = re.compile(r"(?:19|2[0-4])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_DATE_CELL = re.compile(r"\d{4}-(?P<month>\d\d)-(?P<day>\d\d)")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d")
_NO_CHANCE = 8  # dates that all fall in the first twelve days of their months
_LEAP_YEAR = 2000
# Outside lie the stand-ins for "no date", such as 1900-01-01 and 9999-12-31. The range reaches
# far ahead because anonymised records are often shifted by a century or two.
_REAL_YEARS = range(1901, 2500)

HALF_CONVERTED = (
    "mixes date cells with dates in text, and no date cell has a day over 12. A spreadsheet does "
    "that when it expects day and month the other way round, and it swaps them. Import the "
    "original file again, with this column as text or in its own order of day and month."
)

_Reading = dict[str, date | None]


class Hints(NamedTuple):
    """What to tell a user whose dates are ambiguous, are numbers, or have an unknown form."""

    order: str
    numbers: str
    form: str
    no_date: str = "If this stands for no date, list it under missing in the study."


class Days(NamedTuple):
    """The likeliest reading of some texts, and all that is wrong with it."""

    days: dict[str, date]
    problems: list[tuple[set[str], str]]
    """Some texts, and what was expected in their place."""
    ambiguous: set[str]
    ambiguity: str
    orders: list[str]
    """The orders of day, month and year that read as many of the texts."""


IN_VISITS = Hints(
    order='State it in the study\'s [visits], such as date_format = "%d/%m/%Y" or "%m/%d/%Y", with '
    "%y for a year of two digits.",
    numbers='For numbers, set unit to "years", "months" or "days"; a spreadsheet\'s date numbers '
    "are days.",
    form="For another form, state date_format in [visits].",
)


def are_numbers(texts: set[str]) -> bool:
    """By majority, so that one slip is reported as a slip. 20200131 is a date."""
    found = [text for text in texts if numbers.readings(text)]
    return 2 * len(found) > len(texts) and not all(map(_COMPACT_DATE.fullmatch, found))


def look_like_dates(texts: Collection[str]) -> bool:
    """By majority, in any order of day, month and year."""
    found = sum(any(_in_order(text, order) for order in DATE_ORDERS) for text in texts)
    return 2 * found > len(texts)


def read_days(
    table: Table, cells: dict[str, set[str]], date_format: str | None, hints: Hints
) -> dict[str, date]:
    """Read the distinct texts of some columns, with one order of day and month for all."""
    for name, distinct in cells.items():
        if half_converted(distinct):
            raise DataError(f"{table.source}: column {quoted(name)} {HALF_CONVERTED}")
    found = try_days(set().union(*cells.values()), date_format, hints)
    for culprits, problem in (*found.problems, (found.ambiguous, found.ambiguity)):
        if culprits:
            raise DataError(f"{_first_place(table, cells, culprits)}: {problem}")
    return found.days


def try_days(
    texts: set[str], date_format: str | None, hints: Hints, orders: Sequence[str] = DATE_ORDERS
) -> Days:
    readings: dict[str, _Reading] = (
        {date_format: {text: _as_stated(text, date_format) for text in texts}}
        if date_format
        else {order: {text: _in_order(text, order) for text in texts} for order in orders}
    )
    best = min(readings.values(), key=lambda reading: sum(day is None for day in reading.values()))
    days = {text: day for text, day in best.items() if day is not None}
    rivals = {order: reading for order, reading in readings.items() if all(map(reading.get, days))}
    unreal = {text for text, day in days.items() if day.year not in _REAL_YEARS}
    problems = [
        (texts - days.keys(), _expectation(texts, date_format, hints, some_read=bool(days))),
        (unreal, f"expected a year from {_REAL_YEARS[0]} to {_REAL_YEARS[-1]}. {hints.no_date}"),
    ]
    different: dict[tuple[date | None, ...], str] = {}
    for order, rival in rivals.items():
        different.setdefault(tuple(map(rival.get, days)), order)
    return Days(
        {text: day for text, day in days.items() if text not in unreal},
        [problem for problem in problems if problem[0]],
        {text for rival in rivals.values() for text in days if rival[text] != days[text]},
        f"cannot tell the order of day, month and year. {hints.order}",
        list(different.values()),
    )


def half_converted(texts: set[str]) -> bool:
    """A date cell reads as 2020-01-31. Those that a spreadsheet could not convert stay text."""
    cells = [found for text in texts if (found := _DATE_CELL.match(text))]
    typed = [found for text in texts if (found := _DAY_AND_MONTH.match(text))]
    if not typed or any(int(found["day"]) > 12 for found in cells):
        return False
    swappable = sum(found["day"] != found["month"] for found in cells)
    unconvertible = all(max(int(found[1]), int(found[2])) > 12 for found in typed)
    return swappable >= (1 if unconvertible else _NO_CHANCE)


def gives_year_and_month(date_format: str) -> bool:
    """Whether a format reads back what it writes. ``%d/%M/%Y`` does not: ``%M`` is the minute."""
    sample = date(2013, 11, 27)
    day = _parse(sample.strftime(date_format), date_format)
    return day is not None and (day.year, day.month) == (sample.year, sample.month)


def _expectation(texts: set[str], date_format: str | None, hints: Hints, *, some_read: bool) -> str:
    if date_format:
        return f"expected a date in the format {date_format}."
    if some_read:
        return "expected a date written like the others."
    if all(re.fullmatch(r"-?[\d,]+\.?\d*", text) for text in texts):
        return f"expected a date. {hints.numbers}"
    return f"expected a date, such as 2020-01-31. {hints.form}"


def _as_stated(text: str, date_format: str) -> date | None:
    return _parse(text, date_format) or _parse(TIME_OF_DAY.sub("", text), date_format)


def _in_order(text: str, order: str) -> date | None:
    """Read a date in the given order, unless a month's name or a leading year shows its own."""
    text = TIME_OF_DAY.sub("", text)
    if re.fullmatch(r"\d{8}", text):
        return _parse(text, "%Y%m%d")
    match = _THREE_PARTS.fullmatch(text)
    if match is None:
        return None
    if match[1].isalpha():
        order = "mdy"
    elif len(match[1]) == 4:
        order = "ymd"
    elif match[2].isalpha():
        order = "dmy"
    day, month, year = (match[order.index(part) + 1] for part in "dmy")
    month_code = "%m" if month.isdigit() else "%b" if len(month) == 3 else "%B"
    return _parse(f"{day} {month} {year}", f"%d {month_code} {'%Y' if len(year) == 4 else '%y'}")


def _parse(text: str, pattern: str) -> date | None:
    try:
        day = datetime.strptime(text, pattern).date()  # noqa: DTZ007 - only the day
    except (ValueError, re.error):
        return None
    if "%y" in pattern and day > datetime.now(UTC).date() + timedelta(days=1):
        return day.replace(year=day.year - 100)  # Python reads 66 as 2066
    return day


def as_years(day: date) -> float:
    """Counted on a leap year's calendar, so that anniversaries are whole years apart."""
    return day.year + (day.replace(year=_LEAP_YEAR).timetuple().tm_yday - 1) / 366


def _first_place(table: Table, cells: dict[str, set[str]], texts: set[str]) -> str:
    name = next(name for name, distinct in cells.items() if distinct & texts)
    return table.place(next(n for n, text in enumerate(table.texts(name)) if text in texts), name)
