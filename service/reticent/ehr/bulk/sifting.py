"""From lines to what is kept of their resources, with the keys by which those are grouped."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

import orjson

from reticent.ehr.bulk.files import Lines, damaged
from reticent.ehr.fhir.features.presence import KINDS
from reticent.ehr.fhir.resources.bundles import is_hidden, unpack
from reticent.ehr.fhir.resources.elements import codes, part, parts, read_date, text
from reticent.ehr.fhir.resources.identity import split_reference
from reticent.schemas.fhir import Json
from reticent.study.codes import Code
from reticent.study.fhir import FhirMapping

UUID = "urn:uuid:"

_CONTACTS = ("Encounter", "Observation", "Procedure", "MedicationRequest")
_DATED = {
    *("effectiveDateTime", "effectiveInstant", "issued", "recordedDate", "authoredOn"),
    *("onsetDateTime", "performedDateTime", "dateAsserted", "deceasedDateTime"),
    *("period", "actualPeriod", "effectivePeriod", "performedPeriod"),
}
_OF_A_CONTACT = _DATED | {
    *("resourceType", "status", "subject", "class", "focus", "effectiveTiming"),
    *("modifierExtension", "implicitRules"),
}
_REMEMBERED = 4096  # of the codes, patients and times that an export repeats line after line
_NO_RESOURCE = "expected a FHIR resource, with a resourceType as FHIR spells it"
_KNOWN = {
    kind.lower(): kind
    for kind in chain(("Patient", "Medication", "OperationOutcome"), _CONTACTS, *KINDS.values())
}
_STAGES = {"final": "final", "amended": "revised", "corrected": "revised"}
_NOT_YET = ("planned", "cancelled", "entered-in-error")


class Row(NamedTuple):
    """What DuckDB sees of a resource."""

    kind: str
    id: str
    owner: str = ""
    """The patient's id, or ``identifier_key`` of the identifier by which it names them."""
    medication: str = ""
    updated: float | None = None
    digest: bytes = b""
    """The same for two resources of which one is enough."""
    size: int = 0
    stage: str = ""
    """Of a mapped Observation: ``final`` or ``revised``."""


@dataclass
class Sifted:
    rows: list[Row] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)
    """One for each row."""
    identifiers: list[tuple[str, str]] = field(default_factory=list)
    """Each of a Patient's, and that Patient's id."""
    merges: list[tuple[str, str]] = field(default_factory=list)
    """A Patient's id, and the reference to a record that replaces it or that it replaces."""
    kinds: Counter[str] = field(default_factory=Counter)
    servers: Counter[str] = field(default_factory=Counter)
    """Those that the subjects name. A relative reference counts for ""."""
    gaps: set[str] = field(default_factory=set)
    warned: bool = False
    latest: str = ""


