"""Which rows of a table enter a cohort, and with what outcome.

An outcome is a function from a table and a study to ``Labelled``. ``label_rows`` chooses it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.columns import names
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.keys import refuse_rounded
from reticent.cohort.labelling.classes import doubtful_censoring, doubtful_event, read_statuses
from reticent.cohort.labelling.events import read_follow_up
from reticent.cohort.labelling.flow import Flow, Step
from reticent.cohort.labelling.visits import choose_visits, read_visit_times
from reticent.cohort.redcap import one_row_each
from reticent.errors import DataError, StudyError, quoted
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.study.visits import Condition, Visits
from reticent.tables import Table
from reticent.text import fold, fold_value
from reticent.wording.notices import model_notices


class EveryVisit(NamedTuple):
    """The whole table, since a visit that starts no window is still history."""

    table: Table
    patients: Ints
    times: Floats
    included: Bools


@dataclass(frozen=True)
class Labelled:
    """The included rows. With follow-up, some may have been censored before a horizon."""

    table: Table
    patients: Ints
    known: Bools
    """Those that enter the cohort: all, unless the study drops the censored."""
    outcomes: list[str]
    """Of those. With follow-up, whoever has no event by the default horizon is negative here."""
    outcome_columns: list[str]
    flow: tuple[Step, ...]
    notices: list[Notice]
    classes: tuple[str, ...] | None = None
    """The negative and the positive class, if follow-up settles them."""
    follow_up: FollowUp | None = None
    every_visit: EveryVisit | None = None
    """If the included rows are predicted with their histories."""


def label_rows(table: Table, study: Study, *, training: bool = True) -> Labelled:
    """Outside ``training``, the table may lack the study's columns that give no label."""
    table.require(study.named_columns if training else [*filter(None, [study.id]), *study.include])
    table = one_row_each(table, study, study.outcome_columns)
    if study.visits:
        return _by_visits(table, study, study.visits)
    by_column = _by_column(table, study)
    return _by_status(by_column, study, training) if study.follow_up else by_column


def _by_column(table: Table, study: Study) -> Labelled:
    target = study.target or table.outcome
    if target is None:
        raise StudyError("Name the outcome's column with --target, or with target in the study.")
    column = ParsedColumn(table, target, study.missing_in(target))
    if len(set(map(fold, column.counts)) - set(map(fold, study.competing))) < 2:
        # A code such as 0 or -1 may mean missing in the features and still be one of the classes.
        column = ParsedColumn(table, target)
    texts, lacking = column.texts, column.is_gap
    flow = Flow(_patient_numbers(table, study.id, needed=~lacking))
    flow.exclude(lacking, f"No outcome in column {target}")
    notices = []
    if lacking.any():
        first = table.row_numbers[int(lacking.argmax())]
        notices.append(model_notices.no_outcome(target, int(lacking.sum()), len(texts), first))
    _include(table, study, flow)
    rows = _some_rows(table, flow)
    return Labelled(
        table if flow.kept.all() else table.take(rows),
        flow.patients[rows],
        flow.kept[rows],
        [texts[row] for row in rows],
        [target],
        tuple(flow.steps),
        notices,
    )


def _by_status(rows: Labelled, study: Study, training: bool) -> Labelled:
    """Read the target's values as statuses, each at its row's follow-up time."""
    table, (target,) = rows.table, rows.outcome_columns
    timing = list(filter(None, [study.follow_up, study.start]))
    table.require(timing)
    endings, classes, notices = read_statuses(
        table, target, rows.outcomes, study, training=training
    )
    if not (endings == CENSORED).any() and any(n.code == "no_outcome" for n in rows.notices):
        raise DataError(
            f"Some rows have no status in column {quoted(target)}, and no value there means "
            "censoring. If an empty cell means no event, write a value such as 0 in it. Leaving "
            "those rows out would overstate risk."
        )
    flow = Flow(rows.patients)
    timed = read_follow_up(table, study, endings, flow)
    kept = _some_rows(table, flow)
    follow_up = take(timed.follow_up, flow.kept)
    notices += [*doubtful_event(target, classes, follow_up, study), *timed.notices]
    starts = _no_feature(timed.start, study, dated=timed.dated)
    return Labelled(
        table if flow.kept.all() else table.take(kept),
        rows.patients[kept],
        flow.kept[kept],
        _by_default_horizon(follow_up, classes, study),
        [target, timing[0], *starts],
        (*rows.flow, *flow.steps[1:]),
        rows.notices + notices,
        classes,
        follow_up,
    )


def _no_feature(time: str | None, study: Study, *, dated: bool) -> list[str]:
    """The calendar tells the future too: those who came late had no time to prove stable.

    A clock that is the patient's age is a feature all the same, as is one that the study names.
    """
    if time is None or study.names_as_feature(time) or (names.is_age(time) and not dated):
        return []
    return [time]


