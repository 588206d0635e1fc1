"""How one version of a model is doing in service. See docs/monitoring.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field
from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from reticent.arrays import Floats
from reticent.cohort.keys import keys_of_ids, unpack_keys
from reticent.cohort.notices import Notice
from reticent.model.decision import REASONS
from reticent.model.storage import SavedModel
from reticent.model.trained import TrainedModel
from reticent.model.validation import Tally, figures_at, tally
from reticent.records.alarms import Alarm, accuracy_alarm, drift_alarm
from reticent.records.stamps import now
from reticent.records.store import Store
from reticent.records.tables import predictions, subject
from reticent.records.window import unreported

_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class OutcomeCounts:
    """Patients, by the state of their outcome."""

    counted: Annotated[int, Field(description="Due and known. Accuracy rests on these alone.")]
    waiting: Annotated[int, Field(description="Not yet due, whether or not it has been reported.")]
    missing: Annotated[int, Field(description="Due and not reported.")]


@dataclass(frozen=True)
class Accuracy:
    """Answers given at one threshold, among the patients who are counted."""

    threshold: float
    overall: Tally
    classes: Annotated[dict[str, Tally], Field(description="By predicted class.")]


@dataclass(frozen=True)
class Alarms:
    drift: Annotated[Alarm, Field(description="Whether the patients have changed.")]
    accuracy: Annotated[Alarm, Field(description="Whether answers fall short of their threshold.")]


@dataclass(frozen=True)
class Monitoring:
    """Everything but `predictions` counts each patient once."""

    model: str
    version: str
    predictions: int
    patients: int
    answered: Annotated[dict[str, int], Field(description="By predicted class.")]
    share_answered: float | None
    unanswered: Annotated[dict[str, int], Field(description="By reason.")]
    outcomes: OutcomeCounts
    outcomes_in: Annotated[
        str | None, Field(description="If none counts here yet, the newest version that has some.")
    ]
    accuracy: list[Accuracy]
    alarms: Alarms
    warnings: list[Notice]


def monitor(store: Store, saved: SavedModel) -> Monitoring:
    p, model, facts = predictions.c, saved.model, saved.model.facts
    due = p.as_of <= now() - timedelta(seconds=facts.study.seconds_to_settle)
    with store.reading() as connection:
        own = (p.model == saved.name) & (p.version == saved.version)
        # The figures must agree with each other, though predictions arrive while they are read.
        own &= p.id <= (connection.scalar(select(func.max(p.id)).where(own)) or "")
        totals = select(func.count(), func.count(p.patient)).where(own)
        total, named = connection.execute(totals).one()
        kinds = select(p.predicted_class, p.reason, func.count()).where(_first_of_each(own))
        counts = connection.execute(kinds.group_by(p.predicted_class, p.reason)).all()
        values = _values(connection, model, select(p.features).where(_first_of_each(own)))
        results = select(p.threshold, p.predicted_class, p.reason, p.outcome, p.patient)
        results = results.where(_first_of_each(own & due & p.outcome.is_not(None)))
        counted = connection.execute(results.order_by(p.id)).all()
        expected = connection.scalar(select(func.count(subject.distinct())).where(own, due)) or 0
        others = select(p.version).where(p.model == saved.name, due, p.outcome.is_not(None))
        other = None if counted else connection.scalar(others.order_by(p.version.desc()).limit(1))
    by_kind = {reason or f"class {label}": count for label, reason, count in counts}
    answered = {label: by_kind.get(f"class {label}", 0) for label in facts.classes}
    patients, missing = sum(by_kind.values()), expected - len(counted)
    accuracy, shortfall = _accuracy(model, counted)
    warnings = (
        _unnamed(total - named),
        unreported(missing, expected),
        _fitted_on(model, [row.patient for row in counted if row.patient]),
        _elsewhere(other),
    )
    return Monitoring(
        model=saved.name,
        version=saved.version,
        predictions=total,
        patients=patients,
        answered=answered,
        share_answered=sum(answered.values()) / patients if patients else None,
        unanswered={reason: by_kind.get(reason, 0) for reason in REASONS if reason},
        outcomes=OutcomeCounts(len(counted), patients - expected, missing),
        outcomes_in=other,
        accuracy=accuracy,
        alarms=Alarms(drift_alarm(model, values), shortfall),
        warnings=[notice for notice in warnings if notice],
    )


def _first_of_each(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Select each patient's first prediction among those that meet a condition."""
    firsts = select(func.min(predictions.c.id)).where(condition).group_by(subject)
    return predictions.c.id.in_(firsts.correlate(None))


def _values(connection: Connection, model: TrainedModel, query: Select[Any]) -> Floats:
    query = query.order_by(predictions.c.id).execution_options(yield_per=_ROWS_AT_ONCE)
    blocks = [
        _as_stored(model, [orjson.loads(text) for text in block])
        for block in connection.scalars(query).partitions()
    ]
    return np.concatenate([model.reader.read([]), *blocks])


def _as_stored(model: TrainedModel, patients: list[dict[str, Any]]) -> Floats:
    """This version has checked these values once, and to do so again is six times slower."""
    columns = []
    for column in model.facts.columns:
        cells = [patient[column.name] for patient in patients]
        if column.categories:
            positions = {name: position for position, name in enumerate(column.categories)}
            cells = list(map(positions.get, cells))
        columns.append(np.array(cells, dtype=np.float64))
    return np.column_stack(columns)


def _accuracy(
    model: TrainedModel, rows: Sequence[Row[*tuple[Any, ...]]]
) -> tuple[list[Accuracy], Alarm]:
    classes = model.facts.classes
    thresholds = np.array([row.threshold for row in rows], dtype=np.float64)
    answered = np.array([row.reason is None for row in rows], dtype=bool)
    positive = np.array([row.predicted_class == classes[1] for row in rows], dtype=bool)
    right = np.array([row.predicted_class == row.outcome for row in rows], dtype=bool)
    promised, figures = thresholds.copy(), []
    levels = np.floor(thresholds * 1000 + 1e-6) / 1000
    for level in np.unique(levels).tolist():
        here = levels == level
        each = np.arange(here.sum())
        by_class = {}
        for label, name in enumerate(classes):
            by_class[name] = tally((answered & (positive == label))[here], right[here], each)
            if model.facts.rule.measures_margins:  # which promise nothing; validation did
                validated = figures_at(model.facts.validation, level).classes[name]
                promised[here & (positive == label)] = validated.low or 0.0
        figures.append(Accuracy(level, tally(answered[here], right[here], each), by_class))
    alarm = accuracy_alarm(right[answered], positive[answered], promised[answered])
    leading = tuple(classes[side == "positive"] for side in alarm.leading)
    return figures, replace(alarm, leading=leading)


def _fitted_on(model: TrainedModel, patients: list[str]) -> Notice | None:
    count = np.isin(keys_of_ids(patients), unpack_keys(model.facts.fitted_on)).sum()
    message = f"Counted patients whom this version was fitted on: {count}. They flatter accuracy."
    return Notice("fitted_patients", message) if count else None


def _elsewhere(version: str | None) -> Notice | None:
    """A version may be replaced years before its outcomes fall due, and then nobody looks at it."""
    message = f"No outcome counts for this version yet. The newest that has some is {version}."
    return Notice("outcomes_elsewhere", message) if version else None


def _unnamed(count: int) -> Notice | None:
    message = f"Predictions without a patient's id: {count}. Each counts as a patient of its own."
    return Notice("no_id", message) if count else None
