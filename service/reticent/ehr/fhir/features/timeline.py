"""One feature's results, each with the stretch of time in which the chart held it.

Times are in seconds, to compare with a moment's. A timeline serves all moments of one kind: the
present, the ends of past days, or exact times in the past.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import accumulate

from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.elements import ZONES_DIFFER, Dates
from reticent.ehr.fhir.resources.moments import Moment, has_a_day, last_day
from reticent.ehr.fhir.resources.values import NO_UNIT, Value
from reticent.schemas.features import Column
from reticent.schemas.fhir import PassedOver
from reticent.study.durations import DAY, seconds_in

WITHDRAWN, ANOTHERS = "entered in error", "of another patient"
_STALE, _SUPERSEDED = "older than", "superseded"
_EPOCH = date(1970, 1, 1).toordinal()
_MOST_OF_ONE_DRAW = 10


def kind_of(moment: Moment) -> tuple[bool, bool]:
    return moment.is_past, moment.day is not None


def known_from(dates: Dates, moment: Moment) -> float:
    """Return the later of its date and ``issued``. With neither, it may always have been there."""
    when, issued = dates.when, dates.issued
    if not moment.is_past:
        # A live chart does hold the result, so `issued` gets the leeway of a wrong time zone.
        released = (issued.first - ZONES_DIFFER).timestamp() if issued else -math.inf
        return max(when.due.timestamp(), released) if when else released
    if not (spans := [span for span in (when, issued) if span]):
        return -math.inf
    if moment.day:
        return (date.fromisoformat(max(map(last_day, spans))).toordinal() - _EPOCH + 1) * DAY - 1
    return max(span.last for span in spans).timestamp()


def day_of(seconds: float) -> date:
    return date.fromordinal(_EPOCH + int(seconds // DAY))


def is_earlier(passed: PassedOver) -> bool:
    """Whether nothing but its age kept a result from being the current one."""
    return passed.why.startswith((_STALE, _SUPERSEDED))


@dataclass(slots=True, eq=False)
class Result:
    """An Observation, or one of its components."""

    finding: Finding
    value: Value
    dates: Dates
    objection: str | None
    known: float
    until: float
    """When another took its place."""
    replaced: str = "replaced by a later version"
    first: float = -math.inf
    last: float = math.inf
    expires: float = -math.inf

    def stands(self, now: float) -> bool:
        return self.known <= now < self.until

    @property
    def has_content(self) -> bool:
        """A missing code is neither a value nor a flaw."""
        return self.value.value is not None or self.value.flaw is not None


class Timeline:
    def __init__(
        self, column: Column, max_age: str, results: Sequence[Result], moment: Moment
    ) -> None:
        self._max_age, self._all, self._is_past = max_age, results, moment.is_past
        self._gap = Finding(column)
        self.results = [each for each in results if not each.objection and each.has_content]
        """Those that apply and have a value or a flaw, once each. Some may have no date."""
        _place(self.results, seconds_in(max_age), moment)
        self.results = sorted(_once_each(self.results), key=_in_any_chart)
        uses = Counter(each.finding.reference for each in self.results)
        self.doubtful = [
            each
            for each in self.results
            if each.value.flaw
            or not has_a_day(each.dates.when)
            or (each.finding.reference and uses[each.finding.reference] > 1)
        ]
        """The few that could make a history unknown."""
        dated = (each for each in self.results if each.dates.when)
        self._by_end = sorted(dated, key=lambda each: each.last)
        arrivals = sorted((each.known, place) for place, each in enumerate(self._by_end))
        self._by_arrival = [self._by_end[place] for _, place in arrivals]
        self._replaced = [each for each in self._by_end if each.until < math.inf]
        self._known = [known for known, _ in arrivals]
        self._furthest = list(accumulate((place for _, place in arrivals), max))
        signs = [each.known for each in results if each.objection not in (WITHDRAWN, ANOTHERS)]
        self._first_sign = min(signs, default=math.inf)

    def has_sign(self, now: float) -> bool:
        """Whether anything shows that the test was done, or is to be."""
        return self._first_sign <= now if self._is_past else self._first_sign < math.inf

    def standing(self, now: float) -> list[Finding]:
        """Return every result that the chart held then, however old."""
        return [each.finding for each in self.results if each.stands(now)]

    def added(self, before: float, now: float) -> list[Finding]:
        """Return the dated results that stand now, and did not before."""
        new = self._by_arrival[bisect_right(self._known, before) : bisect_right(self._known, now)]
        return [each.finding for each in new if now < each.until]

    def removed(self, before: float, now: float) -> list[Finding]:
        return [each.finding for each in self._replaced if each.known <= before < each.until <= now]

    def latest_first(self, now: float) -> Iterator[Result]:
        """Give the dated results that stand then, by the ends of their dates."""
        if count := bisect_right(self._known, now):
            for place in range(self._furthest[count - 1], -1, -1):
                if (result := self._by_end[place]).known <= now < result.until:
                    yield result

    def current(self, now: float) -> Finding:
        """An earlier result never stands in for a flawed one: the patient may have changed."""
        rivals = [each for each in self._newest(now) if each.value.flaw != NO_UNIT]
        if len(rivals) < 2:
            return rivals[0].finding if rivals else self._gap
        newest = max(rivals, key=lambda each: each.first).finding
        flaw = next((each.value.flaw for each in rivals if each.value.flaw), None)
        if not flaw and len({each.value.value for each in rivals}) > 1:
            flaw = "conflicts with another of the same date"
        return replace(newest, value=None, remark=None, flaw=flaw) if flaw else newest

    def passed(self, now: float) -> tuple[PassedOver, ...]:
        """Say why each of the others is not the current one. The past knows of no later ones."""
        newest, kept = set(self._newest(now)), set(self.results)
        passed, earlier = [], []
        for result in self._all:
            if self._is_past and result.known > now:
                continue
            if why := self._why_not(result, now):
                passed.append(PassedOver(why, result.finding.reference))
            elif result in kept and result not in newest:
                earlier.append(PassedOver(_SUPERSEDED, result.finding.reference))
        return (*passed, *earlier)

    def _newest(self, now: float) -> list[Result]:
        """Return those that may be the newest and are not stale."""
        found, start = [], -math.inf
        for result in self.latest_first(now):
            if result.last < start:
                break
            found.append(result)
            start = max(start, result.first)
        return [each for each in found if each.last >= start and now <= each.expires]

    def _why_not(self, result: Result, now: float) -> str | None:
        if result.objection:
            return result.objection
        if result.until <= now:
            return result.replaced
        if result.dates.when is None:
            return "without a readable date"
        if result.known > now:
            return "dated in the future"
        if not result.has_content:
            return "without a value"
        if result.expires < now:
            return f"{_STALE} {self._max_age}"
        return "in text without a unit" if result.value.flaw == NO_UNIT else None


def _in_any_chart(result: Result) -> tuple[str, str]:
    """An order that does not depend on the chart's."""
    return result.finding.reference or "", str(result.value.value)


