"""Merging a snapshot into live records, in short steps, so that predictions go on meanwhile.

Rows are only ever added, except that an erasure, a revocation or the undoing of a withdrawal on
either side holds for both. So snapshots can be merged in any order, and twice, to the same end.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select, update

from reticent.records import Caller
from reticent.records.access.log import extend_access, log_access
from reticent.records.alarms import merge_alarms
from reticent.records.audit.cases import Whose, changing_outcomes, settle_patients, steps
from reticent.records.audit.chart_outcomes import release_waiting
from reticent.records.db.ids import pseudonym
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    accessed_patients,
    accesses,
    alarms,
    api_keys,
    declines,
    erasures,
    exports,
    feedback,
    keyed_requests,
    outcomes,
    patient_outcomes,
    predictions,
    removals,
    salts,
    spent_tokens,
    withdrawals,
)
from reticent.records.maintenance.removal import remove, scrub_erasure

_ROWS_PER_STEP = 2000
_Rows = Sequence[Mapping[str, Any]]


@dataclass
class Merged:
    added: int = 0
    present: int = 0
    erased: int = 0
    """The snapshot's predictions that stay erased."""
    revoked: int = 0
    """The snapshot's keys in use that stay revoked."""
    scrubbed: bool = True


class _Erasures:
    def __init__(self, connection: Connection) -> None:
        e = erasures.c
        self._salts = connection.scalars(select(salts.c.salt)).all()
        latest = select(e.pseudonym, func.max(e.id)).group_by(e.pseudonym)
        self._latest: dict[str, str] = dict(map(tuple, connection.execute(latest)))

    def __bool__(self) -> bool:
        return bool(self._latest)

    def until(self, patient: str | None) -> str:
        """Return the id before which a patient's predictions are erased. Later ones are new."""
        if not (patient and self._latest):
            return ""
        return max(self._latest.get(pseudonym(patient, salt), "") for salt in self._salts)


def merge_records(snapshot: Connection, store: Store, caller: Caller, name: str) -> Merged:
    merged, entry = Merged(), log_access(store, caller, "restore", backup=name)
    # What forbids comes first: if this is cut short, nobody is back and no door is open.
    _copy(snapshot, store, salts, own=False)
    _copy(snapshot, store, erasures, pending=False)
    merged.revoked = _merge_keys(snapshot, store)
    for table in (predictions, declines, patient_outcomes):
        for rows in _steps(snapshot, table):
            kept, added = _add_unless_erased(store, table, rows)
            if table is predictions:
                merged.added += added
                merged.present += kept - added
                merged.erased += len(rows) - kept
    changed = _merge_withdrawals(snapshot, store)
    changed += sum(_merge_children(snapshot, store, table) for table in (outcomes, feedback))
    for table in (accesses, accessed_patients, removals, spent_tokens, keyed_requests):
        _copy(snapshot, store, table)
    _copy(snapshot, store, exports)
    for rows in _steps(snapshot, alarms):
        merge_alarms(store, rows)
    merged.scrubbed = _erase_again(store, caller)
    _apply_reports(store)
    extend_access(store, entry, 1, merged.added + changed)
    return merged


def _add_unless_erased(store: Store, table: Table, rows: _Rows) -> tuple[int, int]:
    """Return how many are not erased, and how many of those were missing."""
    with store.writing(len(rows)) as connection:
        if not store.file:  # so that a new erasure waits for these rows, as it does in SQLite
            connection.exec_driver_sql("LOCK TABLE erasures IN SHARE MODE")
        erased = _Erasures(connection)  # at each step, since servers go on erasing
        kept = [row for row in rows if row["id"] > erased.until(row["patient"])]
        added = len(insert_missing(connection, table, kept))
    _give_way(store, rows)
    return len(kept), added


def tainted_versions(store: Store) -> set[str]:
    """Those that an erasure found to be fitted on its patient."""
    with store.reading() as connection:
        lists = connection.scalars(select(erasures.c.versions))
        return {version for text in lists for version in json.loads(text)}


def _steps(snapshot: Connection, table: Table) -> Iterator[_Rows]:
    size = 20 if table is accessed_patients else _ROWS_PER_STEP  # whose rows are long
    for rows in snapshot.execute(select(table)).mappings().partitions(size):
        yield [dict(row) for row in rows]


