"""Reading at one moment after another, without working out again what cannot have changed."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Generic, Literal, TypeVar

from reticent.ehr.fhir.resources.elements import Span
from reticent.ehr.fhir.resources.moments import Moment

Known = Literal["yes", "no", "perhaps"]
Answer = TypeVar("Answer")

_NEVER = datetime.max.replace(tzinfo=UTC)
_AT_ONCE, _INSTANT = timedelta(0), timedelta(microseconds=1)


class Clock:
    """Compares dates with a moment, and notes how long all of its answers will hold."""

    def __init__(self, moment: Moment) -> None:
        self._moment = moment
        self.is_past = moment.is_past
        self.holds_until = _NEVER

    def knows(self, recorded: Span | None) -> Known:
        """Whether the chart held, by then, something that was recorded at that time."""
        if not self.is_past:
            return "yes"
        if recorded and not self.has_begun(recorded):
            return "no"
        return "yes" if recorded and self.has_come(recorded) else "perhaps"

    def today(self) -> date:
        self.holds_until = self._moment.time
        return self._moment.time.date()

    def has_begun(self, when: Span) -> bool:
        return self._has_reached(when.first if self.is_past else when.due)

    def has_come(self, when: Span) -> bool:
        return self._has_reached(when.last if self.is_past else when.due)

    def is_after(self, time: datetime, by: timedelta = _AT_ONCE) -> bool:
        return self._has_reached(time, by + _INSTANT)

    def _has_reached(self, time: datetime, plus: timedelta = _AT_ONCE) -> bool:
        if self._moment.day:
            time = time.replace(tzinfo=UTC, microsecond=0)
        if (time := time + plus) <= self._moment.time:
            return True
        self.holds_until = min(self.holds_until, time)
        return False


class Remembered(Generic[Answer]):
    """An answer that depends on the time only through a clock."""

    def __init__(self, read: Callable[[Clock], Answer]) -> None:
        self._read = read
        self._last: tuple[Moment, datetime, Answer] | None = None

    def at(self, moment: Moment) -> Answer:
        if self._last:
            since, until, answer = self._last
            if moment.day and since.day and since.time <= moment.time < until:
                return answer
        answer = self._read(clock := Clock(moment))
        self._last = moment, clock.holds_until, answer
        return answer
