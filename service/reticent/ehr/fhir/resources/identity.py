"""Which patient a chart is about, and whether a resource is theirs."""

import re
from typing import Any, Literal

from reticent.ehr.fhir.resources.bundles import LONGEST_ID, Chart, Resource
from reticent.ehr.fhir.resources.elements import part, parts, text
from reticent.schemas.fhir import Json
from reticent.study.fhir import FhirMapping

Whose = Literal["own", "other", "linked", "unclear"]
"""``linked`` is a record that may be the same person's, and was not merged into this one."""

_MOST_MERGES = 5
_UUID = "urn:uuid:"
_BY_ID = "Patient/"
_DEMOGRAPHICS = ("birthDate", "gender", "deceasedBoolean", "deceasedDateTime", "active", "link")


class NoPatientError(Exception):
    """With a message that quotes nothing from the chart."""


def split_reference(reference: str) -> tuple[str, str, str]:
    """Return the server, type and id of a relative or absolute reference."""
    path = reference.partition("/_history/")[0].rstrip("/")
    server, kind, name = ["", "", *path.rsplit("/", 2)][-3:]
    return _server(server), kind, name


def name_by_id(patient_id: str, mapping: FhirMapping) -> str:
    """Among record numbers an id is marked as one, since it may be someone else's number."""
    return _BY_ID + patient_id if mapping.identifier else patient_id


def _server(url: str) -> str:
    return re.sub(r"^https?://", "", url.lower()).rstrip("/")


def _name(patient: Resource) -> str:
    return patient.id or split_reference(patient.url)[2].removeprefix(_UUID)


def _targets(patient: Resource, kind: str | None) -> list[Json]:
    """Return the References in its links of one type, or of any."""
    links = parts(patient.content.get("link"))
    return [part(link.get("other")) for link in links if kind in (None, link.get("type"))]


def _links(patient: Resource, names: dict[str, str], kind: str | None = None) -> set[str]:
    """Return the ids of the records that it links to, on whatever server."""
    references = (text(target.get("reference")) for target in _targets(patient, kind))
    return {names.get(reference) or split_reference(reference)[2] for reference in references}


def _identifier(value: Any) -> tuple[str, str]:
    return text(part(value).get("system")), text(part(value).get("value"))


def _key(target: Json) -> str | tuple[str, str]:
    return text(target.get("reference")) or _identifier(target.get("identifier"))


