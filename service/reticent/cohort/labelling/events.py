"""A follow-up time on each row. Several rows of one patient may be parts of one follow-up."""

import re
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns import names
from reticent.cohort.labelling.flow import Flow
from reticent.cohort.labelling.times import (
    TimeColumn,
    coded_times,
    read_years,
    refuse_lifetimes,
    unevenly_undated,
)
from reticent.errors import DataError, quoted
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.schemas.notices import Notice
from reticent.study.durations import TimeUnit
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import Hints, are_numbers
from reticent.text import as_text, fold_value
from reticent.wording.notices import doubts, table_notices

_DAY = 1 / 365
_LONG_FOR_A_COHORT = 50  # years; few cohorts run so long, and many run as many months
_UNIT_IN_A_NAME = re.compile(r"\b(hour|day|week|month|year)s?\b")
_HINTS = Hints(
    order="Write the dates as 2020-01-31, or give --date-format, such as %d/%m/%Y or %m/%d/%Y.",
    numbers="For numbers, give --time-unit; a spreadsheet's date numbers are days.",
    form="For another form, give --date-format.",
)
_GIVE_THE_UNIT = "Give the unit with --time-unit, or a code for missing values with --missing."
_TWO_DIGIT_YEAR = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d\d")
_MOST = 0.9
_ADJOINING = 1.01 / 365  # years; the next interval may begin on the next day


class Timed(NamedTuple):
    follow_up: FollowUp
    """Of all the rows. It means nothing for those that the flow has lost."""
    start: str | None
    """The column of starts, whether the study names it or not."""
    dated: bool
    notices: list[Notice]


def read_follow_up(table: Table, study: Study, endings: Ints, flow: Flow) -> Timed:
    """Rows without a time leave the flow, and so do those that continue an earlier row."""
    assert study.follow_up is not None
    name, start, patients = study.follow_up, study.start, flow.patients
    columns = [TimeColumn(table, each, study) for each in (name, start) if each]
    unit = _unit(columns[0], study)
    read = list(read_years(columns, unit, study.decimal, study.date_format, _HINTS))
    notices: list[Notice] = []
    if not study.keeps(name):
        coded, notices = coded_times(name, read[0], unit, patients)
        read[0][coded] = np.nan  # for the other checks, and for an estimator that goes on
    pairs = Succession.of(patients, read[0])
    if start is None and (start := _column_of_starts(table, name, pairs)):
        read += list(read_years([TimeColumn(table, start, study)], unit, study.decimal, None))
    ends, starts = read[0], read[1] if start else np.zeros(len(table))
    if study.id is None and start is None:
        notices += _intervals_without_id(table, name, study)
    _refuse_impossible(columns[0], study, unit, ends - starts, start)

    if (undated := np.isnan(ends - starts)).any():
        column = name if np.isnan(ends).any() else start or name
        first = table.row_numbers[int(undated.argmax())]
        notices.append(table_notices.no_time(column, int(undated.sum()), first))
        if not study.keeps(column):
            notices += unevenly_undated(column, undated, endings != CENSORED)
        flow.exclude(undated, f"No time in column {column}")
    pairs = Succession.of(np.where(undated, -1 - np.arange(len(table)), patients), ends)
    follow_up, absorbed = _joined_intervals(starts, ends, endings, pairs)
    if start and absorbed.any():
        notices.append(table_notices.intervals_joined(start, int(absorbed.sum())))
        flow.exclude(absorbed, "Joined to the patient's first interval")
    elif not study.keeps(name):
        count = len(np.unique(patients))
        notices += _one_follow_up_repeated(name, follow_up, starts, pairs, count)

    years, censored = follow_up.years, follow_up.endings == CENSORED
    for horizon in study.horizons:  # a study that ends on day 365 or 1,825 has reached its year
        slack = max(_DAY if horizon > 10 * _DAY else 0.0, horizon / 1000)
        years[censored & (horizon - slack <= years) & (years < horizon)] = horizon
    return Timed(follow_up, start, unit == "dates", notices)


def _refuse_impossible(
    column: TimeColumn, study: Study, unit: TimeUnit, years: Floats, start: str | None
) -> None:
    table, name, years = column.table, column.name, years.round(9)
    if start:
        before = f"this is before {quoted(start)}"
        if any(map(_TWO_DIGIT_YEAR.fullmatch, column.plain)):
            before += ", if a year of two digits is in the last hundred years. Write the century"
        _refuse(table, name, years < 0, before)
    _refuse(table, name, years < 0, "a follow-up time cannot be negative")
    refuse_lifetimes(table, name, years, unit, _GIVE_THE_UNIT)
    assumed = unit == "years" and not study.time_unit and not column.durations
    if assumed and (years > _LONG_FOR_A_COHORT).any():
        raise DataError(
            f"Read as years, column {quoted(name)} has follow-up of over {_LONG_FOR_A_COHORT} "
            "years. Give its unit with --time-unit, even if it is years."
        )


