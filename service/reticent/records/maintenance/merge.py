"""Merging a snapshot into live records, in short steps, so that predictions go on meanwhile.

What either side was told holds for both, as if one set of records had been told it all. So
snapshots can be merged in any order, and twice, to the same end.
"""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, delete, select

from reticent.records import Caller
from reticent.records.access.log import extend_access, log_access
from reticent.records.access.retention import is_pruned, pruned_through
from reticent.records.alarms import merge_alarms
from reticent.records.audit.cases import (
    Whose,
    changing_outcomes,
    read_revisions,
    settle_patients,
    steps,
)
from reticent.records.audit.chart_outcomes import release_waiting
from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    accessed_patients,
    accesses,
    alarms,
    api_keys,
    declines,
    erased_rows,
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
from reticent.records.maintenance.bulk import (
    connection_to_copy,
    copy_rows,
    ids_in_steps,
    missing_from,
    patients_of,
)
from reticent.records.maintenance.endings import REINSTATEMENT, REVOCATION, merge_endings
from reticent.records.maintenance.erasures import (
    adopt_erasures,
    erasure_ids,
    leave_out_erased,
    remove_erased,
)
from reticent.records.maintenance.histories import merge_histories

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


def merge_records(snapshot: Connection, store: Store, caller: Caller, name: str) -> Merged:
    merged, entry = Merged(), log_access(store, caller, "restore", backup=name)
    # What forbids comes first: if this is cut short, nobody is back and no door is open.
    _copy(snapshot, store, salts, own=False)
    _copy(snapshot, store, erased_rows)
    adopt_erasures(snapshot, store)
    merged.revoked = _merge_keys(snapshot, store)
    merged.scrubbed = remove_erased(store, caller)
    known = erasure_ids(snapshot)
    _merge_predictions(snapshot, store, known, merged)
    for table in (declines, patient_outcomes):
        for rows in _steps(snapshot, table):
            _add_unless_erased(store, table, rows, known)
    changed = _merge_withdrawals(snapshot, store) + _merge_outcomes(snapshot, store)
    changed += _merge_feedback(snapshot, store)
    _merge_accesses(snapshot, store)
    for table in (removals, spent_tokens, keyed_requests, exports):
        _copy(snapshot, store, table)
    for rows in _steps(snapshot, alarms):
        merge_alarms(store, rows)
    _apply_reports(store)
    extend_access(store, entry, 1, merged.added + changed)
    return merged


def _merge_predictions(
    snapshot: Connection, store: Store, known: Collection[str], merged: Merged
) -> None:
    """Only those that the records lack are read, and hold up other writers."""
    with connection_to_copy(snapshot, store) as connection:
        for ids in ids_in_steps(snapshot, predictions, _ROWS_PER_STEP):
            erased = added = 0
            if missing := missing_from(store, predictions, ids):
                rows = patients_of(snapshot, predictions, missing)
                with _in_turn(store), store.transaction(connection, _ROWS_PER_STEP):
                    kept = leave_out_erased(connection, store, predictions, rows, known)
                    added = copy_rows(snapshot, connection, predictions, [r["id"] for r in kept])
                erased = len(rows) - len(kept)
            merged.added += added
            merged.erased += erased
            merged.present += len(ids) - added - erased


def _add_unless_erased(store: Store, table: Table, rows: _Rows, known: Collection[str]) -> None:
    with _in_turn(store), store.writing(len(rows)) as connection:
        kept = leave_out_erased(connection, store, table, rows, known)
        if table is declines:
            _drop_earlier_declines(connection, kept)
        insert_missing(connection, table, kept)


def _drop_earlier_declines(connection: Connection, rows: _Rows) -> None:
    """A decline tells of the last time, which may be the snapshot's."""
    d, theirs = declines.c, {(r["model"], r["reason"], r["patient"]): r["id"] for r in rows}
    ours = select(d.id, d.model, d.reason, d.patient)
    found = connection.execute(ours.where(d.patient.in_({row["patient"] for row in rows})))
    earlier = [row.id for row in found if row.id < theirs.get(row[1:], "")]
    connection.execute(delete(declines).where(d.id.in_(earlier)))


