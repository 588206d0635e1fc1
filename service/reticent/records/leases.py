"""Which worker does a task for all of them, and how the others ask it for a result.

A lease only saves work. If two workers ever believe that they hold it, both results are right.
"""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, delete, extract, func, select, update

from reticent.records.db.inserts import insert_missing
from reticent.records.db.store import Store
from reticent.records.db.tables import leases

SECONDS = 15
"""A lease lasts this long after it was last renewed."""
_FORGOTTEN_AFTER = 24 * 3600
_L = leases.c
_NOW = extract("epoch", func.now()).cast(BigInteger)  # the one clock that all replicas share


class Lease(NamedTuple):
    holder: str
    seconds_left: int
    asked: int
    answered: int
    """The result was begun after it had been asked for this often."""


def read_leases(store: Store, tasks: Collection[str]) -> dict[str, Lease]:
    with store.reading() as connection:
        return _read(connection, tasks)


def take_lease(store: Store, task: str, worker: str) -> Lease:
    """Take it unless another worker holds it, and return it as it then stands."""
    with store.writing() as connection:
        connection.execute(delete(leases).where(_L.expires < _NOW - _FORGOTTEN_AFTER))
        new = {"task": task, "holder": worker, "expires": 0, "asked": 0, "answered": 0}
        insert_missing(connection, leases, [new])
        free = update(leases).where(_L.task == task, _L.expires <= _NOW)
        connection.execute(free.values(holder=worker, expires=_NOW + SECONDS))
        return _read(connection, [task])[task]


def extend_leases(store: Store, tasks: Collection[str], worker: str, seconds: int) -> None:
    """Let those that are the worker's last so many seconds from now. With 0, they are free."""
    own = update(leases).where(_L.task.in_(tasks), _L.holder == worker)
    with store.writing() as connection:
        connection.execute(own.values(expires=_NOW + seconds))


def ask_holder(store: Store, task: str) -> int:
    """Return what ``answered`` must reach for a result that was begun after this moment."""
    more = update(leases).where(_L.task == task).values(asked=_L.asked + 1)
    with store.writing() as connection:
        return int(connection.execute(more.returning(_L.asked)).scalar_one())


def give_result(store: Store, task: str, asked: int, result: str) -> None:
    older = update(leases).where(_L.task == task, _L.answered < asked)
    with store.writing() as connection:
        connection.execute(older.values(answered=asked, result=result))


def read_result(store: Store, task: str) -> str:
    with store.reading() as connection:
        return str(connection.scalars(select(_L.result).where(_L.task == task)).one())


def _read(connection: Connection, tasks: Collection[str]) -> dict[str, Lease]:
    query = select(_L.task, _L.holder, _L.expires - _NOW, _L.asked, _L.answered)
    rows = connection.execute(query.where(_L.task.in_(tasks)))
    return {task: Lease(*fields) for task, *fields in rows}
