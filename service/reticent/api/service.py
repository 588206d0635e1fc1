"""Answering and recording a request for predictions, apart from HTTP."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import orjson
from fastapi.concurrency import run_in_threadpool

from reticent.api.errors import ApiError, field_problem, invalid_request
from reticent.api.journal import Journal
from reticent.api.metrics import Metrics
from reticent.api.refits import RefitProcess
from reticent.api.schemas.predictions import PredictRequest, PredictResponse
from reticent.api.settings import Settings
from reticent.api.shelf import Shelf
from reticent.api.watch import Watch
from reticent.arrays import Floats
from reticent.errors import PatientError
from reticent.model.advice import SIMULATED
from reticent.model.calibration import Ballot
from reticent.model.storage import SavedModel
from reticent.model.trained import TrainedModel
from reticent.records.entries import Entry, Subject, make_entries
from reticent.records.store import Store

Result = TypeVar("Result")


async def work(job: Callable[[], Result], *, small: bool) -> Result:
    """A small job is done in about the time that a hand-over to a thread would take."""
    return job() if small else await run_in_threadpool(job)


@dataclass(frozen=True)
class Question:
    """A request that has passed every check."""

    saved: SavedModel
    values: Floats
    subjects: list[Subject]
    threshold: float
    details: bool

    def answer(self, caller: str, ballot: Ballot | None = None) -> list[Entry]:
        """Answer from a ballot that was cast in another process, or else cast it here."""
        model, values = self.saved.model, self.values
        ids = [str(n) if s.patient is None else s.patient for n, s in enumerate(self.subjects, 1)]
        predictions = model.answer(
            ballot or model.ballot(values), values, ids, self.threshold, details=self.details
        )
        return make_entries(self.saved, self.threshold, caller, self.subjects, values, predictions)

    def reply(self, entries: list[Entry]) -> bytes:
        """Each prediction is the very text that was recorded, with its id put in front."""
        model, facts = self.saved.model, self.saved.model.facts
        texts = ",".join(f'{{"prediction_id":"{e.id}",{e.result[1:]}' for e in entries)
        response = PredictResponse(
            model=self.saved.name,
            version=self.saved.version,
            rule=facts.rule.name,
            threshold=self.threshold,
            positive_class=facts.classes[1],
            simulated=facts.study.simulated,
            guarantee=model.guarantee(self.threshold),
            warnings=[SIMULATED] if facts.study.simulated else [],
            predictions=[],
        )
        return orjson.dumps(vars(response) | {"predictions": orjson.Fragment(f"[{texts}]")})


class Service:
    """One worker's models, records and helpers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.shelf = Shelf(settings.models)
        self.store = Store(settings.records)
        self.metrics = Metrics()
        self.watch = Watch(self.store)
        self._journal = Journal(self.store)
        self._refits = RefitProcess()

    def close(self) -> None:
        for part in (self._refits, self._journal, self.store):
            part.close()

    def accept(self, request: PredictRequest) -> Question:
        saved = self.shelf.find(request.model, request.version)
        model, patients = saved.model, request.patients
        self._check_size(request, model)
        try:
            values = model.reader.read([patient.features for patient in patients])
        except PatientError as error:
            problems = [
                field_problem(
                    ["patients", problem.patient, "features", problem.field], problem.message
                )
                for problem in error.problems
            ]
            raise invalid_request(problems) from None
        subjects = [Subject(patient.id, patient.as_of) for patient in patients]
        threshold = model.threshold_or_default(request.threshold)
        return Question(saved, values, subjects, threshold, request.details)

    async def answer(
        self,
        question: Question,
        caller: str,
        abandoned: Callable[[], Awaitable[bool]],
        *,
        small: bool,
    ) -> list[Entry]:
        """Return the predictions once they are in the audit trail, and never before."""
        model, ballot = question.saved.model, None
        if model.fit.transduction:
            ballot = await self._refits.ballot(model, question.values, abandoned)
        entries = await work(lambda: question.answer(caller, ballot), small=small)
        await self._journal.write(entries)
        self.metrics.count_predictions(entries)
        return entries

    def _check_size(self, request: PredictRequest, model: TrainedModel) -> None:
        limits = {"A request": self.settings.max_patients}
        if request.details:
            most = self.settings.max_details // len(model.facts.rule.pairs)
            limits["With details from this model, a request"] = most
        if model.fit.transduction:
            limits["A request to a transductive model"] = self.settings.max_transductive_patients
        kind, most = min(limits.items(), key=lambda limit: limit[1])
        if len(request.patients) > most:
            raise ApiError(413, "too_many_patients", f"{kind} may hold {most:,} patients at most.")
