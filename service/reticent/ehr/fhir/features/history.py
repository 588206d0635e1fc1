"""A patient's earlier visits, from a chart's Observations, or why they are not known.

The current visit is the latest day of the Observations in use, so a history does not change with
the day on which its chart is opened.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple

from reticent.arrays import Floats
from reticent.cohort.inputs.dating import to_the_day, to_the_second
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.inputs import Inputs
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.features.reader import Reader
from reticent.ehr.fhir.features.timeline import Timeline, is_earlier
from reticent.ehr.fhir.resources.bundles import WARNED, WITHHELD
from reticent.ehr.fhir.resources.elements import Span, codes, effective, is_redacted
from reticent.ehr.fhir.resources.moments import Moment, has_a_day
from reticent.ehr.fhir.resources.searches import Search
from reticent.schemas.features import Column
from reticent.schemas.history import MOST_VISITS
from reticent.study.codes import Code
from reticent.study.durations import DAY
from reticent.study.fhir import Origin
from reticent.wording.names import feature_label

_ROUNDING = 1e-9


class Visit(NamedTuple):
    time: datetime
    results: list[Finding]


@dataclass(frozen=True)
class History:
    time: datetime
    """The current visit's."""
    visits: Sequence[Visit] = ()
    """The earlier ones, oldest first, with the features whose earlier values count."""
    carried: Sequence[str] = ()
    """The features whose current values were measured before the current visit."""
    others: Sequence[Visit] = ()
    """Those values, of features whose history only a refreshed model might read."""
    gaps: Sequence[str] = ()
    """If there is any, the history is unknown. Each is a clause."""

    @property
    def results(self) -> list[Finding]:
        return [result for visit in self.visits for result in visit.results]

    def beside(self, values: Floats, inputs: Inputs) -> Histories | None:
        """Return it as a model takes it, with the current values (1, d)."""
        if self.gaps:
            return None
        current = values.copy()
        current[0, [column.name in self.carried for column in inputs.columns]] = float("nan")
        visits = [*self.visits, *self.others]
        earlier = [(v.time, {r.column.name: r.value}) for v in visits for r in v.results]
        return inputs.read_histories(current, [self.time], [earlier])


class Scope(NamedTuple):
    """What a model reads of a history."""

    origins: Sequence[tuple[Column, Origin]]
    look_back: float = math.inf
    """In years from the current visit."""
    has_hours: bool = False


