"""Attaching what people say really happened. Every report that changes something is kept."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from reticent.records.audit.cases import (
    Whose,
    add_reports,
    add_revisions,
    changing_outcomes,
    read_predictions,
    read_reports,
    read_revisions,
    settle,
    steps,
    waiting_outcomes,
)
from reticent.records.audit.meanings import Meanings
from reticent.records.audit.precedence import (
    CONTACT,
    NOTHING,
    Case,
    Said,
    Stated,
    applied,
    assessed_after,
    follows,
    said_by_people,
    tells_less,
)
from reticent.records.audit.reports import Report, checked, predicted
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.schemas.requests import Status
from reticent.schemas.times import now

_KEPT = ("recorded", "corrected")


def attach(
    store: Store,
    reports: Sequence[Report],
    caller: str,
    models: Collection[str] | None = None,
    meanings: Meanings = lambda _: None,
) -> list[Status]:
    """Check every report, then store them. One bad report raises ``PatientError`` for all.

    To a caller who is limited to some ``models``, the others and their predictions do not exist.
    """
    return attach_checked(store, checked(store, reports, models, meanings), caller)


def attach_checked(store: Store, reports: Sequence[Report], caller: str) -> list[Status]:
    statuses: dict[int, Status] = {}
    for places in rounds_of(reports):
        for step in steps(places):
            with changing_outcomes(store) as connection:
                written = write_round(connection, [reports[place] for place in step], caller)
            statuses.update(zip(step, written, strict=True))
            if step[-1] != places[-1]:
                store.give_way()
    return [statuses[place] for place in range(len(reports))]


def rounds_of(reports: Sequence[Report]) -> list[list[int]]:
    """A second report about the same patient waits for a second round, and so follows the first."""
    rounds: dict[tuple[int, bool], list[int]] = defaultdict(list)
    seen: Counter[str | Whose] = Counter()
    for place, report in enumerate(reports):
        rounds[seen[report.about], isinstance(report.about, Whose)].append(place)
        seen[report.about] += 1
    return [places for _, places in sorted(rounds.items())]


def write_round(connection: Connection, reports: Sequence[Report], caller: str) -> list[Status]:
    write = _write_by_patient if isinstance(reports[0].about, Whose) else _write_by_id
    return write(connection, reports, caller)


def count_covered(store: Store, reports: Sequence[Report]) -> list[int]:
    """Count the predictions that each report is about, whether or not it stands."""
    cases = {report.about: Case() for report in reports if isinstance(report.about, Whose)}
    with store.reading() as connection:
        read_predictions(connection, cases)
    return [
        sum(
            not r.day or not assessed_after(r.day, [row.as_of])
            for row in cases[r.about].assessments
        )
        if isinstance(r.about, Whose)
        else 1
        for r in reports
    ]


def _write_by_id(connection: Connection, reports: Sequence[Report], caller: str) -> list[Status]:
    ids = [str(report.about) for report in reports]
    rows, revisions = predicted(connection, ids), read_revisions(connection, ids)
    cases = read_reports(
        connection, {Whose(r.model, r.patient) for r in rows.values() if r.patient}
    )
    waiting, time = waiting_outcomes(connection, cases), now()
    statuses: list[Status] = []
    changes = []
    for name, report in zip(ids, reports, strict=True):
        if (row := rows.get(name)) is None:  # erased since it was checked
            statuses.append("superseded")
            continue
        history = [revision.stated for revision in revisions[name]]
        counted = history[-1] if history else None
        shown = waiting.get(name, counted)
        status = _status(report, said_by_people(history), counted, shown, bool(row.positive_class))
        if report.copied:
            case = cases.get(Whose(row.model, row.patient), Case())
            if shown and report.said == shown.said:
                status = "unchanged"
            elif not report.correction and report.said in (r.said for r in history + case.reports):
                status = "superseded"
        statuses.append(status)
        if status in _KEPT:
            corrects = status == "corrected" or report.said in said_by_people(history)
            changes.append((name, Stated(time, caller, *report.said, correction=corrects)))
    add_revisions(connection, changes, revisions, by_patient=False)
    return statuses


def _write_by_patient(
    connection: Connection, reports: Sequence[Report], caller: str
) -> list[Status]:
    keys = [report.about for report in reports if isinstance(report.about, Whose)]
    cases, time = read_reports(connection, keys), now()
    revisions = read_predictions(connection, cases)
    statuses, new = [], []
    for key, report, made in zip(keys, reports, new_ids(len(keys)), strict=True):
        stated = Stated(time, caller, *report.said, correction=report.correction, id=made)
        statuses.append(status := _patient_status(report, stated, cases[key]))
        if status in _KEPT:
            corrects = status == "corrected" and (report.correction or report.outcome == CONTACT)
            returns = stated.is_ending and report.said in said_by_people(cases[key].reports)
            cases[key].reports.append(stated._replace(correction=corrects or returns))
            new.append((key, cases[key].reports[-1]))
    add_reports(connection, new)
    settle(connection, {key: cases[key] for key, _ in new}, revisions)
    return statuses


def _patient_status(report: Report, stated: Stated, case: Case) -> Status:
    """As for one prediction, but also by what the report would do to the patient's predictions."""
    shown, earlier = case.current(), said_by_people(case.reports)
    endings = stated.is_ending and (shown is None or shown.is_ending)
    status = _status(report, earlier, case.current(waiting=False), shown, endings)
    then = replace(case, reports=[*case.reports, stated])
    before, after = _outcomes(case), _outcomes(then)
    changes = [(new, old) for new, old in zip(after, before, strict=True) if new != old]
    corrects = any(old != NOTHING and not follows(new, old) for new, old in changes)
    if status == "unchanged" and changes:
        if corrects and (report.correction or not earlier):
            return "corrected"
        # Without a horizon, a class that is told again is also that of the assessments since.
        timeless = report.day is None and not any(row.horizon for row in case.assessments)
        return "recorded" if timeless and not corrects else "unchanged"
    if status == "superseded" and not stated.is_ending and report.said in before:
        return "unchanged"  # the class of the earlier predictions, which they still have
    if status not in _KEPT:
        return status
    conflicts = (shown and _recurs(stated, shown, case)) or _hides_an_ending(stated, case)
    if conflicts and not report.correction:
        return "superseded"
    if corrects:
        return "corrected"
    return "recorded" if changes and report.outcome and not stated.is_ending else status


