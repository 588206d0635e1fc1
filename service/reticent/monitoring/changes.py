"""Noticing what has happened to records that were read already."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from reticent.records.audit.withdrawals import count_withdrawals
from reticent.records.db.tables import accesses, predictions, removals, withdrawals

# An id is made before its commit, and by another server's clock, so it can appear this late.
LATENESS = timedelta(seconds=30)


class Changes(NamedTuple):
    """How many records were ever removed and restored, and the model's withdrawals."""

    removed: int
    restored: int
    withdrawals: int


def count_changes(connection: Connection, model: str) -> Changes:
    counts = count_removed(connection), count_restored(connection)
    return Changes(*counts, count_withdrawals(connection, model))


def count_removed(connection: Connection) -> int:
    return connection.scalar(select(func.sum(removals.c.predictions))) or 0


def count_restored(connection: Connection) -> int:
    restores = select(func.sum(accesses.c.count)).where(accesses.c.action == "restore")
    return connection.scalar(restores) or 0


def of_withdrawn(column: ColumnElement[str], which: ColumnElement[bool]) -> ColumnElement[str]:
    """Look up a withdrawal's prediction. With a join, SQLite might go through all the records."""
    own = predictions.c.id == withdrawals.c.prediction_id
    return select(column).where(own, which).scalar_subquery()
