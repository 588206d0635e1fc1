"""Each feature's results among a chart's Observations, parsed once and read at any moment."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby
from typing import NamedTuple

from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.features.timeline import (
    ANOTHERS,
    WITHDRAWN,
    Result,
    Timeline,
    day_of,
    kind_of,
    known_from,
)
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.elements import Dates, codes, dates_of, part, parts, text
from reticent.ehr.fhir.resources.identity import Identity, Whose
from reticent.ehr.fhir.resources.moments import Moment
from reticent.ehr.fhir.resources.values import Value, read_value
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json
from reticent.study.codes import Code
from reticent.study.fhir import Origin

_REVISED = ("amended", "corrected")
_ACCEPTED = ("final", *_REVISED)
_IN_ERROR = "entered-in-error"
_MODIFIED = "with a modifier extension"
_ANY_DAY = Moment.past(date.min)


@dataclass(slots=True, eq=False)
class _Observation:
    content: Json
    reference: str | None
    dates: Dates
    objection: str | None
    is_linked: bool


class _Parsed(NamedTuple):
    observation: _Observation
    finding: Finding
    value: Value
    objection: str | None


@dataclass
class _Feature:
    column: Column
    origin: Origin
    max_age: str
    panels: set[Code]
    not_done: Finding
    parsed: list[_Parsed] = field(default_factory=list)


class Results:
    def __init__(self, sources: Sources, chart: Chart, identity: Identity) -> None:
        self._chart, self._identity = chart, identity
        self._features = {
            c.name: _Feature(
                c, o, sources.max_age(o), set(map(Code.parse, o.panels)), Finding(c, not_done=True)
            )
            for c, o in sources.origins
            if o.codes
        }
        self._by_code: dict[Code, list[str]] = defaultdict(list)
        for name, feature in self._features.items():
            for code in feature.origin.codes:
                self._by_code[Code.parse(code)].append(name)
        self._resources = resources = chart.of_kind("Observation")
        # A withdrawal also covers an earlier copy that was sent along with it.
        self._withdrawn = {o.id for o in resources if o.content.get("status") == _IN_ERROR}
        self._copies = Counter(resource.id or resource.url for resource in resources)
        self._observations = [found for each in resources if (found := self._parse(each))]
        self._versions = list(_versions(self._observations))
        self._may_lack = chart.warned or "Observation" in chart.partial
        self._may_lack |= identity.lacks_a_record(chart)
        self._timelines: dict[tuple[bool, bool], dict[str, Timeline]] = {}
        self._first: dict[tuple[bool, bool], float] = {}

    @property
    def days(self) -> list[date]:
        """Those on which a mapped result that applies became known, in order."""
        parsed = (each for feature in self._features.values() for each in feature.parsed)
        dated = {p.observation for p in parsed if p.finding.when and not p.objection}
        return list(map(day_of, sorted({known_from(each.dates, _ANY_DAY) for each in dated})))

    def changes(self, before: Moment, moment: Moment) -> tuple[list[Finding], list[Finding]]:
        """Return the dated results that were removed in between, and those that were added."""
        removed, added = [], []
        for timeline in self.timelines(moment).values():
            removed += timeline.removed(before.seconds, moment.seconds)
            added += timeline.added(before.seconds, moment.seconds)
        return removed, added

    def find(self, name: str, moment: Moment) -> Finding:
        """Return a feature's current result, without those that were passed over."""
        timeline, now = self.timelines(moment)[name], moment.seconds
        if timeline.has_sign(now) or not self._sought(self._features[name].origin, moment):
            return timeline.current(now)
        return self._features[name].not_done

    def explained(self, finding: Finding, moment: Moment) -> Finding:
        """Add the results that were passed over, which takes as long as the chart is."""
        if (name := finding.column.name) not in self._features:
            return finding
        return replace(finding, passed=self.timelines(moment)[name].passed(moment.seconds))

    def timelines(self, moment: Moment) -> dict[str, Timeline]:
        if (kind := kind_of(moment)) not in self._timelines:
            self._timelines[kind] = self._arrange(moment)
        return self._timelines[kind]

    def has_any(self, moment: Moment) -> bool:
        """Whether the chart surely held some Observation by then, mapped or not."""
        if not moment.is_past:
            return bool(self._resources)
        if (kind := kind_of(moment)) not in self._first:
            dates = (dates_of(content) for content, _ in self._resources)
            times = (known_from(each, moment) for each in dates if each.when or each.issued)
            self._first[kind] = min(times, default=math.inf)
        return self._first[kind] <= moment.seconds

    def _sought(self, origin: Origin, moment: Moment) -> bool:
        """Whether the chart would hold a result if the patient had one."""
        if self._may_lack:
            return False
        if searched := self._chart.searched_codes:
            mapped = (Code.parse(code).code for code in (*origin.codes, *origin.panels))
            return not searched.isdisjoint(mapped)
        return "Observation" in self._chart.searched or self.has_any(moment)

    def _arrange(self, moment: Moment) -> dict[str, Timeline]:
        known = {each: known_from(each.dates, moment) for each in self._observations}
        until: dict[_Observation, float] = {}
        for versions in self._versions:
            replaced = math.inf
            for equals in versions:
                until.update({each: min(replaced, until.get(each, math.inf)) for each in equals})
                replaced = min(replaced, *(known[each] for each in equals))
        timelines = {}
        for name, feature in self._features.items():
            results = [
                Result(finding, value, each.dates, why, known[each], until.get(each, math.inf))
                for each, finding, value, why in feature.parsed
            ]
            timelines[name] = Timeline(feature.column, feature.max_age, results, moment)
        return timelines

    def _parse(self, resource: Resource) -> _Observation | None:
        """One that is not mapped matters only as a version of one that is."""
        content = resource.content
        matches = list(self._matches(content))
        if not matches and self._copies[resource.id or resource.url] == 1:
            return None
        whose, dates, reference = (
            self._identity.owns(resource),
            dates_of(content),
            resource.reference,
        )
        objection = self._objection(resource, whose)
        observation = _Observation(content, reference, dates, objection, whose == "linked")
        for feature, element in matches:
            feature.parsed.append(_read(observation, element, feature))
        return observation

    def _matches(self, content: Json) -> Iterator[tuple[_Feature, Json]]:
        outer = codes(content.get("code"))
        for feature in self._coded(outer):
            yield feature, content
        for component in parts(content.get("component")):
            for feature in self._coded(codes(component.get("code"))):
                if not feature.panels or feature.panels & outer:
                    yield feature, component

    def _coded(self, found: set[Code]) -> list[_Feature]:
        names = {name for code in found for name in self._by_code.get(code, ())}
        return [self._features[name] for name in names]

    def _objection(self, observation: Resource, whose: Whose) -> str | None:
        content = observation.content
        status = text(content.get("status"))
        if whose in ("other", "unclear"):
            return ANOTHERS if whose == "other" else "not tied to this patient"
        if content.get("focus"):
            return "about someone or something else (focus)"
        if status == _IN_ERROR or (observation.id and observation.id in self._withdrawn):
            return WITHDRAWN
        if status not in _ACCEPTED:
            return "not final"
        if content.get("implicitRules"):
            return "under rules of its own (implicitRules)"
        return _MODIFIED if content.get("modifierExtension") else None


