"""Which rows of a table enter a cohort, and with what outcome.

An outcome is a function from a table and a study to ``Labelled``. ``label_rows`` chooses it.
"""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Ints, take
from reticent.cohort.ids import read_ids
from reticent.cohort.outcome.classes import evident_positive
from reticent.cohort.outcome.events import (
    doubtful_censoring,
    means_death,
    read_durations,
    read_statuses,
)
from reticent.cohort.outcome.flow import Flow, Step
from reticent.cohort.outcome.visits import UNDATED, choose_visits, read_futures
from reticent.cohort.redcap import one_row_each
from reticent.cohort.values import training_values
from reticent.errors import DataError, StudyError, quoted
from reticent.messages import notice
from reticent.metrics.survival import CENSORED, FollowUp
from reticent.schemas.features import ALWAYS_MISSING, Column
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.study.visits import Condition, Visits
from reticent.tables import Table
from reticent.tables.dates import are_numbers
from reticent.text import fold, fold_value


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
    classes: tuple[str, str] | None = None
    """The negative and the positive class, if follow-up settles them."""
    follow_up: FollowUp | None = None


def label_rows(table: Table, study: Study, *, training: bool = True) -> Labelled:
    table.require([*filter(None, [study.id]), *study.include])
    table = one_row_each(table, study, study.outcome_columns)
    if study.visits:
        return _by_visits(table, study, study.visits)
    by_column = _by_column(table, study)
    return _by_status(by_column, study, training) if study.follow_up else by_column


def _by_column(table: Table, study: Study) -> Labelled:
    target = study.target or table.outcome
    if target is None:
        raise StudyError("Name the outcome's column with --target, or with target in the study.")
    texts = table.texts(target)
    probe = Column(
        name=target, type="categorical", missing=table.as_labelled(target, study.missing)
    )
    unknown = {text for text in set(texts) if probe.means_missing(text)}
    if len({fold(text) for text in set(texts) - unknown} - set(map(fold, study.competing))) < 2:
        # A code such as 0 or -1 may mean missing in the features and still be one of the classes.
        unknown = {text for text in unknown if fold(text) in ALWAYS_MISSING}
    lacking = np.array([text in unknown for text in texts])

    flow = Flow(_patient_numbers(table, study.id, needed=~lacking))
    flow.exclude(lacking, f"No outcome in column {target}")
    notices = []
    if lacking.any():
        first = table.row_numbers[int(lacking.argmax())]
        notices.append(notice.no_outcome(target, int(lacking.sum()), len(texts), first))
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
    timing = list(filter(None, [study.follow_up, study.start]))
    rows.table.require(timing)
    (target,) = rows.outcome_columns
    named = _with_labels(study, rows.table, target)
    endings, classes, notices = read_statuses(target, rows.outcomes, named, training=training)
    if not (endings == CENSORED).any() and any(n.code == "no_outcome" for n in rows.notices):
        raise DataError(
            f"Some rows have no status in column {quoted(target)}, and no value there means "
            "censoring. If an empty cell means no event, write a value such as 0 in it. Leaving "
            "those rows out would overstate risk."
        )
    follow_up = FollowUp(read_durations(rows.table, study, endings), endings)
    # Dates of entry tell the future too, and are never features. An age at entry may well be one.
    dated = study.start and not are_numbers(set(rows.table.texts(study.start)))
    return replace(
        rows,
        outcomes=_by_default_horizon(follow_up, classes, study),
        outcome_columns=[target, *timing[: 1 + bool(dated)]],
        notices=rows.notices + notices,
        classes=classes,
        follow_up=follow_up,
    )


def _with_labels(study: Study, table: Table, target: str) -> Study:
    """Statuses may go by their codes. Of 0 and 1, the event is 1 unless the labels say."""
    labels, positive = table.labels_of(target), study.positive
    if positive is None and labels.keys() == {"0", "1"}:
        by_label = {fold_value(label): code for code, label in labels.items()}
        positive = by_label.get(evident_positive(*map(fold_value, labels.values())) or "", "1")
    positive = positive and table.as_labelled(target, [positive])[0]
    competing = table.as_labelled(target, study.competing)
    return study.model_copy(update={"positive": positive, "competing": competing})


def _by_visits(table: Table, study: Study, visits: Visits) -> Labelled:
    table.require([*visits.outcome_columns, *filter(None, [visits.time])])
    if study.id:
        _refuse_missing_ids(table, study.id)
    flow = Flow(_patient_numbers(table, study.id, needed=np.ones(len(table), dtype=bool)))
    futures = read_futures(table, study, visits, flow)
    _include(table, study, flow)
    started = choose_visits(table, futures, visits, flow)
    _some_rows(table, flow)
    follow_up = futures.follow_up(dropping=study.drops_censored)
    # The calendar tells the future too: those who came late had no time to prove stable.
    calendar = [visits.time] if visits.time and visits.unit == "dates" else []
    notices = [notice.undated_events(s.excluded) for s in flow.steps if s.reason == UNDATED]
    if not study.drops_censored:  # other diagnoses are states that a patient is seen alive in
        censoring = visits.other if visits.event else list(filter(means_death, visits.other))
        notices += doubtful_censoring(visits.outcome_columns[0], censoring)
    return Labelled(
        table.take(np.flatnonzero(started).tolist()),
        flow.patients[started],
        flow.kept[started],
        _by_default_horizon(take(follow_up, flow.kept), visits.labels, study),
        visits.outcome_columns + ([] if study.features else calendar),
        tuple(flow.steps),
        notices,
        visits.labels,
        take(follow_up, started),
    )


def _by_default_horizon(follow_up: FollowUp, classes: tuple[str, str], study: Study) -> list[str]:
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
    own_codes = {fold(name): feature.missing for name, feature in study.features.items()}
    for name, condition in study.include.items():
        rows = np.flatnonzero(flow.kept).tolist()
        missing = (*study.missing, *own_codes.get(fold(name), ()))
        fails = np.zeros(len(table), dtype=bool)
        fails[rows] = ~_meets(table.take(rows), name, condition, missing, study.decimal)
        flow.exclude(fails, condition.failure(name))


def _meets(
    table: Table, name: str, condition: Condition, missing: tuple[str, ...], decimal: str | None
) -> Bools:
    column = Column(name=name, type="numeric", missing=missing)
    if condition.is_range:
        values = training_values(table, [column], decimal)[0][:, 0]
        low = -np.inf if condition.min is None else condition.min
        high = np.inf if condition.max is None else condition.max
        return (low <= values) & (values <= high)
    wanted = set(map(fold_value, table.as_labelled(name, condition.values)))
    column = Column(name=name, type="numeric", missing=table.as_labelled(name, missing))
    texts = table.texts(name)
    meets = {
        t: fold_value(t) in wanted if wanted else not column.means_missing(t) for t in set(texts)
    }
    return np.array([meets[text] for text in texts], dtype=bool)


def _patient_numbers(table: Table, id_column: str | None, needed: Bools) -> Ints:
    """Number the patients in order of appearance. Without ids, each row is a patient."""
    if id_column is None:
        return np.arange(len(table))
    ids = [fold(text) for text in read_ids(table, id_column)]
    for row in np.flatnonzero(needed).tolist():
        if not ids[row]:
            raise DataError(
                f"{table.place(row, id_column)}: the id is empty, so this row cannot be kept "
                "together with its patient's other rows."
            )
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in ids], dtype=np.intp)
