"""A cohort in the order that its rows happened."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort, cohort_from_table
from reticent.cohort.labelling import label_rows
from reticent.cohort.study import Study
from reticent.cohort.tables import Table, read_table
from reticent.cohort.text import fold
from reticent.cohort.times import read_times
from reticent.errors import StudyError, quoted


@dataclass(frozen=True)
class Timeline:
    cohort: Cohort
    times: Floats
    """(n,) Rising. Rows of equal time are in the table's order."""
    dated: bool
    """Whether times are seconds since 1970, and not numbers in some unit of the table's own."""


def read_timeline(study: Study, date_format: str | None = None) -> Timeline:
    if study.data is None:
        raise StudyError("The study names no table. Pass one with --data.")
    table = read_table(study.data, study.named_columns, study.sheet)
    return timeline_from_table(table, study, date_format)


def timeline_from_table(table: Table, study: Study, date_format: str | None = None) -> Timeline:
    """Order the labelled rows by the study's ``refresh.time``, or else its visits' time."""
    visits = study.visits
    name = study.refresh.time or (visits.time if visits else None)
    if not name:
        raise StudyError("Name the column that puts the rows in order, with --time.")
    table.require(study.named_columns)
    rows = label_rows(table, study)
    outcomes = visits.outcome_columns if visits else rows.outcome_columns
    if fold(name) in map(fold, outcomes):
        raise StudyError(f"Column {quoted(name)} holds the outcome, so it cannot be the time.")
    date_format = date_format or study.refresh.date_format
    if visits and fold(name) == fold(visits.time or ""):
        date_format = date_format or visits.date_format
    times, dated = read_times(
        rows.table, name, date_format=date_format, decimal=study.decimal, missing=study.missing
    )
    times = times[rows.known]
    order = np.argsort(times, kind="stable")
    return Timeline(cohort_from_table(table, study).take(order), times[order], dated)
