"""A request for predictions that has passed every check, and its answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from reticent.api.schemas.predictions import PredictResponse
from reticent.arrays import Floats
from reticent.model.advice import SIMULATED
from reticent.model.calibration import Ballot
from reticent.model.prediction import Prediction
from reticent.model.storage import SavedModel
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
    threshold: float
    details: bool = False
    explain: bool = False

    def answer(self, caller: str, ballot: Ballot | None = None) -> Answers:
        """Answer from a ballot that was cast in another process, or else cast it here."""
        model, values, threshold = self.saved.model, self.values, self.threshold
        ids = [str(n) if s.patient is None else s.patient for n, s in enumerate(self.subjects, 1)]
        ballot = ballot or model.ballot(values)
        predictions = model.answer(
            ballot, values, ids, threshold, details=self.details, explain=self.explain
        )
        entries = make_entries(self.saved, threshold, caller, self.subjects, values, predictions)
        return Answers(predictions, entries)

    def envelope(self) -> str:
        """Return /predict's reply as JSON, with no predictions in it."""
        facts = self.saved.model.facts
        response = PredictResponse(
            model=self.saved.name,
            version=self.saved.version,
            rule=facts.rule.name,
            threshold=self.threshold,
            positive_class=facts.classes[1],
            simulated=facts.study.simulated,
            guarantee=self.saved.model.guarantee(self.threshold),
            warnings=[SIMULATED] if facts.study.simulated else [],
            predictions=[],
        )
        return orjson.dumps(response).decode()


def reply(envelope: str, results: Iterable[tuple[str, str]]) -> str:
    """Each prediction is the very text that was recorded, with its id put in front."""
    texts = ",".join(f'{{"prediction_id":"{name}",{text[1:]}' for name, text in results)
    return f"{envelope.removesuffix(']}')}{texts}]}}"
