"""Inserting rows in the ways that SQLite and PostgreSQL have in common, or do fastest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from operator import is_
from typing import Any

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

ROWS_PER_STATEMENT = 500
_MANY_ROWS = 100
Rows = Sequence[Sequence[Any]]


def insert_many(connection: Connection, table: str, columns: Sequence[str], rows: Rows) -> None:
    """Insert with few statements. Row by row, the thread would queue for the GIL after each."""
    is_sqlite = connection.dialect.name == "sqlite"
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        part = rows[start : start + ROWS_PER_STATEMENT]
        if is_sqlite:
            connection.exec_driver_sql(*insertion_if("1", table, columns, part))
        else:
            statement = f"INSERT INTO {table} ({','.join(columns)}) {_values(part, '%s')}"
            connection.exec_driver_sql(statement, tuple(chain(*part)))


def insertion_if(
    condition: str, table: str, columns: Sequence[str], rows: Rows
) -> tuple[str, tuple[Any, ...]]:
    """For SQLite: one statement that inserts all the rows if the condition holds, or else none.

    A value that many rows share is passed once, since passing takes as long as inserting.
    """
    shared: dict[str, Any] = {}
    if len(rows) >= _MANY_ROWS:
        own = dict(zip(columns, zip(*rows, strict=True), strict=True))
        for name in columns[1:]:
            if all(map(is_, own[name], repeat(own[name][0]))):
                shared[name] = own.pop(name)[0]
        columns, rows = [*shared, *own], list(zip(*own.values(), strict=True))
    source = f"SELECT {'?,' * len(shared)}* FROM ({_values(rows, '?')}) WHERE {condition}"
    statement = f"INSERT INTO {table} ({','.join(columns)}) {source}"
    return statement, tuple(chain(shared.values(), *rows))


def _values(rows: Rows, mark: str) -> str:
    return "VALUES " + ",".join([f"({','.join([mark] * len(rows[0]))})"] * len(rows))


@contextmanager
def staged(
    connection: Connection, table: str, columns: Sequence[str], rows: Rows
) -> Iterator[Callable[[], object]]:
    """Yield what inserts the rows. SQLite has one writer, so it gets them ready before its turn."""
    if connection.dialect.name != "sqlite":
        yield partial(insert_many, connection, table, columns, rows)
        return
    names = ",".join(columns)
    connection.exec_driver_sql(f"CREATE TEMP TABLE staged ({names})")
    try:
        insert_many(connection, "temp.staged", columns, rows)
        moving = f"INSERT INTO {table} ({names}) SELECT {names} FROM temp.staged"
        yield partial(connection.exec_driver_sql, moving)
    finally:
        connection.rollback()
        connection.exec_driver_sql("DROP TABLE temp.staged")


def insert_missing(
    connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]
) -> Sequence[Any]:
    """Insert each row unless its key is taken, even by a transaction that has yet to commit.

    Return the first column of the key of each that was inserted.
    """
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.scalars(statement, rows).all() if rows else []