class Sieve:
    def __init__(self, mapping: FhirMapping | None, now: datetime) -> None:
        """Without a mapping, all is kept that any mapping could read."""
        self._now, self._codes = now, None
        lists = set(KINDS)
        if mapping:
            origins = mapping.features.values()
            self._codes = frozenset(Code.parse(c) for o in origins for c in (*o.codes, *o.panels))
            lists = {"conditions", *(origin.listing for origin in origins if origin.listing)}
        self.kinds = {"Patient", "Encounter", "Observation"}
        """Those that must be whole. Others may still show a contact."""
        self.kinds.update(kind for name in lists for kind in KINDS[name])
        if "medications" in lists:
            self.kinds.add("Medication")

    def __call__(self, lines: Lines) -> Sifted:
        sifted = Sifted()
        for number, line, content in lines.objects():
            if not _is_type(kind := text(content.get("resourceType"))):
                raise damaged(lines.path, number, _NO_RESOURCE)
            sifted.kinds[kind] += 1
            if kind == "OperationOutcome":
                told = unpack({"resourceType": "Bundle", "entry": {"resource": content}})
                sifted.gaps |= told.gaps
                sifted.warned |= told.warned
            elif kind == "Bundle":
                _note_deletions(content, sifted)
            elif kind in self.kinds or kind in _CONTACTS:
                self._note_dates(content, sifted)
                try:
                    self._keep(kind, line, content, sifted)
                except orjson.JSONEncodeError:
                    raise damaged(lines.path, number, "it is nested too deeply") from None
        return sifted

    def _keep(self, kind: str, line: bytes, content: Json, sifted: Sifted) -> None:
        name, essence, stage = text(content.get("id")), line, ""
        if not self._is_read(kind, content):
            contact = {key: value for key, value in content.items() if key in _OF_A_CONTACT}
            line = orjson.dumps(contact | {"id": name})
            # One result of a draw shows the contact. A withdrawal is of one resource, by its id,
            # and a Condition names its Encounter by that.
            is_named = kind == "Encounter" or content.get("status") == "entered-in-error"
            essence = line if is_named else orjson.dumps(contact)
        elif kind == "Observation":
            stage = _STAGES.get(text(content.get("status")), "")
        if kind == "Patient":
            owner = name
            _note_patient(name, content, sifted)
        else:
            owner = _owner(part(content.get("subject")), sifted)
        medication = ""
        if named := content.get("medicationReference"):
            medication = split_reference(text(part(named).get("reference")))[2].removeprefix(UUID)
        updated = _timestamp(text(part(content.get("meta")).get("lastUpdated")))
        digest = blake2b(essence, digest_size=12).digest()
        sifted.rows.append(Row(kind, name, owner, medication, updated, digest, len(line), stage))
        sifted.bodies.append(line)

    def _is_read(self, kind: str, content: Json) -> bool:
        """Whether more of it matters than the contact that it shows."""
        if kind != "Observation" or self._codes is None:
            return kind != "Encounter" and kind in self.kinds
        if _may_be_read(orjson.dumps(content.get("code")), self._codes):
            return True
        components = parts(content.get("component"))
        return any(_may_be_read(orjson.dumps(c.get("code")), self._codes) for c in components)

    def _note_dates(self, content: Json, sifted: Sifted) -> None:
        """Compared as text, which is right to within the hours by which time zones differ."""
        for name in _DATED.intersection(content):
            value = content[name]
            if isinstance(value, dict):  # a period, whose end may be only planned
                value = value.get("start")
            if isinstance(value, str) and value > sifted.latest:
                span = read_date(value)
                if span and span.first <= self._now and content.get("status") not in _NOT_YET:
                    sifted.latest = value


def _is_type(kind: str) -> bool:
    """A misspelt one would pass for a type that is not read, and be dropped without a word."""
    return kind.isascii() and kind.isalnum() and _KNOWN.get(kind.lower(), kind) == kind


@lru_cache(_REMEMBERED)
def _may_be_read(concept: bytes, mapped: frozenset[Code]) -> bool:
    """Whether it is a mapped code, or may be what is left of a code that was withheld."""
    code, redacted = orjson.loads(concept), {"security": {"code": "REDACTED"}}
    return not mapped.isdisjoint(codes(code)) or is_hidden({"code": code, "meta": redacted})


@lru_cache(_REMEMBERED)
def _timestamp(instant: str) -> float | None:
    return span.first.timestamp() if (span := read_date(instant)) else None


def identifier_key(identifier: Any) -> str:
    system, value = text(part(identifier).get("system")), text(part(identifier).get("value"))
    return f"{system}\n{value}" if system and value else ""


@lru_cache(_REMEMBERED)
def patient_named(reference: str) -> tuple[str, str]:
    """Return the server and the id, which is empty if this is no reference to a Patient."""
    if reference.startswith(UUID):
        return "", reference.removeprefix(UUID)
    server, kind, name = split_reference(reference)
    return server, name if kind == "Patient" else ""


def _owner(subject: Json, sifted: Sifted) -> str:
    if not (reference := text(subject.get("reference"))):
        return identifier_key(subject.get("identifier"))
    server, name = patient_named(reference)
    sifted.servers[server] += 1
    return name


def _note_patient(name: str, patient: Json, sifted: Sifted) -> None:
    if not name:
        return
    keys = map(identifier_key, parts(patient.get("identifier")))
    sifted.identifiers += ((key, name) for key in keys if key)
    for link in parts(patient.get("link")):
        if link.get("type") in ("replaces", "replaced-by"):
            sifted.merges.append((name, text(part(link.get("other")).get("reference"))))


def _note_deletions(bundle: Json, sifted: Sifted) -> None:
    """A deletion is the newest version of its resource, and belongs to nobody."""
    for request in (part(entry.get("request")) for entry in parts(bundle.get("entry"))):
        _, kind, name = split_reference(text(request.get("url")))
        if request.get("method") == "DELETE" and name:
            sifted.rows.append(Row(kind, name, updated=float("inf")))
            sifted.bodies.append(b"")
