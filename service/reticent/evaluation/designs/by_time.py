"""Train on the patients who came before a date, and test on those who came after it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.labelling.labelling import Labelled
from reticent.cohort.timeline import read_times
from reticent.errors import DataError, ReticentError, StudyError, quoted
from reticent.evaluation.designs.calendar import Calendar, format_of, read_calendar
from reticent.evaluation.designs.holdout import (
    OtherCohort,
    assess_fitted,
    fit_and_predict,
    require_trainable,
    shared_prevalence,
)
from reticent.evaluation.measures.risks import risks_of
from reticent.evaluation.verdicts.groups import Group, measure_group
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Cells, Table
from reticent.text import as_text
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult
from reticent.wording.notices import evaluation

_DAY = 86_400
_USUAL_SHARE, _MOST_TRIED = 1 / 3, 40
_MOST_PERIODS = 10
_CUT = "Follow-up for training ends there, so the earlier period must outlast the horizon. "


@dataclass(frozen=True)
class Periods:
    cohort: Cohort
    column: str
    times: Floats
    """(n,) Midnights in seconds since 1970 if ``dated``, and otherwise the column's numbers."""
    dated: bool
    start: float
    """Of the test period."""
    earlier: Bools
    later: Bools
    calendar: Calendar | None
    """If the column dates visits, whose follow-up then ends at ``start`` for training."""

    @property
    def training(self) -> Cohort:
        rows, calendar = self.cohort.take(self.earlier), self.calendar
        return calendar.known_at(self.start, rows, self.times[self.earlier]) if calendar else rows

    def spelt(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}" if self.dated else as_text(time)

    def span(self, rows: Bools) -> str:
        ends = float(self.times[rows].min()), float(self.times[rows].max())
        return " to ".join(dict.fromkeys(map(self.spelt, ends)))

    def in_words(self, earlier: Cohort, later: Cohort) -> str:
        return (
            f"By time, trained on {earlier.patient_count:,} patients of {self.span(self.earlier)} "
            f"and tested on {later.patient_count:,} of {self.span(self.later)}"
        )

    @property
    def notices(self) -> list[Notice]:
        notices = list(self.cohort.notices)
        if unused := int((~self.earlier & ~self.later).sum()):
            notices.append(evaluation.later_rows_left_out(unused, self.spelt(self.start)))
        return notices

    @property
    def years(self) -> dict[str, Bools]:
        """The later rows by calendar year, or by the column's values, if those are few."""
        times = self.times[self.later]
        if self.dated:
            times = times.astype("datetime64[s]").astype("datetime64[Y]").astype(np.float64) + 1970
        distinct = np.unique(times).tolist()
        few = 1 < len(distinct) <= _MOST_PERIODS
        return {as_text(value): times == value for value in distinct if few}


@dataclass(frozen=True)
class ByTime:
    periods: Periods
    earlier: Cohort
    later: OtherCohort
    years: list[Group]
    pooled: Group
    notices: list[Notice]
    assumptions: list[str]

    @property
    def summary(self) -> list[str]:
        design = self.periods.in_words(self.earlier, self.later.cohort)
        return [" ".join([f"{design}:", *self.later.headlines, *self.assumptions])]


def read_periods(
    whole: Table,
    rows: Labelled,
    cohort: Cohort,
    study: Study,
    column: str,
    start: str | None = None,
    date_format: str | None = None,
) -> Periods:
    """Without a ``start``, about the latest third is tested, or more if follow-up needs it."""
    date_format = date_format or format_of(column, study)
    table = rows.table.take(np.flatnonzero(rows.known).tolist())
    times, dated = read_times(
        table,
        column,
        date_format=date_format,
        decimal=study.decimal,
        missing=study.missing_in(column),
    )
    times = times // _DAY * _DAY if dated else times
    calendar = read_calendar(whole, study, column, date_format)
    first = np.full(cohort.patients.max() + 1, np.inf)
    np.minimum.at(first, cohort.patients, times)

    def split(at: float) -> Periods:
        earlier, later = times < at, first[cohort.patients] >= at
        found = Periods(cohort, column, times, dated, at, earlier, later, calendar)
        try:
            _require_both(found)
        except ReticentError as error:
            raise DataError(
                f"Cannot test on the patients from {found.spelt(at)} on, in a column "
                f"{quoted(column)} that runs from {found.span(np.isfinite(times))}. "
                f"{_CUT if calendar else ''}{error}"
            ) from None
        return found

    if start is not None:
        return split(_read_start(start, column, dated, date_format))
    errors = []
    for at in _likely_starts(first[np.isfinite(first)], column):
        try:
            return split(at)
        except DataError as error:
            errors.append(error)
    raise DataError(f"{errors[0]} No other date serves either.")


