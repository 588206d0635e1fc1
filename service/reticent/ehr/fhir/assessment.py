"""From a chart to the values for a prediction, or to the reasons for declining the patient."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from reticent.arrays import Floats
from reticent.ehr.fhir.features.demographics import from_patient
from reticent.ehr.fhir.features.eligibility import Conditions, of_patient
from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.observations import Results
from reticent.ehr.fhir.features.presence import Lists
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.elements import codes, parts, wordings
from reticent.ehr.fhir.resources.identity import Identity
from reticent.model.wording import facts_of
from reticent.schemas.features import Column
from reticent.schemas.fhir import ChartReading, FeatureReading
from reticent.schemas.predictions import Prediction, Wording
from reticent.schemas.thresholds import Threshold, Thresholds
from reticent.study.codes import Code
from reticent.study.fhir import Origin
from reticent.wording.facts import Facts
from reticent.wording.names import feature_label

UNSEEN_RECORD = "This record replaces another, of which nothing was sent."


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

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.model.saved.model.metadata, self.thresholds, self.model.mapping)

    def answered(self, prediction: Prediction, values: Floats) -> "Assessment":
        """With the prediction for its values (d,), in the words of this chart's mapping."""
        wording = self.model.saved.model.word(prediction, values, self.facts, prediction.details)
        return replace(self, prediction=replace(prediction, wording=wording))

    @property
    def wording(self) -> Wording | None:
        return self.prediction.wording if self.prediction else None

    @property
    def used(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.value is not None]

    @property
    def features(self) -> dict[str, float | str | None]:
        return {finding.column.name: finding.value for finding in self.findings}

    @property
    def unavailable(self) -> list[str]:
        """The features that have no value, though they may well have been measured."""
        return [f.column.name for f in self.findings if f.value is None and not f.not_done]


def read_features(model: Mapped, chart: Chart, identity: Identity, now: datetime) -> list[Finding]:
    results, lists = Results(chart, identity, now), Lists(chart, identity, model.mapping, now)

    def find(column: Column, origin: Origin) -> Finding:
        if origin.patient:
            return from_patient(identity.patient, column, origin, now)
        if origin.listing:
            return lists.find(column, origin)
        return results.find(column, origin, model.max_age(origin))

    return [find(column, origin) for column, origin in model.origins]


def read_chart(
    model: Mapped,
    chart: Chart,
    identity: Identity,
    now: datetime,
    threshold: Threshold | None = None,
) -> Assessment:
    rules = model.mapping.eligibility
    conditions = Conditions(chart, identity, rules)
    objections = [*of_patient(identity.patient, rules, now), *conditions.objections()]
    if chart.gaps:  # the part that was not sent may hold the required Condition
        objections = [o for o in objections if o.ground != "required_condition"]
        reason = "the EHR sent only part of the record"
        objections.append(Objection("incomplete_data", reason, "; ".join(sorted(chart.gaps))))
    thresholds = model.saved.model.thresholds(threshold)
    if objections:
        return Assessment(model, identity, now, thresholds, [], objections, [])
    findings = read_features(model, chart, identity, now)
    # A result that cannot be read is often an extreme one, so a typical value would mislead.
    objections = [
        Objection("unusable_value", f"{feature_label(f.column)} cannot be used", "", f.reference)
        for f in findings
        if f.flaw and model.mapping.unusable == "decline"
    ]
    cautions = list(conditions.cautions())
    if chart.warned:
        cautions.append("The EHR sent a warning with its data, which may not be the whole record.")
    if identity.lacks_a_record(chart):
        cautions.append(UNSEEN_RECORD)
    return Assessment(model, identity, now, thresholds, findings, objections, cautions)


def chart_reading(model: Mapped, chart: Chart, identity: Identity, now: datetime) -> ChartReading:
    """Show what a mapping reads, even of a patient who is declined, without asking the model."""
    assessment = read_chart(model, chart, identity, now)
    features = [
        FeatureReading(f.column.name, f.value, f.day, f.reference, f.remark, f.flaw, list(f.passed))
        for f in read_features(model, chart, identity, now)
    ]
    declined = [objection.with_evidence for objection in assessment.objections]
    named = model.saved.name, model.saved.version, model.name, identity.id
    return ChartReading(*named, declined, assessment.cautions, features, _unmapped(model, chart))


def _unmapped(model: Mapped, chart: Chart) -> dict[str, int]:
    known = {Code.parse(code) for _, origin in model.origins for code in origin.codes}
    counts: Counter[str] = Counter()
    for content, _ in chart.of_kind("Observation"):
        components = parts(content.get("component"))
        for element in components or [content]:
            concept = element.get("code")
            if known.isdisjoint(codes(concept) | codes(content.get("code"))):
                spelt = [f"{code.system}|{code.code}" for code in sorted(codes(concept))]
                counts[" ".join([*spelt, *wordings(concept)[:1]]) or "(no code)"] += 1
    return dict(counts.most_common())
