"""Which of the reports about a patient is each prediction's outcome. Nothing here is stored.

People's reports and charts' are two separate accounts. A person's stands, and a chart's adds only
what happened after a person's last contact.
"""

import datetime as dt
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reticent.metrics.survival import CENSORED, COMPETING, EVENT
from reticent.records.audit.classes import stored_classes
from reticent.schemas.records import OutcomeSource

CONTACT = "last_contact"
ENDINGS = {"event": EVENT, "competing": COMPETING, CONTACT: CENSORED}
"""What an outcome with a date can be, unless it is one of several classes."""

Said = tuple[str | None, dt.date | None]
NOTHING: Said = (None, None)

_FURTHEST_WEST = dt.timedelta(hours=12)


class Stated(NamedTuple):
    """A report as it is kept. The tables say what the fields hold."""

    time: dt.datetime
    caller: str
    outcome: str | None
    date: dt.date | None
    source: OutcomeSource = "person"
    resource: str | None = None
    correction: bool = False
    id: str = ""
    seen: dt.date | None = None
    counts_from: dt.date | None = None
    waiting: bool = False
    censored_on: dt.date | None = None

    @property
    def said(self) -> Said:
        return self.outcome, self.date

    @property
    def report_id(self) -> str:
        """What a correction calls it. A report on one prediction has no stored ``id``."""
        name = self.id or f"{self.time} {self.caller} {self.outcome} {self.date}"
        return hashlib.sha256(name.encode()).hexdigest()[:16]

    @property
    def is_uncounted(self) -> bool:
        return self.waiting or self.censored_on is not None

    @property
    def is_ending(self) -> bool:
        return self.date is not None and self.outcome in ENDINGS

    def extends(self, earlier: "Stated") -> bool:
        """Whether one resource of a chart gave both contacts, as it can every night."""
        same = (self.source, self.resource) == (earlier.source, earlier.resource)
        return same and self.source != "person" and self.outcome == earlier.outcome == CONTACT


@dataclass
class Case:
    """One patient under one model."""

    reports: list[Stated] = field(default_factory=list)
    """Those by patient, oldest first."""
    predictions: list[Any] = field(default_factory=list)
    direct: dict[str, list[Stated]] = field(default_factory=dict)
    """The reports that named each prediction's id. Of those, the last one holds."""

    @property
    def assessments(self) -> list[Any]:
        """The predictions that count. The others take outcomes too, in case they are reinstated."""
        return [prediction for prediction in self.predictions if prediction.is_real]

    @property
    def by_people(self) -> list[Stated]:
        return upheld(report for report in self.reports if report.source == "person")

    def chart(self, *, waiting: bool = True, until: dt.date = dt.date.max) -> Stated | None:
        """What charts say. An older chart cannot take back what happened after it was read."""
        standing, since = None, dt.date.min
        for report in self.reports:
            if report.seen is None or report.counts_from is None:
                continue
            wanted = report.counts_from <= until and (waiting or not report.waiting)
            if wanted and report.seen >= since:
                standing, since = report, report.counts_from
        if standing and standing.censored_on and not waiting:
            return standing._replace(outcome=CONTACT, date=standing.censored_on, resource=None)
        return standing

    def current(self, *, waiting: bool = True) -> Stated | None:
        """The patient's outcome, whatever was reported of single predictions."""
        person, chart = next(reversed(self.by_people), None), self.chart(waiting=waiting)
        return chart if chart and _is_news(chart, person) else person

    def outcomes(self, *, waiting: bool) -> Iterator[tuple[Any, Stated | None]]:
        """Yield each prediction with its outcome, with or without the charts' that wait."""
        current, by_people = self.current(waiting=waiting), self._by_people()
        chart = current if current and current.source != "person" else None
        for prediction in self.predictions:
            stated = _later(self.direct.get(prediction.id, []), by_people.get(prediction.id))
            if chart and _is_news(chart, stated):
                stated = applied(chart, prediction) or stated
            yield prediction, stated

    def _by_people(self) -> dict[str, Stated]:
        """A patient has one ending. Their class can change, so a prediction takes the next."""
        reports = self.by_people
        final = [n for n, report in enumerate(reports) if report.is_ending or not report.outcome]
        if final:  # it replaces all before it, and a class after it replaces it
            reports = reports[final[-1] + 1 :] or reports[-1:]
        standing: list[dict[str, Stated]] = []
        for report in reports:
            covered = {p.id: its for p in self.predictions if (its := applied(report, p))}
            others = [each for each in standing if each.keys() != covered.keys()]
            if report.correction and len(others) == len(standing):
                others = others[:-1]
            standing = [*others, covered]
        widest_first = sorted(standing, key=len, reverse=True)
        return {name: report for each in widest_first for name, report in each.items()}


