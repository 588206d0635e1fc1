"""Features such as "has diabetes", from a chart's Conditions, medications and Procedures.

Something is absent only if its list was looked at in full. Otherwise it is unknown, and missing.
"""

from datetime import datetime, timedelta
from typing import Any, Literal

from reticent.ehr.fhir.features.eligibility import is_established, is_ongoing, is_void
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.concepts import Concepts
from reticent.ehr.fhir.resources.elements import (
    Span,
    is_modified,
    part,
    parts,
    read_date,
    statuses,
    text,
)
from reticent.ehr.fhir.resources.identity import Identity, split_reference
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json, PassedOver
from reticent.study.durations import seconds_in
from reticent.study.fhir import FhirMapping, Origin, feature_value

KINDS = {
    "conditions": ("Condition",),
    "medications": ("MedicationRequest", "MedicationStatement"),
    "procedures": ("Procedure",),
}

_Standing = Literal["counts", "in doubt", "no longer current", "void or not carried out", "too old"]
_NEVER = {
    "entered-in-error",
    "cancelled",
    "draft",
    "not-taken",
    "intended",
    "not-done",
    "preparation",
}
_ENDED = {"inactive", "remission", "resolved"}
_DATES = ("performedDateTime", "onsetDateTime", "effectiveDateTime", "authoredOn", "recordedDate")


class Lists:
    def __init__(
        self, chart: Chart, identity: Identity, mapping: FhirMapping, now: datetime
    ) -> None:
        self._chart, self._identity, self._now = chart, identity, now
        self._ignored = mapping.eligibility.ignore_text
        self._medicines = {
            name: m for m in chart.of_kind("Medication") for name in (m.id, m.url) if name
        }

    def find(self, column: Column, origin: Origin) -> Finding:
        name = origin.listing
        assert name is not None
        kinds, concepts = KINDS[name], Concepts(getattr(origin, name), self._ignored)
        entries = [e for e in self._chart.of_kind(*kinds) if self._identity.owns(e) != "other"]
        found: list[Resource] = []
        passed: list[PassedOver] = []
        doubts: list[PassedOver] = []
        for entry in entries:
            concept, standing = self._concept(entry), self._standing(entry, origin)
            if not concepts.cover(concept):
                if standing in ("counts", "in doubt") and not concepts.can_judge(concept):
                    doubts.append(PassedOver("with no code that could be checked", entry.reference))
            elif standing == "counts" and concepts.establish(concept):
                found.append(entry)
            elif standing in ("counts", "in doubt"):
                doubts.append(PassedOver("in doubt", entry.reference))
            else:
                passed.append(PassedOver(standing, entry.reference))
        values = {key.code: to for key, to in origin.coded_values().items()}
        if found:
            first = min(found, key=lambda entry: entry.reference or "")
            day = span.day if (span := _when(first)) else None
            value, remark = feature_value(column, values["present"]), f"among the {name}"
            return Finding(column, value, day, first.reference, remark, passed=tuple(passed))
        if self._chart.partial.intersection(kinds):
            doubts.append(PassedOver(f"a list of {name} that is not complete", None))
        if doubts or not (entries or self._chart.searched.intersection(kinds)):
            return Finding(column, passed=(*passed, *doubts))
        value = feature_value(column, values["absent"])
        return Finding(column, value, remark=f"not among the {name}", passed=tuple(passed))

    def _concept(self, entry: Resource) -> Any:
        content = entry.content
        named = part(content.get("medicationReference"))
        if not (reference := text(named.get("reference"))):
            return content.get("code") or content.get("medicationCodeableConcept")
        contained = {f"#{text(c.get('id'))}": c for c in parts(content.get("contained"))}
        known = self._medicines.get(reference) or self._medicines.get(split_reference(reference)[2])
        medicine = contained.get(reference) or (known.content if known else {})
        return medicine.get("code") or {"text": named.get("display")}

    def _standing(self, entry: Resource, origin: Origin) -> _Standing:
        judge = self._of_condition if entry.kind == "Condition" else self._of_act
        standing = judge(entry, origin)
        is_sure = self._identity.owns(entry) == "own" and not is_modified(entry.content)
        return "in doubt" if standing == "counts" and not is_sure else standing

    def _of_condition(self, condition: Resource, origin: Origin) -> _Standing:
        if is_void(condition):
            return "void or not carried out"
        if not is_established(condition):
            return "in doubt"
        if origin.ever or is_ongoing(condition):
            return "counts"
        content = condition.content
        if content.get("clinicalStatus"):
            ended = bool(statuses(content["clinicalStatus"]) & _ENDED)
        else:
            end = read_date(content.get("abatementDateTime"))
            ended = end is None or end.due <= self._now
        return "no longer current" if ended else "in doubt"

    def _of_act(self, entry: Resource, origin: Origin) -> _Standing:
        content, status = entry.content, text(entry.content.get("status"))
        if status in _NEVER or content.get("doNotPerform") or content.get("intent") == "proposal":
            return "void or not carried out"
        if entry.kind != "Procedure":
            return self._of_medication(content, origin)
        if status != "completed":
            return "in doubt"
        if origin.max_age is None:
            return "counts"
        oldest, span = self._now - timedelta(seconds=seconds_in(origin.max_age)), _when(entry)
        if span is None or span.due > self._now or span.first < oldest <= span.last:
            return "in doubt"
        return "counts" if span.first >= oldest else "too old"

    def _of_medication(self, content: Json, origin: Origin) -> _Standing:
        status = text(content.get("status"))
        if status in ("completed", "stopped"):
            return "counts" if origin.ever else "no longer current"
        end = read_date(part(content.get("effectivePeriod")).get("end"))
        has_lapsed = end is not None and end.last < self._now and not origin.ever
        return "counts" if status == "active" and not has_lapsed else "in doubt"


def _when(entry: Resource) -> Span | None:
    period = part(entry.content.get("performedPeriod"))
    given = (period.get("end"), period.get("start"), *map(entry.content.get, _DATES))
    return next(filter(None, map(read_date, given)), None)