def _place(results: Sequence[Result], max_age: float, moment: Moment) -> None:
    def seconds(time: datetime) -> float:
        """A day ends in whatever time zone the chart writes."""
        return (time.replace(tzinfo=UTC) if moment.day else time).timestamp()

    for result in results:
        when, _, lasts, end = result.dates
        if when:
            result.first, result.last = when.first.timestamp(), when.last.timestamp()
            result.expires = seconds(when.first) + max_age
        if lasts:
            result.expires = max(result.expires, seconds(end.last) if end else math.inf)


def _once_each(results: Sequence[Result]) -> list[Result]:
    """Drop copies. A result that repeats another in a second unit gives way to that one."""
    draws: dict[tuple[float, float], list[Result]] = defaultdict(list)
    for result in results:
        draws[result.first, result.last].append(result)
    for time, draw in draws.items():
        if len(draw) == 1:
            continue
        copies = {(r.finding.reference, r.value, r.known, r.until): r for r in draw}
        draws[time] = distinct = list(copies.values())
        for result in distinct if len(distinct) <= _MOST_OF_ONE_DRAW else ():
            for other in distinct:
                overlap = max(result.known, other.known) < min(result.until, other.until)
                if overlap and result.value.repeats(other.value):
                    result.until, result.replaced = other.known, "repeated in another unit"
    return [result for draw in draws.values() for result in draw]
