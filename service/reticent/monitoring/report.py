"""How one version of a model is doing in service. See docs/guides/monitoring.md."""

from typing import Any

import numpy as np
import orjson
from sqlalchemy import ColumnElement, Connection, Select, func, select

from reticent.arrays import Floats
from reticent.cohort.keys import keys_of_ids, unpack_keys
from reticent.messages import notice
from reticent.model.decision import REASONS
from reticent.model.trained import TrainedModel
from reticent.monitoring.accuracy import accuracy, judge, own_zones, promised_rates, shortfall
from reticent.monitoring.alarms import drift_alarm
from reticent.monitoring.window import is_due, unreported
from reticent.persistence.storage import SavedModel
from reticent.records.store import Store
from reticent.records.tables import predictions, subject
from reticent.schemas.monitoring import Alarms, Monitoring, OutcomeCounts
from reticent.schemas.notices import Notice

_ROWS_AT_ONCE = 1000


def monitor(store: Store, saved: SavedModel) -> Monitoring:
    p, model, metadata = predictions.c, saved.model, saved.model.metadata
    due = is_due(metadata.study)
    with store.reading() as connection:
        own = (p.model == saved.name) & (p.version == saved.version)
        # The figures must agree with each other, though predictions arrive while they are read.
        own &= p.id <= (connection.scalar(select(func.max(p.id)).where(own)) or "")
        totals = select(func.count(), func.count(p.patient)).where(own)
        total, named = connection.execute(totals).one()
        kinds = select(p.predicted_class, p.reason, func.count()).where(_first_of_each(own))
        counts = connection.execute(kinds.group_by(p.predicted_class, p.reason)).all()
        values = _values(connection, model, select(p.features).where(_first_of_each(own)))
        answers = (p.threshold, p.negative_threshold, p.horizon, p.predicted_class, p.reason)
        judged_rows = _first_of_each(own & due & p.outcome.is_not(None))
        results = select(*answers, p.id, p.patient, p.as_of, p.outcome, p.outcome_date)
        counted = connection.execute(results.where(judged_rows).order_by(p.id)).all()
        their_values = values[:0]
        if any(row.outcome_date for row in counted):  # only then can there be censoring to model
            their_values = _values_of(connection, model, [row.id for row in counted])
        expected = connection.scalar(select(func.count(subject.distinct())).where(own, due)) or 0
        others = select(p.version).where(p.model == saved.name, due, p.outcome.is_not(None))
        other = None if counted else connection.scalar(others.order_by(p.version.desc()).limit(1))
    by_kind = {reason or f"class {label}": count for label, reason, count in counts}
    answered = {label: by_kind.get(f"class {label}", 0) for label in metadata.classes}
    patients, missing = sum(by_kind.values()), expected - len(counted)
    judged, of_follow_up = judge(model, counted, their_values)
    warnings = (
        _unnamed(total - named),
        unreported(missing, expected),
        _fitted_on(model, [row.patient for row in counted if row.patient]),
        _elsewhere(other),
        *of_follow_up,
    )
    return Monitoring(
        model=saved.name,
        version=saved.version,
        predictions=total,
        patients=patients,
        answered=answered,
        share_answered=sum(answered.values()) / patients if patients else None,
        unanswered={reason: by_kind.get(reason, 0) for reason in REASONS if reason},
        outcomes=OutcomeCounts(
            len(counted), patients - expected, missing, int(judged.censored.sum())
        ),
        outcomes_in=other,
        accuracy=list(accuracy(model, judged)),
        alarms=Alarms(drift_alarm(model, values), shortfall(model, judged)),
        warnings=[notice for notice in warnings if notice],
        zones=own_zones(metadata, judged),
        promised=promised_rates(metadata),
        horizon=metadata.study.years_ahead,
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


def _values_of(connection: Connection, model: TrainedModel, ids: list[str]) -> Floats:
    """A record that was erased a moment ago has none."""
    p, values = predictions.c, np.full((len(ids), len(model.metadata.columns)), np.nan)
    places = {name: place for place, name in enumerate(ids)}
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        query = select(p.id, p.features).where(p.id.in_(ids[start : start + _ROWS_AT_ONCE]))
        rows = connection.execute(query).all()
        found = _as_stored(model, [orjson.loads(row.features) for row in rows])
        values[[places[row.id] for row in rows]] = found
    return values


def _as_stored(model: TrainedModel, patients: list[dict[str, Any]]) -> Floats:
    """This version has checked these values once, and to do so again is six times slower."""
    columns = []
    for column in model.metadata.columns:
        cells = [patient[column.name] for patient in patients]
        if column.categories:
            positions = {name: position for position, name in enumerate(column.categories)}
            cells = list(map(positions.get, cells))
        columns.append(np.array(cells, dtype=np.float64))
    return np.column_stack(columns)


def _fitted_on(model: TrainedModel, patients: list[str]) -> Notice | None:
    count = np.isin(keys_of_ids(patients), unpack_keys(model.metadata.fitted_on)).sum()
    return notice.fitted_patients(int(count)) if count else None


def _elsewhere(version: str | None) -> Notice | None:
    """A version may be replaced years before its outcomes fall due, and then nobody looks at it."""
    return notice.outcomes_elsewhere(version) if version else None


def _unnamed(count: int) -> Notice | None:
    return notice.predictions_without_id(count) if count else None
