"""The outcomes that charts report, and the exports that let monitoring count them.

Charts are opened more often for the ill. So a chart's report is kept and shown at once, but it
waits until a whole export has reached its date. Monitoring reads a prediction's ``outcome`` and
the table ``outcomes`` as ever, and neither holds a report that waits.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from reticent.records.audit.cases import (
    Whose,
    add_reports,
    changing_outcomes,
    read_reports,
    settle_patients,
    steps,
)
from reticent.records.audit.meanings import USUAL_DEATH
from reticent.records.audit.precedence import (
    CONTACT,
    NOTHING,
    Case,
    Stated,
    assessed_after,
    follows,
)
from reticent.records.db.ids import new_ids
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import exports, is_real, patient_outcomes, predictions
from reticent.schemas.requests import Status
from reticent.schemas.times import now

ChartSource = Literal["hook", "bundle", "export"]
ChartStatus = Status | Literal["refused"]
"""``refused``: a death before a person's later assessment, or a date that has not come."""

_SLACK = timedelta(days=1)  # which covers every time zone
_P, _R = predictions.c, patient_outcomes.c


class ChartOutcome(NamedTuple):
    patient: str
    outcome: str | None
    """One of ``ENDINGS``. None says that the chart has none, and takes back an earlier chart's."""
    day: date | None
    resource: str | None = None
    """Such as ``Condition/12``."""
    death: bool | None = None
    """Whether the patient died on that day. By default a competing event is taken as a death."""
    censored_on: date | None = None
    """The last contact, if monitoring must count that in place of a death."""


def report_charts(
    store: Store,
    model: str,
    found: Sequence[ChartOutcome],
    source: ChartSource,
    caller: str,
    seen: date | None = None,
) -> list[ChartStatus]:
    """Report what charts say, as of the day ``seen``, or today. What is known writes nothing.

    After the outcomes of a whole export, call ``note_export``, which makes them count.
    """
    statuses: list[ChartStatus] = []
    wrote = False
    for step in steps(found):
        with store.reading() as connection:
            judged, new = _judge(connection, model, step, source, caller, seen)
        if new:
            if wrote:
                store.give_way()
            wrote, changed = True, {key.patient for key, _ in new}
            with changing_outcomes(store) as connection:  # again, now that nobody else can write
                again = [each for each in step if each.patient in changed]
                _, new = _judge(connection, model, again, source, caller, seen)
                add_reports(connection, new)
                _count(connection, {key for key, stated in new if not stated.waiting})
        statuses += judged
    return statuses


def note_export(store: Store, model: str, day: date, caller: str) -> None:
    """Note that the outcomes of the whole population have been reported up to this day."""
    row = {"model": model, "day": min(day, now().date() + _SLACK), "time": now(), "caller": caller}
    with changing_outcomes(store) as connection:
        insert_missing(connection, exports, [row])
    release_waiting(store, model)


def latest_export(connection: Connection, model: str) -> date | None:
    query = select(func.max(exports.c.day)).where(exports.c.model == model)
    day: date | None = connection.scalar(query)
    return day


def count_waiting(connection: Connection, model: str) -> int:
    """Count the patients of whom a chart has said something that no export has reached."""
    query = select(func.count(_R.patient.distinct())).where(_R.model == model, _R.waiting)
    return connection.execute(query).scalar_one()


def release_waiting(store: Store, model: str) -> None:
    """Let the reports count that the latest export has reached. It can be cut short and rerun."""
    with store.reading() as connection:
        reached = _R.waiting & (_R.counts_from <= (latest_export(connection, model) or date.min))
        query = select(_R.patient).distinct().where(_R.model == model, reached)
        patients = sorted(connection.scalars(query))
    for number, some in enumerate(steps(patients)):
        if number:
            store.give_way()
        with changing_outcomes(store) as connection:
            # As an expression, the model cannot tempt SQLite away from the index of patients.
            theirs = update(patient_outcomes).where(_R.patient.in_(some), _R.model + "" == model)
            connection.execute(theirs.where(reached).values(waiting=False))
            _count(connection, {Whose(model, patient) for patient in some})


