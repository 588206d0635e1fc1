"""A chart as it stood on earlier days."""

from datetime import date
from typing import NamedTuple

from reticent.ehr.fhir.features.demographics import from_patient
from reticent.ehr.fhir.features.eligibility import Conditions, of_patient
from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.observations import Results
from reticent.ehr.fhir.features.presence import Lists
from reticent.ehr.fhir.mapped import Sources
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
    def __init__(self, sources: Sources, chart: Chart, identity: Identity) -> None:
        self._sources, self._chart, self._identity = sources, chart, identity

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
        sources, chart, identity = self._sources, self._chart, self._identity
        now, rules = Moment.past(day).time, sources.mapping.eligibility
        results, lists = Results(chart, identity, now), Lists(chart, identity, sources.mapping, now)
        findings = []
        for column, origin in sources.origins:
            if origin.patient:
                findings.append(from_patient(identity.patient, column, origin, now))
            elif origin.listing:
                findings.append(lists.find(column, origin))
            else:
                findings.append(results.find(column, origin, sources.max_age(origin)))
        conditions = Conditions(chart, identity, rules)
        objections = [*of_patient(identity.patient, rules, now), *conditions.objections()]
        return Reading(objections, findings)
