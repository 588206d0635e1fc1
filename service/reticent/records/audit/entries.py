"""Predictions as rows of the audit trail."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from reticent.arrays import Floats
from reticent.persistence.storage import SavedModel
from reticent.records.db.ids import new_ids
from reticent.schemas.predictions import Prediction
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.times import now


class Entry(NamedTuple):
    """A row of the predictions table, ready for the driver."""

    id: str
    time: str
    as_of: str
    caller: str
    model: str
    version: str
    threshold: float
    negative_threshold: float | None
    negative_class: str
    positive_class: str
    patient: str | None
    predicted_class: str
    reason: str | None
    features: str
    result: str
    context: str | None
    horizon: float | None
    example: bool | None


class Subject(NamedTuple):
    """Whom a prediction is about, and when they were assessed, as far as the caller said."""

    patient: str | None = None
    as_of: datetime | None = None
    context: dict[str, Any] | None = None
    """From an EHR: by which route, for which user, and from which resources."""
    example: bool = False


def make_entries(
    saved: SavedModel,
    thresholds: Thresholds,
    caller: str,
    subjects: Sequence[Subject],
    values: Floats,
    predictions: Sequence[Prediction],
) -> list[Entry]:
    metadata, time = saved.model.metadata, _stored(now())
    negative = thresholds.negative if thresholds.common is None else None
    common = (caller, saved.name, saved.version, thresholds.positive, negative, *metadata.classes)
    rows = zip(
        new_ids(len(values)),
        subjects,
        saved.model.inputs.to_records(values),
        predictions,
        strict=True,
    )
    return [
        Entry(
            prediction_id,
            time,
            _stored(subject.as_of) if subject.as_of else time,
            *common,
            None if subject.example else subject.patient or None,
            prediction.predicted_class,
            prediction.reason,
            orjson.dumps(fields).decode(),
            orjson.dumps(prediction).decode(),
            orjson.dumps(subject.context).decode() if subject.context else None,
            prediction.horizon,
            subject.example or None,
        )
        for prediction_id, subject, fields, prediction in rows
    ]


def stored_thresholds(row: Any) -> Thresholds:
    """Read back the thresholds of a row of the predictions table."""
    negative = row.threshold if row.negative_threshold is None else row.negative_threshold
    return Thresholds(negative, row.threshold)


def _stored(moment: datetime) -> str:
    return moment.isoformat(" ", "microseconds")
