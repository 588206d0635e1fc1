"""Each feature's results among a chart's Observations, and the one that is current."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.elements import Span, codes, effective, parts, text
from reticent.ehr.fhir.resources.identity import Identity, Whose
from reticent.ehr.fhir.resources.values import Value, read_value
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json, PassedOver
from reticent.study.codes import Code
from reticent.study.durations import seconds_in
from reticent.study.fhir import Origin

_ACCEPTED = ("final", "amended", "corrected")
_IN_ERROR = "entered-in-error"
_WITHDRAWN, _ANOTHERS = "entered in error", "of another patient"
_STALE, _SUPERSEDED = "older than", "superseded"


class _Result(NamedTuple):
    """An Observation, or one of its components."""

    element: Json
    panel: set[Code] | None
    reference: str | None
    when: Span | None
    objection: str | None
    linked: bool


class Results:
    def __init__(self, chart: Chart, identity: Identity, now: datetime) -> None:
        self._chart, self._identity, self._now = chart, identity, now
        observations = chart.of_kind("Observation")
        # A withdrawal also covers an earlier copy that was sent along with it.
        self._withdrawn = {o.id for o in observations if o.content.get("status") == _IN_ERROR}
        self._by_code: dict[Code, list[_Result]] = defaultdict(list)
        for observation in observations:
            self._add(observation)

    def find(self, column: Column, origin: Origin, max_age: str) -> Finding:
        oldest = self._now - timedelta(seconds=seconds_in(max_age))
        current: list[tuple[Span, Value, str | None]] = []
        passed: list[PassedOver] = []
        for result in self._matching(origin):
            if result.objection or result.when is None:
                why = result.objection or "without a readable date"
            elif result.when.due > self._now:
                why = "dated in the future"
            elif result.when.first < oldest:
                why = f"{_STALE} {max_age}"
            elif (value := _value(result, column, origin)) is None:
                why = "without a value"
            else:
                current.append((result.when, value, result.reference))
                continue
            passed.append(PassedOver(why, result.reference))
        finding, earlier = _newest(column, current)
        has_sign = bool(current) or any(each.why not in (_WITHDRAWN, _ANOTHERS) for each in passed)
        passed += [PassedOver(_SUPERSEDED, each) for each in earlier]
        not_done = not has_sign and self._sought(origin)
        return replace(finding, passed=tuple(passed), not_done=not_done)

    def every(self, column: Column, origin: Origin) -> list[Finding]:
        """Return each result that applies, however old, and once only. Some may have no date."""
        found: dict[object, Finding] = {}
        for result in self._matching(origin):
            when, reference = result.when, result.reference
            if result.objection or (when and when.due > self._now):
                continue
            value = _value(result, column, origin)
            if value and (value.flaw or value.value is not None):  # a missing code is neither
                found[reference, when, value] = _finding(column, when, value, reference)
        return sorted(found.values(), key=lambda each: (each.reference or "", str(each.value)))

    def _sought(self, origin: Origin) -> bool:
        """Whether the chart would hold a result if the patient had one."""
        chart = self._chart
        if chart.warned or "Observation" in chart.partial or self._identity.lacks_a_record(chart):
            return False
        if chart.searched_codes:
            mapped = (Code.parse(code).code for code in (*origin.codes, *origin.panels))
            return not chart.searched_codes.isdisjoint(mapped)
        return bool(chart.of_kind("Observation")) or "Observation" in chart.searched

    def _matching(self, origin: Origin) -> list[_Result]:
        panels = set(map(Code.parse, origin.panels))
        found = {id(r): r for code in origin.codes for r in self._by_code[Code.parse(code)]}
        return [r for r in found.values() if r.panel is None or not panels or panels & r.panel]

    def _add(self, observation: Resource) -> None:
        content = observation.content
        outer, when = codes(content.get("code")), effective(content)
        whose = self._identity.owns(observation)
        reference, objection = observation.reference, self._objection(observation, whose)
        for element in (content, *parts(content.get("component"))):
            modified = "with a modifier extension" if element.get("modifierExtension") else None
            panel = None if element is content else outer
            result = _Result(
                element, panel, reference, when, objection or modified, whose == "linked"
            )
            for code in codes(element.get("code")):
                self._by_code[code].append(result)

    def _objection(self, observation: Resource, whose: Whose) -> str | None:
        content = observation.content
        status = text(content.get("status"))
        if whose in ("other", "unclear"):
            return _ANOTHERS if whose == "other" else "not tied to this patient"
        if content.get("focus"):
            return "about someone or something else (focus)"
        if status == _IN_ERROR or (observation.id and observation.id in self._withdrawn):
            return _WITHDRAWN
        if status not in _ACCEPTED:
            return "not final"
        if content.get("implicitRules"):
            return "under rules of its own (implicitRules)"
        return "with a modifier extension" if content.get("modifierExtension") else None


def is_earlier(passed: PassedOver) -> bool:
    """Whether nothing but its age kept a result from being the current one."""
    return passed.why.startswith((_STALE, _SUPERSEDED))


def _value(result: _Result, column: Column, origin: Origin) -> Value | None:
    if (value := read_value(result.element, column, origin)) == Value():
        return None
    return Value(flaw="is in a linked record") if result.linked else value


def _finding(column: Column, when: Span | None, value: Value, reference: str | None) -> Finding:
    day = when.day if when else None
    return Finding(column, value.value, day, reference, value.remark, value.flaw, when=when)


def _newest(
    column: Column, current: Sequence[tuple[Span, Value, str | None]]
) -> tuple[Finding, list[str | None]]:
    """Return the newest result, and the references of those that are surely earlier.

    An earlier one never stands in for a flawed one: the patient may have changed since.
    """
    if not current:
        return Finding(column), []
    when, value, reference = max(current, key=lambda result: result[0].first)
    rivals = [other for span, other, _ in current if span.last >= when.first]
    flaw = next((rival.flaw for rival in rivals if rival.flaw), None)
    if not flaw and len({rival.value for rival in rivals}) > 1:
        flaw = "conflicts with another of the same date"
    finding = _finding(column, when, Value(flaw=flaw) if flaw else value, reference)
    return finding, [name for span, _, name in current if span.last < when.first]
