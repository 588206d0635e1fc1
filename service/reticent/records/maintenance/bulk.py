"""Copying rows from a snapshot as SQLite stores them, without converting any value on the way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, Table, select

from reticent.records.db.store import Store


def ids_in_steps(snapshot: Connection, table: Table, size: int) -> Iterator[Sequence[str]]:
    return snapshot.scalars(select(table.c.id).order_by(table.c.id)).partitions(size)


def missing_from(store: Store, table: Table, ids: Sequence[str]) -> set[str]:
    """Return those of these ids, which are in order, that the records lack."""
    here = select(table.c.id).where(table.c.id.between(ids[0], ids[-1]))
    with store.reading() as connection:
        return set(ids).difference(connection.scalars(here).all())


def stored_rows(snapshot: Connection, table: Table, ids: Collection[str]) -> list[dict[str, Any]]:
    names = [str(column.name) for column in table.c]
    query = f"SELECT {','.join(names)} FROM {table.name} WHERE id BETWEEN ? AND ? ORDER BY id"
    found = snapshot.exec_driver_sql(query, (min(ids), max(ids))).all()
    rows = (dict(zip(names, row, strict=True)) for row in found)
    return [row for row in rows if row["id"] in ids]


def insert_stored(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> int:
    """Insert each of these ``stored_rows`` unless its key is taken, and return how many were."""
    if not rows:
        return 0
    names = ",".join(rows[0])
    if connection.dialect.name == "sqlite":
        source = f"VALUES ({','.join('?' * len(rows[0]))})"
        values = [tuple(row.values()) for row in rows]
    else:  # which reads each value by its column's type
        source = f"SELECT {names} FROM json_populate_recordset(NULL::{table.name}, %s::json)"
        values = [(orjson.dumps(rows).decode(),)]
    statement = f"INSERT INTO {table.name} ({names}) {source} ON CONFLICT DO NOTHING"
    return connection.exec_driver_sql(statement, values).rowcount
