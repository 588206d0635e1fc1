"""Outcomes as people and programs report them, and what makes one impossible."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from typing import Any

from sqlalchemy import Connection, select

from reticent.errors import PatientError, Problem, listed
from reticent.records.audit.cases import (
    PREDICTION_COLUMNS,
    Whose,
    read_predictions,
    read_reports,
    steps,
)
from reticent.records.audit.classes import RecordedClasses, stored_classes
from reticent.records.audit.meanings import USUAL_DEATH, Meaning, Meanings
from reticent.records.audit.precedence import (
    CONTACT,
    ENDINGS,
    NOTHING,
    Case,
    Said,
    Stated,
    assessed_after,
    said_by_people,
)
from reticent.records.db.ids import as_id
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.schemas.times import now
from reticent.tables.dates import as_years
from reticent.text import fold

NO_SUCH_PREDICTION = "no prediction has this id"
NO_SUCH_MODEL = "no model has this name"
REMOVE = "remove"
"""Withdraws an outcome. In a table, "withdrawn" could mean that the patient left a study."""

_DIED_EARLIER = (
    "this is a death, but the patient was assessed on a later day. Check the patient and the "
    "date. If both are right, report it by each earlier prediction's id, as a correction"
)
_AFTER_HORIZON = (
    "this is after the prediction's horizon. Report the class that the patient had at the "
    "horizon, by the prediction's id and without a date"
)
_SLACK = timedelta(days=1)  # which covers every time zone
_P = predictions.c
_Fault = tuple[str, str]
"""The field that is wrong, and why."""


@dataclass(frozen=True)
class Report:
    about: str | Whose
    """A prediction's id, or a patient under a model."""
    outcome: str | None
    """None withdraws an outcome."""
    correction: bool = False
    """Whether it may bring back an outcome that an earlier correction replaced."""
    day: date | None = None
    copied: bool = False
    """Whether its row was exported with a chart's outcome, which it does not confirm."""
    replaces: Collection[str] | None = None
    """The ids of the reports that its sender saw. With None, it replaces whatever stands."""

    @property
    def said(self) -> Said:
        return self.outcome, self.day


def ending_named(text: str | None) -> str | None:
    word = re.sub("[ -]", "_", fold(text or "")).replace("competing_event", "competing")
    return word if word in ENDINGS else None


def predicted(
    connection: Connection, ids: Sequence[str], models: Collection[str] | None = None
) -> dict[str, Any]:
    """Return those that exist, under the ids as stored."""
    query = select(*PREDICTION_COLUMNS, _P.outcome, _P.outcome_date)
    return {
        row.id: row
        for step in steps([as_id(each) or "" for each in ids])
        for row in connection.execute(query.where(_P.id.in_(step)))
        if models is None or row.model in models
    }


def checked(
    store: Store, reports: Sequence[Report], models: Collection[str] | None, meanings: Meanings
) -> list[Report]:
    """Return the reports in the stored spelling of their ids and classes, or raise."""
    problems = []
    result: list[Report] = []
    first: dict[object, Said] = {}
    with store.reading() as connection:
        checker = _Checker(connection, models, meanings)
        for step in steps(reports):
            for report, fault in checker.check(step):
                if not fault and first.setdefault(_claim(report), report.said) != report.said:
                    what = "patient" if isinstance(report.about, Whose) else "prediction"
                    fault = "outcome", f"this {what} is listed earlier with another outcome"
                if fault:
                    problems.append(Problem(len(result), *fault))
                result.append(report)
    if problems:
        raise PatientError(problems)
    return result


def _claim(report: Report) -> object:
    """A patient has one ending, but can have a contact or a class on each of many days."""
    if isinstance(report.about, str) or report.outcome in ENDINGS.keys() - {CONTACT}:
        return report.about
    return (report.about, report.day) if report.day else report.about


