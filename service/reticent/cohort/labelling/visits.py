"""From a table of visits to each visit's future: when the event came, or how long it did not."""

from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.columns.names import may_flag_no_event
from reticent.cohort.labelling.flow import Flow
from reticent.cohort.labelling.times import (
    TimeColumn,
    coded_times,
    read_years,
    refuse_lifetimes,
    unevenly_undated,
)
from reticent.errors import DataError, listed, quoted
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp, Onsets, even_shares
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.study.durations import PER_YEAR
from reticent.study.schema import Study
from reticent.study.visits import Visits, means_death
from reticent.tables import Table
from reticent.text import as_text, counted, fold, fold_value

_FLAGS = (("1", "true", "yes", "y"), ("0", "false", "no", "n"))
_ONSET, _ELIGIBLE, _OTHER, _COMPETING, _UNKNOWN = range(5)


@dataclass(frozen=True)
class VisitTimes:
    """For each row, in years."""

    time: Floats
    onset: Floats
    """From the visit to the event; infinite if none was recorded."""
    free: Floats
    """From the visit to the last time that the patient is known to be without the event."""
    competing: Floats
    """From the visit to a competing event; infinite if none was recorded."""
    previous: Floats | None
    """If visits find the event: from this one to the last without it, or to a death's own date."""
    patients: Ints

    def follow_up(self, *, dropping: bool) -> FollowUp:
        """Whichever is recorded first ends the follow-up. A cohort then dates the onsets."""
        first = np.minimum(self.onset, np.inf if dropping else self.competing)
        endings = np.select([np.isinf(first), self.onset == first], [CENSORED, EVENT], COMPETING)
        years = np.where(np.isinf(first), self.free, first)
        if self.previous is None:
            return FollowUp(years, endings, self.free if dropping else None, starts=self.time)
        previous = np.where(endings == EVENT, self.previous, years)
        onsets = Onsets(previous, years, self._quantiles(previous < years))
        return FollowUp(years, endings, None, previous, onsets, self.time)

    def _quantiles(self, spread: Bools) -> Floats:
        """Patients whose onsets were found about as late get quantiles that cover 0 to 1 evenly.

        Random ones would add noise to the share of onsets that lies before a horizon.
        """
        latest = np.full(self.patients.max() + 1, -np.inf)
        np.maximum.at(latest, self.patients[spread], self.onset[spread])
        places = np.argsort(-latest, kind="stable").argsort()
        return even_shares(places + 1)[self.patients]


