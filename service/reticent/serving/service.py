"""Answering and recording a request for predictions, apart from HTTP."""

from functools import partial

import orjson

from reticent.arrays import Floats
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.inputs import FUTURE_VISIT
from reticent.errors import PatientError, Problem, listed
from reticent.model.predictions import Predictions
from reticent.model.trained import TrainedModel
from reticent.persistence.storage import SavedModel
from reticent.records import Caller
from reticent.records.audit.entries import Batch, Claim, Earlier, Entry, Subject
from reticent.records.db.ids import digest_of
from reticent.records.db.store import Store
from reticent.schemas.history import MOST_VISITS
from reticent.schemas.requests import FieldProblem, Patient, PredictRequest
from reticent.serving.background.health import RecordsHealth
from reticent.serving.background.monitoring import MonitoringCache, Shadows
from reticent.serving.background.refusals import RefusalLog
from reticent.serving.background.sharing import SharedWork
from reticent.serving.concurrency import Abandoned
from reticent.serving.errors import (
    ApiError,
    KeyReusedError,
    field_problem,
    invalid_field,
    invalid_request,
)
from reticent.serving.metrics import Metrics
from reticent.serving.predict.batching import AuditWriter, MicroBatcher
from reticent.serving.predict.capacity import Capacity
from reticent.serving.predict.job import Answers, Keyed, PredictionJob, Retry, check_visits, reply
from reticent.serving.predict.refits import RefitProcess
from reticent.serving.predict.repeats import record_new, recorded_before
from reticent.serving.registry.models import ModelRegistry
from reticent.serving.settings import Settings
from reticent.serving.uploads.readers import Readers

_FEW_PATIENTS, _LARGE_BATCH = 8, 1000
_MANY_VISITS = 10_000
_PATIENCE_SECONDS = 8


