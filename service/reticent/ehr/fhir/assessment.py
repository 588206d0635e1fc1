"""From a chart to the values for a prediction, or to the reasons for declining the patient."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from reticent.arrays import Floats
from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.history import History, HistoryReader, Scope, without_history
from reticent.ehr.fhir.features.reader import Reader
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.elements import codes, parts, wordings
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import Moment
from reticent.model.wording import facts_of
from reticent.schemas.fhir import ChartReading, EarlierResult, FeatureReading, HistoryReading
from reticent.schemas.predictions import Prediction, Wording
from reticent.schemas.thresholds import Threshold, Thresholds
from reticent.study.codes import Code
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


def read_chart(
    model: Mapped,
    chart: Chart,
    identity: Identity,
    when: datetime | Moment,
    threshold: Threshold | None = None,
) -> Assessment:
    """Read the chart with its statuses, as the present one at a time, or at ``Moment.past``."""
    reader, moment = Reader(model.sources, chart, identity), _moment(when)
    known = model, identity, moment.time, model.saved.model.thresholds(threshold)
    if objections := reader.objections(moment):
        return Assessment(*known, [], objections, [])
    findings, history = _read_features(model, reader, moment)
    cautions = list(reader.cautions(moment))
    if identity.lacks_a_record(chart):
        cautions.append(UNSEEN_RECORD)
    if history:
        cautions += _about_history(model, history)
    return Assessment(*known, findings, reader.unusable(findings), cautions, history)


def _moment(when: datetime | Moment) -> Moment:
    return when if isinstance(when, Moment) else Moment(when)


def _read_features(
    model: Mapped, reader: Reader, moment: Moment
) -> tuple[list[Finding], History | None]:
    findings = [reader.results.explained(each, moment) for each in reader.findings(moment)]
    if model.saved.model.metadata.history is None:
        return findings, None
    scope = Scope(model.history_origins, model.look_back, model.study.keeps_time_of_day)
    history = HistoryReader(reader, scope).read(findings, moment)
    return [without_history(finding, history) for finding in findings], history


def _about_history(model: Mapped, history: History) -> list[str]:
    if history.gaps:
        why = "; ".join(history.gaps[:_MOST_GAPS])
        return [f"No earlier visit was used, since {why}."]
    return [
        f"Earlier values of {feature_label(column)} count, but a chart gives only the current one."
        for column, origin in model.repeated
        if not origin.codes
    ]


def chart_reading(
    model: Mapped, chart: Chart, identity: Identity, when: datetime | Moment
) -> ChartReading:
    """Show what a mapping reads, even of a patient who is declined, without asking the model."""
    reader, moment = Reader(model.sources, chart, identity), _moment(when)
    assessment = read_chart(model, chart, identity, moment)
    findings, history = _read_features(model, reader, moment)
    features = [
        FeatureReading(f.column.name, f.value, f.day, f.reference, f.remark, f.flaw, list(f.passed))
        for f in findings
    ]
    declined = [objection.with_evidence for objection in assessment.objections]
    named = model.saved.name, model.saved.version, model.name, identity.id
    unmapped = _unmapped(model, reader.known(chart.of_kind("Observation"), moment))
    earlier = _history_reading(history) if history else None
    return ChartReading(*named, declined, assessment.cautions, features, unmapped, earlier)


def _history_reading(history: History) -> HistoryReading:
    earlier = [
        EarlierResult(r.column.name, r.value, r.day, r.reference, r.remark)
        for r in history.results
        if r.value is not None
    ]
    day = str(history.time.date())
    return HistoryReading(day, earlier, list(history.carried), list(history.gaps))


def _unmapped(model: Mapped, observations: list[Resource]) -> dict[str, int]:
    known = {Code.parse(code) for _, origin in model.origins for code in origin.codes}
    counts: Counter[str] = Counter()
    for content, _ in observations:
        components = parts(content.get("component"))
        for element in components or [content]:
            concept = element.get("code")
            if known.isdisjoint(codes(concept) | codes(content.get("code"))):
                spelt = [f"{code.system}|{code.code}" for code in sorted(codes(concept))]
                counts[" ".join([*spelt, *wordings(concept)[:1]]) or "(no code)"] += 1
    return dict(counts.most_common())
