"""A request for predictions that has passed every check, and its answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import orjson

from reticent.api.schemas.predictions import PredictResponse
from reticent.arrays import Floats
from reticent.model.advice import NO_NEXT_TESTS, SIMULATED
from reticent.model.ballot import Ballot
from reticent.model.prediction import Prediction
from reticent.model.thresholds import Thresholds
from reticent.persistence.storage import SavedModel
from reticent.records.entries import Entry, Subject, make_entries


class Answers(NamedTuple):
    predictions: list[Prediction]
    entries: list[Entry]
    """The same as the audit trail has them, with their ids."""


@dataclass(frozen=True)
class Question:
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

    def predict(self, ballot: Ballot | None = None) -> list[Prediction]:
        """Answer from a ballot that was cast in another process, or else cast it here."""
        return self.saved.model.predict(
            self.values,
            self.ids,
            self.thresholds,
            details=self.details,
            explain=self.explain,
            suggest=self.suggest,
            ballot=ballot,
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
    facts = saved.model.facts
    unheeded = suggest and not facts.rule.blends
    response = PredictResponse(
        model=saved.name,
        version=saved.version,
        rule=facts.rule.name,
        threshold=thresholds.common,
        thresholds=thresholds.by_class(facts.classes),
        positive_class=facts.classes[1],
        simulated=facts.study.simulated,
        guarantee=saved.model.guarantee(thresholds),
        warnings=[SIMULATED] * facts.study.simulated + [NO_NEXT_TESTS] * unheeded,
        predictions=[],
    )
    return orjson.dumps(response).decode()


def reply(envelope: str, results: Iterable[tuple[str, str]]) -> str:
    """Each prediction is the very text that was recorded, with its id put in front."""
    texts = ",".join(f'{{"prediction_id":"{name}",{text[1:]}' for name, text in results)
    return f"{envelope.removesuffix(']}')}{texts}]}}"
