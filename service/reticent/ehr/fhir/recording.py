"""Putting an assessment in the records: as a prediction, or as a patient who was declined."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import orjson
from anyio.to_thread import run_sync

from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.examples import PATIENT as EXAMPLE_PATIENT
from reticent.ehr.fhir.features.history import History
from reticent.ehr.fhir.mapped import Mapped
from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.audit.charts import Decline, add_decline
from reticent.records.audit.entries import Subject
from reticent.records.audit.lookup import last_record
from reticent.records.db.ids import digest_of
from reticent.schemas.fhir import Json, pruned
from reticent.serving.errors import KeyReusedError
from reticent.serving.predict.job import Answers, Keyed, PredictionJob, Retry
from reticent.serving.service import Abandoned, Service

_REUSED_FOR = timedelta(days=30)  # short beside a horizon, which counts from the prediction


async def recorded(
    assessment: Assessment, context: Json, service: Service, caller: Caller, abandoned: Abandoned
) -> Assessment:
    """Ask the model and record its answer. A hook reuses the last one if nothing has changed."""
    model, patient = assessment.model, assessment.identity.id
    if assessment.objections:
        grounds = [objection.ground for objection in assessment.objections]
        await record_decline(model, patient, grounds, service, caller)
        return assessment
    saved, basis = model.saved, _basis(assessment)
    unused = {f.column.name: [f.flaw, *f.passed_over] for f in assessment.findings}
    values = saved.model.inputs.read_one(assessment.features, basis)
    state = [saved.name, saved.version, patient, values.tolist(), basis]
    histories = None
    if history := assessment.history:
        histories = history.beside(values, saved.model.inputs)
        state.append([(visit.time, [r.value for r in visit.results]) for visit in history.visits])
    chart = digest_of(service.store.salt, orjson.dumps(state).decode())
    context = pruned(context | basis | {"not_used": unused, "chart": chart})
    subjects = [Subject(patient, None, context, patient == EXAMPLE_PATIENT)]
    details = assessment.facts.ignores_dissent  # of which only the pairs' votes can tell
    job = PredictionJob(
        saved,
        values,
        subjects,
        assessment.thresholds,
        details,
        explain=True,
        suggest=True,
        histories=histories,
    )
    given: Answers | Retry | None = None
    if instance := context.get("hookInstance"):
        given = await run_sync(_unchanged, assessment, context, service, caller)
        if given is None:
            with suppress(KeyReusedError):  # the first call's record has been erased since
                key = Keyed(f"{instance} {chart}", chart)
                given = await service.answer(job, caller.name, abandoned, key)
    given = given or await service.answer(job, caller.name, abandoned)
    answers = given.answers() if isinstance(given, Retry) else given
    return replace(assessment.answered(answers.predictions[0], values[0]), id=answers.ids[0])


async def record_decline(
    model: Mapped, patient: str, grounds: Collection[str], service: Service, caller: Caller
) -> None:
    if patient != EXAMPLE_PATIENT:
        saved = model.saved
        decline = Decline(saved.name, saved.version, model.name, patient, caller.name)
        await run_sync(add_decline, service.store, decline, grounds)
        for ground in set(grounds):
            service.metrics.declines.labels(saved.name, ground).inc()


def _basis(assessment: Assessment) -> Json:
    patient = assessment.identity.patient.reference
    sources = {
        finding.column.name: {"reference": finding.reference or patient, "date": finding.day}
        for finding in assessment.used
    }
    return {
        "mapping": assessment.model.name,
        "resources": sources,
        "unavailable": assessment.unavailable,
        **(_of_history(assessment.history) if assessment.history else {}),
    }


def _of_history(history: History) -> Json:
    earlier = [
        {"feature": result.column.name, "reference": result.reference, "date": result.day}
        for result in history.results
    ]
    return {
        "visit": history.time.isoformat() if earlier or history.others else None,
        "earlier": earlier,
        "carried": list(history.carried),
        "history_unknown": list(history.gaps),
    }


def _unchanged(
    assessment: Assessment, context: Json, service: Service, caller: Caller
) -> Retry | None:
    patient, model = assessment.identity.id, assessment.model.saved.name
    last = last_record(service.store, patient, model)
    if last is None or last.caller != caller.name or assessment.time - last.time > _REUSED_FOR:
        return None
    then = last.context or {}
    if then.get("chart") != context["chart"] or then.get("route") != context["route"]:
        return None
    if then.get("hookInstance") != context["hookInstance"]:  # someone has looked again
        who = {name: context.get(name) for name in ("route", "userId")}
        log_access(
            service.store, caller, "read", 1, [patient], prediction_id=last.prediction_id, **who
        )
    return Retry({}, [(last.prediction_id, last.result)])
