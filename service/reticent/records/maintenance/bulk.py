"""Copying rows from a snapshot as SQLite stores them, without converting any value on the way."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import Connection, Table, select

from reticent.records.db.store import Store

_THESE = "WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"


def ids_in_steps(snapshot: Connection, table: Table, size: int) -> Iterator[Sequence[str]]:
    return snapshot.scalars(select(table.c.id).order_by(table.c.id)).partitions(size)


def missing_from(store: Store, table: Table, ids: Sequence[str]) -> set[str]:
    """Return those of these ids, which are in order, that the records lack."""
    here = select(table.c.id).where(table.c.id.between(ids[0], ids[-1]))
    with store.reading() as connection:
        return set(ids).difference(connection.scalars(here).all())


def patients_of(snapshot: Connection, table: Table, ids: Collection[str]) -> list[dict[str, Any]]:
    rows = snapshot.exec_driver_sql(f"SELECT id, patient FROM {table.name} {_THESE}", (_json(ids),))
    return [{"id": name, "patient": patient} for name, patient in rows.all()]


@contextmanager
def connection_to_copy(snapshot: Connection, store: Store) -> Iterator[Connection]:
    """Yield one for ``copy_rows``. SQLite's reads the snapshot's file by itself."""
    with store.reading() as connection:
        if not store.file:
            yield connection
            return
        file = Path(snapshot.exec_driver_sql("PRAGMA database_list").all()[0].file)
        connection.exec_driver_sql("ATTACH ? AS snapshot", (f"{file.as_uri()}?immutable=1",))
        try:
            yield connection
        finally:
            connection.rollback()
            connection.exec_driver_sql("DETACH snapshot")


def copy_rows(
    snapshot: Connection, connection: Connection, table: Table, ids: Collection[str]
) -> int:
    """Insert each of these rows unless its key is taken, and return how many were."""
    columns = [str(column.name) for column in table.c]
    names, given = ",".join(columns), _json(ids)
    if connection.dialect.name == "sqlite":
        source = f"snapshot.{table.name} {_THESE}"
    else:  # which reads each value by its column's type
        source = f"json_populate_recordset(NULL::{table.name}, %s::json)"
        rows = snapshot.exec_driver_sql(f"SELECT {names} FROM {table.name} {_THESE}", (given,))
        given = _json(dict(zip(columns, row, strict=True)) for row in rows.all())
    insertion = f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {source}"
    return connection.exec_driver_sql(f"{insertion} ON CONFLICT DO NOTHING", (given,)).rowcount


def _json(items: Iterable[object]) -> str:
    return orjson.dumps(list(items)).decode()
