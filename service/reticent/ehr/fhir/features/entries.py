"""A chart's Conditions, medications and Procedures: when each was recorded, and when it held.

The present goes by their statuses. The past goes by their dates alone, since today's status tells
of what came afterwards. Only a status that says an entry was never true holds at all times.
"""

from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from reticent.ehr.fhir.features.clock import Clock
from reticent.ehr.fhir.resources.bundles import Resource
from reticent.ehr.fhir.resources.elements import (
    Span,
    is_modified,
    number,
    part,
    parts,
    read_date,
    statuses,
    text,
)
from reticent.ehr.fhir.resources.identity import Identity
from reticent.schemas.fhir import Json
from reticent.study.durations import DAY, YEAR, seconds_in
from reticent.study.fhir import FhirMapping, Origin

Standing = Literal[
    "counts",
    "in doubt",
    "no longer current",
    "not yet begun",
    "void or not carried out",
    "too old",
]
MAY_COUNT = ("counts", "in doubt")

_ASSERTED = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
_VOID = {"refuted", "entered-in-error"}
_ESTABLISHED = {"confirmed", "provisional"}
_ONGOING = {"active", "recurrence", "relapse"}
_ENDED = {"inactive", "remission", "resolved"}
_NEVER = {
    "entered-in-error",
    "cancelled",
    "draft",
    "not-taken",
    "intended",
    "not-done",
    "preparation",
}
_SECONDS = {"h": 3600.0, "d": DAY, "wk": 7 * DAY, "mo": YEAR / 12, "a": YEAR}
_IN_WORDS = {"hour": "h", "day": "d", "week": "wk", "month": "mo", "year": "a"}
_LONGEST = 150 * YEAR


class Rule(NamedTuple):
    """Which entries a mapping counts."""

    ever: bool
    max_age: timedelta | None
    usual_age: timedelta
    """For how long an encounter's diagnosis is current, if nothing else says so."""

    @classmethod
    def of(cls, mapping: FhirMapping, origin: Origin | None = None) -> "Rule":
        usual = timedelta(seconds=seconds_in(mapping.max_age or "1y"))
        if origin is None:
            return cls(False, None, usual)
        limit = timedelta(seconds=seconds_in(origin.max_age)) if origin.max_age else None
        return cls(origin.ever, limit, usual)


class Entry(ABC):
    def __init__(self, resource: Resource, identity: Identity, encounter: Json) -> None:
        """``encounter`` is the one that it names, and is empty if the chart lacks that."""
        self.resource, self.content, self._encounter = resource, resource.content, encounter
        self.reference, self.whose = resource.reference, identity.owns(resource)
        self._patient = identity.patient

    @cached_property
    @abstractmethod
    def recorded(self) -> Span | None:
        """When it came into the chart."""

    @cached_property
    @abstractmethod
    def when(self) -> Span | None:
        """The date from which its age is counted."""

    @abstractmethod
    def _standing(self, clock: Clock, rule: Rule) -> Standing: ...

    @cached_property
    def is_void(self) -> bool:
        content = self.content
        is_not_meant = content.get("doNotPerform") or content.get("intent") == "proposal"
        return text(content.get("status")) in _NEVER or bool(is_not_meant)

    def standing(self, clock: Clock, rule: Rule) -> Standing:
        """Supposing that it had been recorded by then."""
        if self.is_void:
            return "void or not carried out"
        standing = self._standing(clock, rule)
        is_sure = self.whose == "own" and not is_modified(self.content)
        return "in doubt" if standing == "counts" and not is_sure else standing