def _by_visits(table: Table, study: Study, visits: Visits) -> Labelled:
    table.require([*visits.outcome_columns, *filter(None, [visits.time])])
    if study.id:
        _refuse_missing_ids(table, study.id)
    flow = Flow(_patient_numbers(table, study.id, needed=np.ones(len(table), dtype=bool)))
    times, notices = read_visit_times(table, study, visits, flow)
    _include(table, study, flow)
    started = choose_visits(table, times, visits, flow)
    _some_rows(table, flow)
    follow_up = times.follow_up(dropping=study.drops_censored)
    every_visit = EveryVisit(table, flow.patients, times.time, started)
    status = visits.outcome_columns[0]
    if not (study.drops_censored or study.keeps(status)):
        notices += doubtful_censoring(status, visits.other, sorted_out=True)
    return Labelled(
        table.take(np.flatnonzero(started).tolist()),
        flow.patients[started],
        flow.kept[started],
        _by_default_horizon(take(follow_up, flow.kept), visits.labels, study),
        visits.outcome_columns + _no_feature(visits.time, study, dated=visits.unit == "dates"),
        tuple(flow.steps),
        notices,
        visits.labels,
        take(follow_up, started),
        # Dropping keeps the late visits of those alone who convert, which a history would betray.
        every_visit if study.takes_every_visit and not study.drops_censored else None,
    )


def _by_default_horizon(follow_up: FollowUp, classes: tuple[str, ...], study: Study) -> list[str]:
    return [classes[positive] for positive in follow_up.labels(study.horizons[0]).tolist()]


def _refuse_missing_ids(table: Table, id_column: str) -> None:
    """Rows that share the id NA would pass for one patient's history."""
    for row, text in enumerate(table.texts(id_column)):
        if fold(text) in ALWAYS_MISSING:
            raise DataError(
                f"{table.place(row, id_column)}: the id is missing, so this visit belongs to no "
                "patient's history."
            )


def _some_rows(table: Table, flow: Flow) -> list[int]:
    if not flow.kept.any():
        reasons = "; ".join(f"{step.reason}: {step.excluded}" for step in flow.steps[1:])
        raise DataError(f"No row of {table.source} is left. {reasons}.")
    return np.flatnonzero(flow.kept).tolist()


def _include(table: Table, study: Study, flow: Flow) -> None:
    codes = {fold(name): feature.missing for name, feature in study.features.items()}
    for name, condition in study.include.items():
        rows = np.flatnonzero(flow.kept).tolist()
        missing = (*study.missing_in(name), *codes.get(fold(name), ()))
        column = ParsedColumn(_left(table, name, rows), name, missing, numeric=True)
        fails = ~flow.kept
        fails[rows] = ~_meets(column, condition, study.decimal)
        flow.exclude(fails, condition.failure(name))
    if weight := study.sample_weight:
        rows, fails = np.flatnonzero(flow.kept).tolist(), ~flow.kept
        fails[rows] = read_weights(_left(table, weight, rows), weight, study.decimal) == 0
        flow.exclude(fails, f"Sampling weight of 0 in column {weight}")


def _left(table: Table, column: str, rows: list[int]) -> Table:
    """One column of the rows that are left, so that no other row's cell is refused."""
    return replace(table, columns={table.find(column) or column: table.cells(column)}).take(rows)


def read_weights(table: Table, column: str, decimal: str | None) -> Floats:
    """The study's codes for missing values do not apply, so that 99 is a weight like any other."""
    weights = ParsedColumn(table, column, numeric=True).numbers(decimal)
    if len(bad := np.flatnonzero(~(weights >= 0))):
        raise DataError(
            f"{table.place(int(bad[0]), column)}: the sampling weight is missing or negative. "
            "Every row needs one, and a weight of 0 leaves its row out."
        )
    return weights


def _meets(column: ParsedColumn, condition: Condition, decimal: str | None) -> Bools:
    if condition.is_range:
        values = column.numbers(decimal)
        low = -np.inf if condition.min is None else condition.min
        high = np.inf if condition.max is None else condition.max
        return (low <= values) & (values <= high)
    if wanted := set(map(fold_value, column.table.as_labelled(column.name, condition.values))):
        found = {text for text in (*column.counts, *column.gaps) if fold_value(text) in wanted}
        return np.array([text in found for text in column.texts], dtype=bool)
    return ~column.is_gap


def _patient_numbers(table: Table, id_column: str | None, needed: Bools) -> Ints:
    """Number the patients in order of appearance. Without ids, each row is a patient."""
    if id_column is None:
        return np.arange(len(table))
    refuse_rounded(table, id_column, ids := table.texts(id_column))
    numbers: dict[str, int] = {}
    patients = np.array([numbers.setdefault(fold(text), len(numbers)) for text in ids], np.intp)
    if len(nameless := np.flatnonzero(needed & (patients == numbers.get("", -1)))):
        raise DataError(
            f"{table.place(nameless[0], id_column)}: the id is empty, so this row cannot be kept "
            "together with its patient's other rows."
        )
    return patients