def read_visit_times(
    table: Table, study: Study, visits: Visits, flow: Flow
) -> tuple[VisitTimes, list[Notice]]:
    """Work out each row's future and any doubts, and exclude rows that cannot start a window."""
    patients = flow.patients
    if study.id and not visits.time:
        _refuse_second_rows(table, study.id, patients)
    time, end = _times(table, study, visits)
    notices = [
        doubt
        for name, years in ((visits.time, time), (visits.event_time, end))
        if name and not study.keeps(name)
        for doubt in coded_times(name, years, visits.unit, patients)[1]
    ]
    status = _status(table, study, visits)
    if visits.event and visits.event_time:
        kinds = np.where(status == _UNKNOWN, np.nan, status)
        fate = -_per_patient(table, visits.event, -kinds, patients)  # so that an event is blamed
        free = _per_patient(table, visits.event_time, end, patients)
        if visits.time:
            # Many tables date only the events. The others were well at their last visit.
            free = np.where((fate == _OTHER) & np.isnan(free), _latest(time, patients), free)
        onset, competing = (np.where(fate == kind, free, np.inf) for kind in (_ONSET, _COMPETING))
        undated, ended = np.isnan(fate) | np.isnan(free), np.isin(fate, (_ONSET, _COMPETING))
    else:
        onset, competing = (
            _least(np.where(status == kind, time, np.nan), patients)
            for kind in (_ONSET, _COMPETING)
        )
        seen_free = np.isin(status, (_ELIGIBLE, _OTHER, _COMPETING)) & (time < onset)
        free = _latest(np.where(seen_free, time, np.nan), patients)
        ended = np.isin(patients, patients[np.isin(status, (_ONSET, _COMPETING))])
        undated = np.isinf(competing) & np.isin(patients, patients[status == _COMPETING])
        undated |= np.isin(patients, patients[status == _ONSET])
        undated &= np.isinf(onset)
    # The well are heard of only at their next visit, so at the very end there are too few of them.
    last = np.max(free, initial=-np.inf, where=~undated) - visits.lag if visits.lag else np.inf
    onset, competing = (np.where(each > last, np.inf, each) for each in (onset, competing))
    free = np.minimum(free, last)
    # Rounded, because 74.1 - 70.1 must be a whole window of 4.
    spans = (onset - time, np.maximum(free - time, 0), competing - time)
    previous = None
    if visits.spreads_onsets:
        previous = (_last_well(table, visits, time, onset, free, patients) - time).round(9)
    onset, free, competing = (span.round(9) for span in spans)
    times = VisitTimes(time, onset, free, competing, previous, patients)
    column, remedy = visits.event_time or visits.time or "", "Check unit in the study's [visits]."
    if not notices:
        refuse_lifetimes(table, column, times.free, visits.unit, remedy)

    if not study.keeps(column):
        firsts = np.unique(patients, return_index=True)[1]
        notices += unevenly_undated(column, undated[firsts], ended[firsts])
    flow.exclude(np.isnan(time), "The visit has no time")
    flow.exclude(undated, "The patient's event or its time is not recorded")
    flow.exclude(time > last, "Too recent for its follow-up to be complete")
    flow.exclude(times.onset <= 0, "At or after onset")
    flow.exclude(times.competing <= 0, "At or after a competing event")
    if visits.diagnosis:
        flow.exclude(status == _UNKNOWN, "The visit has no diagnosis")
        flow.exclude(status != _ELIGIBLE, f"The diagnosis is not {' or '.join(visits.eligible)}")
    return times, notices


def _last_well(
    table: Table, visits: Visits, time: Floats, onset: Floats, free: Floats, patients: Ints
) -> Floats:
    """When each row's patient was last seen without the event. A death among onsets is exact."""
    if visits.diagnosis is None:
        return _latest(np.where((onset - time).round(9) > 0, time, np.nan), patients)
    if visits.predicts_death:  # and the study insists that visits find it
        return free
    deaths = table.as_labelled(visits.diagnosis, list(filter(means_death, visits.onset)))
    texts = list(map(fold_value, table.texts(visits.diagnosis)))
    died = np.isin(texts, list(map(fold_value, deaths)))
    return np.where(_least(np.where(died, time, np.nan), patients) == onset, onset, free)


def choose_visits(table: Table, times: VisitTimes, visits: Visits, flow: Flow) -> Bools:
    """Return the rows that start a window. The paper's labelling then drops some from the flow."""
    if visits.take == "baseline":
        flow.exclude(
            ~_spaced_visits(table, times.time, flow, np.inf),
            "Not the patient's first included visit",
        )
    elif visits.censoring != "drop":
        least = visits.least_gap
        flow.exclude(
            ~_spaced_visits(table, times.time, flow, least),
            f"Within {_spelt(least)} after an included visit, so used as history alone",
        )
    started = flow.kept
    if visits.censoring == "drop":
        unsettled = ~times.follow_up(dropping=True).known(float(np.min(visits.window)))
        flow.exclude(
            unsettled & np.isfinite(times.onset),
            "Diagnosed after the window, but not seen free of the event at its end",
        )
        flow.exclude(unsettled, "Follow-up ended within the window, without the event")
    return started