def applied(report: Stated, prediction: Any) -> Stated | None:
    """Return the report as this prediction's outcome, if it covers it."""
    if report.outcome is None:
        return report
    if report.date is None:
        covers = prediction.time <= report.time
    else:  # a patient who was assessed after the report was assessed after what it tells of
        before = min(prediction.time, prediction.as_of) <= report.time
        covers = before and not assessed_after(report.date, [prediction.as_of])
    if not covers:
        return None
    if report.is_ending and prediction.positive_class:
        return report
    label = stored_classes(prediction).find(report.outcome)
    if label is None or (report.date and prediction.positive_class):  # a version of other classes
        return None
    return report._replace(outcome=label)


def upheld(reports: Iterable[Stated]) -> list[Stated]:
    """Leave out the people's reports that one set of records would have called superseded.

    They come in with a restore, from records that did not know what had been reported before.
    """
    kept: list[Stated] = []
    for report in reports:
        # Only a patient's class can be told again, of later assessments.
        repeats = (report.is_ending or not report.id) and report.said in said_by_people(kept)
        if report.correction or not (repeats or (kept and _hides(report, kept[-1]))):
            kept.append(report)
    return kept


def _hides(new: Stated, old: Stated) -> bool:
    return new.is_ending and old.is_ending and tells_less(new.said, old.said)


def _later(direct: Sequence[Stated], by_patient: Stated | None) -> Stated | None:
    """The later one holds, unless it tells less and nobody corrected the earlier."""
    if not direct or by_patient is None:
        return direct[-1] if direct else by_patient
    if direct[-1].time >= by_patient.time:
        corrected = any(each.correction and each.time >= by_patient.time for each in direct)
        return by_patient if _hides(direct[-1], by_patient) and not corrected else direct[-1]
    hides = by_patient.is_ending and tells_less(by_patient.said, direct[-1].said)
    return direct[-1] if hides and not by_patient.correction else by_patient


def _is_news(chart: Stated, person: Stated | None) -> bool:
    """After a correction, only what happened since it was made cannot be what it corrected."""
    if person is None:
        return True
    if person.outcome != CONTACT or person.date is None or chart.date is None:
        return False
    return chart.date > max(person.date, person.time.date() if person.correction else person.date)


def tells_less(new: Said, old: Said) -> bool:
    """The first event ends a follow-up, so a later contact or a later death must not hide it."""
    (outcome, day), (old_outcome, old_day) = new, old
    if day is None or old_day is None:
        return False
    if outcome == CONTACT:
        return old_outcome != CONTACT or day < old_day
    return old_outcome not in (CONTACT, outcome) and day >= old_day


def follows(new: Said, old: Said) -> bool:
    """To learn more of a patient who was well corrects nothing."""
    return bool(old[0] == CONTACT and old[1] and new[1] and new[1] >= old[1])


def assessed_after(day: dt.date, moments: Iterable[dt.datetime]) -> bool:
    """Whether any is on a later day in every time zone. Midnight stands for a date alone."""
    return any((m - _FURTHEST_WEST if m.time() != dt.time() else m).date() > day for m in moments)


def said_by_people(reports: Sequence[Stated]) -> list[Said]:
    return [report.said for report in reports if report.source == "person"]