class Condition(Entry):
    @cached_property
    def recorded(self) -> Span | None:
        """The onset comes last, since it is often years before anyone knew."""
        extensions = parts(self.content.get("extension"))
        asserted = (
            each.get("valueDateTime") for each in extensions if each.get("url") == _ASSERTED
        )
        visit = part(self._encounter.get("period"))
        # Until it is finished, its end is only what was planned.
        end = visit.get("end") if self._encounter.get("status") == "finished" else None
        given = self.content.get("recordedDate"), *asserted, end, visit.get("start")
        return _first_date(*given) or self._onset

    @cached_property
    def when(self) -> Span | None:
        return self.recorded if self._is_of_an_encounter else self._onset or self.recorded

    @cached_property
    def is_void(self) -> bool:
        found = statuses(self.content.get("verificationStatus"))
        return bool(found & _VOID) and not found & _ESTABLISHED

    def _standing(self, clock: Clock, rule: Rule) -> Standing:
        standing = self._course(clock, rule) if self._is_established else "in doubt"
        if standing in MAY_COUNT and rule.max_age is not None:
            by_age = _by_age(self.when, clock, rule.max_age)
            return standing if by_age == "counts" else by_age
        # With no status, nobody keeps it up to date: it says only what was found at that encounter.
        is_a_note = self._is_of_an_encounter and not self.content.get("clinicalStatus")
        if standing == "counts" and is_a_note and not rule.ever:
            is_recent = _by_age(self.when, clock, rule.usual_age) == "counts"
            return "counts" if is_recent else "in doubt"
        return standing

    def _course(self, clock: Clock, rule: Rule) -> Standing:
        if rule.ever:
            return "counts"
        if clock.is_past:
            return (
                "no longer current" if self._abated and clock.has_come(self._abated) else "counts"
            )
        status = self.content.get("clinicalStatus")
        abates = any(key.startswith("abatement") for key in self.content)
        if _absent_or_among(status, _ONGOING) and not abates:
            return "counts"
        if status:
            has_ended = bool(statuses(status) & _ENDED)
        else:
            has_ended = self._abated is None or clock.has_come(self._abated)
        return "no longer current" if has_ended else "in doubt"

    @cached_property
    def _is_established(self) -> bool:
        verified = _absent_or_among(self.content.get("verificationStatus"), _ESTABLISHED)
        return verified and not is_modified(self.content)

    @cached_property
    def _is_of_an_encounter(self) -> bool:
        categories = statuses(self.content.get("category"))
        return "encounter-diagnosis" in categories and "problem-list-item" not in categories

    @cached_property
    def _onset(self) -> Span | None:
        period = part(self.content.get("onsetPeriod"))
        return _first_date(self.content.get("onsetDateTime"), period.get("start"))

    @cached_property
    def _abated(self) -> Span | None:
        period = part(self.content.get("abatementPeriod"))
        given = self.content.get("abatementDateTime"), period.get("end"), period.get("start")
        return _first_date(*given) or self._at_age(part(self.content.get("abatementAge")))

    def _at_age(self, age: Json) -> Span | None:
        """The age of 60 lasts until the 61st birthday."""
        born = read_date(self._patient.content.get("birthDate"))
        least, unit = _length(age), _length(age | {"value": 1})
        if born is None or least is None or unit is None:
            return None
        first = born.first + least
        return Span(first, born.last + least + unit, first, str(first.year))