def _steps(snapshot: Connection, table: Table) -> Iterator[_Rows]:
    size = 20 if table is accessed_patients else _ROWS_PER_STEP  # whose rows are long
    for rows in snapshot.execute(select(table)).mappings().partitions(size):
        yield [dict(row) for row in rows]


def _copy(snapshot: Connection, store: Store, table: Table, **changes: object) -> None:
    for rows in _steps(snapshot, table):
        with _in_turn(store), store.writing(len(rows)) as connection:
            insert_missing(connection, table, [{**row, **changes} for row in rows])


@contextmanager
def _in_turn(store: Store) -> Iterator[None]:
    """Let other writers in after this step."""
    began = time.monotonic()
    yield
    store.give_way(time.monotonic() - began)


def _here(connection: Connection, table: Table, ids: Collection[str]) -> set[str]:
    """Return the ids that the table has. Their rows cannot go until the transaction ends."""
    query = select(table.c.id).where(table.c.id.in_(ids)).order_by(table.c.id)
    return set(connection.scalars(query.with_for_update()))


def _merge_keys(snapshot: Connection, store: Store) -> int:
    k, theirs = api_keys.c, snapshot.execute(select(api_keys)).mappings().all()
    with store.writing() as connection:
        merge_endings(connection, REVOCATION, theirs)
        revoked = set(connection.scalars(select(k.digest).where(k.revoked.is_not(None))))
    return sum(key["digest"] in revoked for key in theirs if not key["revoked"])


def _merge_withdrawals(snapshot: Connection, store: Store) -> int:
    count, whose = 0, withdrawals.c.prediction_id
    for ids in steps(snapshot.scalars(select(whose).distinct()).all()):
        with _in_turn(store), changing_outcomes(store) as connection:
            theirs = select(withdrawals).where(whose.in_(_here(connection, predictions, ids)))
            count += merge_endings(connection, REINSTATEMENT, snapshot.execute(theirs).mappings())
    return count


def _merge_outcomes(snapshot: Connection, store: Store) -> int:
    count, reported = 0, select(outcomes.c.prediction_id).distinct()
    for ids in snapshot.scalars(reported).partitions(_ROWS_PER_STEP):
        theirs = read_revisions(snapshot, ids)
        with _in_turn(store), changing_outcomes(store, len(ids)) as connection:
            here = sorted(_here(connection, predictions, ids))
            count += merge_histories(connection, {name: theirs[name] for name in here})
    return count


def _merge_feedback(snapshot: Connection, store: Store) -> int:
    count = 0
    for rows in _steps(snapshot, feedback):
        with _in_turn(store), changing_outcomes(store, len(rows)) as connection:
            here = _here(connection, predictions, {row["prediction_id"] for row in rows})
            kept = [row for row in rows if row["prediction_id"] in here]
            count += len(insert_missing(connection, feedback, kept))
    return count


def _merge_accesses(snapshot: Connection, store: Store) -> None:
    """What was pruned from the log stays away."""
    with store.reading() as connection:
        through = pruned_through(connection)
    for rows in _steps(snapshot, accesses):
        with _in_turn(store), store.writing(len(rows)) as connection:
            insert_missing(connection, accesses, [r for r in rows if not is_pruned(r, through)])
    for rows in _steps(snapshot, accessed_patients):
        with store.writing() as connection:
            here = _here(connection, accesses, {row["access_id"] for row in rows})
            kept = [row for row in rows if row["access_id"] in here]
            insert_missing(connection, accessed_patients, kept)


def _apply_reports(store: Store) -> None:
    """Either side's reports by patient, and its exports, hold for the other side's predictions."""
    r = patient_outcomes.c
    with store.reading() as connection:
        pairs = connection.execute(select(r.model, r.patient).distinct().order_by(r.patient))
        keys = [Whose(*pair) for pair in pairs]
    for model in {key.model for key in keys}:
        release_waiting(store, model)
    for some in steps(keys):
        with _in_turn(store), changing_outcomes(store) as connection:
            settle_patients(connection, some)
