"""What reports would change, and storing them only while that is still so.

A preview does the real writing and rolls it back, so it cannot differ from what is then stored.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson
from sqlalchemy import Connection

from reticent.errors import PatientError, Problem, ReticentError
from reticent.records import Caller, Permission
from reticent.records.access.log import log_access
from reticent.records.audit.cases import (
    PER_STEP,
    Whose,
    changing_outcomes,
    read_predictions,
    read_reports,
    read_revisions,
    waiting_outcomes,
)
from reticent.records.audit.lookup import as_report
from reticent.records.audit.outcomes import rounds_of, write_round
from reticent.records.audit.precedence import Case, Stated
from reticent.records.audit.reports import Report, predicted
from reticent.records.db.store import Store
from reticent.schemas.outcome_changes import OutcomeChange
from reticent.schemas.requests import Status
from reticent.schemas.times import now

_MOST_ROUNDS = 200  # all of one patient's share a transaction, for which other writers wait


class OutcomeChangedError(ReticentError):
    """The outcomes on record are no longer those that the reporter saw."""

    def __init__(self, planned: Sequence["Change"], stored: int = 0) -> None:
        self.patients = [change.subject.patient for change in planned]
        done = f"Only {stored:,} of the reports were" if stored else "Nothing was"
        super().__init__(
            "This would not change what you were shown, probably because someone has reported an "
            f"outcome since. {done} stored. Preview it again."
        )


class Subject(NamedTuple):
    """Whom a report is about, and the reports that it meets."""

    model: str
    patient: str | None
    standing: list[Stated]


class Change(NamedTuple):
    report: Report
    subject: Subject
    status: Status
    replaces: list[str]
    """The ids of the standing reports, apart from those that came with this one."""

    @property
    def essence(self) -> object:
        """Without times, which differ between a preview and the real thing."""
        about, standing = self.report.about, self.subject.standing
        met = sorted(repr((*stated.said, stated.source)) for stated in standing)
        return repr(about), self.report.said, self.status, met

    @property
    def is_unexpected(self) -> bool:
        """To say what stands already replaces nothing, whoever said it."""
        seen = self.report.replaces
        others = {s.report_id for s in self.subject.standing if s.said != self.report.said}
        return seen is not None and not others.intersection(self.replaces).issubset(seen)


def preview(store: Store, reports: Sequence[Report], caller: str) -> list[Change]:
    """Return what would become of reports that have been ``checked``."""
    changes: dict[int, Change] = {}
    for batch in _batches(store, reports):
        with changing_outcomes(store) as connection:
            changes |= _write(connection, reports, batch, caller)
            connection.rollback()
    return [changes[place] for place in range(len(reports))]


def digest_of(store: Store, changes: Sequence[Change]) -> str:
    """Salted, or a caller who may not read the standing outcomes could guess them from it."""
    content = orjson.dumps([store.salt, [change.essence for change in changes]])
    return hashlib.sha256(content).hexdigest()[:24]


def attach_as_seen(
    store: Store, reports: Sequence[Report], caller: str, digest: str | None = None
) -> list[Status]:
    """Store ``checked`` reports, unless a preview's ``digest`` or their ``replaces`` is outdated.

    Each transaction checks its own reports again, so nobody can come between check and write.
    """
    planned = preview(store, reports, caller)
    outdated = digest not in (None, digest_of(store, planned))
    if outdated and all(change.status == "unchanged" for change in planned):
        return [change.status for change in planned]  # a retry, after its reply was lost
    if outdated or any(change.is_unexpected for change in planned):
        raise OutcomeChangedError(planned)
    stored = 0
    for batch in _batches(store, reports):
        with changing_outcomes(store) as connection:
            for place, change in _write(connection, reports, batch, caller).items():
                if change.is_unexpected or change.essence != planned[place].essence:
                    raise OutcomeChangedError(planned, stored)
        stored += len(batch)
    return [change.status for change in planned]


def show_changes(
    store: Store, changes: Sequence[Change], rows: Sequence[int | None], caller: Caller
) -> list[OutcomeChange]:
    """What is on record is shown only to whoever may read it.

    A status tells of the patient too, and a preview leaves no other trace, so each is logged.
    """
    shown, reader = [], caller.having(Permission.RECORDS)
    for (report, subject, status, replaces), row in zip(changes, rows, strict=True):
        name = report.about if isinstance(report.about, str) else None
        patient = None if name else subject.patient
        standing = []
        if reader and reader.may_use(subject.model):
            patient, standing = subject.patient, list(map(as_report, subject.standing))
        shown.append(OutcomeChange(row, name, patient, *report.said, status, standing, replaces))
    patients = [change.subject.patient for change in changes]
    log_access(store, caller, "read", len(patients), patients, preview=True)
    return shown


def subjects_of(connection: Connection, reports: Sequence[Report]) -> list[Subject]:
    """A prediction that does not exist is of no model, and has no reports."""
    rows = predicted(connection, [r.about for r in reports if isinstance(r.about, str)])
    revisions = read_revisions(connection, list(rows))
    keys = {Whose(row.model, row.patient) for row in rows.values() if row.patient}
    waiting = waiting_outcomes(connection, read_reports(connection, keys))
    cases = read_reports(connection, {r.about for r in reports if isinstance(r.about, Whose)})
    read_predictions(connection, cases)
    subjects = []
    for report in reports:
        if isinstance(report.about, Whose):
            subjects.append(Subject(*report.about, _met_by_patient(report, cases[report.about])))
        elif row := rows.get(report.about):
            history = [revision.stated for revision in revisions[row.id]]
            standing = [waiting[row.id]] if row.id in waiting else history[-1:]
            subjects.append(Subject(row.model, row.patient, standing))
        else:
            subjects.append(Subject("", None, []))
    return subjects


def _met_by_patient(report: Report, case: Case) -> list[Stated]:
    """The patient's outcome, and those of single predictions that the report would take away."""
    stated = Stated(now(), "", *report.said, correction=report.correction)
    then = replace(case, reports=[*case.reports, stated])
    outcomes = zip(case.outcomes(waiting=True), then.outcomes(waiting=True), strict=True)
    lost = [old for (_, old), (_, new) in outcomes if old and (not new or new.said != old.said)]
    return list({each.report_id: each for each in [case.current(), *lost] if each}.values())