class Medication(Entry):
    """An order, or a statement that the patient takes it."""

    @cached_property
    def recorded(self) -> Span | None:
        given = map(self.content.get, ("authoredOn", "dateAsserted", "effectiveDateTime"))
        return _first_date(*given) or self._start

    @cached_property
    def when(self) -> Span | None:
        return read_date(self.content.get("effectiveDateTime")) or self.recorded

    def _standing(self, clock: Clock, rule: Rule) -> Standing:
        if clock.is_past:
            return self._by_dates(clock, rule)
        standing = self._by_status(clock, rule)
        if standing in MAY_COUNT and rule.max_age is not None:
            by_dates = self._by_dates(clock, rule)
            return standing if by_dates == "counts" else by_dates
        return standing

    def _by_status(self, clock: Clock, rule: Rule) -> Standing:
        status = text(self.content.get("status"))
        if status in ("completed", "stopped"):
            return "counts" if rule.ever else "no longer current"
        end = read_date(part(self.content.get("effectivePeriod")).get("end"))
        has_lapsed = end is not None and clock.is_after(end.last) and not rule.ever
        return "counts" if status == "active" and not has_lapsed else "in doubt"

    def _by_dates(self, clock: Clock, rule: Rule) -> Standing:
        """An end that has not come says nothing, since it may have been written in later."""
        start, supply, when = self._start or self.when, self._supply, self.when
        if start and not clock.has_begun(start):
            return "not yet begun"
        end = self._end if self._end and clock.is_after(self._end.last) else None
        if not end and (self._start or (supply and not clock.is_after(supply.last))):
            return "counts"
        if rule.ever:
            last_used = end or supply or when
            return "counts" if rule.max_age is None else _by_age(last_used, clock, rule.max_age)
        if not end and rule.max_age is not None:
            return _by_age(when, clock, rule.max_age)
        if end or supply:
            return "no longer current"
        return "counts" if when and not clock.is_after(_end_of_day(when.last)) else "in doubt"

    @cached_property
    def _periods(self) -> list[list[Json]]:
        """Each list is one account of when it is taken. A tapering dose has several periods."""
        content = self.content
        doses = parts(content.get("dosageInstruction") or content.get("dosage"))
        repeats = (part(part(dose.get("timing")).get("repeat")) for dose in doses)
        return [
            [part(content.get("effectivePeriod"))],
            [part(part(content.get("dispenseRequest")).get("validityPeriod"))],
            [part(repeat.get("boundsPeriod")) for repeat in repeats],
        ]

    @cached_property
    def _start(self) -> Span | None:
        starts = (read_date(p.get("start")) for periods in self._periods for p in periods if p)
        return min(filter(None, starts), key=lambda span: span.first, default=None)

    @cached_property
    def _end(self) -> Span | None:
        ends = []
        for periods in self._periods:
            closed = [end for period in periods if period and (end := read_date(period.get("end")))]
            if closed and len(closed) == len(periods):
                ends.append(max(closed, key=lambda span: span.last))
        return min(ends, key=lambda span: span.last, default=None)

    @cached_property
    def _supply(self) -> Span | None:
        """When it runs out, with every repeat."""
        request, when = part(self.content.get("dispenseRequest")), self.when
        fills = 1 + max(number(request.get("numberOfRepeatsAllowed")) or 0, 0)
        length = _length(part(request.get("expectedSupplyDuration")), fills)
        if when is None or length is None:
            return None
        return Span(when.first + length, when.last + length, when.due + length, when.day)


class Procedure(Entry):
    @cached_property
    def recorded(self) -> Span | None:
        """While it went on, the chart may or may not have held it."""
        start, end = read_date(part(self.content.get("performedPeriod")).get("start")), self.when
        return Span(start.first, end.last, end.due, end.day) if start and end else end

    @cached_property
    def when(self) -> Span | None:
        period = part(self.content.get("performedPeriod"))
        given = period.get("end"), period.get("start"), self.content.get("performedDateTime")
        return _first_date(*given)

    def _standing(self, clock: Clock, rule: Rule) -> Standing:
        if text(self.content.get("status")) != "completed":
            return "in doubt"
        return "counts" if rule.max_age is None else _by_age(self.when, clock, rule.max_age)


ENTRIES: dict[str, type[Entry]] = {
    "Condition": Condition,
    "MedicationRequest": Medication,
    "MedicationStatement": Medication,
    "Procedure": Procedure,
}


def _by_age(when: Span | None, clock: Clock, max_age: timedelta) -> Standing:
    if when is None or not clock.has_begun(when):
        return "in doubt"
    if not clock.is_after(when.first, max_age):
        return "counts"
    return "too old" if clock.is_after(when.last, max_age) else "in doubt"


def _absent_or_among(status: Any, wanted: set[str]) -> bool:
    return not status or bool(statuses(status) & wanted)


def _first_date(*given: Any) -> Span | None:
    return next(filter(None, map(read_date, filter(None, given))), None)


def _end_of_day(time: datetime) -> datetime:
    return time.replace(hour=23, minute=59, second=59)


def _length(quantity: Json, times: float = 1) -> timedelta | None:
    unit = text(quantity.get("code")) or text(quantity.get("unit"))
    unit = _IN_WORDS.get(unit.lower().removesuffix("s"), unit)
    seconds = (number(quantity.get("value")) or 0) * _SECONDS.get(unit, 0) * times
    return timedelta(seconds=seconds) if 0 < seconds <= _LONGEST else None
