"""How one version of a model is doing in service. See docs/guides/monitoring.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import orjson
from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from reticent.arrays import Bools, Floats, take
from reticent.cohort.keys import keys_of_ids, unpack_keys
from reticent.messages import notice
from reticent.metrics.answers import count_answers, zones
from reticent.model.decision import REASONS
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.monitoring.alarms import accuracy_alarm, drift_alarm
from reticent.monitoring.window import unreported
from reticent.persistence.storage import SavedModel
from reticent.records.entries import stored_thresholds
from reticent.records.store import Store
from reticent.records.tables import predictions, subject
from reticent.schemas.monitoring import Accuracy, Alarm, Alarms, Monitoring, OutcomeCounts
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.times import now
from reticent.schemas.validation import Zones

_ROWS_AT_ONCE = 1000


def monitor(store: Store, saved: SavedModel) -> Monitoring:
    p, model, metadata = predictions.c, saved.model, saved.model.metadata
    due = p.as_of <= now() - timedelta(seconds=metadata.study.seconds_to_settle)
    with store.reading() as connection:
        own = (p.model == saved.name) & (p.version == saved.version)
        # The figures must agree with each other, though predictions arrive while they are read.
        own &= p.id <= (connection.scalar(select(func.max(p.id)).where(own)) or "")
        totals = select(func.count(), func.count(p.patient)).where(own)
        total, named = connection.execute(totals).one()
        kinds = select(p.predicted_class, p.reason, func.count()).where(_first_of_each(own))
        counts = connection.execute(kinds.group_by(p.predicted_class, p.reason)).all()
        values = _values(connection, model, select(p.features).where(_first_of_each(own)))
        results = select(
            p.threshold, p.negative_threshold, p.predicted_class, p.reason, p.outcome, p.patient
        )
        results = results.where(_first_of_each(own & due & p.outcome.is_not(None)))
        counted = connection.execute(results.order_by(p.id)).all()
        expected = connection.scalar(select(func.count(subject.distinct())).where(own, due)) or 0
        others = select(p.version).where(p.model == saved.name, due, p.outcome.is_not(None))
        other = None if counted else connection.scalar(others.order_by(p.version.desc()).limit(1))
    by_kind = {reason or f"class {label}": count for label, reason, count in counts}
    answered = {label: by_kind.get(f"class {label}", 0) for label in metadata.classes}
    patients, missing = sum(by_kind.values()), expected - len(counted)
    judged = _Judged.of(counted, metadata.classes)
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
        accuracy=_accuracy(metadata, judged),
        alarms=Alarms(drift_alarm(model, values), _shortfall(metadata, judged)),
        warnings=[notice for notice in warnings if notice],
        zones=_zones(metadata, judged),
        promised=_promised(metadata),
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
    for column in model.metadata.columns:
        cells = [patient[column.name] for patient in patients]
        if column.categories:
            positions = {name: position for position, name in enumerate(column.categories)}
            cells = list(map(positions.get, cells))
        columns.append(np.array(cells, dtype=np.float64))
    return np.column_stack(columns)


@dataclass(frozen=True)
class _Judged:
    """The n counted patients, in order of arrival."""

    thresholds: Floats
    """(n, 2)"""
    answered: Bools
    positive: Bools
    labels: Bools

    @classmethod
    def of(cls, rows: Sequence[Row[*tuple[Any, ...]]], classes: tuple[str, str]) -> Self:
        return cls(
            np.array(list(map(stored_thresholds, rows)), dtype=np.float64).reshape(len(rows), 2),
            np.array([row.reason is None for row in rows], dtype=bool),
            np.array([row.predicted_class == classes[1] for row in rows], dtype=bool),
            np.array([row.outcome == classes[1] for row in rows], dtype=bool),
        )

    @property
    def right(self) -> Bools:
        return np.asarray(self.answered & (self.positive == self.labels))

    def at(self, thresholds: Thresholds) -> Bools:
        return np.asarray((self.thresholds == thresholds).all(axis=1))

    def groups(self, own: Thresholds) -> Iterator[tuple[Thresholds, Bools]]:
        """By thresholds, of which a caller's count to three decimals."""
        levels = np.floor(self.thresholds * 1000 + 1e-6) / 1000
        if own.common is None:
            levels[self.at(own)] = own
        for level in np.unique(levels, axis=0).tolist():
            yield Thresholds(*level), (levels == level).all(axis=1)


def _accuracy(metadata: Metadata, judged: _Judged) -> list[Accuracy]:
    figures = []
    for level, here in judged.groups(metadata.thresholds):
        own, each = take(judged, here), np.arange(here.sum())
        by_class = {
            name: count_answers(own.answered & (own.positive == label), own.right, each)
            for label, name in enumerate(metadata.classes)
        }
        overall = count_answers(own.answered, own.right, each)
        figures.append(Accuracy(level.common, overall, by_class, level.by_class(metadata.classes)))
    return figures


def _zones(metadata: Metadata, judged: _Judged) -> Zones | None:
    own = take(judged, judged.at(metadata.thresholds))
    count = len(own.labels)
    return zones(own.answered, own.positive, own.labels, np.arange(count)) if count else None


def _promised(metadata: Metadata) -> dict[str, float] | None:
    """What a model with two cut-offs is held to: its targets, or else what validation assured."""
    if metadata.zones is None or not (
        any(metadata.study.targets) or metadata.thresholds.against_the_odds
    ):
        return None
    return {
        "sensitivity": metadata.study.sensitivity or metadata.zones.sensitivity.low or 0.0,
        "specificity": metadata.study.specificity or metadata.zones.specificity.low or 0.0,
    }


def _shortfall(metadata: Metadata, judged: _Judged) -> Alarm:
    """Each patient is one trial of one promise, so all the bets make one supermartingale.

    An answer promises the accuracy of its class's threshold. At a model's own two cut-offs, the
    promise is about the patient's true class instead, and holds whatever share have the event.
    """
    kept, side, counts = judged.right, judged.positive.copy(), judged.answered.copy()
    promised = np.where(side, judged.thresholds[:, 1], judged.thresholds[:, 0])
    names = dict(zip(("negative", "positive"), metadata.classes, strict=True))
    if metadata.rule.measures_margins:  # which promise nothing; validation did
        for level, here in judged.groups(metadata.thresholds):
            for label in (0, 1):
                promised[here & (side == label)] = metadata.answers_at(level, label).low or 0.0
    if targets := _promised(metadata):
        own = judged.at(metadata.thresholds)
        kept[own] |= ~judged.answered[own]
        promised[own] = np.where(judged.labels[own], targets["sensitivity"], targets["specificity"])
        # A wrong answer of either class counts on the same side under both kinds of promise.
        side[own], counts[own] = ~judged.labels[own], True
        names = {"negative": "sensitivity", "positive": "specificity"}
    alarm = accuracy_alarm(kept[counts], side[counts], promised[counts])
    return replace(alarm, leading=tuple(names[name] for name in alarm.leading))


def _fitted_on(model: TrainedModel, patients: list[str]) -> Notice | None:
    count = np.isin(keys_of_ids(patients), unpack_keys(model.metadata.fitted_on)).sum()
    return notice.fitted_patients(int(count)) if count else None


def _elsewhere(version: str | None) -> Notice | None:
    """A version may be replaced years before its outcomes fall due, and then nobody looks at it."""
    return notice.outcomes_elsewhere(version) if version else None


def _unnamed(count: int) -> Notice | None:
    return notice.predictions_without_id(count) if count else None
