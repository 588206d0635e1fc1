"""Which rows of a table enter a cohort, and with what outcome.

An outcome is a function from a table and a study to ``Labelled``. ``label_rows`` chooses it.
"""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.outcome.flow import Flow, Step
from reticent.cohort.outcome.visits import apply_window, read_futures
from reticent.cohort.values import training_values
from reticent.errors import DataError, StudyError
from reticent.messages import notice
from reticent.schemas.features import ALWAYS_MISSING, Column
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.study.visits import Condition
from reticent.tables import NO_TARGET, Table
from reticent.text import fold, fold_value


@dataclass(frozen=True)
class Labelled:
    """The included rows. With a time window, some may have been lost before its end."""

    table: Table
    patients: Ints
    known: Bools
    """Whose outcome is known."""
    outcomes: list[str]
    """Of those."""
    outcome_columns: list[str]
    flow: tuple[Step, ...]
    notices: list[Notice]
    positive: str | None
    """The positive class, if the study settles it."""
    advice: str = ""
    """What to say first if these labels cannot be trained on."""
    follow_up: tuple[Floats, Bools] | None = None
    """Years to the event or to the last contact, and whether it was the event."""


def label_rows(table: Table, study: Study) -> Labelled:
    table.require([*filter(None, [study.id]), *study.include])
    return _by_window(table, study) if study.visits else _by_column(table, study)


def _by_column(table: Table, study: Study) -> Labelled:
    target = study.target or table.outcome
    if target is None:
        raise StudyError(NO_TARGET)
    texts = table.texts(target)
    probe = Column(name=target, type="categorical", missing=study.missing)
    unknown = {text for text in set(texts) if probe.means_missing(text)}
    if len({fold(text) for text in set(texts) - unknown}) < 2:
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
        study.positive,
    )


def _by_window(table: Table, study: Study) -> Labelled:
    visits = study.visits
    assert visits is not None
    table.require([*visits.outcome_columns, *filter(None, [visits.time])])
    if study.id:
        _refuse_missing_ids(table, study.id)
    flow = Flow(_patient_numbers(table, study.id, needed=np.ones(len(table), dtype=bool)))
    futures = read_futures(table, study, visits, flow)
    _include(table, study, flow)
    converts, started = apply_window(table, futures, visits, flow)
    labelled = _some_rows(table, flow)
    happened = np.isfinite(futures.onset)
    # The calendar tells the future too: those who came late had no time to prove stable.
    calendar = [visits.time] if visits.time and visits.unit == "dates" else []
    return Labelled(
        table.take(np.flatnonzero(started).tolist()),
        flow.patients[started],
        flow.kept[started],
        [visits.labels[positive] for positive in converts[labelled].tolist()],
        visits.outcome_columns + ([] if study.features else calendar),
        tuple(flow.steps),
        _window_notices(int(started.sum()), len(labelled)),
        visits.labels[1],
        f"The labels made with a window of {visits.window:g} years cannot be trained on; check "
        "the window, the unit and the filters. ",
        (np.where(happened, futures.onset, futures.free)[started], happened[started]),
    )


def _window_notices(started: int, labelled: int) -> list[Notice]:
    return [] if labelled == started else [notice.lost_in_window(started - labelled, started)]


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
    wanted = set(map(fold_value, condition.values))
    texts = table.texts(name)
    meets = {
        t: fold_value(t) in wanted if wanted else not column.means_missing(t) for t in set(texts)
    }
    return np.array([meets[text] for text in texts], dtype=bool)


def _patient_numbers(table: Table, id_column: str | None, needed: Bools) -> Ints:
    """Number the patients in order of appearance. Without ids, each row is a patient."""
    if id_column is None:
        return np.arange(len(table))
    ids = [fold(text) for text in table.texts(id_column)]
    for row in np.flatnonzero(needed).tolist():
        if not ids[row]:
            raise DataError(
                f"{table.place(row, id_column)}: the id is empty, so this row cannot be kept "
                "together with its patient's other rows."
            )
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in ids], dtype=np.intp)