def _write(
    connection: Connection, reports: Sequence[Report], batch: Sequence[int], caller: str
) -> dict[int, Change]:
    changes, began = {}, now()
    for positions in rounds_of([reports[place] for place in batch]):
        places = [batch[position] for position in positions]
        some = [reports[place] for place in places]
        subjects = subjects_of(connection, some)
        statuses = write_round(connection, some, caller)
        for place, subject, status in zip(places, subjects, statuses, strict=True):
            ids = [s.report_id for s in subject.standing if s.time < began or s.caller != caller]
            changes[place] = Change(reports[place], subject, status, ids)
    return changes


def _batches(store: Store, reports: Sequence[Report]) -> Iterator[list[int]]:
    """Yield the places of each transaction's reports. One patient's stay together."""
    with store.reading() as connection:
        rows = predicted(connection, [r.about for r in reports if isinstance(r.about, str)])
    groups: dict[str | Whose, list[int]] = defaultdict(list)
    repeats: dict[str | Whose, int] = defaultdict(int)
    for place, report in enumerate(reports):
        row = rows.get(report.about) if isinstance(report.about, str) else None
        groups[Whose(row.model, row.patient) if row and row.patient else report.about].append(place)
        repeats[report.about] += 1
        if repeats[report.about] > _MOST_ROUNDS:
            message = f"expected at most {_MOST_ROUNDS} reports of one patient at a time"
            raise PatientError([Problem(place, "outcome", message)])
    batch: list[int] = []
    for places in groups.values():
        if len(batch) >= PER_STEP:
            yield sorted(batch)
            store.give_way()
            batch = []
        batch += places
    if batch:
        yield sorted(batch)
