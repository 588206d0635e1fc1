"""Unpacking Bundles into their resources, and noticing when they are not the whole chart."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote

from reticent.ehr.fhir.resources.elements import (
    Span,
    codings,
    effective,
    is_masked,
    is_modified,
    is_redacted,
    number,
    part,
    parts,
    statuses,
    text,
    why_absent,
)
from reticent.ehr.fhir.resources.searches import Search, read_search
from reticent.schemas.fhir import Json, items

LONGEST_ID = 256

WITHHELD = "the EHR withheld part of the record"
PAGED = "the search has further results that were not sent"
WARNED = "the EHR sent a warning with its data"
_FAILED = "the EHR reported that the search failed"
_MALFORMED = "part of it is not a FHIR resource"
_CUT_SHORT = {"incomplete", "too-costly", "timeout", "throttled"}
_DENIED = {"suppressed", "forbidden", "security", "login", "unknown", "expired"}
_NOT_AUTHORIZED = "59204"  # Epic's, whatever code it comes with
_NO_RESULTS = "4101"  # Epic's warning in every empty search


class Resource(NamedTuple):
    content: Json
    url: str
    """The entry's ``fullUrl``, if it has one."""

    @property
    def kind(self) -> str:
        return text(self.content.get("resourceType"))

    @property
    def id(self) -> str:
        return text(self.content.get("id"))

    @property
    def reference(self) -> str | None:
        if 0 < len(self.id) <= LONGEST_ID:
            return f"{self.kind}/{quote(self.id, safe='')}"
        return quote(self.url, safe=":/") if 0 < len(self.url) <= 2 * LONGEST_ID else None


@dataclass
class Chart:
    resources: list[Resource] = field(default_factory=list)
    gaps: set[str] = field(default_factory=set)
    """Why a newer value or an exclusion may be missing."""
    dated_gaps: set[str] = field(default_factory=set)
    """Those that are due only to masked Conditions, and so began with the first of these."""
    warned: bool = False
    searched: set[str] = field(default_factory=set)
    """The kinds of resource that are known to have been looked for, though none may be here."""
    searched_codes: set[str] = field(default_factory=set)
    """The codes, without their systems, that any searches for Observations were limited to."""
    partial: set[str] = field(default_factory=set)
    """The kinds of which only some are here."""
    by_status: set[str] = field(default_factory=set)
    """The kinds that were searched by their present status, which leaves out some of the past."""
    also_searched: set[str] = field(default_factory=set)
    """The ids of the patient's replaced records that were looked in."""
    masked: list[Span | None] = field(default_factory=list)
    """The dates of the Observations whose codes were withheld."""
    searches: list[Search] = field(default_factory=list)
    """Those that the earlier Observations are known to have come from."""
    history_gaps: set[str] = field(default_factory=set)
    """Why an earlier Observation may be missing, though no current one is."""

    def gaps_between(self, start: datetime, now: datetime) -> set[str]:
        """A masked Observation could be any result, but only of its own date."""
        if any(when is None or (when.last >= start and when.due <= now) for when in self.masked):
            return self.gaps | {WITHHELD}
        return self.gaps

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind in kinds]


def unpack(content: Any) -> Chart:
    """Read a resource or a Bundle, with any Bundles inside it, such as the answers to a batch."""
    chart = Chart()
    if part(content).get("resourceType") == "OperationOutcome":
        chart.gaps.add(_FAILED)
    waiting = [Resource(part(content), "")]
    while waiting:
        resource = waiting.pop()
        if resource.kind == "Bundle":
            waiting += reversed(_entries(resource.content, chart))
        elif resource.kind == "OperationOutcome":
            _heed(resource.content, chart)
        elif resource.kind:
            chart.resources.append(resource)
            if resource.kind == "Condition" and is_hidden(resource.content):
                chart.dated_gaps.add(WITHHELD)
            if resource.kind == "Observation" and is_hidden(resource.content):
                chart.masked.append(effective(resource.content))
        else:
            chart.gaps.add(_MALFORMED)
    chart.dated_gaps -= chart.gaps
    chart.gaps |= chart.dated_gaps
    return chart


def is_hidden(content: Json) -> bool:
    """Whether what it is about was withheld, so that it could be any diagnosis or result."""
    concept = content.get("code")
    named = statuses(concept)
    if not (is_masked(named | why_absent(concept)) or (not named and is_redacted(content))):
        return False
    status = content.get("status") or content.get("verificationStatus")
    return "entered-in-error" not in statuses(status)


def _entries(bundle: Json, chart: Chart) -> list[Resource]:
    resources, matches = [], 0
    for entry in map(part, items(bundle.get("entry"))):
        response = part(entry.get("response"))
        _heed(part(response.get("outcome")), chart)
        if not (text(response.get("status")) or "200").startswith("2"):
            chart.gaps.add(_FAILED)
        elif part(entry.get("request")).get("method") != "DELETE":
            resources.append(Resource(part(entry.get("resource")), text(entry.get("fullUrl"))))
            included = part(entry.get("search")).get("mode") == "include"
            matches += not included and resources[-1].kind != "OperationOutcome"
    relations = {text(link.get("relation")) for link in parts(bundle.get("link"))}
    total = number(bundle.get("total")) or 0
    if relations & {"next", "previous", "prev"} or total > matches:
        chart.gaps.add(PAGED)
    if is_redacted(bundle):
        chart.gaps.add(WITHHELD)
    if is_modified(bundle):
        chart.gaps.add("the Bundle has rules of its own")
    if search := read_search(link_of(bundle, "self"), matches, total):
        chart.searches.append(search)
    path, _, query = link_of(bundle, "self").partition("?")
    kind, asked = path.rstrip("/").rpartition("/")[2], parse_qs(query)
    if any(name.partition(":")[0] in ("status", "clinical-status") for name in asked):
        chart.by_status.add(kind)
    tokens = ",".join(asked.get("code", ()))
    if not tokens:  # a search for some codes says nothing of the others
        chart.searched.add(kind)
    elif kind == "Observation":
        chart.searched_codes.update(token.rpartition("|")[2] for token in tokens.split(","))
    return resources


def link_of(bundle: Json, relation: str) -> str:
    links = (link for link in parts(bundle.get("link")) if text(link.get("relation")) == relation)
    return text(next(links, {}).get("url"))


def _heed(outcome: Json, chart: Chart) -> None:
    for issue in parts(outcome.get("issue")):
        severity = text(issue.get("severity"))
        details = {text(coding.get("code")) for coding in codings(issue.get("details"))}
        if text(issue.get("code")) in _DENIED or _NOT_AUTHORIZED in details:
            chart.gaps.add(WITHHELD)
        elif severity not in ("warning", "information"):
            chart.gaps.add(_FAILED)
        elif text(issue.get("code")) in _CUT_SHORT:
            chart.gaps.add(PAGED)
        elif severity == "warning" and _NO_RESULTS not in details:
            chart.warned = True
