"""Reading patients' reports, and bringing their predictions' outcomes into line with them.

A prediction's ``outcome`` and its rows in ``outcomes`` hold only what monitoring may count.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Date, Text, bindparam, delete, insert, select, update

from reticent.records.audit.classes import ClassColumns
from reticent.records.audit.precedence import NOTHING, Case, Stated, said_by_people
from reticent.records.db.store import Store
from reticent.records.db.tables import is_real, outcomes, patient_outcomes, predictions
from reticent.schemas.times import now

PER_STEP = 1000
_LOCK = int.from_bytes(b"Outcomes")
_P, _O, _R = predictions.c, outcomes.c, patient_outcomes.c
_OF_A_REVISION = [name for name in Stated._fields if name in _O]
_Item = TypeVar("_Item")

PREDICTION_COLUMNS = tuple(
    _P[name]
    for name in ("id", "model", "patient", "time", "as_of", "horizon", *ClassColumns._fields)
)


class Whose(NamedTuple):
    model: str
    patient: str


class Revision(NamedTuple):
    """A row of the outcomes table."""

    number: int
    stated: Stated
    by_patient: bool


Revisions = dict[str, list[Revision]]
"""By prediction, oldest first."""


def steps(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    for start in range(0, len(items), PER_STEP):
        yield items[start : start + PER_STEP]


def lock_outcomes(connection: Connection, *, shared: bool = False) -> None:
    """Let one transaction at a time change outcomes, as SQLite does by itself."""
    if connection.dialect.name != "sqlite":
        kind = "_shared" if shared else ""
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{kind}({_LOCK})")


@contextmanager
def changing_outcomes(store: Store, rows: int = 0) -> Iterator[Connection]:
    with store.writing(rows) as connection:
        lock_outcomes(connection)
        yield connection


def read_reports(connection: Connection, keys: Collection[Whose]) -> dict[Whose, Case]:
    """Return cases that have their reports, and no predictions yet."""
    cases = {key: Case() for key in keys}
    query = select(_R.model, _R.patient, *(_R[name] for name in Stated._fields)).order_by(_R.id)
    for some in steps(sorted({key.patient for key in cases})):
        for model, patient, *fields in connection.execute(query.where(_R.patient.in_(some))):
            if case := cases.get(Whose(model, patient)):
                case.reports.append(Stated(*fields))
    return cases


def read_predictions(connection: Connection, cases: Mapping[Whose, Case]) -> Revisions:
    """Give the cases their predictions, and return what has been stored as those' outcomes."""
    ids, query = [], select(*PREDICTION_COLUMNS, is_real.label("is_real"))
    # By the patient alone, or SQLite would go through all of the model's records.
    for some in steps(sorted({key.patient for key in cases})):
        for row in connection.execute(query.where(_P.patient.in_(some))):
            if case := cases.get(Whose(row.model, row.patient)):
                case.predictions.append(row)
                ids.append(row.id)
    revisions = read_revisions(connection, ids)
    for case in cases.values():
        for row in case.predictions:
            if direct := _direct_reports(revisions[row.id]):
                case.direct[row.id] = direct
    return revisions


def _direct_reports(revisions: Sequence[Revision]) -> list[Stated]:
    """Return those that named the prediction, without any that repeats a report by patient.

    A repeat comes in with a restore, and must not undo a correction that its side never saw.
    """
    direct: list[Stated] = []
    by_patient: list[Stated] = []
    for _, stated, is_by_patient in revisions:
        if is_by_patient:
            by_patient.append(stated)
        elif stated.correction or stated.said not in said_by_people(by_patient):
            direct.append(stated)
    return direct


def read_revisions(connection: Connection, ids: Sequence[str]) -> Revisions:
    found: Revisions = defaultdict(list)
    columns = (_O[name] for name in _OF_A_REVISION)
    query = select(_O.prediction_id, _O.revision, _O.by_patient, *columns).order_by(_O.revision)
    for some in steps(ids):
        for name, number, by_patient, *fields in connection.execute(
            query.where(_O.prediction_id.in_(some))
        ):
            found[name].append(Revision(number, Stated(*fields), by_patient))
    return found


