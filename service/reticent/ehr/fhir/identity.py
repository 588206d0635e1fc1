"""Which patient a chart is about, and whether a resource is theirs."""

import re
from typing import Any, Literal

from reticent.ehr.fhir.bundles import LONGEST_ID, Chart, Resource
from reticent.ehr.fhir.elements import part, parts, text

Whose = Literal["own", "other", "unclear"]

_UUID = "urn:uuid:"
_DEMOGRAPHICS = ("birthDate", "gender", "deceasedBoolean", "deceasedDateTime", "active", "link")


class NoPatientError(Exception):
    """With a message that quotes nothing from the chart."""


def split_reference(reference: str) -> tuple[str, str, str]:
    """Return the server, type and id of a relative or absolute reference."""
    path = reference.partition("/_history/")[0].rstrip("/")
    server, kind, name = ["", "", *path.rsplit("/", 2)][-3:]
    return _server(server), kind, name


def _server(url: str) -> str:
    return re.sub(r"^https?://", "", url.lower()).rstrip("/")


def _name(patient: Resource) -> str:
    return patient.id or split_reference(patient.url)[2].removeprefix(_UUID)


def _identifier(value: Any) -> tuple[str, str]:
    return text(part(value).get("system")), text(part(value).get("value"))


class Identity:
    def __init__(self, chart: Chart, wanted: str | None = None, server: str = "") -> None:
        """Find the Patient with the id that is ``wanted``, or else the only one."""
        found = [p for p in chart.of_kind("Patient") if wanted in (None, _name(p))]
        if not found:
            raise NoPatientError("expected a Patient" + (" with the context's id" * bool(wanted)))
        self.patient, self.id = found[0], _name(found[0])
        content = self.patient.content
        for other in found[1:]:
            differs = any(other.content.get(key) != content.get(key) for key in _DEMOGRAPHICS)
            if differs or _name(other) != self.id:
                raise NoPatientError("expected one Patient, but there are several")
        if not 0 < len(self.id) <= LONGEST_ID or not self.id.isprintable():
            raise NoPatientError(f"expected a Patient with an id of 1 to {LONGEST_ID} characters")
        self._urls = {_UUID + self.id, *(patient.url for patient in found if patient.url)}
        self._homes = {split_reference(url)[0] for url in self._urls} - {""}
        self._sender = _server(server)
        self._identifiers = {
            i for i in map(_identifier, parts(content.get("identifier"))) if all(i)
        }
        links = (part(link.get("other")).get("reference") for link in parts(content.get("link")))
        self._linked = {split_reference(text(link))[2] for link in links}

    def owns(self, resource: Resource) -> Whose:
        subject = part(resource.content.get("subject"))
        reference = text(subject.get("reference"))
        if not reference:
            known = _identifier(subject.get("identifier")) in self._identifiers
            return "own" if known else "unclear"
        if reference in self._urls:
            return "own"
        server, kind, name = split_reference(reference)
        if (kind, name) == ("Patient", self.id):
            return "own" if self._is_home(server, split_reference(resource.url)[0]) else "unclear"
        by_uuid = reference.startswith(_UUID) and self.patient.url.startswith(_UUID)
        is_named = kind == "Patient" or by_uuid
        return "other" if is_named and name not in self._linked else "unclear"

    def _is_home(self, server: str, own: str) -> bool:
        """Another server may give the same id to someone else. ``own`` is the resource's."""
        if self._homes:
            return (server or own) in ("", self._sender, *self._homes)
        # Behind a proxy, an EHR has one name in fhirServer and another in its search results.
        return not self._sender or server in ("", self._sender, own)
