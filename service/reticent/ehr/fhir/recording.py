"""Putting a chart in the records: a prediction or a decline, and how its follow-up has ended."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import orjson

from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.events import Ending, ending_of
from reticent.ehr.fhir.examples import PATIENT as EXAMPLE_PATIENT
from reticent.ehr.fhir.features.history import History
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.identity import Identity, name_by_id
from reticent.errors import quoted
from reticent.records import Caller
from reticent.records.access.log import log_access
from reticent.records.audit.chart_outcomes import ChartOutcome, ChartSource, report_charts
from reticent.records.audit.charts import Decline, add_decline
from reticent.records.audit.entries import Subject
from reticent.records.audit.lookup import last_record
from reticent.records.db.ids import digest_of
from reticent.schemas.fhir import Json, pruned
from reticent.serving.concurrency import Abandoned
from reticent.serving.errors import KeyReusedError
from reticent.serving.predict.capacity import in_thread
from reticent.serving.predict.job import Answers, Keyed, PredictionJob, Retry
from reticent.serving.service import Service

logger = logging.getLogger("reticent")

NO_NUMBER = "The Patient has no single record number, so this is filed under the Patient's id."
_KEY_REUSED = (
    "This Idempotency-Key came before with another Bundle, version or mapping, or its records have "
    "been removed."
)
_REUSED_FOR = timedelta(days=30)  # short beside a horizon, which counts from the prediction
_INFANCY = 2


async def recorded(
    assessment: Assessment,
    context: Json,
    service: Service,
    caller: Caller,
    abandoned: Abandoned,
    key: Keyed | None = None,
) -> Assessment:
    """Ask the model and record its answer. A hook reuses the last one if nothing has changed."""
    model, identity = assessment.model, assessment.identity
    is_numbered = identity.number(model.mapping) or identity.id == EXAMPLE_PATIENT
    if model.mapping.identifier and not is_numbered:
        assessment = replace(assessment, cautions=[*assessment.cautions, NO_NUMBER])
    if assessment.objections:
        grounds = [objection.ground for objection in assessment.objections]
        await record_decline(model, name_of(assessment), grounds, service, caller)
        return assessment
    job = job_of(assessment, context, service.store.salt)
    context = job.subjects[0].context or {}
    chart = context["chart"]
    given: Answers | Retry | None = None
    if instance := context.get("hookInstance"):
        given = await in_thread(_unchanged, assessment, context, service, caller)
        if given is None:
            with suppress(KeyReusedError):  # the first call's record has been erased since
                claim = Keyed(f"{instance} {chart}", chart)
                given = await service.answer(job, caller.name, abandoned, claim)
    # With the digest, an earlier answer is never shown beside other values or another version.
    key = key._replace(body=digest_of(key.body, chart)) if key else None
    try:
        given = given or await service.answer(job, caller.name, abandoned, key)
    except KeyReusedError:
        raise KeyReusedError(_KEY_REUSED) from None
    answers = given.answers() if isinstance(given, Retry) else given
    return replace(assessment.answered(answers.predictions[0], job.values[0]), id=answers.ids[0])


def job_of(
    assessment: Assessment, context: Json, salt: str, as_of: datetime | None = None
) -> PredictionJob:
    """Make the job for a patient who is not declined.

    Its subject's context has a digest as ``chart``, which stays the same while the chart does.
    """
    saved, basis, patient = assessment.model.saved, _basis(assessment), name_of(assessment)
    unused = {f.column.name: [f.flaw, *f.passed_over] for f in assessment.findings}
    values = saved.model.inputs.read_one(assessment.features, basis)
    names = [column.name for column in saved.model.metadata.columns]
    ages = _steady_ages(assessment)
    steady = [ages.get(name, value) for name, value in zip(names, values[0].tolist(), strict=True)]
    state = [saved.name, saved.version, patient, [steady], basis]
    histories = None
    if history := assessment.history:
        histories = history.beside(values, saved.model.inputs)
        state.append([(visit.time, [r.value for r in visit.results]) for visit in history.visits])
    chart = digest_of(salt, orjson.dumps(state).decode())
    context = pruned(context | basis | {"not_used": unused, "chart": chart})
    return PredictionJob(
        saved,
        values,
        [Subject(patient, as_of, context, assessment.identity.id == EXAMPLE_PATIENT)],
        assessment.thresholds,
        details=assessment.facts.ignores_dissent,  # of which only the pairs' votes can tell
        explain=True,
        suggest=True,
        histories=histories,
    )


def name_of(assessment: Assessment) -> str:
    return assessment.identity.name(assessment.model.mapping)


async def record_ending(
    model: Mapped,
    chart: Chart,
    identity: Identity,
    source: ChartSource,
    service: Service,
    caller: Caller,
) -> None:
    """Report the chart's outcome, if it has one. It never fails, since someone awaits an answer."""
    if model.mapping.events is None or identity.id == EXAMPLE_PATIENT:
        return
    name = model.saved.name

    def report() -> None:
        if ending := ending_of(chart, identity, model.mapping, datetime.now(UTC)):
            outcome = outcome_of(identity.name(model.mapping), ending)
            if report_charts(service.store, name, [outcome], source, caller.name) == ["refused"]:
                logger.warning("A chart's outcome for %s has an impossible date.", quoted(name))

    try:
        await in_thread(report)
    except Exception as error:  # whose own words may quote the chart
        why = type(error).__name__
        logger.error("A chart's outcome for %s was not recorded (%s).", quoted(name), why)


def outcome_of(patient: str, ending: Ending) -> ChartOutcome:
    return ChartOutcome(patient, *ending)


async def record_decline(
    model: Mapped, patient: str, grounds: Collection[str], service: Service, caller: Caller
) -> None:
    if patient not in (EXAMPLE_PATIENT, name_by_id(EXAMPLE_PATIENT, model.mapping)):
        saved = model.saved
        decline = Decline(saved.name, saved.version, model.name, patient, caller.name)
        await in_thread(add_decline, service.store, decline, grounds)
        for ground in set(grounds):
            service.metrics.declines.labels(saved.name, ground).inc()


def _steady_ages(assessment: Assessment) -> Json:
    """An exact age grows daily. Only a birthday, or an infant's new month, counts as a change."""
    born = assessment.identity.patient.content.get("birthDate")
    return {
        column.name: [born, int(age) if age >= _INFANCY else int(age * 12) / 12]
        for column, origin in assessment.model.origins
        if origin.patient == "exact_age"
        and isinstance(age := assessment.features[column.name], int | float)
    }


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
    patient, model = name_of(assessment), assessment.model.saved.name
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
    return Retry({}, [last.prediction_id], [orjson.dumps(last.result).decode()])
