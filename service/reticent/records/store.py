"""The database behind the records: a SQLite file, or PostgreSQL by its URL."""

import math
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
    postgres_engine,
    prepare_file,
    read_location,
    sqlite_engine,
)
from reticent.records.tables import REVISION, salts

_ROWS_PER_STATEMENT = 500
_MANY_ROWS = 2000
_FEW_PAGES = 500
_MIGRATION_LOCK = int.from_bytes(b"Reticent")


class Store:
    """Opens the records, and brings their tables up to date. Threads may share it."""

    def __init__(self, location: str | Path, *, create: bool = True, patience: float = 600) -> None:
        """``patience`` is the seconds that PostgreSQL may take over one statement."""
        url = read_location(str(location))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}))  # which hides a password
        self._inode = self.file and prepare_file(self.file, create)
        self._engine = sqlite_engine(url) if self.file else postgres_engine(url, patience)
        self._checkpoints, self._closed = ThreadPoolExecutor(1, "checkpoint"), False
        try:
            self._migrate()
            with self.reading() as connection:
                self.salt: str = connection.scalars(select(salts.c.salt).where(salts.c.own)).one()
                """Of the pseudonyms that are made here. No other store has it as its own."""
        except StoreError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._checkpoints.shutdown()
        self._closed = True
        self._engine.pool.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._watched(), self._engine.connect() as connection:
                yield connection
        finally:
            if self._closed:  # a thread was still at work when its server stopped
                self._engine.pool.dispose()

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
        with (
            self.reading() as connection,
            _setting(connection, "wal_autocheckpoint", 0) if bulk else nullcontext(),
        ):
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

    def give_way(self) -> None:
        """Between the steps of a long job, let SQLite's other writers, who poll, have a turn."""
        if self.file:
            time.sleep(0.11)

    def scrub(self, seconds: float) -> bool:
        """Clear SQLite's write-ahead log, which still holds what was deleted, if readers allow."""
        deadline = time.monotonic() + seconds
        while self.file and not self._checkpoint("TRUNCATE"):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        return True

    def _checkpoint(self, mode: str) -> bool:
        """Return False if SQLite was busy. To wait for a reader would hold up every writer."""
        with self.reading() as connection, _setting(connection, "busy_timeout", 20):
            if mode != "PASSIVE":  # most of the copying can be done while others write
                _, logged, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint").one()
                if logged - copied > _FEW_PAGES:
                    return False
            return not connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").scalar()

    def _failure(self, cause: str) -> StoreError:
        return StoreError(f"Cannot use the records at {self.name}: {cause.rstrip('.')}.")

    def _migrate(self) -> None:
        with self.reading() as connection:
            if revision_of(connection) == REVISION:
                return
        with self.writing() as connection:
            if not self.file:  # replicas may start together
                driver: Any = connection.connection.driver_connection
                driver.patience = math.inf  # an index on years of records takes a while
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            if (found := revision_of(connection)) > REVISION:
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
    return bool(insert_missing(connection, table, [row]))


def insert_missing(
    connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]
) -> Sequence[Any]:
    """Insert each row unless its key is taken, even by a transaction that has yet to commit.

    Return the first column of the key of each that was inserted.
    """
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.scalars(statement, rows).all() if rows else []


@contextmanager
def _setting(connection: Connection, name: str, value: int) -> Iterator[None]:
    usual = connection.exec_driver_sql(f"PRAGMA {name}").scalar()
    connection.exec_driver_sql(f"PRAGMA {name} = {value}")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA {name} = {usual}")


def revision_of(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""
