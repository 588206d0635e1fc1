"""Removing the old entries of the access log, for good.

Those of backups and restores stay. The first say which backups hold a patient, and monitoring
adds up the second to notice that old records have changed.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from reticent.records import Caller
from reticent.records.access.log import write_access
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import accessed_patients, accesses
from reticent.schemas.times import now

_KEPT = ("backup", "restore")
_ENTRIES_PER_STEP = 500
_A = accesses.c


def count_old_accesses(store: Store, seconds: float) -> int:
    with store.reading() as connection:
        return connection.execute(select(func.count()).where(_older_than(seconds))).scalar_one()


def prune_accesses(store: Store, seconds: float, caller: Caller) -> int:
    """In short steps. An entry of its own says how far it got, which a restore respects."""
    some = select(_A.id).where(_older_than(seconds)).order_by(_A.id).limit(_ENTRIES_PER_STEP)
    entry, total = None, 0
    while True:
        with store.writing() as connection:
            if not (ids := connection.scalars(some.with_for_update()).all()):
                return total
            named = accessed_patients.c.access_id.in_(ids)
            connection.execute(delete(accessed_patients).where(named))
            total += connection.execute(delete(accesses).where(_A.id.in_(ids))).rowcount
            entry = entry or write_access(connection, caller, "prune_accesses")
            detail = orjson.dumps({"through": ids[-1]}).decode()
            this = update(accesses).where(_A.id == entry)
            connection.execute(this.values(count=total, detail=detail))
        store.give_way()


def pruned_through(connection: Connection) -> str:
    """Return the id of the last entry that was removed, which is empty if none was."""
    details = connection.scalars(select(_A.detail).where(_A.action == "prune_accesses"))
    return max((orjson.loads(detail)["through"] for detail in details), default="")


def is_pruned(entry: Mapping[str, Any], through: str) -> bool:
    return entry["id"] <= through and entry["action"] not in _KEPT


def _older_than(seconds: float) -> ColumnElement[bool]:
    return (_A.id < first_id_at(now() - timedelta(seconds=seconds))) & _A.action.not_in(_KEPT)
