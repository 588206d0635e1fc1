"""A table of new patients that has a row for each visit: whose each row is, and when."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.inputs.dating import clock_of
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.keys import read_ids
from reticent.cohort.labelling.times import TimeColumn, coded_times, read_years, refuse_lifetimes
from reticent.errors import DataError, Fault, TableError, quoted
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.times import read_time
from reticent.study.durations import TimeUnit
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import Hints, read_days
from reticent.tables.numbers import marks_in
from reticent.text import fold
from reticent.wording.notices import table_notices

AS_OF = "as_of"

_HINTS = Hints(
    order="Write the year first, as in 2020-01-31.",
    numbers="Numbers can date visits only in the study's own time column, in its unit.",
    form="Write the dates in that form.",
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?$", re.IGNORECASE
)


def time_columns(study: Study) -> list[str]:
    """The columns that may date a visit. The first that a table has does."""
    return [AS_OF, study.visits.time] if study.visits and study.visits.time else [AS_OF]


def visit_columns(table: Table, id_column: str | None, study: Study) -> Table:
    """Keep only the column of ids and then that of times, or say which is lacking."""
    lacking = f"{table.source} has no column"
    if id_column is None or table.find(id_column) is None:
        name = quoted(id_column or study.id or "id")
        raise DataError(
            f"{lacking} {name} to say whose visit each row is, which a history needs. If another "
            "does, name it with --id."
        )
    times = time_columns(study)
    if (dated_by := next(filter(table.find, times), None)) is None:
        names = " or ".join(map(quoted, dict.fromkeys(times)))
        raise DataError(f"{lacking} {names} to say when each visit was, which a history needs.")
    if fold(id_column) == fold(dated_by):
        raise DataError(f"Column {quoted(dated_by)} dates the visits, so it cannot name patients.")
    return replace(table, columns={name: table.cells(name) for name in (id_column, dated_by)})


def read_visits(
    table: Table, values: Floats, study: Study, decimal: str | None
) -> tuple[Histories, list[datetime] | None]:
    """From ``visit_columns``, return each row's history, and its date if the times are dates."""
    id_column, dated_by = table.columns
    patients, times = _patients(table, id_column), TimeColumn(table, dated_by, study)
    _refuse(table, dated_by, times.is_gap, "the visit has no time, so it has no place in a history")
    visits = (
        study.visits if study.visits and fold(study.visits.time or "") == fold(dated_by) else None
    )
    if visits and visits.unit != "dates":
        years = _numbered(times, visits.unit, patients, study, decimal)
        return Histories.of_table(patients, years, values), None
    moments, clock = _moments(times, study), clock_of(study)
    years_of = {text: clock(moment) for text, moment in moments.items()}
    years = times.map(years_of.get, np.nan)
    return Histories.of_table(patients, years, values), [moments[text] for text in times.texts]


def repeated_ids(ids: Iterable[str]) -> list[Notice]:
    """Offer history for a table that was read without it. Hashes take less memory than ids."""
    named = (name for name in map(fold, ids) if name not in ALWAYS_MISSING)
    hashes = np.fromiter(map(hash, named), dtype=np.int64)
    return [table_notices.history_offered()] if len(np.unique(hashes)) < len(hashes) else []


def _patients(table: Table, id_column: str) -> Ints:
    ids = [fold(text) for text in read_ids(table, id_column)]
    missing = np.array([name in ALWAYS_MISSING for name in ids], dtype=bool)
    _refuse(table, id_column, missing, "the id is missing, so the visit is in no patient's history")
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in ids], dtype=np.intp)


def _numbered(
    times: TimeColumn, unit: TimeUnit, patients: Ints, study: Study, decimal: str | None
) -> Floats:
    if decimal is None and not marks_in(times.plain):
        decimal = study.decimal
    years: Floats = read_years([times], unit, decimal, None)[0]
    if not study.keeps(times.name):
        message = (
            "this time looks like a code for missing. Leave the row out or, if the time is real, "
            f"give the visits' dates in a column {AS_OF}"
        )
        _refuse(times.table, times.name, coded_times(times.name, years, unit, patients)[0], message)
    first = np.full(len(years), np.inf)
    np.minimum.at(first, patients, years)
    remedy = f"Give the times in {unit}, or dates in a column {AS_OF}."
    refuse_lifetimes(times.table, times.name, years - first[patients], unit, remedy)
    return years


def _moments(times: TimeColumn, study: Study) -> dict[str, datetime]:
    """Dates that start with their year need no format, as when a workbook holds date cells."""
    texts = set(times.counts)
    stated = study.visits.date_format if study.visits else None
    date_format = None if all(map(_ISO_DATE.match, texts)) else stated
    days = read_days(times.table, {times.name: texts}, date_format, _HINTS)
    return {text: _with_time_of_day(text, day) for text, day in days.items()}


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


def _refuse(table: Table, column: str, rows: Bools, message: str) -> None:
    if rows.any():
        numbers = [table.row_numbers[row] for row in np.flatnonzero(rows).tolist()]
        raise TableError(Fault(table.source, message, numbers, column))
