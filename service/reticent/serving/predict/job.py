"""A request for predictions that has passed every check, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from reticent.arrays import Floats
from reticent.cohort.inputs.histories import Histories
from reticent.model.predictions import Predictions
from reticent.model.predictor import RawPredictions
from reticent.persistence.storage import SavedModel
from reticent.records.audit.entries import Entry, Subject, make_entries
from reticent.schemas.predictions import Prediction
from reticent.schemas.requests import PredictResponse
from reticent.schemas.thresholds import Thresholds
from reticent.serving.errors import ApiError

_PREDICTION = TypeAdapter(Prediction)


class Answers(NamedTuple):
    predictions: Predictions
    ids: list[str]
    """Theirs in the audit trail."""
    texts: list[str]
    """Each as JSON, which is written once for the records and the reply."""
    reused: Sequence[str] = ()
    """Those of the ids that an earlier request recorded."""


class Keyed(NamedTuple):
    """An idempotency key, and a digest of the request that it came on."""

    key: str
    body: str


class Retry(NamedTuple):
    """What a request with the same idempotency key got the first time."""

    envelope: dict[str, Any]
    ids: list[str]
    texts: list[str]

    def answers(self) -> Answers:
        made = [_PREDICTION.validate_python(orjson.loads(text)) for text in self.texts]
        return Answers(Predictions.of(made), self.ids, self.texts)


@dataclass(frozen=True)
class PredictionJob:
    saved: SavedModel
    values: Floats
    subjects: list[Subject]
    thresholds: Thresholds
    details: bool = False
    explain: bool = False
    suggest: bool = False
    words: bool = False
    histories: Histories | None = None

    @property
    def ids(self) -> list[str]:
        return [str(n) if s.patient is None else s.patient for n, s in enumerate(self.subjects, 1)]

    @property
    def earlier_visits(self) -> int:
        return 0 if self.histories is None else int(self.histories.counts.sum())

    def predict(self, raw: RawPredictions | None = None) -> Predictions:
        """Answer from ``raw`` predictions that another process made, or else make them here."""
        return self.saved.model.predict(
            self.values,
            self.ids,
            self.thresholds,
            histories=self.histories,
            details=self.details,
            explain=self.explain,
            suggest=self.suggest,
            words=self.words,
            raw=raw,
        )

    def entries(self, predictions: Predictions, caller: str) -> list[Entry]:
        return make_entries(
            self.saved,
            self.thresholds,
            caller,
            self.subjects,
            self.values,
            predictions,
            self.histories,
        )

    def envelope(self) -> dict[str, Any]:
        """Return /predict's reply without its predictions."""
        return _envelope(self.saved, self.thresholds, self.suggest)


def check_visits(count: int, saved: SavedModel, most_values: int) -> None:
    """Every earlier visit is recorded with each prediction that it belongs to, so each counts."""
    if count > (most := most_values // len(saved.model.metadata.columns)):
        message = f"The histories in a request to this model may hold {most:,} visits in all."
        raise ApiError(413, "too_many_visits", message)


@lru_cache(maxsize=8)  # few, since each keeps its model in memory
def _envelope(saved: SavedModel, thresholds: Thresholds, suggest: bool) -> dict[str, Any]:
    metadata = saved.model.metadata
    response = PredictResponse(
        model=saved.name,
        version=saved.version,
        rule=metadata.rule.name,
        threshold=thresholds.common,
        thresholds=thresholds.by_class(metadata.classes),
        horizon=metadata.study.years_ahead,
        positive_class=metadata.outcome.positive_class,
        simulated=metadata.study.simulated,
        guarantee=saved.model.guarantee(thresholds),
        warnings=[notice.message for notice in saved.model.notices(suggest=suggest)],
        predictions=[],
    )
    return vars(response)


def reply(envelope: dict[str, Any], ids: Sequence[str], texts: Sequence[str]) -> bytes:
    """Return the JSON of a reply, from each prediction's id and its JSON as that is recorded."""
    named = (f'{{"prediction_id":"{i}",{text[1:]}' for i, text in zip(ids, texts, strict=True))
    return orjson.dumps(envelope | {"predictions": list(map(orjson.Fragment, named))})
