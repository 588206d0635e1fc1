"""What a table of visits showed at an earlier time, so that nothing later reaches a model."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.keys import keys_of_ids
from reticent.cohort.timeline import read_times
from reticent.metrics.survival import CENSORED
from reticent.study.durations import DAY, PER_YEAR, YEAR
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.text import fold


@dataclass(frozen=True)
class Calendar:
    """When each of a table's m assessments took place, whether or not it is a cohort's row."""

    keys: Ints
    """(m,) Of the patients."""
    times: Floats
    """(m,) Seconds since 1970 if ``dated``, and otherwise the column's numbers."""
    dated: bool
    per_year: float
    found_at_visits: bool
    """Whether a patient is known to be well only at an assessment."""

    def known_at(self, time: float, cohort: Cohort, starts: Floats) -> Cohort:
        """Censor the follow-up that ends at ``time`` or later. The rows' ``starts`` are no later.

        An onset that was found later counts for nothing, though it may have come before.
        """
        recorded, times = cohort.observed.as_recorded(), self.times
        if self.dated:  # follow-up is in whole days
            time, starts, times = time // DAY * DAY, starts // DAY * DAY, times // DAY * DAY
        ends = np.full(len(starts), time)
        late = recorded.years >= ((ends - starts) / self.per_year).round(9)
        if self.found_at_visits:
            assert cohort.keys is not None
            keys, patients = np.unique(self.keys, return_inverse=True)
            latest = np.full(len(keys), -np.inf)
            np.maximum.at(latest, patients[times < time], times[times < time])
            ends = np.maximum(latest[keys.searchsorted(cohort.keys)], starts)
        years = np.where(late, ((ends - starts) / self.per_year).round(9), recorded.years)
        known = replace(recorded, years=years, endings=np.where(late, CENSORED, recorded.endings))
        if onsets := recorded.onsets:
            earliest = np.where(late, years, onsets.earliest)
            onsets = replace(onsets, earliest=earliest, latest=years)
            known = replace(known, previous=earliest, onsets=onsets)
        return replace(cohort, follow_up=known, labels=cohort.outcome.labels(known))


def read_calendar(
    table: Table, study: Study, column: str, date_format: str | None
) -> Calendar | None:
    """None unless the column says when each visit was. The paper's labelling cannot be censored."""
    visits = study.visits
    if visits is None or study.id is None or study.drops_censored:
        return None
    gaps = ParsedColumn(table, column, study.missing_in(column), numeric=True).is_gap
    if visits.diagnosis:
        gaps = (
            gaps | ParsedColumn(table, visits.diagnosis, study.missing_in(visits.diagnosis)).is_gap
        )
    table = table.take(np.flatnonzero(~gaps).tolist())
    date_format = date_format or format_of(column, study)
    times, dated = read_times(table, column, date_format=date_format, decimal=study.decimal)
    keys = keys_of_ids(table.texts(study.id))
    varies = len(set(zip(keys.tolist(), times.tolist(), strict=True))) > len(np.unique(keys))
    if not (fold(column) == fold(visits.time or "") or (dated and varies)):
        return None
    per_year = YEAR if dated else PER_YEAR.get(visits.unit)
    found_at_visits = bool(visits.diagnosis) or visits.spreads_onsets
    return Calendar(keys, times, dated, per_year, found_at_visits) if per_year else None


def format_of(column: str, study: Study) -> str | None:
    """The date format that the study states for a column."""
    clock = study.clock
    stated = [(study.refresh.time, study.refresh.date_format), (clock.column, clock.date_format)]
    return next((form for name, form in stated if form and fold(name or "") == fold(column)), None)
