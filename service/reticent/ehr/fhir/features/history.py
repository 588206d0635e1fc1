"""A patient's earlier visits, from a chart's Observations, or why they are not known.

The current visit is the latest day of the Observations in use, so a history does not change with
the day on which its chart is opened.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from reticent.arrays import Floats
from reticent.cohort.inputs.dating import clock_of
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.inputs.inputs import Inputs
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.features.observations import Results, is_earlier
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import WARNED, WITHHELD, Chart
from reticent.ehr.fhir.resources.elements import Span, codes, effective, is_redacted
from reticent.ehr.fhir.resources.identity import Identity
from reticent.ehr.fhir.resources.searches import Search
from reticent.schemas.history import MOST_VISITS
from reticent.study.codes import Code
from reticent.wording.names import feature_label

_ROUNDING = 1e-9
_WHOLE_DAY = len("2020-01-31")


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


class HistoryReader:
    def __init__(self, model: Mapped, chart: Chart, identity: Identity, now: datetime) -> None:
        self._model, self._chart, self._identity, self._now = model, chart, identity, now
        self._years = clock_of(model.study)
        self._origins = model.history_origins

    def read(self, results: Results, findings: Sequence[Finding]) -> History:
        measured = [
            each for column, origin in self._origins for each in results.every(column, origin)
        ]
        current = [finding for finding in findings if finding.when and finding.value is not None]
        time = self._current_time(current, measured)
        carried = [finding for finding in current if self._time(finding) != time]
        repeated = {column.name for column, _ in self._origins}
        others = [finding for finding in carried if finding.column.name not in repeated]
        start = self._years(time) - self._model.look_back - _ROUNDING
        visits = self._visits(measured, start, time)
        if len(visits) > MOST_VISITS:
            visits = visits[-MOST_VISITS:]
            start = self._years(visits[0].time)
        needed = [result for result in measured if self._may_be_since(result.when, start)]
        if gaps := sorted({*self._gaps(start, time), *_unreadable(needed)}):
            return History(time, gaps=gaps)
        names = [finding.column.name for finding in carried]
        return History(time, visits, names, self._visits(others, start, time))

    def _time(self, result: Finding) -> datetime | None:
        when = result.when
        return self._on_the_clock(when.first, when.day) if when and _has_a_day(when) else None

    def _on_the_clock(self, moment: datetime, written: str) -> datetime:
        """The day as it is written, unless the model's clock tells the hours apart."""
        day = datetime.fromisoformat(written).replace(tzinfo=UTC)
        has_hours = self._years(day + timedelta(hours=1)) != self._years(day)
        return moment if has_hours else day

    def _current_time(self, current: Sequence[Finding], measured: Sequence[Finding]) -> datetime:
        """Today, if nothing in use is later than some stale result, which must be history."""
        in_use = {finding.column.name for finding in current}
        stale = [result for result in measured if result.column.name not in in_use]
        latest = max(filter(None, map(self._time, current)), default=None)
        if latest is None or any(time >= latest for time in map(self._time, stale) if time):
            return self._on_the_clock(self._now, str(self._now.date()))
        return latest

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
        return when.due <= self._now and max(map(self._years, (when.last, as_written))) >= start

    def _gaps(self, start: float, time: datetime) -> Iterator[str]:
        """Say why the chart may not hold every result from ``start`` to the current visit."""
        chart = self._chart
        yield from chart.gaps | chart.history_gaps
        if not self._origins:
            yield "the features whose earlier values count are not read from Observations"
        elif not (
            chart.of_kind("Observation") or chart.searches or "Observation" in chart.searched
        ):
            yield "the EHR sent no Observations"
        if chart.warned:
            yield WARNED
        if self._identity.lacks_a_record(chart):
            yield "nothing was sent of a record that this one replaces"
        if any(self._may_be_since(when, start) for when in [*chart.masked, *self._redacted()]):
            yield WITHHELD
        whole = [search for search in chart.searches if self._covers(search, start, time)]
        for column, origin in self._origins if chart.searches else ():
            if not any(search.asks_for(origin) for search in whole):
                yield f"the EHR's search did not cover every earlier {feature_label(column)}"

    def _covers(self, search: Search, start: float, time: datetime) -> bool:
        begins_late = search.since and self._years(search.since) > start + 2 * _ROUNDING
        ends_early = search.until and self._years(search.until) < self._years(time)
        return not (search.partial or begins_late or ends_early)

    def _redacted(self) -> Iterator[Span | None]:
        """A redacted panel may have lost the very component that is wanted."""
        panels = {Code.parse(code) for _, origin in self._origins for code in origin.panels}
        for content, _ in self._chart.of_kind("Observation"):
            if is_redacted(content) and panels & codes(content.get("code")):
                yield effective(content)


def _has_a_day(when: Span) -> bool:
    return len(when.day) == _WHOLE_DAY


def _unreadable(results: Iterable[Finding]) -> Iterator[str]:
    """Such a result is often extreme, so a trend without it would mislead."""
    seen = set()
    for result in results:
        label, source = feature_label(result.column), (result.column.name, result.reference)
        if result.when is None or not _has_a_day(result.when):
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
