"""Parts of resources, read so that JSON of the wrong shape is absent and never an exception."""

import math
import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from reticent.schemas.fhir import Json, items
from reticent.study.codes import Code

_MASKED = {"masked", "not-permitted", "MSK"}
_SAYS_WHY = ("/data-absent-reason", "/iso21090-nullFlavor")
_DATE = re.compile(r"([12]\d{3})(?:-(\d\d)(?:-(\d\d)(T[\d:.+Z-]{5,30})?)?)?", re.ASCII)
_LONGEST_DATE = 41
_CLOCKS_DIFFER = timedelta(minutes=10)
ZONES_DIFFER = timedelta(hours=14)
_SMOKING = {Code.of("loinc", "72166-2"), Code.of("loinc", "11367-0")}


def part(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def parts(value: Any) -> list[Json]:
    if value is None:  # as most elements are, in each of a long chart's resources
        return []
    if isinstance(value, dict):
        return [value]
    return [item for item in items(value) if isinstance(item, dict)]


def text(value: Any) -> str:
    """A code or an id may have lost its quotes."""
    return value.strip() if isinstance(value, str) else str(value) if type(value) is int else ""


def number(value: Any) -> float | None:
    try:
        return float(value) if type(value) in (int, float) and math.isfinite(value) else None
    except OverflowError:
        return None


def codings(concept: Any) -> list[Json]:
    return [coding for each in parts(concept) for coding in parts(each.get("coding"))]


def codes(concept: Any) -> set[Code]:
    found = set()
    for each in parts(concept):
        for coding in parts(each.get("coding")):
            if (system := text(coding.get("system"))) and (code := text(coding.get("code"))):
                found.add(Code.of(system, code))
    return found


def wordings(concept: Any) -> list[str]:
    found = [concept, part(concept).get("text"), *(c.get("display") for c in codings(concept))]
    return [words for words in map(text, found) if words]


def statuses(concept: Any) -> set[str]:
    """Of a Condition: a CodeableConcept in R4, and a bare code before."""
    if concept is None:
        return set()
    return {text(concept), *(text(coding.get("code")) for coding in codings(concept))} - {""}


def is_modified(element: Json) -> bool:
    """Whether it says that it means something else than FHIR defines, in a way unknown here."""
    return bool(element.get("modifierExtension") or element.get("implicitRules"))


def why_absent(element: Any) -> set[str]:
    """Return the reasons that its extensions give for its having no content."""
    if not (extensions := parts(part(element).get("extension"))):
        return set()
    return {text(e.get("valueCode")) for e in extensions if text(e.get("url")).endswith(_SAYS_WHY)}


def is_masked(reasons: set[str]) -> bool:
    return not _MASKED.isdisjoint(reasons)


def is_redacted(resource: Json) -> bool:
    labels = parts(part(resource.get("meta")).get("security"))
    return any(text(label.get("code")) in ("REDACTED", "MASKED") for label in labels)


@dataclass(frozen=True)
class Span:
    """The stretch of time that a date could mean."""

    first: datetime
    last: datetime
    due: datetime
    """Before this it lies in the future, on any clock and in any time zone."""
    day: str
    """As the chart has it, without the time."""


def read_date(value: Any) -> Span | None:
    written = text(value)
    return _span(written) if 0 < len(written) <= _LONGEST_DATE else None


@lru_cache(maxsize=16384)  # a visit's results share their date
def _span(written: str) -> Span | None:
    if not (found := _DATE.fullmatch(written)):
        return None
    year, month, day, time = found.groups()
    try:
        if time:
            moment = datetime.fromisoformat(found[0])
            leeway = _CLOCKS_DIFFER if moment.tzinfo else ZONES_DIFFER
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
            return Span(moment, moment, moment - leeway, found[0][:10])
        first = datetime(int(year), int(month or 1), int(day or 1), tzinfo=UTC)
    except ValueError:
        return None
    last = first.replace(month=int(month or 12), hour=23, minute=59, second=59)
    last = last.replace(day=int(day or monthrange(last.year, last.month)[1]))
    return Span(first, last, first - ZONES_DIFFER, found[0])


class Dates(NamedTuple):
    """An Observation's."""

    when: Span | None
    issued: Span | None
    lasts: bool = False
    """Whether it is a state that holds from ``when`` to ``end``, or without one goes on."""
    end: Span | None = None


def dates_of(observation: Json) -> Dates:
    """A measurement is never dated by ``issued``, which may be years later. A state may be."""
    issued = read_date(observation.get("issued"))
    given = _effective_dates(observation)
    if (not given or "effectivePeriod" in observation) and _is_a_state(observation):
        if not given:
            return Dates(issued, issued)
        period = part(observation["effectivePeriod"])
        start, end = read_date(period.get("start")), read_date(period.get("end"))
        if start and len(given) == (2 if end else 1):
            return Dates(start, issued, lasts=True, end=end)
    return Dates(_covering(given), issued)


def effective(observation: Json) -> Span | None:
    """When it was measured."""
    return dates_of(observation).when


def _is_a_state(observation: Json) -> bool:
    """Such as US Core's smoking status, which up to version 3 is dated by ``issued`` alone."""
    is_social = "social-history" in statuses(observation.get("category"))
    return is_social or not _SMOKING.isdisjoint(codes(observation.get("code")))


def _effective_dates(observation: Json) -> list[Any]:
    given = [observation.get("effectiveDateTime"), observation.get("effectiveInstant")]
    periods = [observation.get("effectivePeriod")]
    if timing := part(observation.get("effectiveTiming")):
        given += items(timing.get("event"))
        periods.append(part(timing.get("repeat")).get("boundsPeriod"))
    for period in filter(None, periods):
        given += part(period).get("start"), part(period).get("end")
    return [value for value in given if value is not None]


def _covering(dates: list[Any]) -> Span | None:
    if len(dates) == 1:
        return read_date(dates[0])
    spans = [span for span in map(read_date, dates) if span]
    if not spans or len(spans) < len(dates):
        return None
    latest = max(spans, key=lambda span: span.last)
    return Span(min(s.first for s in spans), latest.last, max(s.due for s in spans), latest.day)
