"""Showing what a mapping reads from a chart, feature by feature, without asking the model."""

from collections import Counter
from datetime import datetime

from reticent.ehr.fhir.assessment import read_chart, read_features
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.elements import codes, parts, wordings
from reticent.ehr.fhir.resources.identity import Identity
from reticent.schemas.fhir import ChartReading, FeatureReading, PassedOver
from reticent.study.codes import Code


def chart_reading(model: Mapped, chart: Chart, identity: Identity, now: datetime) -> ChartReading:
    """The features are read even if the patient is declined."""
    assessment = read_chart(model, chart, identity, now)
    features = [
        FeatureReading(
            f.column.name,
            f.value,
            f.day,
            f.reference,
            f.remark,
            f.flaw,
            [PassedOver(*p) for p in f.passed],
        )
        for f in read_features(model, chart, identity, now)
    ]
    declined = [
        f"{o.reason} ({o.evidence})" if o.evidence else o.reason for o in assessment.objections
    ]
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