def waiting_outcomes(connection: Connection, cases: Mapping[Whose, Case]) -> dict[str, Stated]:
    """Return, by prediction, what these cases' charts say that monitoring cannot count yet."""
    cases = {key: case for key, case in cases.items() if any(r.is_uncounted for r in case.reports)}
    revisions, found = read_predictions(connection, cases), {}
    for case in cases.values():
        current = case.current()
        for row, stated in case.outcomes(waiting=True):
            stored = revisions[row.id][-1].stated.said if revisions[row.id] else NOTHING
            if current and current.is_uncounted and (stated.said if stated else NOTHING) != stored:
                found[row.id] = stated or current._replace(outcome=None, date=None)
    return found


def add_reports(connection: Connection, reports: Sequence[tuple[Whose, Stated]]) -> None:
    if reports:
        rows = [key._asdict() | stated._asdict() for key, stated in reports]
        connection.execute(insert(patient_outcomes), rows)


def settle(
    connection: Connection,
    cases: Mapping[Whose, Case],
    revisions: Revisions,
    only: Collection[str] | None = None,
) -> None:
    """Store the outcomes that have changed, for all of the cases' predictions or ``only`` some."""
    changes = []
    for case in cases.values():
        current = case.current(waiting=False)
        for row, stated in case.outcomes(waiting=False):
            if current is None or (only is not None and row.id not in only):
                continue
            new = stated or current._replace(outcome=None, date=None)
            old = revisions[row.id][-1].stated if revisions[row.id] else None
            confirmed = old and old.outcome and old.source != "person" and new.source == "person"
            if confirmed or new.said != (old.said if old else NOTHING):
                changes.append((row.id, new))
    add_revisions(connection, changes, revisions, by_patient=True)


def settle_patients(
    connection: Connection, keys: Collection[Whose], only: Collection[str] | None = None
) -> dict[Whose, Case]:
    """As ``settle``, for those of these patients who have reports. Return their cases."""
    cases = {key: case for key, case in read_reports(connection, keys).items() if case.reports}
    settle(connection, cases, read_predictions(connection, cases), only)
    return cases


def add_revisions(
    connection: Connection,
    changes: Sequence[tuple[str, Stated]],
    revisions: Revisions,
    *,
    by_patient: bool,
) -> None:
    """Make each report its prediction's outcome. The time is now, which monitoring follows."""
    rows, extended, common = [], [], {"time": now(), "by_patient": by_patient}
    for name, stated in changes:
        last = revisions[name][-1] if revisions[name] else None
        if last and stated.extends(last.stated):
            extended.append({"key": name, "n": last.number})
        place = {"prediction_id": name, "revision": last.number + 1 if last else 1}
        said = {field: getattr(stated, field) for field in _OF_A_REVISION}
        rows.append(said | place | common)
    key = bindparam("key", type_=Text)
    if extended:
        earlier = (_O.prediction_id == key) & (_O.revision == bindparam("n"))
        connection.execute(delete(outcomes).where(earlier), extended)
    if rows:
        connection.execute(insert(outcomes), rows)
        new, day = bindparam("new", type_=Text), bindparam("day", type_=Date)
        latest = update(predictions).where(_P.id == key).values(outcome=new, outcome_date=day)
        connection.execute(
            latest, [{"key": n, "new": s.outcome, "day": s.date} for n, s in changes]
        )


def apply_to_back_dated(connection: Connection, entries: Sequence[Any]) -> None:
    """Give predictions that have just been inserted what is known of their patients already."""
    if entries:
        lock_outcomes(connection, shared=True)
        keys = {Whose(entry.model, entry.patient) for entry in entries}
        settle_patients(connection, keys, {entry.id for entry in entries})
