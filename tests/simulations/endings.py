"""Simulated charts with a known risk, reported by an export and then by hooks for the ill alone.

Each hazard is constant, and 19% have the event by the horizon. Patients were assessed at a visit
one horizon and another 0.75 to 4.25 years ago.
A diagnosis brings its own Encounter, unless the patient has stopped coming.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from reticent.ehr.fhir.events import ending_of
from reticent.ehr.fhir.recording import outcome_of
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.identity import Identity
from reticent.monitoring.report import monitor
from reticent.records.audit.chart_outcomes import note_export, report_charts
from reticent.schemas.times import now
from reticent.study.fhir import FhirMapping
from tests.support import make_records, record

RISK, COMPETING_HAZARD = 0.19, 0.05
_CODE = {"coding": [{"system": "http://snomed.info/sct", "code": "26929004"}]}
_INTAKES = np.arange(0.75, 4.5, 0.5)


class Person(NamedTuple):
    """Times are in years from now."""

    id: str
    assessed: float
    visits: list[float]
    diagnosed: float
    died: float
    """This and the one above are infinite if the chart never learns of it."""
    has_event: bool


@dataclass(frozen=True)
class Site:
    predicts_death: bool
    deaths_complete: bool = False
    loss: float = 0.0
    """The hazard of no longer coming."""
    heard: float = 1.0
    """The share of those patients whose death reaches the chart."""
    regular: bool = True
    """Visits are 0.8 to 1.2 years apart, or else at random with that mean."""
    export_age: float = 2.0

    @property
    def mapping(self):
        events = {"event": "snomed|26929004", "competing": "death"}
        if self.predicts_death:
            events = {"event": "death"}
        events["deaths_complete"] = self.deaths_complete
        return FhirMapping(outcome="the event", features={}, events=events)

    def people(self, count, horizon, seed):
        random, other = np.random.default_rng(seed), 0 if self.predicts_death else COMPETING_HAZARD
        hazard = brentq(
            lambda h: h / (h + other) * -np.expm1(-(h + other) * horizon) - RISK, 1e-6, 1
        )
        for n in range(count):
            start = -horizon - _INTAKES[n % len(_INTAKES)]
            event, rival, lost = random.exponential(size=3) / np.maximum(
                [hazard, other, self.loss], 1e-9
            )
            onset, death = (np.inf, event) if self.predicts_death else (event, rival)
            gaps = random.uniform(0.8, 1.2, 30) if self.regular else random.exponential(size=30)
            visits = np.cumsum(gaps) - gaps[:3].sum()
            visits = [*visits[visits < min(death, lost)]]
            diagnosed = onset if onset < min(death, lost) else np.inf
            died = death if random.random() < self.heard or death < lost else np.inf
            times = [start + time for time in (*visits, diagnosed)]
            has_event = event < min(rival, horizon)
            yield Person(f"sim-{n}", start, times, start + diagnosed, start + died, has_event)

    def outcomes(self, people, time, *, from_export):
        mapping, today = self.mapping, now()
        for person in people:
            chart, until = _chart(person, time, today), _moment(today, time)
            ending = ending_of(chart, Identity(chart), mapping, until, from_export=from_export)
            yield outcome_of(person.id, ending)


class Shares(NamedTuple):
    true: float
    monitored: float
    with_hooks: float
    """If what hooks brought since the export were counted too."""


def monitored(store, saved, site, count, *, seed=0, every_death=False):
    """Return the share with the event by the horizon. ``every_death`` censors none of them."""
    people = list(site.people(count, saved.model.metadata.study.years_ahead, seed))
    values = make_records(count, seed)
    for start in {person.assessed for person in people}:
        own = [v | {"id": p.id} for v, p in zip(values, people, strict=True) if p.assessed == start]
        record(store, saved, own, years_ago=-start, report=False)

    def report(some, time, source):
        found = list(site.outcomes(some, time, from_export=source == "export"))
        if every_death:
            found = [each._replace(censored_on=None) for each in found]
        report_charts(store, saved.name, found, source, "test", _moment(now(), time).date())

    def observed(time):
        note_export(store, saved.name, _moment(now(), time).date(), "test")
        groups = monitor(store, saved).calibration
        return np.average([g.observed.value for g in groups], weights=[g.patients for g in groups])

    report(people, -site.export_age, "export")
    report([p for p in people if -site.export_age < min(p.diagnosed, p.died) <= 0], 0, "hook")
    return Shares(np.mean([p.has_event for p in people]), observed(-site.export_age), observed(0))


def _moment(today: datetime, years):
    return today + timedelta(days=365.25 * years)


def _chart(person, time, today):
    def day(years):
        return str(_moment(today, years).date())

    subject = {"subject": {"reference": f"Patient/{person.id}"}}
    contents = [{"resourceType": "Patient", "id": person.id}]
    if person.died <= time:
        contents[0]["deceasedDateTime"] = day(person.died)
    if person.diagnosed <= time:
        fields = {"id": "c", "code": _CODE, "recordedDate": day(person.diagnosed)}
        contents.append({"resourceType": "Condition", **fields, **subject})
    for n, visit in enumerate(person.visits):
        if visit <= time:
            fields = {"id": f"e{n}", "status": "finished", "period": {"start": day(visit)}}
            contents.append({"resourceType": "Encounter", **fields, **subject})
    return Chart([Resource(content, "") for content in contents], searched={"Condition"})
