"""Features such as "has diabetes", from a chart's Conditions, medications and Procedures.

Something is absent only if its list was looked at in full. Otherwise it is unknown, and missing.
"""

from collections.abc import Sequence
from typing import Any, Literal

from reticent.ehr.fhir.features.clock import Clock
from reticent.ehr.fhir.features.entries import ENTRIES, MAY_COUNT, Entry, Rule
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.concepts import Concepts
from reticent.ehr.fhir.resources.elements import part, parts, text
from reticent.ehr.fhir.resources.identity import Identity, split_reference
from reticent.schemas.features import Column
from reticent.schemas.fhir import PassedOver
from reticent.study.fhir import FhirMapping, Origin, feature_value

KINDS = {
    "conditions": ("Condition",),
    "medications": ("MedicationRequest", "MedicationStatement"),
    "procedures": ("Procedure",),
}

_Match = Literal["surely", "perhaps", "cannot be checked"]


class Lists:
    """A chart's lists, each of which is parsed once, if it is needed."""

    def __init__(self, chart: Chart, identity: Identity) -> None:
        self.chart, self._identity = chart, identity
        self._entries: dict[str, list[Entry]] = {}
        self._medicines = _by_name(chart.of_kind("Medication"))
        self._encounters = _by_name(chart.of_kind("Encounter"))

    def entries(self, name: str) -> list[Entry]:
        if name not in self._entries:
            self._entries[name] = list(map(self.entry, self.chart.of_kind(*KINDS[name])))
        return self._entries[name]

    def entry(self, resource: Resource) -> Entry:
        reference = text(part(resource.content.get("encounter")).get("reference"))
        found = _named(self._encounters, reference)
        encounter = found.content if found and self._identity.owns(found) == "own" else {}
        return ENTRIES[resource.kind](resource, self._identity, encounter)

    def concept(self, entry: Entry) -> Any:
        content = entry.content
        named = part(content.get("medicationReference"))
        if not (reference := text(named.get("reference"))):
            return content.get("code") or content.get("medicationCodeableConcept")
        contained = {f"#{text(c.get('id'))}": c for c in parts(content.get("contained"))}
        known = _named(self._medicines, reference)
        medicine = contained.get(reference) or (known.content if known else {})
        return medicine.get("code") or {"text": named.get("display")}


class Presence:
    """One feature, with the entries that bear on it."""

    def __init__(self, lists: Lists, mapping: FhirMapping, column: Column, origin: Origin) -> None:
        name = origin.listing
        assert name is not None
        self._name, self._column, self._rule = name, column, Rule.of(mapping, origin)
        self._values = {
            key.code: feature_value(column, to) for key, to in origin.coded_values().items()
        }
        self._is_partial = not lists.chart.partial.isdisjoint(KINDS[name])
        self._lacks_the_past = not lists.chart.by_status.isdisjoint(KINDS[name])
        self._was_searched = not lists.chart.searched.isdisjoint(KINDS[name])
        self._entries = [entry for entry in lists.entries(name) if entry.whose != "other"]
        concepts = Concepts(getattr(origin, name), mapping.eligibility.ignore_text)
        self._matches = [
            (entry, match)
            for entry in self._entries
            if (match := _match(concepts, lists.concept(entry)))
        ]

    def find(self, clock: Clock) -> Finding:
        column, name = self._column, self._name
        found: list[Entry] = []
        passed: list[PassedOver] = []
        doubts: list[PassedOver] = []
        for entry, match in self._matches:
            if (known := clock.knows(entry.recorded)) == "no":
                continue
            standing = entry.standing(clock, self._rule)
            if match == "cannot be checked":
                if standing in MAY_COUNT:
                    doubts.append(PassedOver("with no code that could be checked", entry.reference))
            elif standing not in MAY_COUNT:
                passed.append(PassedOver(standing, entry.reference))
            elif known == "perhaps":
                doubts.append(PassedOver("that may have been recorded later", entry.reference))
            elif standing == "counts" and match == "surely":
                found.append(entry)
            else:
                doubts.append(PassedOver("in doubt", entry.reference))
        if found:
            first = min(found, key=lambda entry: entry.reference or "")
            day = first.when.day if first.when else None
            value, remark = self._values["present"], f"among the {name}"
            return Finding(column, value, day, first.reference, remark, passed=tuple(passed))
        if self._is_partial or (clock.is_past and self._lacks_the_past):
            doubts.append(PassedOver(f"a list of {name} that is not complete", None))
        if doubts or not (self._was_searched or any_known(self._entries, clock)):
            return Finding(column, passed=(*passed, *doubts))
        value = self._values["absent"]
        return Finding(column, value, remark=f"not among the {name}", passed=tuple(passed))


def _by_name(resources: Sequence[Resource]) -> dict[str, Resource]:
    return {name: each for each in resources for name in (each.id, each.url) if name}


def _named(resources: dict[str, Resource], reference: str) -> Resource | None:
    return resources.get(reference) or resources.get(split_reference(reference)[2])


def any_known(entries: Sequence[Entry], clock: Clock) -> bool:
    return any(clock.knows(entry.recorded) == "yes" for entry in entries)


def _match(concepts: Concepts, concept: Any) -> _Match | None:
    if concepts.cover(concept):
        return "surely" if concepts.establish(concept) else "perhaps"
    return None if concepts.can_judge(concept) else "cannot be checked"
