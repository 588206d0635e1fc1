"""Attaching what really happened to predictions. Every report that changes something is kept."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import Connection, Date, Text, bindparam, insert, select, update

from reticent.errors import MOST_PROBLEMS, PatientError, Problem, listed
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.outcomes import Outcome
from reticent.records.audit.classes import ClassColumns, RecordedClasses, stored_classes
from reticent.records.db.ids import as_id
from reticent.records.db.store import Store
from reticent.records.db.tables import outcomes, predictions
from reticent.schemas.requests import Status
from reticent.schemas.times import now
from reticent.tables.dates import as_years
from reticent.text import fold

NO_SUCH_PREDICTION = "no prediction has this id"

ENDINGS = {"event": EVENT, "competing": COMPETING, "last_contact": CENSORED}
"""What an outcome with a date can be, unless it is one of several classes."""

_REPORTS_PER_STEP = 2000
_SLACK = timedelta(days=1)  # which covers every time zone
_Item = TypeVar("_Item")
_Said = tuple[str | None, date | None]


@dataclass(frozen=True)
class Report:
    prediction_id: str
    outcome: str | None
    """None withdraws an outcome."""
    correction: bool = False
    """Whether it may bring back an outcome that an earlier correction replaced."""
    day: date | None = None

    @property
    def said(self) -> _Said:
        return self.outcome, self.day


def attach(
    store: Store, reports: Sequence[Report], caller: str, models: Collection[str] | None = None
) -> list[Status]:
    """Check every report, then store them. One bad report raises ``PatientError`` for all.

    To a caller who is limited to some ``models``, the other predictions do not exist.
    """
    checked = _checked(store, reports, models)
    statuses: list[Status] = []
    for step in _steps(checked):
        if statuses:
            store.give_way()
        with store.writing() as connection:
            statuses += _write(connection, step, caller)
    return statuses


def _steps(reports: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    for start in range(0, len(reports), _REPORTS_PER_STEP):
        yield reports[start : start + _REPORTS_PER_STEP]


def predicted(store: Store, ids: Sequence[str], models: Collection[str] | None) -> dict[str, Any]:
    """Return the classes' columns and ``as_of`` of those that exist, under the ids as stored."""
    p, wanted = predictions.c, [as_id(each) or "" for each in ids]
    query = select(p.id, p.as_of, *(p[name] for name in ClassColumns._fields))
    if models is not None:
        query = query.where(p.model.in_(models))
    with store.reading() as connection:
        return {
            row.id: row
            for step in _steps(wanted)
            for row in connection.execute(query.where(p.id.in_(step)))
        }


def _checked(
    store: Store, reports: Sequence[Report], models: Collection[str] | None
) -> list[Report]:
    """Return the reports in the stored spelling of their ids and classes."""
    reports = [replace(r, prediction_id=as_id(r.prediction_id) or "") for r in reports]
    known = predicted(store, [report.prediction_id for report in reports], models)
    problems, checked = [], []
    first: dict[str, _Said] = {}
    for position, given in enumerate(reports):
        if (row := known.get(given.prediction_id)) is None:
            problems.append(Problem(position, "prediction_id", NO_SUCH_PREDICTION))
            continue
        classes = stored_classes(row)
        report = replace(given, outcome=_stored_outcome(given, classes))
        if fault := _fault(given, report.outcome, classes, row.as_of.date()):
            problems.append(Problem(position, *fault))
        elif first.setdefault(report.prediction_id, report.said) != report.said:
            message = "this prediction is listed earlier with another outcome"
            problems.append(Problem(position, "outcome", message))
        checked.append(report)
    if problems:
        raise PatientError(problems[:MOST_PROBLEMS])
    return checked


def _stored_outcome(report: Report, classes: RecordedClasses) -> str | None:
    """With a date, the positive class is the event, and the other a contact without it."""
    label = None if report.outcome is None else classes.find(report.outcome)
    if report.day is None or classes.positive is None:
        return label
    if not label:
        return ending_named(report.outcome)
    return "event" if label == classes.positive else "last_contact"


