"""What a table of visits showed at an earlier time, so that nothing later reaches a model."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.keys import keys_of_ids
from reticent.cohort.redcap import one_row_each
from reticent.cohort.timeline import read_times
from reticent.metrics.survival import CENSORED, Onsets, even_shares
from reticent.study.durations import DAY, PER_YEAR
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import as_years
from reticent.text import fold


@dataclass(frozen=True)
class Calendar:
    """When each of a table's m assessments took place, whether or not it is a cohort's row."""

    keys: Ints
    """(m,) Of the patients."""
    years: Floats
    """(m,)"""
    per_year: float | None
    """Of the column's numbers. None for dates, which are seconds since 1970."""
    found_at_visits: bool
    """Whether a patient is known to be well only at an assessment."""

    def known_at(self, time: float, cohort: Cohort, times: Floats) -> Cohort:
        """Censor the follow-up that ends at ``time`` or later. The rows' ``times`` are no later.

        An onset that was found later counts for nothing, though it may have come before.
        """
        recorded, starts = cohort.observed.as_recorded(), _in_years(times, self.per_year)
        ends = _in_years(np.array([time]), self.per_year)
        late = recorded.years >= (ends - starts).round(9)
        if self.found_at_visits:
            assert cohort.keys is not None
            keys, patients = np.unique(self.keys, return_inverse=True)
            latest, past = np.full(len(keys), -np.inf), self.years < ends
            np.maximum.at(latest, patients[past], self.years[past])
            ends = np.maximum(latest[keys.searchsorted(cohort.keys)], starts)
        years = np.where(late, (ends - starts).round(9), recorded.years)
        known = replace(recorded, years=years, endings=np.where(late, CENSORED, recorded.endings))
        if recorded.onsets:
            earliest = np.where(late, years, recorded.onsets.earliest)
            # Dealt anew, since the old quantiles were shared out with the later onsets.
            longest = np.full(cohort.patients.max(initial=0) + 1, -np.inf)
            np.maximum.at(longest, cohort.patients[earliest < years], years[earliest < years])
            places = np.argsort(-longest, kind="stable").argsort()
            onsets = Onsets(earliest, years, even_shares(places + 1)[cohort.patients])
            known = replace(known, previous=earliest, onsets=onsets)
        return replace(cohort, follow_up=known, labels=cohort.outcome.labels(known))


def read_calendar(
    table: Table, study: Study, column: str, date_format: str | None
) -> Calendar | None:
    """None unless the column says when each visit was. The paper's labelling cannot be censored."""
    visits = study.visits
    if visits is None or study.id is None or study.drops_censored:
        return None
    table = one_row_each(table, study, study.outcome_columns)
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
    per_year = None if dated else PER_YEAR.get(visits.unit)
    if not (dated or per_year):  # dates such as 20200131, which were read as numbers
        return None
    found_at_visits = bool(visits.diagnosis) or visits.spreads_onsets
    return Calendar(keys, _in_years(times, per_year), per_year, found_at_visits)


def _in_years(times: Floats, per_year: float | None) -> Floats:
    """Dates count in whole days, as follow-up does."""
    if per_year:
        return times / per_year
    days, places = np.unique(times // DAY, return_inverse=True)
    return np.array([as_years(day) for day in days.astype("datetime64[D]").tolist()])[places]


def format_of(column: str, study: Study) -> str | None:
    """The date format that the study states for a column."""
    clock = study.clock
    stated = [(study.refresh.time, study.refresh.date_format), (clock.column, clock.date_format)]
    return next((form for name, form in stated if form and fold(name or "") == fold(column)), None)
