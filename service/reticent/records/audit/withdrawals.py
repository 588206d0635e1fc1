"""Withdrawing a prediction that was made in error, and undoing that. The record itself stays.

What a withdrawal does is decided by ``is_real`` in ``db/tables.py``.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from reticent.errors import ReticentError
from reticent.records import Caller, Permission
from reticent.records.access.log import name_patients, write_access
from reticent.records.audit.cases import changing_outcomes
from reticent.records.db.ids import as_id, new_ids
from reticent.records.db.store import Store
from reticent.records.db.tables import is_withdrawn, predictions, withdrawals
from reticent.schemas.records import Action, Withdrawal, WithdrawalReceipt
from reticent.schemas.times import now, zoned

_P, _W = predictions.c, withdrawals.c


class NoSuchPredictionError(ReticentError):
    pass


def withdraw(store: Store, prediction_id: str, reason: str, caller: Caller) -> WithdrawalReceipt:
    """The first reason stands, so a repeat is harmless."""
    with changing_outcomes(store) as connection:
        row = _find(connection, prediction_id, caller)
        if not row.withdrawn:
            (made,) = new_ids(1)
            said = {"time": now(), "caller": caller.name, "reason": reason}
            connection.execute(insert(withdrawals).values(id=made, prediction_id=row.id, **said))
            _log(connection, store, caller, "withdraw", row)
        shown = _shown(connection, row, caller)
    return WithdrawalReceipt(row.id, withdrawn=True, changed=not row.withdrawn, withdrawals=shown)


def reinstate(store: Store, prediction_id: str, caller: Caller) -> WithdrawalReceipt:
    """Let a withdrawn prediction count again. Its withdrawal stays in the record, as undone."""
    with changing_outcomes(store) as connection:
        row = _find(connection, prediction_id, caller)
        if row.withdrawn:
            standing = update(withdrawals).where(_W.prediction_id == row.id, _W.undone.is_(None))
            connection.execute(standing.values(undone=now(), undone_by=caller.name))
            _log(connection, store, caller, "reinstate", row)
        shown = _shown(connection, row, caller)
    return WithdrawalReceipt(row.id, withdrawn=False, changed=row.withdrawn, withdrawals=shown)


def read_withdrawals(connection: Connection, ids: Sequence[str]) -> dict[str, list[Withdrawal]]:
    """By prediction, oldest first."""
    found = defaultdict(list)
    query = select(withdrawals).where(_W.prediction_id.in_(ids)).order_by(_W.id)
    for row in connection.execute(query):
        undone = row.undone and zoned(row.undone)
        found[row.prediction_id].append(
            Withdrawal(zoned(row.time), row.caller, row.reason, undone, row.undone_by)
        )
    return found


def count_withdrawals(connection: Connection, model: str) -> int:
    """Count a model's withdrawals and their undoings, so that either one changes the count."""
    # With a join, SQLite might go through all of the model's records.
    its_model = select(_P.model).where(_P.id == _W.prediction_id).scalar_subquery()
    query = select(func.count(_W.id) + func.count(_W.undone)).where(its_model == model)
    return connection.execute(query).scalar_one()


def _find(connection: Connection, prediction_id: str, caller: Caller) -> Any:
    """To a caller who may not withdraw a prediction, it does not exist."""
    query = select(_P.id, _P.model, _P.patient, _P.caller, is_withdrawn.label("withdrawn"))
    row = connection.execute(query.where(_P.id == (as_id(prediction_id) or ""))).first()
    if row is None or not _may(caller, Permission.OUTCOMES, row):
        raise NoSuchPredictionError("No prediction that you may withdraw has this id.")
    return row


def _may(caller: Caller, right: Permission, row: Any) -> bool:
    """Whether they have this right for the prediction's model, or made the prediction."""
    rights = (right, Permission.PREDICT) if row.caller == caller.name else (right,)
    entitled = caller.having(*rights)
    return entitled is not None and entitled.may_use(row.model)


def _shown(connection: Connection, row: Any, caller: Caller) -> list[Withdrawal]:
    """Another person's reason can tell of the patient, so it is only for who may see the record."""
    found = read_withdrawals(connection, [row.id])[row.id]
    if _may(caller, Permission.RECORDS, row):
        return found
    return [each for each in found if each.caller == caller.name]


def _log(connection: Connection, store: Store, caller: Caller, action: Action, row: Any) -> None:
    """Without the reason, since the log outlasts the patient's erasure."""
    entry = write_access(connection, caller, action, 1, prediction_id=row.id, model=row.model)
    name_patients(connection, entry, 0, [row.patient], store.salt)
