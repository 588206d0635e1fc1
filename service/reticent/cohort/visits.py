"""From a table of visits to each visit's future: when the event came, or how long it did not."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.criteria import Visits
from reticent.cohort.dates import read_dates
from reticent.cohort.features import Column
from reticent.cohort.flow import Flow
from reticent.cohort.study import Study
from reticent.cohort.tables import Table
from reticent.cohort.text import fold_value
from reticent.cohort.values import values_from_table
from reticent.errors import DataError, listed

_PER_YEAR = {"years": 1.0, "months": 12.0, "days": 365.25}
_FLAGS = (("1", "true", "yes"), ("0", "false", "no"))
_ONSET, _ELIGIBLE, _OTHER, _UNKNOWN = range(4)


@dataclass(frozen=True)
class Futures:
    """For each row, in years."""

    time: Floats
    onset: Floats
    """From the visit to the event; infinite if none was recorded."""
    free: Floats
    """From the visit to the last time that the patient is known to be without the event."""


def read_futures(table: Table, study: Study, visits: Visits, flow: Flow) -> Futures:
    """Work out each row's future, and exclude the rows that cannot start a window."""
    patients = flow.patients
    time, end = _times(table, study, visits)
    status = _status(table, study, visits)
    if visits.event and visits.event_time:
        flag = np.where(status == _UNKNOWN, np.nan, status == _ONSET)
        happened = _patients_own(table, visits.event, flag, patients)
        free = _patients_own(table, visits.event_time, end, patients)
        onset = np.where(happened == 1, free, np.inf)
        undated = np.isnan(happened) | np.isnan(free)
    else:
        onset = _least(np.where(status == _ONSET, time, np.nan), patients)
        seen_free = np.isin(status, (_ELIGIBLE, _OTHER)) & (time < onset)
        free = -_least(np.where(seen_free, -time, np.nan), patients)
        undated = np.isin(patients, patients[(status == _ONSET) & np.isnan(time)])
    flow.exclude(np.isnan(time), "The visit has no time")
    flow.exclude(undated, "The patient's event or its time is not recorded")
    flow.exclude(time >= onset, "At or after onset")
    if visits.diagnosis:
        flow.exclude(status != _ELIGIBLE, f"The diagnosis is not {' or '.join(visits.eligible)}")
    # Rounded, because 74.1 - 70.1 must be a whole window of 4.
    return Futures(time, (onset - time).round(9), (free - time).round(9))


def apply_window(futures: Futures, visits: Visits, flow: Flow) -> tuple[Bools, Bools]:
    """Return who converts within the window, and the rows that started one, labelled or not."""
    if visits.take == "baseline":
        order = np.lexsort((futures.time, ~flow.kept))
        later = np.ones(len(order), dtype=bool)
        later[order[np.unique(flow.patients[order], return_index=True)[1]]] = False
        flow.exclude(later, "Not the patient's first included visit")
    started = flow.kept
    converts = futures.onset <= visits.window
    unsettled = ~converts & ~(futures.free >= visits.window)
    flow.exclude(
        unsettled & np.isfinite(futures.onset),
        "Diagnosed after the window, but not seen free of the event at its end",
    )
    flow.exclude(unsettled, "Follow-up ended within the window, without the event")
    return converts, started


def _times(table: Table, study: Study, visits: Visits) -> tuple[Floats, Floats]:
    """Return the visit's time and the event's, in years. A column not named is all zeros."""
    names = [name for name in (visits.time, visits.event_time) if name]
    columns = [Column(name=name, type="numeric", missing=study.missing) for name in names]
    if visits.unit == "dates":
        known = {
            c.name: {t for t in set(table.texts(c.name)) if not c.means_missing(t)} for c in columns
        }
        years = read_dates(table, known, visits.date_format)
        read = np.array([[years.get(text, np.nan) for text in table.texts(name)] for name in names])
    else:
        read = values_from_table(table, columns, study.decimal).T / _PER_YEAR[visits.unit]
    by_name = dict(zip(names, read, strict=True))
    zeros = np.zeros(len(table))
    return by_name.get(visits.time or "", zeros), by_name.get(visits.event_time or "", zeros)


def _status(table: Table, study: Study, visits: Visits) -> Ints:
    """Every value must be listed: a misspelt diagnosis must not pass for being well."""
    name = visits.diagnosis or visits.event or ""
    onset, other = visits.onset, visits.other
    if visits.event and not other and set(map(fold_value, onset)) <= set(_FLAGS[0]):
        onset, other = _FLAGS
    groups = (onset, visits.eligible, other)
    meanings = {fold_value(value): kind for kind, values in enumerate(groups) for value in values}
    probe = Column(name=name, type="categorical", missing=study.missing)
    texts = table.texts(name)
    found = {text: meanings.get(fold_value(text), _UNKNOWN) for text in dict.fromkeys(texts)}
    for text, kind in found.items():
        if kind == _UNKNOWN and not probe.means_missing(text):
            raise DataError(
                f"{table.place(texts.index(text), name)}: expected one of "
                f"{listed(value for values in groups for value in values)}. List every value "
                "in the study's [visits], under onset, eligible or other."
            )
    return np.array([found[text] for text in texts], dtype=np.intp)


def _least(values: Floats, patients: Ints) -> Floats:
    """Give each row the least of its patient's known values, or infinity."""
    least = np.full(patients.max() + 1, np.inf)
    np.fmin.at(least, patients, values)
    return least[patients]


def _patients_own(table: Table, name: str, values: Floats, patients: Ints) -> Floats:
    """Spread a value that belongs to the patient over their rows, or NaN if none has it."""
    own = _least(values, patients)
    if len(differing := np.flatnonzero(values > own)):
        raise DataError(
            f"{table.place(differing[0], name)}: this differs from the same patient's other rows. "
            "With a status for each visit, use diagnosis in place of event."
        )
    return np.where(np.isfinite(own), own, np.nan)
