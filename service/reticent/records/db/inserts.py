"""Inserting rows in the ways that SQLite and PostgreSQL have in common, or do fastest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

ROWS_PER_STATEMENT = 500
Rows = Sequence[Sequence[Any]]


def insert_many(connection: Connection, table: str, columns: Sequence[str], rows: Rows) -> None:
    """Insert with few statements. Row by row, the thread would queue for the GIL after each."""
    mark = "?" if connection.dialect.name == "sqlite" else "%s"
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        part = rows[start : start + ROWS_PER_STATEMENT]
        statement = f"INSERT INTO {table} ({','.join(columns)}) {_values(columns, part, mark)}"
        connection.exec_driver_sql(statement, tuple(chain(*part)))


def insertion_if(
    condition: str, table: str, columns: Sequence[str], rows: Rows
) -> tuple[str, tuple[Any, ...]]:
    """For SQLite: one statement that inserts all the rows if the condition holds, or else none."""
    source = f"SELECT * FROM ({_values(columns, rows, '?')}) WHERE {condition}"
    return f"INSERT INTO {table} ({','.join(columns)}) {source}", tuple(chain(*rows))


def _values(columns: Sequence[str], rows: Rows, mark: str) -> str:
    return "VALUES " + ",".join([f"({','.join([mark] * len(columns))})"] * len(rows))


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