def _count(connection: Connection, keys: set[Whose]) -> None:
    """Apply the reports that count, and forget the contacts that those only extend."""
    cases = settle_patients(connection, keys)
    extended = [
        earlier.id
        for case in cases.values()
        if (chart := case.chart(waiting=False))
        for earlier in case.reports
        if earlier.id < chart.id and not earlier.waiting and chart.extends(earlier)
    ]
    for some in steps(extended):
        connection.execute(delete(patient_outcomes).where(_R.id.in_(some)))


def _judge(
    connection: Connection,
    model: str,
    found: Sequence[ChartOutcome],
    source: ChartSource,
    caller: str,
    seen: date | None,
) -> tuple[list[ChartStatus], list[tuple[Whose, Stated]]]:
    """Return each one's status, and the reports to keep."""
    cases = read_reports(connection, {Whose(model, each.patient) for each in found})
    exported, time = latest_export(connection, model) or date.min, now()
    alive = _seen_alive(connection, model, [each.patient for each in found if _is_death(each)])
    statuses: list[ChartStatus] = []
    new = []
    for each, made in zip(found, new_ids(len(found)), strict=True):
        key = Whose(model, each.patient)
        read = max(seen or time.date(), each.day or date.min)
        earlier = cases[key].chart(until=read)
        stated = Stated(time, caller, each.outcome, each.day, source, each.resource, False, made)
        stated = stated._replace(censored_on=each.censored_on)
        # Only an export holds all of the contacts that decide whether a death counts.
        is_recounted = source == "export" and earlier and earlier.censored_on != each.censored_on
        if stated.said == (earlier.said if earlier else NOTHING) and not is_recounted:
            statuses.append(_repeated(cases[key], earlier))
        elif _is_impossible(each, alive[each.patient], time.date()):
            statuses.append("refused")
        elif earlier and (_knows_less(stated, earlier) or (seen and read < exported)):
            statuses.append("superseded")
        else:
            start = _counts_from(stated, earlier, read)
            stated = stated._replace(seen=read, counts_from=start, waiting=start > exported)
            statuses.append(_add(cases[key], stated))
            new.append((key, stated))
    return statuses, new


def _is_death(found: ChartOutcome) -> bool:
    return found.outcome == USUAL_DEATH if found.death is None else found.death


def _seen_alive(
    connection: Connection, model: str, patients: Sequence[str]
) -> defaultdict[str, list[datetime]]:
    """When each was assessed, other than from a chart.

    A chart is scored every night, and opened to write the death in it, until it knows of the death.
    """
    found = defaultdict(list)
    # By the patient alone, or SQLite would go through all of the model's records.
    query = select(_P.model, _P.patient, _P.as_of).where(_P.patient.in_(patients))
    for name, patient, as_of in connection.execute(query.where(_P.context.is_(None), is_real)):
        if name == model:
            found[patient].append(as_of)
    return found


def _is_impossible(found: ChartOutcome, alive: Sequence[datetime], today: date) -> bool:
    if found.day is None:
        return False
    return found.day > today + _SLACK or (_is_death(found) and assessed_after(found.day, alive))


def _repeated(case: Case, earlier: Stated | None) -> Status:
    current = case.current()
    return "superseded" if earlier and current and current.said != earlier.said else "unchanged"


def _knows_less(new: Stated, earlier: Stated) -> bool:
    """A hook or a Bundle may hold only part of a chart, and so miss the last encounter."""
    contacts = new.outcome == earlier.outcome == CONTACT
    return contacts and new.source != "export" and not follows(new.said, earlier.said)


def _counts_from(new: Stated, earlier: Stated | None, read: date) -> date:
    """That an earlier report was wrong is news of the day on which the chart was read."""
    revises = earlier and earlier.outcome and not follows(new.said, earlier.said)
    return read if new.date is None or (revises and new.source != "export") else new.date


def _add(case: Case, stated: Stated) -> Status:
    before = case.current()
    case.reports.append(stated)
    if (current := case.current()) is not stated:
        return "unchanged" if current and current.said == stated.said else "superseded"
    if before and before.said == stated.said:
        return "recorded"
    if before is None or before.outcome is None or follows(stated.said, before.said):
        return "recorded"
    return "corrected"
