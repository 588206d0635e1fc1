"""FHIR's dates, each as the stretch of time that it could mean."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from reticent.ehr.fhir.resources.elements import part, text
from reticent.schemas.fhir import Json, items

_DATE = re.compile(r"([12]\d{3})(?:-(\d\d)(?:-(\d\d)(T[\d:.+Z-]{5,30})?)?)?", re.ASCII)
_CLOCKS_DIFFER = timedelta(minutes=10)
_ZONES_DIFFER = timedelta(hours=14)


@dataclass(frozen=True)
class Span:
    first: datetime
    last: datetime
    due: datetime
    """Before this it lies in the future, on any clock and in any time zone."""
    day: str
    """As the chart has it, without the time."""


def read_date(value: Any) -> Span | None:
    if not (found := _DATE.fullmatch(text(value))):
        return None
    year, month, day, time = found.groups()
    try:
        if time:
            moment = datetime.fromisoformat(found[0])
            leeway = _CLOCKS_DIFFER if moment.tzinfo else _ZONES_DIFFER
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
            return Span(moment, moment, moment - leeway, found[0][:10])
        first = datetime(int(year), int(month or 1), int(day or 1), tzinfo=UTC)
    except ValueError:
        return None
    last = first.replace(month=int(month or 12), hour=23, minute=59, second=59)
    last = last.replace(day=int(day or monthrange(last.year, last.month)[1]))
    return Span(first, last, first - _ZONES_DIFFER, found[0])


def effective(observation: Json) -> Span | None:
    """When it was measured. ``issued`` is only when it was released, so it is never read."""
    timing = part(observation.get("effectiveTiming"))
    periods = (observation.get("effectivePeriod"), part(timing.get("repeat")).get("boundsPeriod"))
    given = [
        observation.get("effectiveDateTime"),
        observation.get("effectiveInstant"),
        *items(timing.get("event")),
        *(part(period).get(end) for period in periods for end in ("start", "end")),
    ]
    read = [read_date(value) for value in given if value is not None]
    spans = [span for span in read if span]
    if not spans or len(spans) < len(read):
        return None
    latest = max(spans, key=lambda span: span.last)
    return Span(min(s.first for s in spans), latest.last, max(s.due for s in spans), latest.day)
