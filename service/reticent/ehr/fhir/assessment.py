"""From a chart to a recorded prediction, or to the reasons for declining the patient."""

from dataclasses import dataclass, replace
from datetime import datetime

from reticent.ehr.fhir.bundles import Chart
from reticent.ehr.fhir.demographics import from_patient
from reticent.ehr.fhir.eligibility import Conditions, of_patient
from reticent.ehr.fhir.examples import PATIENT as EXAMPLE_PATIENT
from reticent.ehr.fhir.findings import Finding, Objection, label_of
from reticent.ehr.fhir.identity import Identity
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.observations import Results
from reticent.records.entries import Subject
from reticent.schemas.fhir import Json, pruned
from reticent.schemas.predictions import Prediction
from reticent.schemas.thresholds import Threshold, Thresholds
from reticent.serving.job import Answers, PredictionJob
from reticent.serving.service import Abandoned, Service


@dataclass(frozen=True)
class Assessment:
    model: Mapped
    identity: Identity
    time: datetime
    thresholds: Thresholds
    findings: list[Finding]
    objections: list[Objection]
    """If there is any, the model is not asked."""
    cautions: list[str]
    prediction: Prediction | None = None
    id: str | None = None
    """The prediction's, in the audit trail."""

    @property
    def used(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.value is not None]

    @property
    def features(self) -> dict[str, float | str | None]:
        return {finding.column.name: finding.value for finding in self.findings}


def read_chart(
    model: Mapped,
    chart: Chart,
    identity: Identity,
    now: datetime,
    threshold: Threshold | None = None,
) -> Assessment:
    rules, patient = model.mapping.eligibility, identity.patient
    conditions, results = Conditions(chart, identity, rules), Results(chart, identity, now)
    objections = [*of_patient(patient, rules, now), *conditions.objections()]
    if chart.gaps:  # the part that was not sent may hold the required Condition
        objections = [o for o in objections if o.ground != "required_condition"]
        reason = "the EHR sent only part of the record"
        objections.append(Objection("incomplete_data", reason, "; ".join(sorted(chart.gaps))))
    thresholds = model.saved.model.thresholds(threshold)
    if objections:
        return Assessment(model, identity, now, thresholds, [], objections, [])
    findings = [
        from_patient(patient, column, origin, now)
        if origin.patient
        else results.find(column, origin, model.max_age(origin))
        for column, origin in model.origins
    ]
    # A result that cannot be read is often an extreme one, so a typical value would mislead.
    objections = [
        Objection("unusable_value", f"{label_of(f.column)} cannot be used", "", f.reference)
        for f in findings
        if f.flaw and model.mapping.unusable == "decline"
    ]
    cautions = list(conditions.cautions())
    if chart.warned:
        cautions.append("The EHR sent a warning with its data, which may not be the whole record.")
    return Assessment(model, identity, now, thresholds, findings, objections, cautions)


async def with_prediction(
    assessment: Assessment, context: Json, service: Service, caller: str, abandoned: Abandoned
) -> Assessment:
    """Ask the model and record its answer, unless the patient was declined."""
    if assessment.objections:
        return assessment
    saved, patient = assessment.model.saved, assessment.identity.patient
    sources = {
        finding.column.name: {
            "reference": finding.reference if finding.day else patient.reference,
            "date": finding.day,
        }
        for finding in assessment.used
    }
    unused = {f.column.name: [f.flaw, *f.passed_over] for f in assessment.findings}
    context = pruned(context | {"resources": sources, "not_used": unused})
    values = saved.model.reader.read([assessment.features])
    subjects = [
        Subject(assessment.identity.id, None, context, assessment.identity.id == EXAMPLE_PATIENT)
    ]
    job = PredictionJob(saved, values, subjects, assessment.thresholds, explain=True, suggest=True)
    given = await service.answer(job, caller, abandoned)
    assert isinstance(given, Answers)
    return replace(assessment, prediction=given.predictions[0], id=given.ids[0])