def _spaced_visits(table: Table, time: Floats, flow: Flow, least: float) -> Bools:
    """Mark each patient's earliest kept row, and each next one that is ``least`` years on.

    No later visit has a say in that. Ties go by content, so that row order has none either.
    """
    kept = np.flatnonzero(flow.kept)
    order = kept[np.lexsort((time[kept], flow.patients[kept]))].tolist()
    visits = list(zip(flow.patients.tolist(), time.tolist(), strict=True))
    chosen, due = np.zeros(len(table), dtype=bool), (-1, 0.0)
    for (patient, years), group in groupby(order, visits.__getitem__):
        if (patient, years) >= due:
            tied = list(group)
            row = min(tied, key=partial(_gaps_then_text, table)) if len(tied) > 1 else tied[0]
            chosen[row], due = True, (patient, years + least - 1e-9)
    return chosen


def _gaps_then_text(table: Table, row: int) -> tuple[int, list[str]]:
    texts = [fold(as_text(cells[row])) for cells in table.columns.values()]
    return sum(text in ALWAYS_MISSING for text in texts), texts


def _spelt(years: float) -> str:
    days = years * PER_YEAR["days"]
    return counted(round(days, 1), "day") if days >= 1 else counted(round(24 * days, 2), "hour")


def _refuse_second_rows(table: Table, id_column: str, patients: Ints) -> None:
    firsts = np.unique(patients, return_index=True)[1]
    if len(repeats := np.setdiff1d(np.arange(len(patients)), firsts)):
        raise DataError(
            f"{table.place(repeats[0], id_column)}: this patient has an earlier row. Name the "
            "column that says when each visit was, as time in the study's [visits]."
        )


def _times(table: Table, study: Study, visits: Visits) -> tuple[Floats, Floats]:
    """Return the visit's time and the event's, in years. A column not named is all zeros."""
    names = [name for name in (visits.time, visits.event_time) if name]
    columns = [TimeColumn(table, name, study) for name in names]
    read = read_years(columns, visits.unit, study.decimal, visits.date_format)
    by_name = dict(zip(names, read, strict=True))
    zeros = np.zeros(len(table))
    return by_name.get(visits.time or "", zeros), by_name.get(visits.event_time or "", zeros)


def _status(table: Table, study: Study, visits: Visits) -> Ints:
    """Every value must be listed: a misspelt diagnosis must not pass for being well."""
    name = visits.diagnosis or visits.event or ""
    onset, other = visits.onset, visits.other
    if visits.event and not other and set(map(fold_value, onset)) <= set(_FLAGS[0]):
        if not onset and may_flag_no_event(name):
            raise DataError(
                f"In column {quoted(name)}, 1 may mean censored and not the event. Say which it is "
                "in the study's [visits], with onset = 1, or with onset = 0 and other = 1."
            )
        onset, other = _FLAGS
    groups = (onset, visits.eligible, other, visits.competing)
    meanings = {
        fold_value(value): kind
        for kind, values in enumerate(groups)
        for value in table.as_labelled(name, values)
    }
    column = ParsedColumn(table, name, study.missing_in(name))
    if unlisted := [text for text in column.counts if fold_value(text) not in meanings]:
        raise DataError(
            f"{table.place(column.texts.index(unlisted[0]), name)}: expected one of "
            f"{listed(value for values in groups for value in values)}. List every value "
            "in the study's [visits], under onset, eligible, other or competing."
        )
    found = {text: meanings.get(fold_value(text), _UNKNOWN) for text in set(column.texts)}
    return np.array([found[text] for text in column.texts], dtype=np.intp)


def _least(values: Floats, patients: Ints) -> Floats:
    """Give each row the least of its patient's known values, or infinity."""
    least = np.full(patients.max() + 1, np.inf)
    np.fmin.at(least, patients, values)
    return least[patients]


def _latest(times: Floats, patients: Ints) -> Floats:
    return -_least(-times, patients)


def _per_patient(table: Table, name: str, values: Floats, patients: Ints) -> Floats:
    """Spread a value that belongs to the patient over their rows, or NaN if none has it."""
    least = _least(values, patients)
    if len(differing := np.flatnonzero(values > least)):
        raise DataError(
            f"{table.place(differing[0], name)}: this differs from the same patient's other rows. "
            "With a status for each visit, use diagnosis in place of event."
        )
    return np.where(np.isfinite(least), least, np.nan)