def _outcomes(case: Case) -> list[Said]:
    return [stated.said if stated else NOTHING for _, stated in case.outcomes(waiting=True)]


def _recurs(new: Stated, old: Stated, case: Case) -> bool:
    """After a further assessment, the same ending is a second one, and the first stands."""
    same = new.is_ending and new.outcome == old.outcome != CONTACT and old.source == "person"
    return same and any(applied(new, row) and not applied(old, row) for row in case.assessments)


def _hides_an_ending(new: Stated, case: Case) -> bool:
    """Whether a contact would censor predictions whose ending was reported under another's id."""
    if new.outcome != CONTACT:
        return False
    outcomes = [(row, stated) for row, stated in case.outcomes(waiting=True) if row.is_real]
    ended = [
        row.as_of.date()
        for row, stated in outcomes
        if stated and stated.is_ending and stated.outcome != CONTACT and row.id in case.direct
    ]
    if not ended:
        return False
    last = max(ended)
    return any(
        applied(new, row) and row.as_of.date() <= last
        for row, stated in outcomes
        if stated is None or stated.outcome == CONTACT
    )


def _status(
    report: Report,
    earlier: Sequence[Said],
    counted: Stated | None,
    shown: Stated | None,
    endings: bool,
) -> Status:
    """Only dated ``endings`` follow one another. A class is replaced, whatever its date.

    ``earlier`` is what people have said. ``shown`` differs from ``counted`` while a chart's waits.
    """
    if report.said == (shown.said if shown else NOTHING):
        return "recorded" if shown and shown.source != "person" else "unchanged"
    if shown is None:
        return "recorded"
    # What happened before a chart's waiting news is worth keeping, since it counts at once.
    precedes = shown.waiting and shown.said != report.said and follows(shown.said, report.said)
    standing = counted if precedes and not report.correction else shown
    hides = endings and standing and tells_less(report.said, standing.said)
    # A retried request, or last month's file imported again, must not undo a correction.
    if not report.correction and (report.said in earlier or hides):
        return "superseded"
    if standing is None or (endings and follows(report.said, standing.said)):
        return "recorded"
    return "corrected"
