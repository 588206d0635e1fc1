"""How a patient's follow-up ends in a chart: with the event, a competing one, or a last contact."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from reticent.ehr.fhir.features.presence import Lists
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.concepts import Concepts
from reticent.ehr.fhir.resources.elements import (
    Span,
    effective,
    is_modified,
    part,
    parts,
    read_date,
    statuses,
    text,
)
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.moments import last_day
from reticent.schemas.fhir import Json
from reticent.study.fhir import DEATH, FhirMapping

Status = Literal["event", "competing", "last_contact"]

_TOOK_PLACE = {"arrived", "triaged", "in-progress", "onleave", "finished"}
_NEVER = {"entered-in-error", "cancelled", "registered", "draft", "not-done", "preparation"}
_SIGNS = ("Observation", "Procedure", "Condition", "MedicationRequest")
_LEAST_LAPSE = timedelta(days=366)
_RECENT = timedelta(days=5 * 365)
_LAST_ILLNESS = timedelta(days=30)


class Ending(NamedTuple):
    status: Status
    day: date
    reference: str | None
    """Of the resource that says so."""
    is_death: bool = False
    censored_on: date | None = None
    """Of a death that no estimate may count: the last contact, which takes its place in them."""


class _Found(NamedTuple):
    status: Status
    day: date | None
    """None if it has no date, or may not be true of this patient."""
    resource: Resource


def ending_of(
    chart: Chart,
    identity: Identity,
    mapping: FhirMapping,
    until: datetime,
    *,
    from_export: bool = False,
) -> Ending | None:
    """Return the first event or competing event known by ``until``, or else the last contact.

    None if the chart cannot tell. ``from_export`` says that ``until`` is the time of an export,
    which holds the living whether or not anyone opened their charts.
    """
    events, patient = mapping.events, identity.patient
    if events is None or is_modified(patient.content) or _was_replaced(patient):
        return None
    listed: dict[Status, Sequence[str]] = {"event": events.event, "competing": events.competing}
    is_whole = not (chart.gaps or identity.lacks_a_record(chart))
    if events.has_diagnoses and not (is_whole and _has_every_condition(chart)):
        return None
    found = [
        each
        for status, texts in listed.items()
        for each in _diagnoses(chart, identity, mapping, status, texts, until)
    ]
    died = read_date(patient.content.get("deceasedDateTime"))
    has_died = _is_deceased(patient.content) and (died is None or _day(died) <= until.date())
    contacts = _contacts(chart, identity, until, died if has_died else None)
    seen = max(contacts, default=None)
    if has_died:
        day = _day_of_death(died, seen, until) if died else None
        found = [_in_life(each, day) for each in found]
        found += (_Found(status, day, patient) for status in listed if DEATH in listed[status])
    follows_everyone = events.deaths_complete and not events.has_diagnoses
    if not found:
        if from_export and follows_everyone:
            return Ending("last_contact", until.date(), patient.reference)
        return Ending("last_contact", seen, contacts[seen]) if seen and is_whole else None
    first = _first(found)
    if first is None or not first.is_death or follows_everyone:
        return first
    is_followed = _would_have_been_seen(sorted(contacts), first.day, until.date())
    return first if is_followed else first._replace(censored_on=seen)


def _would_have_been_seen(contacts: Sequence[date], died: date, until: date) -> bool:
    """Whether the chart would show this patient alive after that day, had they lived.

    The living count only up to their last contact. To count the death of one who had stopped
    coming, or who was not yet due back, would leave the dead among them and take the living out.
    """
    if not contacts:
        return True
    gaps = [b - a for a, b in pairwise(contacts) if contacts[-1] - b <= _RECENT]
    if died - contacts[-1] > max([_LEAST_LAPSE, *gaps]):
        return False
    routine = [day for day in contacts if died - day > _LAST_ILLNESS]
    gaps = [b - a for a, b in pairwise(routine) if routine[-1] - b <= _RECENT]
    return not gaps or sum(gaps, timedelta()) / len(gaps) <= until - routine[-1]


def _first(found: list[_Found]) -> Ending | None:
    """On one day a diagnosis comes before death, and the event before a competing one."""
    dated = [
        (day, resource.kind == "Patient", status != "event", resource.reference or "", status)
        for status, day, resource in found
        if day
    ]
    if not dated:
        return None
    day, is_death, _, reference, status = min(dated)
    undated = {each.status for each in found if not each.day and each.resource.kind != "Patient"}
    return None if undated - {status} else Ending(status, day, reference or None, is_death)


def _was_replaced(patient: Resource) -> bool:
    return any(link.get("type") == "replaced-by" for link in parts(patient.content.get("link")))


def _is_deceased(patient: Json) -> bool:
    died = patient.get("deceasedDateTime") or patient.get("_deceasedDateTime")
    return bool(died) or patient.get("deceasedBoolean") not in (None, False, "false")


def _has_every_condition(chart: Chart) -> bool:
    was_asked = "Condition" in chart.searched or bool(chart.of_kind("Condition"))
    return was_asked and "Condition" not in chart.partial


def _diagnoses(
    chart: Chart,
    identity: Identity,
    mapping: FhirMapping,
    status: Status,
    texts: Sequence[str],
    until: datetime,
) -> Iterator[_Found]:
    concepts = Concepts([t for t in texts if t != DEATH], mapping.eligibility.ignore_text)
    for entry in Lists(chart, identity).entries("conditions"):
        condition, content = entry.resource, entry.content
        if not concepts.confirm(content.get("code")):
            continue
        verification, whose = content.get("verificationStatus"), entry.whose
        if whose == "other" or (verification and "confirmed" not in statuses(verification)):
            continue
        # Not from its onset: until it was recorded, the patient was eligible and was assessed.
        known = entry.recorded
        if known is None:
            yield _Found(status, None, condition)
        elif _day(known) <= until.date():
            is_sure = whose == "own" and not is_modified(content)
            yield _Found(status, _day(known) if is_sure else None, condition)


def _onset(condition: Json) -> Span | None:
    start = part(condition.get("onsetPeriod")).get("start")
    return read_date(condition.get("onsetDateTime")) or read_date(start)


def _day(span: Span) -> date:
    """The first that it can mean, as the chart writes it, so that no earlier day has seen it."""
    return date.fromisoformat(f"{span.day}-01-01"[:10])


def _day_of_death(died: Span, seen: date | None, until: datetime) -> date:
    """A year or a month counts from the middle of what is left of it after the last contact."""
    first = max(_day(died), seen) if seen else _day(died)
    last = min(date.fromisoformat(last_day(died)), until.date())
    return first + (last - first) // 2


def _in_life(diagnosis: _Found, died: date | None) -> _Found:
    """One that began in life and was only written down afterwards counts on the day of death."""
    onset = _onset(diagnosis.resource.content)
    if died and diagnosis.day and onset and _day(onset) <= died < diagnosis.day:
        return diagnosis._replace(day=died)
    return diagnosis


def _contacts(
    chart: Chart, identity: Identity, until: datetime, died: Span | None
) -> dict[date, str | None]:
    """Return the days of the Encounters, or else of other signs, each with one that shows it."""
    latest = min(until.date(), date.fromisoformat(last_day(died))) if died else until.date()
    found: dict[date, str | None] = {}
    for kinds in (("Encounter",), _SIGNS):
        for resource in sorted(chart.of_kind(*kinds), key=lambda each: each.id):
            days = map(_day, filter(None, _times_seen(resource, until)))
            new = [day for day in days if day <= latest and day not in found]
            if new and identity.owns(resource) == "own" and not is_modified(resource.content):
                found |= dict.fromkeys(new, resource.reference)
        if found:
            break
    return found


def _times_seen(resource: Resource, until: datetime) -> Iterable[Span | None]:
    content, status = resource.content, text(resource.content.get("status"))
    if resource.kind == "Encounter":
        period = part(content.get("period"))
        # Until it is finished, its end is only what was planned.
        ends = ("start", "end") if status == "finished" else ("start",)
        return [read_date(period.get(end)) for end in ends if status in _TOOK_PLACE]
    if status in _NEVER or "entered-in-error" in statuses(content.get("verificationStatus")):
        return []
    if resource.kind == "Observation":
        issued = read_date(content.get("issued"))
        return [] if issued and _day(issued) > until.date() else [effective(content)]
    times = [content.get(name) for name in ("performedDateTime", "recordedDate", "authoredOn")]
    return map(read_date, [*times, part(content.get("performedPeriod")).get("start")])
