"""Which of the recorded assessments a refresh learns from, so that no outcome has a say in it."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, null, select

from reticent.monitoring.contacts import latest_day
from reticent.records.db.tables import ending_date, is_real, predictions, subject
from reticent.schemas.times import now
from reticent.study.schema import Study
from reticent.study.visits import Visits
from reticent.tables.dates import as_years

_P = predictions.c
_KNOWN = _P.outcome.is_not(None)


class Assessment(NamedTuple):
    subject: str
    as_of: datetime
    features: str
    context: str | None
    horizon: float | None
    outcome: str | None
    ending_date: date | None
    negative_class: str
    positive_class: str
    classes: str | None
    history: str | None


class Chosen(NamedTuple):
    """The assessments, and counts of patients."""

    assessments: list[Assessment]
    due: int
    missing: int
    incomplete: int
    """Those who lack an outcome for any assessment that should count, so the ``missing`` too."""
    early: int


def choose_assessments(connection: Connection, model: str, study: Study) -> Chosen:
    """Return those that are due and have an outcome, from any version.

    They are each patient's first, or all if the model learnt from all. Their last alone would be
    chosen by the outcome, since those who convert are not scored again.
    """
    of_model = (_P.model == model) & is_real
    usable = of_model & _P.reason.is_distinct_from("missing_data")
    is_due = _P.as_of <= now() - timedelta(seconds=study.seconds_to_settle)
    patients = select(func.count(subject.distinct())).where(usable)
    due = connection.scalar(patients.where(is_due)) or 0
    early = connection.scalar(patients.where(~is_due, _KNOWN)) or 0
    if study.visits and study.takes_every_visit:
        endings = _endings(connection, of_model)
        rows = _in_order(connection, usable & is_due, _P.history)
        taken, lacking = _every_visit(rows, endings, study.visits)
        missing = len(lacking - {row.subject for row in taken})
        return Chosen(taken, due, missing, len(lacking), early)
    firsts: dict[str, Assessment] = {}
    for row in _in_order(connection, usable & is_due & _KNOWN, null()):
        # Scored again on the same day, a patient has had their values completed or put right.
        if firsts.get(row.subject, row).as_of.date() == row.as_of.date():
            firsts[row.subject] = row
    return Chosen(list(firsts.values()), due, due - len(firsts), due - len(firsts), early)


def _in_order(
    connection: Connection, which: ColumnElement[bool], history: ColumnElement[None]
) -> Iterator[Assessment]:
    columns = _P.as_of, _P.features, _P.context, _P.horizon, _P.outcome, ending_date
    query = select(subject, *columns, _P.negative_class, _P.positive_class, _P.classes, history)
    return map(Assessment._make, connection.execute(query.where(which).order_by(_P.as_of, _P.id)))


def _endings(connection: Connection, which: ColumnElement[bool]) -> dict[str, tuple[str, date]]:
    """Each patient's first event of either kind, or else their last contact."""
    query = select(subject, _P.outcome, _P.outcome_date).where(which, ending_date.is_not(None))
    endings: dict[str, tuple[str, date]] = {}
    # On one day, the event comes before a competing one.
    for name, outcome, day in connection.execute(
        query.order_by(_P.outcome_date, _P.outcome != "event")
    ):
        if name not in endings or endings[name][0] == "last_contact":
            endings[name] = outcome, day
    return endings


def _every_visit(
    rows: Iterator[Assessment], endings: dict[str, tuple[str, date]], visits: Visits
) -> tuple[list[Assessment], set[str]]:
    """Return the assessments that count, and the patients who lack an outcome for any.

    A dated outcome is the patient's, whichever of their predictions it was attached to. A class
    without a date answers only its own prediction's question.
    """
    days: dict[tuple[str, date], Assessment] = {}
    unreported, at_visits = set(), bool(visits.diagnosis or visits.spreads_onsets)
    for row in rows:
        outcome, day = endings.get(row.subject, ("last_contact", date.min))
        if outcome != "last_contact" and row.as_of.date() > day:
            continue
        if outcome == "event" and at_visits and latest_day(row.as_of) >= day:
            continue  # this is the visit that found it
        visit = row.subject, row.as_of.date()
        if row.outcome is not None and row.ending_date is None:
            days[visit] = row
        elif row.outcome is not None or row.as_of.date() <= day:
            days[visit] = row._replace(outcome=outcome, ending_date=day)
        else:
            unreported.add(visit)
    taken: list[Assessment] = []
    next_due: dict[str, float] = {}
    for (name, day), row in days.items():
        if as_years(day) >= next_due.get(name, 0.0):
            taken.append(row)
            next_due[name] = as_years(day) + visits.least_gap - 1e-9
    return taken, {name for name, _ in unreported - days.keys()}
