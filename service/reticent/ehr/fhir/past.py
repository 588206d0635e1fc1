"""A chart as it stood on earlier days."""

from datetime import date
from typing import NamedTuple

from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.reader import Reader
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.elements import codes, effective, parts
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import Moment, last_day
from reticent.study.codes import Code


class Reading(NamedTuple):
    objections: list[Objection]
    """If there is any, the patient is declined."""
    findings: list[Finding]
    """One for each column, in their order, even of a patient who is declined."""


class Past:
    """The chart is parsed once. Days are quickest in their order."""

    def __init__(self, sources: Sources, chart: Chart, identity: Identity) -> None:
        self._sources, self._chart = sources, chart
        self._reader = Reader(sources, chart, identity)

    @property
    def days(self) -> list[date]:
        """Those on which a mapped Observation became known, in order."""
        mapped = {Code.parse(code) for _, origin in self._sources.origins for code in origin.codes}
        found = set()
        for content, _ in self._chart.of_kind("Observation"):
            elements = [content, *parts(content.get("component"))]
            if (when := effective(content)) and any(
                mapped & codes(e.get("code")) for e in elements
            ):
                found.add(date.fromisoformat(last_day(when)))
        return sorted(found)

    def on(self, day: date) -> Reading:
        """Read the chart as of that day's end."""
        reader, moment = self._reader, Moment.past(day)
        findings = reader.findings(moment)
        return Reading(reader.objections(moment) or reader.unusable(findings), findings)
