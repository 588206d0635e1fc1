"""Attaching what really happened to predictions. Every report that changes something is kept."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, Date, Text, bindparam, insert, select, update

from reticent.errors import MOST_PROBLEMS, PatientError, Problem, listed
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.records.db.ids import as_id
from reticent.records.db.store import Store
from reticent.records.db.tables import outcomes, predictions
from reticent.schemas.requests import Status
from reticent.schemas.times import now
from reticent.tables.dates import as_years
from reticent.text import fold, fold_value, spreadsheet_text

NO_SUCH_PREDICTION = "no prediction has this id"

ENDINGS = {"event": EVENT, "competing": COMPETING, "last_contact": CENSORED}
"""What an outcome with a date can be."""

_REPORTS_PER_STEP = 2000
_SLACK = timedelta(days=1)  # which covers every time zone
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


def _steps(reports: Sequence[Report]) -> Iterator[Sequence[Report]]:
    for start in range(0, len(reports), _REPORTS_PER_STEP):
        yield reports[start : start + _REPORTS_PER_STEP]


def _checked(
    store: Store, reports: Sequence[Report], models: Collection[str] | None
) -> list[Report]:
    """Return the reports in the stored spelling of their ids and classes."""
    reports = [replace(r, prediction_id=as_id(r.prediction_id) or "") for r in reports]
    p = predictions.c
    query = select(p.id, p.negative_class, p.positive_class, p.as_of)
    if models is not None:
        query = query.where(p.model.in_(models))
    with store.reading() as connection:
        known = {
            row.id: row
            for step in _steps(reports)
            for row in connection.execute(query.where(p.id.in_([r.prediction_id for r in step])))
        }
    problems, checked = [], []
    first: dict[str, _Said] = {}
    for position, given in enumerate(reports):
        if (row := known.get(given.prediction_id)) is None:
            problems.append(Problem(position, "prediction_id", NO_SUCH_PREDICTION))
            continue
        classes = row.negative_class, row.positive_class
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


def _stored_outcome(report: Report, classes: tuple[str, ...]) -> str | None:
    """With a date, the positive class is the event, and the other a contact without it."""
    label = None if report.outcome is None else _label(report.outcome, classes)
    if report.day is None:
        return label
    if not label:
        return ending_named(report.outcome)
    return "last_contact" if label == classes[0] else "event"


def ending_named(text: str | None) -> str | None:
    word = re.sub("[ -]", "_", fold(text or "")).replace("competing_event", "competing")
    return word if word in ENDINGS else None


def _fault(
    report: Report, stored: str | None, classes: Sequence[str], assessed: date
) -> tuple[str, str] | None:
    """Return the field that is wrong, and why."""
    if report.day is None:
        if stored is not None or report.outcome is None:
            return None
        if ending_named(report.outcome):
            return "outcome", "this outcome needs a date"
        return "outcome", f"expected one of {listed(classes)}"
    if stored is None:
        return "outcome", f"with a date, expected one of {listed(ENDINGS)}"
    if report.day < assessed - _SLACK:
        return "date", "expected a date on or after the day that the patient was assessed"
    if report.day > now().date() + _SLACK:
        return "date", "expected a date that has passed"
    return None


def _label(text: str, labels: Sequence[str]) -> str | None:
    wanted = fold_value(text)
    matches = (c for c in labels if wanted in (fold_value(c), fold_value(spreadsheet_text(c))))
    return text if text in labels else next(matches, None)


def _write(connection: Connection, reports: Sequence[Report], caller: str) -> list[Status]:
    ids = [report.prediction_id for report in reports]
    # Locked in one order, so that two servers neither lose a report nor wait for each other.
    held = select(predictions.c.id).where(predictions.c.id.in_(ids)).order_by(predictions.c.id)
    connection.execute(held.with_for_update()).all()
    histories: dict[str, list[_Said]] = defaultdict(list)
    earlier = select(outcomes).where(outcomes.c.prediction_id.in_(ids))
    for row in connection.execute(earlier.order_by(outcomes.c.revision)):
        histories[row.prediction_id].append((row.outcome, row.date))
    statuses, changes = [], []
    for report in reports:
        history = histories[report.prediction_id]
        statuses.append(status := _status(report, history))
        if status in ("recorded", "corrected"):
            history.append(report.said)
            said = {"new": report.outcome, "day": report.day, "n": len(history)}
            changes.append({"key": report.prediction_id, **said})
    if changes:
        key, new = bindparam("key", type_=Text), bindparam("new", type_=Text)
        day = bindparam("day", type_=Date)
        added = {"prediction_id": key, "revision": bindparam("n"), "outcome": new, "date": day}
        connection.execute(insert(outcomes).values(**added, time=now(), caller=caller), changes)
        latest = update(predictions).where(predictions.c.id == key)
        connection.execute(latest.values(outcome=new, outcome_date=day), changes)
    return statuses


def _status(report: Report, history: Sequence[_Said]) -> Status:
    outcome, day = history[-1] if history else (None, None)
    if report.said == (outcome, day):
        return "unchanged"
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


def endings_of(rows: Sequence[Any], positive_class: str) -> FollowUp:
    """Read rows of the predictions table that have outcomes. An undated one has NaN for years."""
    positive = fold_value(positive_class)
    ending_of = cache(lambda label: EVENT if fold_value(label) == positive else CENSORED)
    years = [
        max(as_years(row.outcome_date) - as_years(row.as_of.date()), 0.0)
        if row.outcome_date
        else math.nan
        for row in rows
    ]
    endings = [ENDINGS[row.outcome] if row.outcome_date else ending_of(row.outcome) for row in rows]
    return FollowUp(np.round(years, 9), np.array(endings, dtype=np.intp))
