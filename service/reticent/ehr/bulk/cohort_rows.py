"""One patient's rows of a cohort, read from the chart by the code that serves it."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import pairwise

from reticent.cohort.history_file import Kind, Line
from reticent.ehr.fhir.events import Ending, ending_of
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.features.history import History
from reticent.ehr.fhir.mapped import Sources
from reticent.ehr.fhir.past import Past
from reticent.ehr.fhir.resources.bundles import Chart
from reticent.ehr.fhir.resources.identity import Identity
from reticent.schemas.features import ALWAYS_MISSING
from reticent.study.durations import PER_YEAR
from reticent.text import as_text, fold, spreadsheet_text

HORIZONS = (0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0)
"""The years among which one is chosen for a study that states none."""
NO_ENDING = "the chart does not date the end of follow-up"
NO_NAME = "the patient has no usable id"

_ENDED = {"event": "on or after the event", "competing": "on or after a competing event"}
_WHOLE_DAY = len("2020-01-31")
_UNDATABLE = ("in doubt", "that may have been recorded later")


@dataclass
class PatientRows:
    name: str
    left_out: dict[str, int] = field(default_factory=dict)
    """Days by reason, with the reason of the first day first."""
    rows: int = 0
    table: str = ""
    history: str = ""
    """Both are lines of CSV."""
    status: str = ""
    followed: list[int] = field(default_factory=list)
    """How many rows were followed to each of ``HORIZONS``."""
    gaps: dict[str, int] = field(default_factory=dict)
    undatable: dict[str, int] = field(default_factory=dict)
    """The gaps for which the dates of a list's entries are to blame."""
    is_censored_death: bool = False
    intervals: list[int] = field(default_factory=list)
    """The days from each row to the next."""
    days_followed: int = 0

    @property
    def days(self) -> int:
        return self.rows + sum(self.left_out.values())


def rows_of(sources: Sources, until: datetime, chart: Chart, identity: Identity) -> PatientRows:
    name, past = identity.name(sources.mapping), Past(sources, chart, identity)
    days = [day for day in past.days if day <= until.date()]
    if not days:
        return PatientRows(name, {"the chart has no mapped result with a date": 0})
    if fold(name) in ALWAYS_MISSING:
        return PatientRows(name, {NO_NAME: len(days)})
    ending = ending_of(chart, identity, sources.mapping, until, from_export=True)
    left_out: Counter[str] = Counter()
    rows: dict[date, list[Finding]] = {}
    log = _Log(spreadsheet_text(name))
    for before, day in pairwise([date.min, *days]):
        if ending and ending.status in _ENDED and day >= ending.day:
            left_out[_ENDED[ending.status]] += 1
            continue
        objections, findings = past.on(day)
        log.add_results(day, *past.changes(before, day))
        # An undated diagnosis or death also puts eligibility in doubt, but it is a lost outcome.
        is_unended = sources.mapping.events and ending is None
        if is_unended and all(each.ground == "eligibility_unknown" for each in objections):
            left_out[NO_ENDING] += 1
        elif objections:
            left_out[objections[0].reason] += 1
        else:
            rows[day] = findings
            log.add_row(day, findings, past.history(day, findings))
    if not rows:
        return PatientRows(name, dict(left_out))
    is_censored = bool(ending and ending.censored_on)
    if ending and ending.censored_on:
        ending = Ending("last_contact", ending.censored_on, None)
    outcome = (ending.status, str(ending.day)) if ending else ("", "")
    cells = ([log.name, str(day), *(_cell(f.value) for f in rows[day]), *outcome] for day in rows)
    gaps = [finding for findings in rows.values() for finding in findings if finding.value is None]
    return PatientRows(
        name,
        dict(left_out),
        len(rows),
        _as_csv(cells),
        _as_csv(log.lines),
        outcome[0],
        _followed(list(rows), ending),
        dict(Counter(finding.column.name for finding in gaps)),
        dict(Counter(finding.column.name for finding in gaps if _is_undatable(finding))),
        is_censored,
        [(later - earlier).days for earlier, later in pairwise(rows)],
        (ending.day - min(rows)).days if ending else 0,
    )


class _Log:
    """Notes how the chart's results change from each day to the next."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[Line] = []

    def add_results(self, day: date, removed: Sequence[Finding], added: Sequence[Finding]) -> None:
        self.lines += self._lines(day, "withdrawn", removed)
        self.lines += self._lines(day, "result", added)

    def add_row(self, day: date, findings: Sequence[Finding], history: History) -> None:
        for finding in findings:
            name = finding.column.name
            if name in history.carried:
                self.lines.append(Line(self.name, str(day), "carried", name, finding.day or ""))
            elif finding.value is None and not finding.not_done:
                self.lines.append(Line(self.name, str(day), "unavailable", name))
        visit = "" if history.gaps else str(history.time.date())
        self.lines.append(Line(self.name, str(day), "visit", date=visit))

    def _lines(self, day: date, kind: Kind, results: Sequence[Finding]) -> Iterator[Line]:
        """One without a value or an exact date makes the history unknown, and needs no line."""
        for dated, feature, value in sorted(
            (result.day, result.column.name, result.value)
            for result in results
            if result.value is not None and result.day and len(result.day) == _WHOLE_DAY
        ):
            yield Line(self.name, str(day), kind, feature, dated, _cell(value))


def _cell(value: float | str | None) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else as_text(value)


def _as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _followed(days: Sequence[date], ending: Ending | None) -> list[int]:
    years = [(ending.day - day).days / PER_YEAR["days"] for day in days] if ending else []
    return [sum(each >= horizon for each in years) for horizon in HORIZONS]


def _is_undatable(finding: Finding) -> bool:
    return any(each.why in _UNDATABLE for each in finding.passed)