def _copy(snapshot: Connection, store: Store, table: Table, **changes: object) -> None:
    for rows in _steps(snapshot, table):
        with store.writing(len(rows)) as connection:
            insert_missing(connection, table, [{**row, **changes} for row in rows])
        _give_way(store, rows)


def _give_way(store: Store, rows: _Rows) -> None:
    if len(rows) > _ROWS_PER_STEP / 2:
        store.give_way()


def _merge_keys(snapshot: Connection, store: Store) -> int:
    k, theirs = api_keys.c, snapshot.execute(select(api_keys)).all()
    with store.writing() as connection:
        insert_missing(connection, api_keys, [key._asdict() for key in theirs])
        for key in (key for key in theirs if key.revoked):
            this = update(api_keys).where(k.digest == key.digest, k.revoked.is_(None))
            connection.execute(this.values(revoked=key.revoked))
        revoked = set(connection.scalars(select(k.digest).where(k.revoked.is_not(None))))
    return sum(key.digest in revoked for key in theirs if not key.revoked)


def _merge_withdrawals(snapshot: Connection, store: Store) -> int:
    count, w = _merge_children(snapshot, store, withdrawals), withdrawals.c
    undone = snapshot.execute(select(withdrawals).where(w.undone.is_not(None))).all()
    with changing_outcomes(store) as connection:
        for row in undone:
            this = update(withdrawals).where(w.id == row.id, w.undone.is_(None))
            this = this.values(undone=row.undone, undone_by=row.undone_by)
            count += connection.execute(this).rowcount
    return count


def _merge_children(snapshot: Connection, store: Store, table: Table) -> int:
    """Add the outcomes, feedback or withdrawals of the predictions that are here."""
    p, o, count = predictions.c, outcomes.c, 0
    last = select(o.outcome).where(o.prediction_id == p.id).order_by(o.revision.desc()).limit(1)
    latest = {
        "outcome": last.scalar_subquery(),
        "outcome_date": last.with_only_columns(o.date).scalar_subquery(),
    }
    for rows in _steps(snapshot, table):
        parents = select(p.id).where(p.id.in_({row["prediction_id"] for row in rows}))
        with changing_outcomes(store, len(rows)) as connection:
            here = set(connection.scalars(parents.order_by(p.id).with_for_update()))
            rows = [row for row in rows if row["prediction_id"] in here]
            added = insert_missing(connection, table, rows)
            if added and table is outcomes:
                connection.execute(update(predictions).where(p.id.in_(added)).values(latest))
        count += len(added)
        store.give_way()
    return count


def _apply_reports(store: Store) -> None:
    """Either side's reports by patient, and its exports, hold for the other side's predictions."""
    r = patient_outcomes.c
    with store.reading() as connection:
        pairs = connection.execute(select(r.model, r.patient).distinct().order_by(r.patient))
        keys = [Whose(*pair) for pair in pairs]
    for model in {key.model for key in keys}:
        release_waiting(store, model)
    for some in steps(keys):
        with changing_outcomes(store) as connection:
            settle_patients(connection, some)
        store.give_way()


def _erase_again(store: Store, caller: Caller) -> bool:
    """Carry out the snapshot's erasures here, and finish any that was cut short."""
    with store.reading() as connection:
        erased, p, done = _Erasures(connection), predictions.c, ""
    for patient in _patients(store, predictions) if erased else ():
        until = erased.until(patient)
        if until and remove(store, [p.patient == patient, p.id < until], caller, "erasure"):
            done = until
    for table in (declines, patient_outcomes) if erased else ():
        for patient in _patients(store, table):
            if until := erased.until(patient):
                with store.writing() as connection:
                    old = (table.c.patient == patient) & (table.c.id < until)
                    if connection.execute(delete(table).where(old)).rowcount:
                        done = until
    return not done or scrub_erasure(store, done)


def _patients(store: Store, table: Table) -> Iterator[str]:
    patient, last = table.c.patient, ""
    query = select(patient).distinct().order_by(patient).limit(10 * _ROWS_PER_STEP)
    while True:
        with store.reading() as connection:
            found = connection.scalars(query.where(patient > last)).all()
        if not found:
            return
        yield from found
        last = found[-1]
