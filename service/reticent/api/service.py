"""Answering and recording a request for predictions, apart from HTTP."""

from collections.abc import Awaitable, Callable

from reticent.api.access.gate import Gate
from reticent.api.capacity import Capacity, work
from reticent.api.errors import ApiError, field_problem, invalid_request
from reticent.api.gathering import Gathering
from reticent.api.journal import Journal
from reticent.api.metrics import Metrics
from reticent.api.question import Answers, Question, reply
from reticent.api.refits import RefitProcess
from reticent.api.schemas.predictions import PredictRequest
from reticent.api.settings import Settings
from reticent.api.shelf import Shelf
from reticent.api.watch import Watch
from reticent.errors import PatientError
from reticent.model.trained import TrainedModel
from reticent.records.batches import Batch, Claim
from reticent.records.entries import Subject
from reticent.records.stamps import digest_of
from reticent.records.store import Store

Abandoned = Callable[[], Awaitable[bool]]
"""Says whether the caller has gone."""

_FEW_PATIENTS = 8


class Service:
    """One worker's models, records and helpers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.shelf = Shelf(settings.models)
        self.store = Store(settings.records)
        self.gate = Gate(settings, self.store)
        self.capacity = Capacity(settings.max_requests, 3 * settings.max_body_bytes)
        self.metrics = Metrics()
        self.watch = Watch(self.store, settings.records, self.shelf)
        self._journal = Journal(self.store)
        self._gathering = Gathering(self._journal)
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
        extras = request.details, request.explain, request.suggest
        return Question(saved, values, subjects, model.thresholds(request.threshold), *extras)

    async def answer(self, question: Question, caller: str, abandoned: Abandoned) -> Answers:
        """Return the predictions once they are in the audit trail, and never before."""
        answers = await self._unrecorded(question, caller, abandoned)
        await self._journal.write(Batch(answers.entries))
        self.metrics.count_predictions(answers.entries)
        return answers

    async def reply(
        self, question: Question, caller: str, abandoned: Abandoned, key: tuple[str, str] | None
    ) -> str:
        """As ``answer``, in JSON. A ``key`` seen before, with its body's digest, is a retry."""
        envelope = question.envelope()
        claim = Claim(digest_of(caller, key[0]), key[1], envelope) if key else None
        entries = (await self._unrecorded(question, caller, abandoned)).entries
        earlier = await self._journal.write(Batch(entries, claim))
        if claim is None or earlier is None:
            self.metrics.count_predictions(entries)
            return reply(envelope, ((entry.id, entry.result) for entry in entries))
        if earlier.claim.body != claim.body:
            raise ApiError(409, "key_reused", "This Idempotency-Key came with another body before.")
        if earlier.results is None:
            raise ApiError(409, "key_reused", "This Idempotency-Key's records have been removed.")
        return reply(earlier.claim.envelope, earlier.results)

    async def _unrecorded(self, question: Question, caller: str, abandoned: Abandoned) -> Answers:
        model, ballot = question.saved.model, None
        if model.predictor.transduction:
            ballot = await self._refits.ballot(model, question.values, abandoned)
        small = len(question.values) <= _FEW_PATIENTS and not (question.explain or question.suggest)
        if small and not (ballot or question.details):
            return question.answers(await self._gathering.predict(question), caller)
        return await work(lambda: question.answers(question.predict(ballot), caller), small=small)

    def _check_size(self, request: PredictRequest, model: TrainedModel) -> None:
        limits = {"A request": self.settings.max_patients}
        if request.details:
            most = self.settings.max_details // len(model.facts.rule.pairs)
            limits["With details from this model, a request"] = most
        if request.explain:
            limits["With explanations, a request"] = self.settings.max_explained
        if request.suggest:
            limits["With next tests, a request"] = self.settings.max_explained
        if model.predictor.transduction:
            limits["A request to a transductive model"] = self.settings.max_transductive_patients
        kind, most = min(limits.items(), key=lambda limit: limit[1])
        if len(request.patients) > most:
            raise ApiError(413, "too_many_patients", f"{kind} may hold {most:,} patients at most.")
