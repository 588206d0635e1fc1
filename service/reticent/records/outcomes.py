"""Attaching what really happened to predictions. Every report that changes something is kept."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, Text, bindparam, insert, select, update

from reticent.errors import MOST_PROBLEMS, PatientError, Problem, listed
from reticent.records.ids import as_id
from reticent.records.store import Store
from reticent.records.tables import outcomes, predictions
from reticent.schemas.requests import Status
from reticent.schemas.times import now
from reticent.text import fold_value, spreadsheet_text

NO_SUCH_PREDICTION = "no prediction has this id"

_REPORTS_PER_STEP = 2000


@dataclass(frozen=True)
class Report:
    prediction_id: str
    outcome: str | None
    """None withdraws an outcome."""
    correction: bool = False
    """Whether it may bring back an outcome that an earlier correction replaced."""


def attach(store: Store, reports: Sequence[Report], caller: str) -> list[Status]:
    """Check every report, then store them. One bad report raises ``PatientError`` for all."""
    checked = _checked(store, reports)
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


def _checked(store: Store, reports: Sequence[Report]) -> list[Report]:
    """Return the reports in the stored spelling of their ids and classes."""
    reports = [replace(r, prediction_id=as_id(r.prediction_id) or "") for r in reports]
    query = select(predictions.c.id, predictions.c.negative_class, predictions.c.positive_class)
    with store.reading() as connection:
        classes = {
            row.id: (row.negative_class, row.positive_class)
            for step in _steps(reports)
            for row in connection.execute(
                query.where(predictions.c.id.in_([report.prediction_id for report in step]))
            )
        }
    problems, checked = [], []
    first: dict[str, str | None] = {}
    for position, report in enumerate(reports):
        if (labels := classes.get(report.prediction_id)) is None:
            problems.append(Problem(position, "prediction_id", NO_SUCH_PREDICTION))
            continue
        label = None if report.outcome is None else _label(report.outcome, labels)
        if label is None and report.outcome is not None:
            problems.append(Problem(position, "outcome", f"expected one of {listed(labels)}"))
        elif first.setdefault(report.prediction_id, label) != label:
            message = "this prediction is listed earlier with another outcome"
            problems.append(Problem(position, "outcome", message))
        checked.append(replace(report, outcome=label))
    if problems:
        raise PatientError(problems[:MOST_PROBLEMS])
    return checked


def _label(text: str, labels: Sequence[str]) -> str | None:
    wanted = fold_value(text)
    matches = (c for c in labels if wanted in (fold_value(c), fold_value(spreadsheet_text(c))))
    return text if text in labels else next(matches, None)


def _write(connection: Connection, reports: Sequence[Report], caller: str) -> list[Status]:
    ids = [report.prediction_id for report in reports]
    # Locked in one order, so that two servers neither lose a report nor wait for each other.
    held = select(predictions.c.id).where(predictions.c.id.in_(ids)).order_by(predictions.c.id)
    connection.execute(held.with_for_update()).all()
    histories: dict[str, list[str | None]] = defaultdict(list)
    earlier = select(outcomes).where(outcomes.c.prediction_id.in_(ids))
    for row in connection.execute(earlier.order_by(outcomes.c.revision)):
        histories[row.prediction_id].append(row.outcome)
    statuses, changes = [], []
    for report in reports:
        history = histories[report.prediction_id]
        statuses.append(status := _status(report, history))
        if status in ("recorded", "corrected"):
            history.append(report.outcome)
            changes.append({"key": report.prediction_id, "new": report.outcome, "n": len(history)})
    if changes:
        key, new = bindparam("key", type_=Text), bindparam("new", type_=Text)
        added = {"prediction_id": key, "revision": bindparam("n"), "outcome": new}
        connection.execute(insert(outcomes).values(**added, time=now(), caller=caller), changes)
        latest = update(predictions).where(predictions.c.id == key).values(outcome=new)
        connection.execute(latest, changes)
    return statuses


def _status(report: Report, history: Sequence[str | None]) -> Status:
    if report.outcome == (history[-1] if history else None):
        return "unchanged"
    # A retried request, or last month's file imported again, must not undo a correction.
    if report.outcome in history and not report.correction:
        return "superseded"
    return "corrected" if history else "recorded"
