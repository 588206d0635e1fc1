"""The database behind the records: a SQLite file, or PostgreSQL by its URL."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Table, inspect, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from reticent.errors import StoreError
from reticent.records.engines import (
    PATIENCE_SECONDS,
    postgres_engine,
    prepare_file,
    read_location,
    sqlite_engine,
)
from reticent.records.tables import REVISION, predictions

_ROWS_PER_STATEMENT = 500
_MANY_ROWS = 2000
_MIGRATION_LOCK = int.from_bytes(b"Reticent")


class Store:
    """Opens the records, and brings their tables up to date. Threads may share it."""

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        url = read_location(str(location))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}))  # which hides a password
        self._inode = self.file and prepare_file(self.file, create)
        self._engine = sqlite_engine(url) if self.file else postgres_engine(url)
        self._checkpoints = ThreadPoolExecutor(1, "checkpoint")
        try:
            self._migrate()
        except StoreError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._checkpoints.shutdown()
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._watched(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            # SQLite would go on writing to a deleted file, and the records would vanish with it.
            if self.file and self.file.stat().st_ino != self._inode:
                raise self._failure("the file was replaced while in use")
            yield
        except FileNotFoundError:
            raise self._failure("the file was removed while in use") from None
        except sqlite3.Error as error:
            raise self._failure(str(error)) from None
        except DBAPIError as error:
            # Only the first line: PostgreSQL's next ones can quote a row.
            raise self._failure(str(error.orig).partition("\n")[0]) from None
        except SQLAlchemyError as error:
            raise self._failure(type(error).__name__) from None

    @contextmanager
    def writing(self, rows: int = 0) -> Iterator[Connection]:
        """One transaction, which is durable when the block ends.

        After many ``rows``, SQLite's checkpoint runs apart, so that other writers need not wait.
        """
        bulk = self.file is not None and rows >= _MANY_ROWS
        with self.reading() as connection, _no_checkpoints(connection) if bulk else nullcontext():
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()
        if bulk:
            self._checkpoints.submit(self._checkpoint, "PASSIVE")

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Add these rows durably, all or none."""
        if self.file and len(rows) <= _ROWS_PER_STATEMENT:
            # One statement, which commits by itself, straight to the driver: half the time.
            with self._watched(), closing(self._engine.raw_connection()) as raw:
                raw.cursor().execute(*_insertion(table, columns, rows, "?"))
        else:
            with self.writing(len(rows)) as connection:
                insert_many(connection, table, columns, rows)

    def check(self) -> None:
        with self.reading() as connection:
            connection.execute(select(predictions.c.id).limit(1)).all()

    def give_way(self) -> None:
        """Between the steps of a long job, let SQLite's other writers, who poll, have a turn."""
        if self.file:
            time.sleep(0.11)

    def scrub(self) -> None:
        """Clear SQLite's write-ahead log, which still holds what was deleted."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.file and not self._checkpoint("TRUNCATE") and time.monotonic() < deadline:
            time.sleep(0.05)

    def _checkpoint(self, mode: str) -> bool:
        """Return False if SQLite was busy. It does not wait for another checkpoint to end."""
        with self.reading() as connection:
            return not connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").scalar()

    def _failure(self, cause: str) -> StoreError:
        return StoreError(f"Cannot use the records at {self.name}: {cause.rstrip('.')}.")

    def _migrate(self) -> None:
        with self.reading() as connection:
            if _revision(connection) == REVISION:
                return
        with self.writing() as connection:
            if not self.file:  # replicas may start together
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            if (found := _revision(connection)) > REVISION:
                raise self._failure(
                    f"their format is {found}, and this release reads up to {REVISION}. "
                    "Upgrade Reticent"
                )
            from alembic import command, config

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "reticent.records:migrations")
            command.upgrade(settings, REVISION)


def insert_many(
    connection: Connection, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """Insert with few statements. Row by row, the thread would queue for the GIL after each."""
    mark = "?" if connection.dialect.name == "sqlite" else "%s"
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        part = rows[start : start + _ROWS_PER_STATEMENT]
        connection.exec_driver_sql(*_insertion(table, columns, part, mark))


def _insertion(
    table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], mark: str
) -> tuple[str, tuple[Any, ...]]:
    places = ",".join([f"({','.join([mark] * len(columns))})"] * len(rows))
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES {places}", tuple(chain(*rows))


def insert_new(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    """Insert a row unless its key is taken, even by a transaction that has yet to commit."""
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.execute(statement, row).first() is not None


@contextmanager
def _no_checkpoints(connection: Connection) -> Iterator[None]:
    usual = connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar()
    connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 0")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA wal_autocheckpoint = {usual}")


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""