def _likely_starts(entries: Floats, column: str) -> list[float]:
    """The times at which patients enter, nearest first to leaving a third for the test."""
    shares = np.linspace(0, 1, _MOST_TRIED)
    starts = np.unique(np.quantile(entries, [1 - _USUAL_SHARE, *shares], method="higher"))[1:]
    if not len(starts):
        raise DataError(f"Every patient enters at the same time in column {quoted(column)}.")
    return sorted(starts.tolist(), key=lambda at: abs((entries >= at).mean() - _USUAL_SHARE))


def _read_start(text: str, column: str, dated: bool, date_format: str | None) -> float:
    """A year, or a date in ISO's form or the column's own."""
    text = text.strip()
    if dated and re.fullmatch(r"\d{4}(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    form = None if re.match(r"\d{4}-\d\d-\d\d", text) else date_format
    try:
        (start,), is_date = read_times(Table("", {"": Cells.of([text])}, [1]), "", date_format=form)
    except ReticentError:
        is_date = None
    if is_date != dated:
        wanted = "a year or a date such as 2020-01-31" if dated else "a number such as 2020"
        raise StudyError(
            f"Cannot start the test at {quoted(text)}. For column {quoted(column)}, give {wanted}."
        )
    return float(start // _DAY * _DAY if dated else start)


def _require_both(periods: Periods) -> None:
    cohort = periods.cohort
    if not (periods.earlier.any() and periods.later.any()):
        raise DataError(
            f"No patient was first seen {'later' if periods.earlier.any() else 'earlier'}."
        )
    require_trainable(periods.training)
    later = cohort.take(periods.later)
    later.require_follow_up()
    few = [each for each in later.class_patients.items() if each[1] < LEAST_PATIENTS_PER_CLASS]
    if len(cohort.classes) - len(few) < 2:
        (name, count), which = few[0], "class" if len(cohort.classes) == 2 else "of two classes"
        raise DataError(
            f"A test takes {LEAST_PATIENTS_PER_CLASS} patients of each {which}, and only "
            f"{count} {quoted(name)} came later."
        )


def predict_later(
    study: Study, periods: Periods, workers: Workers
) -> tuple[Cohort, Cohort, FoldResult]:
    """Return the earlier patients, the later ones, and what the former's model says of those."""
    earlier, later = periods.training, periods.cohort.take(periods.later)
    (result,) = workers.run(
        [partial(fit_and_predict, earlier, study, later.values, later.histories)]
    )
    start = periods.spelt(periods.start)
    if isinstance(result, str):
        raise DataError(f"Cannot train on the patients before {start}. {result}")
    return earlier, later, result


def validate_by_time(study: Study, periods: Periods, workers: Workers) -> ByTime:
    earlier, later, result = predict_later(study, periods, workers)
    found = assess_fitted(earlier, later, result, study)
    held_out, rule = found.held_out, result.rule.name
    decisions, risks = held_out.decide(rule, None), risks_of(held_out, rule)
    parts = periods.years | {"Pooled": np.ones(len(later.labels), dtype=bool)}
    *years, pooled = (
        measure_group(periods.column, name, held_out, decisions, risks, rows)
        for name, rows in parts.items()
    )
    assumptions = shared_prevalence(study, "period")
    return ByTime(periods, earlier, found, years, pooled, periods.notices, assumptions)
