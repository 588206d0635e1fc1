"""A chart as it stood on earlier days."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.history import History, HistoryReader, Scope
from reticent.ehr.fhir.features.reader import Reader
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import Moment


class Reading(NamedTuple):
    objections: list[Objection]
    """If there is any, the patient is declined."""
    findings: list[Finding]
    """One for each column, in their order, even of a patient who is declined."""


class Past:
    """The chart is parsed once. Days are quickest in their order."""

    def __init__(self, sources: Sources, chart: Chart, identity: Identity) -> None:
        self._reader = Reader(sources, chart, identity)
        scope = Scope([(column, o) for column, o in sources.origins if o.codes])
        self._history = HistoryReader(self._reader, scope)

    @property
    def days(self) -> list[date]:
        """Those on which a mapped Observation became known, in order."""
        return self._reader.results.days

    def on(self, day: date) -> Reading:
        """Read the chart as of that day's end."""
        reader, moment = self._reader, Moment.past(day)
        findings = reader.findings(moment)
        return Reading(reader.objections(moment) or reader.unusable(findings), findings)

    def changes(self, before: date, day: date) -> tuple[list[Finding], list[Finding]]:
        """Return the dated results that went between the ends of two days, and those that came."""
        return self._reader.results.changes(Moment.past(before), Moment.past(day))

    def history(self, day: date, findings: Sequence[Finding]) -> History:
        """Return it without its visits, for a model that would follow every mapped result."""
        return self._history.outline(findings, Moment.past(day))
