"""A status and a follow-up time on each row: how the row's follow-up ended, and when."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.outcome.classes import evident_positive, negative_name, usual_spellings
from reticent.cohort.outcome.times import read_years, refuse_lifetimes
from reticent.errors import DataError, listed, quoted
from reticent.messages import notice
from reticent.metrics.survival import CENSORED, COMPETING, EVENT
from reticent.schemas.features import Column
from reticent.schemas.notices import Notice
from reticent.study.durations import TimeUnit
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import Hints, are_numbers
from reticent.text import fold_value

_MOST_STATUSES = 12
_DAY = 1 / 365
_LONG_FOR_A_COHORT = 50  # years; few cohorts run so long, and many run as many months
_UNIT_IN_A_NAME = re.compile(r"(?<![a-z])(hour|day|week|month|year)s?(?![a-z])")
_HINTS = Hints(
    order="Write the dates as 2020-01-31, or give --date-format, such as %d/%m/%Y or %m/%d/%Y.",
    numbers="For numbers, give --time-unit; a spreadsheet's date numbers are days.",
    form="For another form, give --date-format.",
)
_GIVE_THE_UNIT = "Give the unit with --time-unit, or a code for missing values with --missing."


class Statuses(NamedTuple):
    endings: Ints
    classes: tuple[str, str]
    notices: list[Notice]


def read_statuses(name: str, texts: Sequence[str], study: Study, *, training: bool) -> Statuses:
    """Whatever is neither the event nor a competing one is censoring."""
    spellings, competing = usual_spellings(texts), set(map(fold_value, study.competing))
    has = f"column {quoted(name)} has {listed(sorted(spellings.values()))}"
    if len(spellings) > _MOST_STATUSES:
        raise DataError(
            f"Column {quoted(name)} has {len(spellings)} different values. Is it the status?"
        )
    others = sorted(spellings.keys() - competing)
    event = study.positive or (evident_positive(*others) if len(others) == 2 else None)
    if event is None:
        raise DataError(f"Say with --positive which value is the event: {has}.")
    # Another site may have had no competing event, but in training that is a slip.
    for value in (event, *(study.competing if training else ())):
        if fold_value(value) not in spellings:
            raise DataError(f"No row has the status {quoted(value)}: {has}.")
    meanings = dict.fromkeys(competing, COMPETING) | {fold_value(event): EVENT}
    endings = {text: meanings.get(fold_value(text), CENSORED) for text in set(texts)}
    censoring = [spellings[key] for key in others if key not in meanings]
    positive = spellings[fold_value(event)]
    return Statuses(
        np.array([endings[text] for text in texts], dtype=np.intp),
        (negative_name(positive, censoring, competes=bool(competing)), positive),
        doubtful_censoring(name, censoring),
    )


def doubtful_censoring(name: str, values: Sequence[str]) -> list[Notice]:
    """Warn if a status that is read as censoring may well be a competing event."""
    doubtful = len(values) > 1 or any(map(means_death, values))
    return [notice.doubtful_censoring(name, values)] * doubtful


def means_death(value: str) -> bool:
    return fold_value(value) in ("dead", "death", "died", "deceased")


def read_durations(table: Table, study: Study, endings: Ints) -> Floats:
    """Return each row's years of follow-up, or refuse the first that is impossible."""
    assert study.follow_up is not None
    name, unit = study.follow_up, _unit(table, study.follow_up, study)
    names = [name, *filter(None, [study.start])]
    end, *start = read_years(table, names, study, unit, study.date_format, _HINTS)
    untimed, years = np.isnan(end), (end - sum(start)).round(9)
    _refuse(table, name, untimed & (endings != CENSORED), "this event has no time")
    _refuse(table, name, untimed, "the time is missing; without an event, give the last contact")
    if study.start:
        _refuse(table, study.start, np.isnan(years), "the start of follow-up is missing")
        _refuse(table, name, years < 0, f"this is before {quoted(study.start)}")
    _refuse(table, name, years < 0, "a follow-up time cannot be negative")
    refuse_lifetimes(table, name, years, unit, _GIVE_THE_UNIT)
    if unit == "years" and not study.time_unit and years.max() > _LONG_FOR_A_COHORT:
        raise DataError(
            f"Read as years, column {quoted(name)} has follow-up of over {_LONG_FOR_A_COHORT} "
            "years. Give its unit with --time-unit, even if it is years."
        )
    for horizon in study.horizons:  # a study that ends on day 365 or 1,825 has reached its year
        slack = max(_DAY if horizon > 10 * _DAY else 0.0, horizon / 1000)
        years[(endings == CENSORED) & (horizon - slack <= years) & (years < horizon)] = horizon
    return np.asarray(years)


def _unit(table: Table, name: str, study: Study) -> TimeUnit:
    probe = Column(name=name, type="numeric", missing=study.missing)
    texts = {text for text in set(table.texts(name)) if not probe.means_missing(text)}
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
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if (named := _UNIT_IN_A_NAME.search(words)) and named[1] != "year":
        raise DataError(
            f"Times are read as years, but column {quoted(name)} is named for {named[1]}s. Give "
            "its unit with --time-unit."
        )
    return "years"


def _refuse(table: Table, name: str, faulty: Bools, problem: str) -> None:
    if len(rows := np.flatnonzero(faulty)):
        more = f" ({len(rows) - 1} more in this column)" * (len(rows) > 1)
        raise DataError(f"{table.place(rows[0], name)}: {problem}{more}.")
