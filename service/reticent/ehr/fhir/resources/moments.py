"""The moment at which a chart is read, and which of its dates have come by then."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache

from reticent.ehr.fhir.resources.elements import Span

_LAST_SECOND = time(23, 59, 59, tzinfo=UTC)
_WHOLE_DAY = len("2020-01-31")


@dataclass(frozen=True)
class Moment:
    """``Moment(now)`` reads the present chart, with its statuses. ``Moment.past`` rebuilds one."""

    time: datetime
    is_past: bool = False
    day: str | None = None
    """If the moment is the end of this day, in whatever time zone the chart writes each date."""

    @classmethod
    def past(cls, when: date | datetime) -> "Moment":
        if isinstance(when, datetime):
            return cls(when, is_past=True)
        return _end_of(when)

    @cached_property
    def seconds(self) -> float:
        return self.time.timestamp()

    def has_come(self, when: Span) -> bool:
        """The present allows for clocks that differ. The past sees only what is surely over."""
        if not self.is_past:
            return when.due <= self.time
        return last_day(when) <= self.day if self.day else when.last <= self.time


@lru_cache(maxsize=16384)
def _end_of(day: date) -> Moment:
    return Moment(datetime.combine(day, _LAST_SECOND), is_past=True, day=day.isoformat())


def has_a_day(when: Span | None) -> bool:
    return when is not None and len(when.day) == _WHOLE_DAY


def last_day(when: Span) -> str:
    """As the chart writes it. A month or a year alone gives its last day."""
    return when.day if has_a_day(when) else when.last.date().isoformat()