def _read(observation: _Observation, element: Json, feature: _Feature) -> _Parsed:
    objection = observation.objection or (_MODIFIED if element.get("modifierExtension") else None)
    value = Value() if objection else read_value(element, feature.column, feature.origin)
    if observation.is_linked and (value.flaw or value.value is not None):
        value = Value(flaw="is in a linked record")
    when, reference = observation.dates.when, observation.reference
    day = when.day if when else None
    found = Finding(
        feature.column, value.value, day, reference, value.remark, value.flaw, when=when
    )
    return _Parsed(observation, found, value, objection)


def _versions(observations: list[_Observation]) -> Iterator[list[list[_Observation]]]:
    """Give the versions of each that has several, latest first, with any ties together.

    They share an id. A correction may also have a new id, and the identifier, code and date of
    what it corrects.
    """
    accepted = [each for each in observations if not each.objection]
    by_id: dict[str | None, list[_Observation]] = defaultdict(list)
    by_identifier: dict[object, list[_Observation]] = defaultdict(list)
    has_corrections = any(map(_is_revised, accepted))
    for each in accepted:
        by_id[each.reference].append(each)
        for identifier in parts(each.content.get("identifier")) if has_corrections else ():
            if value := text(identifier.get("value")):
                subject = frozenset(codes(each.content.get("code"))), each.dates.when
                by_identifier[text(identifier.get("system")), value, subject].append(each)
    by_id.pop(None, None)
    for groups, order in ((by_id, _version), (by_identifier, _correction)):
        for group in groups.values():
            if len(group) > 1:
                _date_corrections(group)
                ordered = sorted(group, key=order, reverse=True)
                yield [list(equals) for _, equals in groupby(ordered, order)]


def _date_corrections(versions: list[_Observation]) -> None:
    """One that does not say when it was issued came no sooner than the others."""
    issued = (each.dates.issued for each in versions if each.dates.issued)
    latest = max(issued, key=lambda span: span.last, default=None)
    for each in filter(_is_revised, versions):
        each.dates = each.dates._replace(issued=each.dates.issued or latest)


def _is_revised(observation: _Observation) -> bool:
    return text(observation.content.get("status")) in _REVISED


def _version(observation: _Observation) -> tuple[float, ...]:
    issued = observation.dates.issued
    number = text(part(observation.content.get("meta")).get("versionId"))
    return (
        _is_revised(observation),
        issued.last.timestamp() if issued else -math.inf,
        float(number) if number.isdecimal() else 0,
    )


def _correction(observation: _Observation) -> tuple[float, ...]:
    return _version(observation)[:2] if _is_revised(observation) else ()
