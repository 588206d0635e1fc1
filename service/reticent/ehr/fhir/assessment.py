"""From a chart to the values for a prediction, or to the reasons for declining the patient."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from reticent.arrays import Floats
from reticent.ehr.fhir.features.demographics import from_patient
from reticent.ehr.fhir.features.eligibility import Conditions, of_patient
from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.history import History, HistoryReader, without_history
from reticent.ehr.fhir.features.observations import Results
from reticent.ehr.fhir.features.presence import Lists
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.elements import codes, parts, wordings
from reticent.ehr.fhir.resources.identity import Identity
from reticent.model.wording import facts_of
from reticent.schemas.features import Column
from reticent.schemas.fhir import ChartReading, EarlierResult, FeatureReading, HistoryReading
from reticent.schemas.predictions import Prediction, Wording
from reticent.schemas.thresholds import Threshold, Thresholds
from reticent.study.codes import Code
from reticent.study.fhir import Origin
from reticent.wording.facts import Facts
from reticent.wording.names import feature_label

UNSEEN_RECORD = "This record replaces another, of which nothing was sent."
_MOST_GAPS = 3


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
    history: History | None = None
    """None if the model uses none."""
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


def read_features(
    model: Mapped, chart: Chart, identity: Identity, now: datetime
) -> tuple[list[Finding], History | None]:
    results, lists = Results(chart, identity, now), Lists(chart, identity, model.mapping, now)

    def find(column: Column, origin: Origin) -> Finding:
        if origin.patient:
            return from_patient(identity.patient, column, origin, now)
        if origin.listing:
            return lists.find(column, origin)
        return results.find(column, origin, model.max_age(origin))

    findings = [find(column, origin) for column, origin in model.origins]
    if model.saved.model.metadata.history is None:
        return findings, None
    history = HistoryReader(model, chart, identity, now).read(results, findings)
    return [without_history(finding, history) for finding in findings], history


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
    if gaps := chart.gaps_between(model.matters_since(now), now):
        # The part that was not sent may hold the required Condition.
        objections = [o for o in objections if o.ground != "required_condition"]
        reason = "the EHR sent only part of the record"
        objections.append(Objection("incomplete_data", reason, "; ".join(sorted(gaps))))
    thresholds = model.saved.model.thresholds(threshold)
    if objections:
        return Assessment(model, identity, now, thresholds, [], objections, [])
    findings, history = read_features(model, chart, identity, now)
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
    if history:
        cautions += _about_history(model, history)
    return Assessment(model, identity, now, thresholds, findings, objections, cautions, history)


def _about_history(model: Mapped, history: History) -> list[str]:
    if history.gaps:
        why = "; ".join(history.gaps[:_MOST_GAPS])
        return [f"No earlier visit was used, since {why}."]
    return [
        f"Earlier values of {feature_label(column)} count, but a chart gives only the current one."
        for column, origin in model.repeated
        if not origin.codes
    ]


def chart_reading(model: Mapped, chart: Chart, identity: Identity, now: datetime) -> ChartReading:
    """Show what a mapping reads, even of a patient who is declined, without asking the model."""
    assessment = read_chart(model, chart, identity, now)
    findings, history = read_features(model, chart, identity, now)
    features = [
        FeatureReading(f.column.name, f.value, f.day, f.reference, f.remark, f.flaw, list(f.passed))
        for f in findings
    ]
    declined = [objection.with_evidence for objection in assessment.objections]
    named = model.saved.name, model.saved.version, model.name, identity.id
    unmapped, earlier = _unmapped(model, chart), _history_reading(history) if history else None
    return ChartReading(*named, declined, assessment.cautions, features, unmapped, earlier)


def _history_reading(history: History) -> HistoryReading:
    earlier = [
        EarlierResult(r.column.name, r.value, r.day, r.reference, r.remark)
        for r in history.results
        if r.value is not None
    ]
    day = str(history.time.date())
    return HistoryReading(day, earlier, list(history.carried), list(history.gaps))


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