def ending_named(text: str | None) -> str | None:
    word = re.sub("[ -]", "_", fold(text or "")).replace("competing_event", "competing")
    return word if word in ENDINGS else None


def _fault(
    report: Report, stored: str | None, classes: RecordedClasses, assessed: date
) -> tuple[str, str] | None:
    """Return the field that is wrong, and why."""
    if stored is None and report.said != (None, None):
        if classes.positive and report.day:
            return "outcome", f"with a date, expected one of {listed(ENDINGS)}"
        if classes.positive and ending_named(report.outcome):
            return "outcome", "this outcome needs a date"
        return "outcome", f"expected one of {listed(classes.names, len(classes.names))}"
    if report.day is None:
        return None
    if report.day < assessed - _SLACK:
        return "date", "expected a date on or after the day that the patient was assessed"
    if report.day > now().date() + _SLACK:
        return "date", "expected a date that has passed"
    return None


def _write(connection: Connection, reports: Sequence[Report], caller: str) -> list[Status]:
    ids = [report.prediction_id for report in reports]
    # Locked in one order, so that two servers neither lose a report nor wait for each other.
    p = predictions.c
    held = select(p.id, p.positive_class).where(p.id.in_(ids)).order_by(p.id).with_for_update()
    several = {row.id for row in connection.execute(held) if not row.positive_class}
    histories: dict[str, list[_Said]] = defaultdict(list)
    last: dict[str, int] = defaultdict(int)
    earlier = select(outcomes).where(outcomes.c.prediction_id.in_(ids))
    for row in connection.execute(earlier.order_by(outcomes.c.revision)):
        histories[row.prediction_id].append((row.outcome, row.date))
        last[row.prediction_id] = row.revision
    statuses, changes = [], []
    for report in reports:
        history = histories[report.prediction_id]
        status = _status(report, history, endings=report.prediction_id not in several)
        statuses.append(status)
        if status in ("recorded", "corrected"):
            history.append(report.said)
            said = {"new": report.outcome, "day": report.day, "n": last[report.prediction_id] + 1}
            changes.append({"key": report.prediction_id, **said})
    if changes:
        key, new = bindparam("key", type_=Text), bindparam("new", type_=Text)
        day = bindparam("day", type_=Date)
        added = {"prediction_id": key, "revision": bindparam("n"), "outcome": new, "date": day}
        connection.execute(insert(outcomes).values(**added, time=now(), caller=caller), changes)
        latest = update(predictions).where(predictions.c.id == key)
        connection.execute(latest.values(outcome=new, outcome_date=day), changes)
    return statuses


def _status(report: Report, history: Sequence[_Said], *, endings: bool) -> Status:
    """Only dated ``endings`` follow one another. A class is replaced, whatever its date."""
    outcome, day = history[-1] if history else (None, None)
    if report.said == (outcome, day):
        return "unchanged"
    if not endings:
        day = None
    # A retried request, or last month's file imported again, must not undo a correction.
    if not report.correction and (report.said in history or _tells_less(report, outcome, day)):
        return "superseded"
    # To learn more of a patient who was well corrects nothing.
    follows = outcome == "last_contact" and day and report.day and report.day >= day
    return "recorded" if follows or not history else "corrected"


def _tells_less(report: Report, outcome: str | None, day: date | None) -> bool:
    """The first event ends a follow-up, so a later contact or a later death must not hide it."""
    if day is None or report.day is None:
        return False
    if report.outcome == "last_contact":
        return outcome != "last_contact" or report.day < day
    return outcome not in ("last_contact", report.outcome) and report.day >= day


def endings_of(rows: Sequence[Any], outcome: Outcome) -> FollowUp:
    """Read rows that have an outcome and an ``ending_date``. An undated one has NaN for years."""
    ending_of = cache(lambda text: outcome.label_of(text) or CENSORED)  # a class's position
    years = [
        max(as_years(row.ending_date) - as_years(row.as_of.date()), 0.0)
        if row.ending_date
        else math.nan
        for row in rows
    ]
    endings = [ENDINGS[row.outcome] if row.ending_date else ending_of(row.outcome) for row in rows]
    return FollowUp(np.round(years, 9), np.array(endings, dtype=np.intp))
