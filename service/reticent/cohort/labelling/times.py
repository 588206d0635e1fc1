"""Columns of dates or durations, as years."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns.cells import ParsedColumn, training_values
from reticent.errors import DataError
from reticent.schemas.notices import Notice
from reticent.study.durations import PER_YEAR, TimeUnit
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import IN_VISITS, Hints, as_years, read_days
from reticent.text import fold
from reticent.wording.notices import doubts

_LIFETIME = 120
_MOST_UNEVEN = 0.1  # between the shares of events and of others that have no time
_UNITS = {
    "years": "y yr yrs year years",
    "months": "m mo mos mon mons mth mths month months",
    "weeks": "w wk wks week weeks",
    "days": "d day days",
    "hours": "h hr hrs hour hours",
}
_PER_YEAR = {word: PER_YEAR[unit] for unit, words in _UNITS.items() for word in words.split()}
_NUMBER = r"(?P<number>-?\d[\d.,]*)"
_CLOCK = r"(?:(?P<hours>\d+):(?P<minutes>\d\d):[\d.]+)"
_DURATIONS = (
    re.compile(rf"p?{_NUMBER} ?(?P<unit>[a-z]+)(?:,? \+?{_CLOCK}|\.)?"),
    re.compile(rf"(?P<unit>[a-z]+)[ _]?{_NUMBER}"),
)
_BASELINE = re.compile(r"bl|base(?:line)?|sc(?:mri|reen(?:ing)?)?|0:00:00")
_CODE = re.compile(r"-[1-9]|-?99+")


class Duration(NamedTuple):
    number: str
    per_year: float
    extra_years: float = 0.0


def as_duration(text: str) -> Duration | None:
    """Read "1464 days", pandas' "3 days 12:00:00", or a visit's code such as m06 or bl."""
    text = fold(text)
    if _BASELINE.fullmatch(text):
        return Duration("0", 1.0)
    for pattern in _DURATIONS:
        if (found := pattern.fullmatch(text)) and found["unit"] in _PER_YEAR:
            parts = found.groupdict()
            hours = int(parts.get("hours") or 0) + int(parts.get("minutes") or 0) / 60
            return Duration(found["number"], _PER_YEAR[found["unit"]], hours / PER_YEAR["hours"])
    return None


class TimeColumn(ParsedColumn):
    def __init__(self, table: Table, name: str, study: Study) -> None:
        super().__init__(table, name, study.missing_in(name), numeric=True)
        self.durations = {text: found for text in self.counts if (found := as_duration(text))}
        self.plain = self.counts.keys() - self.durations.keys()
        """The texts that state no unit: numbers or dates."""


def read_years(
    columns: Sequence[TimeColumn],
    unit: TimeUnit,
    decimal: str | None,
    date_format: str | None,
    hints: Hints = IN_VISITS,
) -> Floats:
    """Return (columns, n) on one clock, with NaN for a missing time."""
    table = columns[0].table
    if unit == "dates":
        days = read_days(table, {c.name: set(c.counts) for c in columns}, date_format, hints)
        years = {text: as_years(day) for text, day in days.items()}
        return np.array([column.map(years.get, np.nan) for column in columns], dtype=np.float64)
    cells, per_year, extra = {}, [], []
    for column in columns:
        durations = list(map(column.durations.get, column.texts))
        cells[column.name] = [
            found.number if found else cell
            for found, cell in zip(durations, table.cells(column.name), strict=True)
        ]
        per_year.append([found.per_year if found else PER_YEAR[unit] for found in durations])
        extra.append([found.extra_years if found else 0.0 for found in durations])
    bare = table.with_columns(cells)  # read together, since they share a decimal mark
    numbers = training_values(bare, [column.column for column in columns], decimal)
    return np.asarray(numbers.T / per_year + extra)


def coded_times(
    name: str, years: Floats, unit: TimeUnit, patients: Ints
) -> tuple[Bools, list[Notice]]:
    """Return the rows with a time such as -4 or 999, and the doubt about them.

    A screening visit is before time 0 too, but all have one.
    """
    none = np.zeros(len(years), dtype=bool)
    if unit == "dates":
        return none, []
    times = (years * PER_YEAR[unit]).round(6)
    levels = np.unique(times[~np.isnan(times)])
    coded = np.array([bool(_CODE.fullmatch(f"{level:g}")) for level in levels.tolist()], dtype=bool)
    real = levels[~coded]
    if not len(real):
        return none, []
    codes = levels[coded & (levels > 2 * real.max())].tolist()
    early = patients[times < 0]
    screening = len(early) == len(np.unique(early)) > 0.8 * len(np.unique(patients))
    if real.min() >= 0 and (levels < 0).sum() <= 2 and not screening:
        codes = levels[levels < 0].tolist() + codes
    if not codes:
        return none, []
    rows = np.isin(times, codes)
    return rows, [doubts.looks_like_missing_code(name, codes, int(rows.sum()), shared=False)]


def unevenly_undated(name: str, undated: Bools, events: Bools) -> list[Notice]:
    """Rows without a time can be left out, unless that would change the share of events."""
    shares = [float(undated[rows].sum() / max(rows.sum(), 1)) for rows in (events, ~events)]
    if abs(shares[0] - shares[1]) > _MOST_UNEVEN:
        return [doubts.undated_events(name, *shares)]
    return []


def refuse_lifetimes(table: Table, name: str, years: Floats, unit: str, remedy: str) -> None:
    """Follow-up that nobody lives to see is in another unit, or is a code."""
    if len(rows := np.flatnonzero(years > _LIFETIME)):
        raise DataError(
            f"{table.place(rows[0], name)}: read as {unit}, this follow-up lasts over {_LIFETIME} "
            f"years, as in {len(rows):,} of {len(years):,} rows. {remedy}"
        )
