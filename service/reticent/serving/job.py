"""A request for predictions that has passed every check, and its answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import orjson

from reticent.arrays import Floats
from reticent.messages.validation import NO_NEXT_TESTS, SIMULATED
from reticent.model.predictor import RawPredictions
from reticent.persistence.storage import SavedModel
from reticent.records.entries import Entry, Subject, make_entries
from reticent.schemas.predictions import Prediction
from reticent.schemas.requests import PredictResponse
from reticent.schemas.thresholds import Thresholds


class Answers(NamedTuple):
    predictions: list[Prediction]
    entries: list[Entry]
    """The same as the audit trail has them, with their ids."""


@dataclass(frozen=True)
class PredictionJob:
    saved: SavedModel
    values: Floats
    subjects: list[Subject]
    thresholds: Thresholds
    details: bool = False
    explain: bool = False
    suggest: bool = False

    @property
    def ids(self) -> list[str]:
        return [str(n) if s.patient is None else s.patient for n, s in enumerate(self.subjects, 1)]

    def predict(self, raw: RawPredictions | None = None) -> list[Prediction]:
        """Answer from a ballot that was cast in another process, or else cast it here."""
        return self.saved.model.predict(
            self.values,
            self.ids,
            self.thresholds,
            details=self.details,
            explain=self.explain,
            suggest=self.suggest,
            raw=raw,
        )

    def answers(self, predictions: list[Prediction], caller: str) -> Answers:
        entries = make_entries(
            self.saved, self.thresholds, caller, self.subjects, self.values, predictions
        )
        return Answers(predictions, entries)

    def envelope(self) -> str:
        """Return /predict's reply as JSON, with no predictions in it."""
        return _envelope(self.saved, self.thresholds, self.suggest)


@lru_cache(maxsize=8)  # few, since each keeps its model in memory
def _envelope(saved: SavedModel, thresholds: Thresholds, suggest: bool) -> str:
    metadata = saved.model.metadata
    unheeded = suggest and not metadata.rule.blends
    response = PredictResponse(
        model=saved.name,
        version=saved.version,
        rule=metadata.rule.name,
        threshold=thresholds.common,
        thresholds=thresholds.by_class(metadata.classes),
        positive_class=metadata.classes[1],
        simulated=metadata.study.simulated,
        guarantee=saved.model.guarantee(thresholds),
        warnings=[SIMULATED] * metadata.study.simulated + [NO_NEXT_TESTS] * unheeded,
        predictions=[],
    )
    return orjson.dumps(response).decode()


def reply(envelope: str, results: Iterable[tuple[str, str]]) -> str:
    """Each prediction is the very text that was recorded, with its id put in front."""
    texts = ",".join(f'{{"prediction_id":"{name}",{text[1:]}' for name, text in results)
    return f"{envelope.removesuffix(']}')}{texts}]}}"