class _Checker:
    def __init__(
        self, connection: Connection, models: Collection[str] | None, meanings: Meanings
    ) -> None:
        self._connection, self._models, self._meanings = connection, models, meanings
        self._meaning = cache(self._find_meaning)

    def check(self, reports: Sequence[Report]) -> list[tuple[Report, _Fault | None]]:
        ids = [report.about for report in reports if isinstance(report.about, str)]
        rows = predicted(self._connection, ids, self._models)
        keys = {report.about for report in reports if isinstance(report.about, Whose)}
        for report in reports:
            row = rows.get(as_id(report.about) or "") if isinstance(report.about, str) else None
            if (
                row
                and row.patient
                and self._is_death(_spelt(report, stored_classes(row)), row.model)
            ):
                keys.add(Whose(row.model, row.patient))
        cases = read_reports(self._connection, keys)
        read_predictions(self._connection, cases)
        return [
            self._by_patient(report, report.about.model, cases[report.about])
            if isinstance(report.about, Whose)
            else self._by_id(report, rows.get(as_id(report.about) or ""), cases)
            for report in reports
        ]

    def _by_id(
        self, given: Report, row: Any, cases: dict[Whose, Case]
    ) -> tuple[Report, _Fault | None]:
        if row is None:
            return given, ("prediction_id", NO_SUCH_PREDICTION)
        classes = stored_classes(row)
        report = replace(_spelt(given, classes), about=row.id)
        if fault := _fault(given, report.outcome, classes, row.horizon):
            return report, fault
        if _is_after_horizon(report, row):
            return report, ("date", _AFTER_HORIZON)
        if report.day and report.day < row.as_of.date() - _SLACK:
            message = "expected a date on or after the day that the patient was assessed"
            return report, ("date", message)
        known = report.said == (row.outcome, row.outcome_date) or report.copied
        case = cases.get(Whose(row.model, row.patient))
        if (
            case
            and not (known or report.correction)
            and self._died_earlier(report, row.model, case)
        ):
            return report, ("date", _DIED_EARLIER)
        return report, None

    def _by_patient(self, given: Report, model: str, case: Case) -> tuple[Report, _Fault | None]:
        if (meaning := self._meaning(model)) is None:
            return given, ("model", NO_SUCH_MODEL)
        newest = max(case.assessments, key=lambda row: row.id, default=None)
        classes = stored_classes(newest) if newest else meaning.classes
        report = _spelt(given, classes)
        if fault := _fault(given, report.outcome, classes, newest and newest.horizon):
            return report, fault
        said = said_by_people(case.reports)
        if report.said in (said[-1:] if report.correction else said):
            return report, None
        if self._died_earlier(report, model, case):
            return report, ("date", _DIED_EARLIER)
        if any(_is_after_horizon(report, row) for row in _taking(report, case)):
            return report, ("date", _AFTER_HORIZON)
        return report, _undated_fault(case) if report.outcome and not report.day else None

    def _died_earlier(self, report: Report, model: str, case: Case) -> bool:
        assessed = (row.as_of for row in case.assessments)
        fatal = self._is_death(report, model)
        return fatal and report.day is not None and assessed_after(report.day, assessed)

    def _is_death(self, report: Report, model: str) -> bool:
        if report.day is None or report.outcome not in ENDINGS.keys() - {CONTACT}:
            return False
        meaning = self._meaning(model)
        return meaning is not None and report.outcome == meaning.death

    def _find_meaning(self, model: str) -> Meaning | None:
        """The records know the classes of a model that has been deleted."""
        if self._models is not None and model not in self._models:
            return None
        if meaning := self._meanings(model):
            return meaning
        newest = select(*PREDICTION_COLUMNS).where(_P.model == model).order_by(_P.version.desc())
        row = self._connection.execute(newest.limit(1)).first()
        return Meaning(stored_classes(row), USUAL_DEATH) if row else None


def _spelt(report: Report, classes: RecordedClasses) -> Report:
    """With a date, the positive class is the event, and the other a contact without it."""
    label = None if report.outcome is None else classes.find(report.outcome)
    if report.day is None or classes.positive is None:
        return replace(report, outcome=label)
    if not label:
        return replace(report, outcome=ending_named(report.outcome))
    return replace(report, outcome="event" if label == classes.positive else CONTACT)


def _fault(
    report: Report, stored: str | None, classes: RecordedClasses, horizon: float | None
) -> _Fault | None:
    if stored is None and fold(report.outcome or "") == REMOVE:
        return ("date", "to remove an outcome, leave its date empty") if report.day else None
    if stored is None and report.said != NOTHING:
        if classes.positive and report.day:
            return "outcome", f"with a date, expected one of {listed(ENDINGS)}"
        if classes.positive and ending_named(report.outcome):
            return "outcome", "this outcome needs a date"
        if classes.positive and horizon:
            return "outcome", (
                f"expected one of {listed(ENDINGS)} with a date, or one of {listed(classes.names)}"
            )
        return "outcome", f"expected one of {listed(classes.names, len(classes.names))}"
    if report.day and report.day > now().date() + _SLACK:
        return "date", "expected a date that has passed"
    return None


def _is_after_horizon(report: Report, prediction: Any) -> bool:
    """One of several classes is no ending, so it would count as the class at the horizon."""
    if prediction.positive_class or not (report.day and prediction.horizon):
        return False
    years = as_years(report.day - _SLACK) - as_years(prediction.as_of.date())
    return bool(years > prediction.horizon)


def _taking(report: Report, case: Case) -> list[Any]:
    """Return the predictions whose outcome a report by patient would become."""
    new = Stated(now(), "", *report.said, correction=report.correction, id="new")
    outcomes = replace(case, reports=[*case.reports, new]).outcomes(waiting=True)
    return [row for row, stated in outcomes if row.is_real and stated and stated.id == new.id]


def _undated_fault(case: Case) -> _Fault | None:
    """A class without a date answers one question, and each day and horizon asks another."""
    if not case.assessments:
        return "date", "this model has no prediction for the patient, so the outcome needs a date"
    if len({(row.as_of.date(), row.horizon) for row in case.assessments if row.horizon}) > 1:
        return "date", (
            "the patient's predictions look ahead to different days, so the outcome needs a date "
            "or a prediction's id"
        )
    return None