class Identity:
    def __init__(self, chart: Chart, wanted: str | None = None, server: str = "") -> None:
        """Find the Patient with the id that is ``wanted``, or else the only one."""
        patients = chart.of_kind("Patient")
        self._names = names = {patient.url: _name(patient) for patient in patients if patient.url}
        present = set(map(_name, patients))
        superseded = {name for patient in patients for name in _links(patient, names, "replaces")}
        superseded |= {_name(p) for p in patients if _links(p, names, "replaced-by") & present}
        found = [
            p for p in patients if _name(p) == wanted or not (wanted or _name(p) in superseded)
        ]
        if not found:
            raise NoPatientError(
                "expected a Patient with the context's id" if wanted else "expected a Patient"
            )
        self.patient, self.id = found[0], _name(found[0])
        content = self.patient.content
        for other in found[1:]:
            differs = any(other.content.get(key) != content.get(key) for key in _DEMOGRAPHICS)
            if differs or _name(other) != self.id:
                raise NoPatientError("expected one Patient, but there are several")
        if not 0 < len(self.id) <= LONGEST_ID or not self.id.isprintable():
            raise NoPatientError(f"expected a Patient with an id of 1 to {LONGEST_ID} characters")
        self._numbers = [n for patient in found for n in parts(patient.content.get("identifier"))]
        self._urls = {_UUID + self.id, *(patient.url for patient in found if patient.url)}
        self._homes = {split_reference(url)[0] for url in self._urls} - {""}
        self._sender = _server(server)
        self._identifiers = {
            i for i in map(_identifier, parts(content.get("identifier"))) if all(i)
        }
        self._linked = _links(self.patient, names)
        self.replaced: set[str] = set()
        """The ids of the records that were merged into this one, whose data is the patient's."""
        self._replaced_elsewhere: set[str | tuple[str, str]] = set()
        """The references or identifiers of those that have no id on this server."""
        for _ in range(_MOST_MERGES):  # which may have replaced others in their turn
            for patient in patients:
                self._follow_merges(patient)
        self._urls |= {p.url for p in patients if p.url and _name(p) in self.replaced}

    def name(self, mapping: FhirMapping) -> str:
        """What the records and a cohort call the patient: the record number, or else the id."""
        return self.number(mapping) or name_by_id(self.id, mapping)

    def number(self, mapping: FhirMapping) -> str | None:
        """The record number, if the mapping names a system and the Patient has just one in it."""
        given = [
            number
            for number in self._numbers
            if _identifier(number)[0] == mapping.identifier and number.get("use") != "old"
        ]
        current = [number for number in given if not part(number.get("period")).get("end")]
        values = {_identifier(number)[1] for number in current or given} - {""}
        if len(values) != 1:
            return None
        value = values.pop()
        is_usable = len(value) <= LONGEST_ID and value.isprintable()
        return value if is_usable and not value.startswith(_BY_ID) else None

    def lacks_a_record(self, chart: Chart) -> bool:
        """Whether a record was merged into this one that was neither sent nor looked in."""
        if not (self.replaced or self._replaced_elsewhere):
            return False
        subjects = [part(resource.content.get("subject")) for resource in chart.resources]
        seen = chart.also_searched | {self._id_here(subject, self.patient) for subject in subjects}
        return bool(self.replaced - seen or self._replaced_elsewhere - set(map(_key, subjects)))

    def owns(self, resource: Resource) -> Whose:
        subject = part(resource.content.get("subject"))
        reference = text(subject.get("reference"))
        if (key := _key(subject)) in self._replaced_elsewhere and all(key):
            return "own"
        if not reference:
            known = _identifier(subject.get("identifier")) in self._identifiers
            return "own" if known else "unclear"
        if reference in self._urls:
            return "own"
        server, kind, name = split_reference(reference)
        if kind == "Patient" and (name == self.id or name in self.replaced):
            return "own" if self._is_home(server, split_reference(resource.url)[0]) else "unclear"
        by_uuid = reference.startswith(_UUID) and self.patient.url.startswith(_UUID)
        if kind != "Patient" and not by_uuid:
            return "unclear"
        return "linked" if name in self._linked else "other"

    def _follow_merges(self, patient: Resource) -> None:
        """Either of two records may hold the link."""
        if self._is_merged(_name(patient)):
            for target in _targets(patient, "replaces"):
                if not (name := self._id_here(target, patient)):
                    self._replaced_elsewhere.add(_key(target))
                elif name != self.id:
                    self.replaced.add(name)
        elif _name(patient) and any(
            self._is_merged(self._id_here(target, patient))
            for target in _targets(patient, "replaced-by")
        ):
            self.replaced.add(_name(patient))

    def _is_merged(self, name: str) -> bool:
        return name == self.id or name in self.replaced

    def _id_here(self, target: Json, source: Resource) -> str:
        """Return the id of the Patient on this server that a Reference in ``source`` names."""
        server, kind, name = split_reference(reference := text(target.get("reference")))
        if not self._is_home(server, split_reference(source.url)[0]):
            return ""
        return self._names.get(reference) or (name if kind == "Patient" else "")

    def _is_home(self, server: str, base: str) -> bool:
        """Another server may give the same id to someone else. ``base`` is the resource's."""
        if self._homes:
            return (server or base) in ("", self._sender, *self._homes)
        # Behind a proxy, an EHR has one name in fhirServer and another in its search results.
        return not self._sender or server in ("", self._sender, base)
