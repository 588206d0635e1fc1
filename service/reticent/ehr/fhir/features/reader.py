"""What a mapping reads from one chart, at present or in the past. The chart is parsed once."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property, partial

from reticent.ehr.fhir.features.clock import Clock, Remembered
from reticent.ehr.fhir.features.demographics import Person
from reticent.ehr.fhir.features.eligibility import Conditions, of_patient
from reticent.ehr.fhir.features.findings import Finding, Objection
from reticent.ehr.fhir.features.observations import Results
from reticent.ehr.fhir.features.presence import Lists, Presence
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.resources.bundles import Chart, Resource, is_hidden
from reticent.ehr.fhir.resources.elements import dates_of, effective
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import Moment
from reticent.schemas.features import Column
from reticent.study.fhir import Origin
from reticent.wording.names import feature_label

_ANY_TIME = datetime.max.replace(tzinfo=UTC)


class Reader:
    def __init__(self, sources: Sources, chart: Chart, identity: Identity) -> None:
        self._sources, self.chart, self.identity = sources, chart, identity
        self._person, self._lists = Person(identity.patient), Lists(chart, identity)
        self._conditions = Conditions(self._lists, sources.mapping)
        rules = sources.mapping.eligibility
        self._of_patient = Remembered(lambda clock: list(of_patient(self._person, rules, clock)))
        self._exclusions = Remembered(lambda clock: list(self._conditions.exclusions(clock)))
        self._requirements = Remembered(lambda clock: list(self._conditions.requirements(clock)))
        self._masked = Remembered(self._only_masked)

    def objections(self, moment: Moment) -> list[Objection]:
        """Those that do not depend on the features."""
        found = self._of_patient.at(moment) + self._exclusions.at(moment)
        if gaps := self._gaps(moment):
            # The part that was not sent may hold the required Condition.
            reason = "the EHR sent only part of the record"
            return [*found, Objection("incomplete_data", reason, "; ".join(sorted(gaps)))]
        return found + self._requirements.at(moment)

    def findings(self, moment: Moment) -> list[Finding]:
        """Without the Observations that were passed over, which ``results`` can add."""
        return [find(moment) for find in self._finders]

    def unusable(self, findings: list[Finding]) -> list[Objection]:
        """A result that cannot be read is often extreme, so a typical value would mislead."""
        return [
            Objection(
                "unusable_value", f"{feature_label(f.column)} cannot be used", "", f.reference
            )
            for f in findings
            if f.flaw and self._sources.mapping.unusable == "decline"
        ]

    def cautions(self, moment: Moment) -> Iterator[str]:
        yield from self._conditions.cautions(Clock(moment))
        if self.chart.warned:
            yield "The EHR sent a warning with its data, which may not be the whole record."

    def lacking(self, moment: Moment) -> Chart:
        """Return a chart whose ``gaps`` and ``masked`` are those of that moment."""
        has_dates = self.chart.masked or self.chart.dated_gaps
        return self._masked.at(moment) if moment.is_past and has_dates else self.chart

    def known(self, resources: Iterable[Resource], moment: Moment) -> list[Resource]:
        """Leave out those that were surely recorded later."""
        return [each for each in resources if self._may_be_known(each, Clock(moment))]

    @cached_property
    def results(self) -> Results:
        return Results(self._sources, self.chart, self.identity)

    @cached_property
    def _finders(self) -> list[Callable[[Moment], Finding]]:
        return [self._finder(column, origin) for column, origin in self._sources.origins]

    def _finder(self, column: Column, origin: Origin) -> Callable[[Moment], Finding]:
        if origin.patient:
            return Remembered(partial(self._person.find, column, origin)).at
        if origin.listing:
            return Remembered(Presence(self._lists, self._sources.mapping, column, origin).find).at
        return partial(self.results.find, column.name)

    def _gaps(self, moment: Moment) -> set[str]:
        if not (chart := self.lacking(moment)).masked:
            return chart.gaps
        until = _ANY_TIME if moment.is_past else moment.time
        return chart.gaps_between(self._sources.matters_since(moment.time), until)

    def _only_masked(self, clock: Clock) -> Chart:
        """What had been withheld by then."""
        hidden = [each for each in self._hidden if self._may_be_known(each, clock)]
        gaps = self.chart.gaps
        if not any(each.kind == "Condition" for each in hidden):
            gaps = gaps - self.chart.dated_gaps
        masked = [effective(each.content) for each in hidden if each.kind == "Observation"]
        return Chart(gaps=gaps, masked=masked)

    @cached_property
    def _hidden(self) -> list[Resource]:
        return [r for r in self.chart.of_kind("Condition", "Observation") if is_hidden(r.content)]

    def _may_be_known(self, resource: Resource, clock: Clock) -> bool:
        if resource.kind == "Observation":
            when, issued, *_ = dates_of(resource.content)
            return "no" not in (clock.knows(when), clock.knows(issued))
        return clock.knows(self._lists.entry(resource).recorded) != "no"