def _unit(column: TimeColumn, study: Study) -> TimeUnit:
    """That of the plain numbers. A cell such as "14 months" has its own."""
    name, texts = column.name, column.plain
    if column.durations and not texts - {"0"}:
        return study.time_unit if study.time_unit and study.time_unit != "dates" else "years"
    dates = study.start and (study.date_format or not are_numbers(texts))
    if dates:  # whatever the unit says, since 20200201 less 20200131 is not 70 days
        return "dates"
    if study.time_unit:
        return study.time_unit
    if texts and not are_numbers(texts):
        raise DataError(
            f"Column {quoted(name)} holds no plain numbers. If it holds dates, name with --start "
            "the column of the dates on which follow-up began."
        )
    if column.durations:
        raise DataError(
            f"Column {quoted(name)} has times with a unit and times without. Give the unit of the "
            "plain numbers with --time-unit."
        )
    if (named := _UNIT_IN_A_NAME.search(names.words(name))) and named[1] != "year":
        raise DataError(
            f"Times are read as years, but column {quoted(name)} is named for {named[1]}s. Give "
            "its unit with --time-unit."
        )
    return "years"


def _refuse(table: Table, name: str, faulty: Bools, problem: str) -> None:
    if len(rows := np.flatnonzero(faulty)):
        more = f" ({len(rows) - 1} more in this column)" if len(rows) > 1 else ""
        raise DataError(f"{table.place(rows[0], name)}: {problem}{more}.")


class Succession(NamedTuple):
    """Each row that has a successor, and that successor: its patient's row with the next end."""

    earlier: Ints
    later: Ints

    @classmethod
    def of(cls, patients: Ints, ends: Floats) -> "Succession":
        order = np.lexsort((ends, patients))
        same = patients[order[:-1]] == patients[order[1:]]
        return cls(order[:-1][same], order[1:][same])


def _column_of_starts(table: Table, end: str, pairs: Succession) -> str | None:
    """Find the column that begins each row where the patient's last one ended."""

    def cells(name: str, rows: Ints) -> list[str]:
        return [fold_value(as_text(cell)) for cell in table.cells(name).take(rows[:200])]

    ends = cells(end, pairs.earlier)
    if not ends or np.mean(np.equal(ends, cells(end, pairs.later))) > 0.5:
        return None
    for name in table.columns:
        if name not in table.repeated and np.mean(np.equal(ends, cells(name, pairs.later))) > _MOST:
            return name
    return None


def _intervals_without_id(table: Table, end: str, study: Study) -> list[Notice]:
    """Doubt a column of starts that often repeats the end of the row above."""
    ends = list(map(fold_value, table.texts(end)))
    for name in filter(names.is_start, table.columns):
        starts = list(map(fold_value, table.texts(name)))
        follows = [a == b != c for a, b, c in zip(ends, starts[1:], starts, strict=False)]
        if not study.keeps(name) and sum(follows) > max(5, len(table) / 10):
            return [doubts.intervals_without_id(name)]
    return []


def _joined_intervals(
    starts: Floats, ends: Floats, endings: Ints, pairs: Succession
) -> tuple[FollowUp, Bools]:
    """Join rows that adjoin, up to the first ending. Also return the rows that were absorbed.

    The first of them has the values that were known when the follow-up began.
    """
    slack = np.maximum((ends - starts)[pairs.earlier] / 10, _ADJOINING)
    adjoining = np.abs(starts[pairs.later] - ends[pairs.earlier]) <= slack
    ends, endings, absorbed = ends.copy(), endings.copy(), np.zeros(len(ends), dtype=bool)
    if adjoining.sum() > len(adjoining) / 2:
        for earlier, later in zip(pairs.earlier[::-1], pairs.later[::-1], strict=True):
            absorbed[later] = True
            if endings[earlier] == CENSORED:
                ends[earlier], endings[earlier] = ends[later], endings[later]
    return FollowUp((ends - starts).round(9), endings), absorbed


def _one_follow_up_repeated(
    name: str, follow_up: FollowUp, starts: Floats, pairs: Succession, patients: int
) -> list[Notice]:
    """Rows that count from one start are right for two eyes, and wrong for two visits.

    The eye with the event is as often the one with the shorter time.
    """
    together = starts[pairs.earlier] == starts[pairs.later]
    earlier, later = pairs.earlier[together], pairs.later[together]
    ended = follow_up.endings != CENSORED
    changes = ended[earlier] != ended[later]
    if changes.sum() >= 5 and ended[later][changes].mean() > _MOST:
        rising = follow_up.years[later] > follow_up.years[earlier]
        if rising[changes].mean() > _MOST:
            return [doubts.repeated_follow_up(name, "the event stands only in a patient's last")]
    same = (follow_up.years[earlier] == follow_up.years[later]) & ~changes
    if len(same) > patients / 5 and same.mean() > _MOST:
        return [doubts.repeated_follow_up(name, "a patient's rows all have the same time")]
    return []