class Service:
    """One worker's models, records and helpers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = ModelRegistry(settings.models)
        self.store = Store(settings.records, patience=_PATIENCE_SECONDS)
        self.health, self.refusals = RecordsHealth(self.store), RefusalLog(self.store)
        self.shared = SharedWork(self.store)
        self.shadows = Shadows(settings.records, self.registry, self.shared)
        self.capacity = Capacity(settings.max_requests, 3 * settings.max_body_bytes)
        self.metrics = Metrics()
        self.monitoring = MonitoringCache(self.store, settings.records, self.registry, self.shared)
        self.readers = Readers(settings)
        self._audit_writer = AuditWriter(self.store)
        self._batcher = MicroBatcher(self._audit_writer)
        self._refits = RefitProcess()

    def close(self) -> None:
        helpers = self._refits, self.readers, self.monitoring.process, self.shadows.process
        for part in (*helpers, self.shared, self.health, self._audit_writer, self.store):
            part.close()

    def find(self, caller: Caller, name: str | None, version: str | None) -> SavedModel:
        """A caller who is limited to one model need not name it."""
        if name is None and caller.models:
            if len(caller.models) > 1:
                raise invalid_field("model", f"name one of {listed(sorted(caller.models))}")
            (name,) = caller.models
        if not caller.may_use(name or ""):
            allowed = listed(sorted(caller.models or ()))
            raise ApiError(403, "forbidden", f"This credential is limited to the models {allowed}.")
        if caller.models and name not in self.registry.loaded.marks:  # and no word of the others
            raise ApiError(404, "unknown_model", "No such model.")
        return self.registry.find(name, version)

    def accept(self, request: PredictRequest, caller: Caller) -> PredictionJob:
        saved = self.find(caller, request.model, request.version).at(request.horizon)
        model, patients = saved.model, request.patients
        self._check_size(request, model)
        try:
            values = model.inputs.read([patient.features for patient in patients])
            histories = self._histories(saved, patients, values)
        except PatientError as error:
            raise invalid_request(list(map(_located, error.problems))) from None
        subjects = [
            Subject(patient.id, patient.as_of, None, patient.example) for patient in patients
        ]
        extras = request.details, request.explain, request.suggest, request.words
        thresholds = model.thresholds(request.threshold)
        return PredictionJob(saved, values, subjects, thresholds, *extras, histories)

    async def answer(
        self, job: PredictionJob, caller: str, abandoned: Abandoned, key: Keyed | None = None
    ) -> Answers | Retry:
        """Return the predictions once they are in the audit trail, and never before."""
        claim = key and Claim(
            digest_of(caller, key.key), key.body, orjson.dumps(job.envelope()).decode()
        )
        predictions, entries = await self._entries(job, caller, abandoned)
        earlier = await self._write(job, Batch(entries, claim))
        if claim is None or earlier is None:
            return Answers(predictions, [e.id for e in entries], [e.result for e in entries])
        if earlier.claim.body != claim.body:
            raise KeyReusedError("This Idempotency-Key came with another body before.")
        if earlier.results is None:
            raise KeyReusedError("This Idempotency-Key's records have been removed or withdrawn.")
        self.metrics.count_predictions(earlier.added)
        ids, texts = map(list, zip(*earlier.results, strict=True))
        return Retry(orjson.loads(earlier.claim.envelope), ids, texts)

    async def answer_once(
        self, job: PredictionJob, caller: Caller, abandoned: Abandoned, *, record: bool = True
    ) -> Answers:
        """As ``answer``, but a repeat keeps its record. Without ``record``, all must be repeats."""
        predictions, entries = await self._entries(job, caller.name, abandoned)
        if record:
            ids = await record_new(self.store, entries, caller, partial(self._write, job))
        else:
            ids = await recorded_before(self.store, entries, caller)
        reused = [made for made, entry in zip(ids, entries, strict=True) if made != entry.id]
        return Answers(predictions, ids, [entry.result for entry in entries], reused)

    async def reply(self, job: PredictionJob, given: Answers | Retry) -> bytes:
        """Return the JSON of /predict."""
        if isinstance(given, Retry):
            return await self.capacity.finish(reply, *given)
        envelope = job.envelope() | {"reused": given.reused}
        parts = envelope, given.ids, given.texts
        if len(given.ids) > _LARGE_BATCH:
            return await self.capacity.finish(reply, *parts)
        return reply(*parts)

    async def predict(self, job: PredictionJob, abandoned: Abandoned) -> Predictions:
        """Unrecorded, so not to be shown unless the same prediction is in the records."""
        model, raw = job.saved.model, None
        if model.predictor.refits:
            raw = await self._refits.predict_raw(model, job.values, abandoned)
        few = len(job.values) <= _FEW_PATIENTS and job.earlier_visits <= MOST_VISITS
        small = few and not (job.explain or job.suggest)
        if small and not (raw or job.details or job.words):
            return await self._batcher.predict(job)
        return await self.capacity.work(lambda: job.predict(raw), small=small)

    async def _entries(
        self, job: PredictionJob, caller: str, abandoned: Abandoned
    ) -> tuple[Predictions, list[Entry]]:
        predictions = await self.predict(job, abandoned)
        if len(predictions) > _FEW_PATIENTS or job.earlier_visits > MOST_VISITS:
            return predictions, await self.capacity.finish(job.entries, predictions, caller)
        return predictions, job.entries(predictions, caller)

    async def _write(self, job: PredictionJob, batch: Batch) -> Earlier | None:
        writer = self._audit_writer
        large = len(batch.entries) > _LARGE_BATCH or job.earlier_visits > _MANY_VISITS
        earlier = await (writer.write_large if large else writer.write)(batch)
        if earlier is None:
            self.metrics.count_predictions(batch.entries)
        return earlier

    def _histories(
        self, saved: SavedModel, patients: list[Patient], values: Floats
    ) -> Histories | None:
        given = [patient.history for patient in patients]
        if given.count(None) == len(given):
            return None
        check_visits(sum(map(len, filter(None, given))), saved, self.settings.max_history)
        visits = [None if h is None else [(v.as_of, v.features) for v in h] for h in given]
        as_of = [patient.as_of for patient in patients]
        return saved.model.inputs.read_histories(values, as_of, visits)

    def _check_size(self, request: PredictRequest, model: TrainedModel) -> None:
        limits = {"A request": self.settings.max_patients}
        if request.details:
            size = len(model.metadata.rule.pairs) * len(model.metadata.classes)
            most = 2 * self.settings.max_details // size
            limits["With details from this model, a request"] = most
        if request.explain:
            limits["With explanations, a request"] = self.settings.max_explained
        if request.suggest:
            limits["With next tests, a request"] = self.settings.max_explained
        if model.predictor.refits:
            limits["A request to a transductive model"] = self.settings.max_transductive_patients
        kind, most = min(limits.items(), key=lambda limit: limit[1])
        if len(request.patients) > most:
            raise ApiError(413, "too_many_patients", f"{kind} may hold {most:,} patients at most.")


def _located(problem: Problem) -> FieldProblem:
    visit: list[str | int] = [] if problem.visit is None else ["history", problem.visit]
    field = [problem.field] if problem.message == FUTURE_VISIT else ["features", problem.field]
    return field_problem(["patients", problem.patient, *visit, *field], problem.message)