class HistoryReader:
    def __init__(self, reader: Reader, scope: Scope) -> None:
        self._reader, self._scope = reader, scope
        self._years = to_the_second if scope.has_hours else to_the_day
        self._lacks_a_record = reader.identity.lacks_a_record(reader.chart)
        # A redacted panel may have lost the very component that is wanted.
        panels = {Code.parse(code) for _, origin in scope.origins for code in origin.panels}
        self._redacted = [
            each
            for each in (reader.chart.of_kind("Observation") if panels else ())
            if is_redacted(each.content) and panels & codes(each.content.get("code"))
        ]

    def read(self, findings: Sequence[Finding], moment: Moment) -> History:
        if (history := self.outline(findings, moment)).gaps:
            return history
        start, visits = self._earlier(history.time, moment)
        unfollowed = set(history.carried).difference(self._timelines(moment))
        others = [finding for finding in findings if finding.column.name in unfollowed]
        return replace(history, visits=visits, others=self._visits(others, start, history.time))

    def outline(self, findings: Sequence[Finding], moment: Moment) -> History:
        """Return it without the visits, which take as long to list as the chart is."""
        times = {f.column.name: self._time(f) for f in findings if f.when and f.value is not None}
        time = self._current_time(times, moment)
        if self._gaps(self._start(time), time, moment):
            # Of very many visits, the gap may lie before those that count.
            start, _ = self._earlier(time, moment)
            if gaps := self._gaps(start, time, moment):
                return History(time, gaps=gaps)
        return History(time, carried=[name for name in times if times[name] != time])

    def _timelines(self, moment: Moment) -> dict[str, Timeline]:
        timelines = self._reader.results.timelines(moment)
        return {column.name: timelines[column.name] for column, _ in self._scope.origins}

    def _time(self, result: Finding) -> datetime | None:
        when = result.when
        return self._on_the_clock(when.first, when.day) if when and has_a_day(when) else None

    def _on_the_clock(self, time: datetime, written: str) -> datetime:
        """The day as it is written, unless the model's clock tells the hours apart."""
        return time if self._scope.has_hours else datetime.fromisoformat(f"{written}T00:00Z")

    def _current_time(self, in_use: dict[str, datetime | None], moment: Moment) -> datetime:
        """Today, if nothing in use is later than some stale result, which must be history."""
        latest = max(filter(None, in_use.values()), default=None)
        stale = (each for name, each in self._timelines(moment).items() if name not in in_use)
        if latest is None or any(self._reaches(each, latest, moment) for each in stale):
            return self._on_the_clock(moment.time, str(moment.time.date()))
        return latest

    def _reaches(self, timeline: Timeline, time: datetime, moment: Moment) -> bool:
        in_any_zone = time.timestamp() - DAY
        results = timeline.latest_first(moment.seconds)
        times = (self._time(r.finding) for r in takewhile(lambda r: r.last >= in_any_zone, results))
        return any(each >= time for each in times if each)

    def _start(self, time: datetime) -> float:
        return self._years(time) - self._scope.look_back - _ROUNDING

    def _earlier(self, time: datetime, moment: Moment) -> tuple[float, list[Visit]]:
        """Return when the history starts, and its visits."""
        start, timelines = self._start(time), self._timelines(moment).values()
        measured = (found for each in timelines for found in each.standing(moment.seconds))
        visits = self._visits(measured, start, time)
        if len(visits) > MOST_VISITS:
            return self._years(visits[-MOST_VISITS].time), visits[-MOST_VISITS:]
        return start, visits

    def _visits(self, results: Iterable[Finding], start: float, now: datetime) -> list[Visit]:
        by_time: dict[datetime, list[Finding]] = defaultdict(list)
        for result in results:
            time = self._time(result)
            if time and start <= self._years(time) < self._years(now):
                by_time[time].append(result)
        return [Visit(time, by_time[time]) for time in sorted(by_time)]

    def _may_be_since(self, when: Span | None, start: float) -> bool:
        if when is None:
            return True
        as_written = when.last.replace(tzinfo=UTC)
        return max(map(self._years, (when.last, as_written))) >= start

    def _gaps(self, start: float, time: datetime, moment: Moment) -> list[str]:
        now = moment.seconds
        doubtful = [
            result.finding
            for timeline in self._timelines(moment).values()
            for result in timeline.doubtful
            if result.stands(now) and self._may_be_since(result.finding.when, start)
        ]
        return sorted({*self._unseen(start, time, moment), *_unreadable(doubtful)})

    def _unseen(self, start: float, time: datetime, moment: Moment) -> Iterator[str]:
        """Say why the chart may not hold every result from ``start`` to the current visit."""
        reader, origins = self._reader, self._scope.origins
        chart, lacking = reader.chart, reader.lacking(moment)
        yield from lacking.gaps | chart.history_gaps
        if not origins:
            yield "the features whose earlier values count are not read from Observations"
        elif not (
            chart.searches or "Observation" in chart.searched or reader.results.has_any(moment)
        ):
            yield "the EHR sent no Observations"
        if chart.warned:
            yield WARNED
        if self._lacks_a_record:
            yield "nothing was sent of a record that this one replaces"
        redacted = (effective(each.content) for each in reader.known(self._redacted, moment))
        for when in (*lacking.masked, *redacted):
            is_to_come = when and not moment.is_past and when.due > moment.time
            if not is_to_come and self._may_be_since(when, start):
                yield WITHHELD
        whole = [search for search in chart.searches if self._covers(search, start, time)]
        for column, origin in origins if chart.searches else ():
            if not any(search.asks_for(origin) for search in whole):
                yield f"the EHR's search did not cover every earlier {feature_label(column)}"

    def _covers(self, search: Search, start: float, time: datetime) -> bool:
        begins_late = search.since and self._years(search.since) > start + 2 * _ROUNDING
        ends_early = search.until and self._years(search.until) < self._years(time)
        return not (search.partial or begins_late or ends_early)


def _unreadable(results: Iterable[Finding]) -> Iterator[str]:
    """Such a result is often extreme, so a trend without it would mislead."""
    seen = set()
    for result in results:
        label, source = feature_label(result.column), (result.column.name, result.reference)
        if not has_a_day(result.when):
            yield f"a result for {label} has no exact date"
        elif result.flaw:
            yield f"the result of {result.day} for {label} {result.flaw}"
        elif result.reference and source in seen:
            yield f"an Observation for {label} was sent in versions that differ"
        seen.add(source)


def without_history(finding: Finding, history: History) -> Finding:
    """A result that is in the history was not passed over."""
    if finding.value is None:
        return finding
    used = {r.reference for r in history.results if r.column.name == finding.column.name}
    passed = [each for each in finding.passed if not (is_earlier(each) and each.reference in used)]
    return replace(finding, passed=tuple(passed))
