"""The database behind the records: a SQLite file, or PostgreSQL by its URL."""

import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, PoolProxiedConnection, event, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from reticent.errors import StoreError
from reticent.records.db.engines import postgres_engine, prepare_file, sqlite_engine
from reticent.records.db.formats import (
    held_revision,
    migrate,
    require_revision,
    revision_of,
    version_table,
)
from reticent.records.db.inserts import ROWS_PER_STATEMENT, Rows, insert_many, insertion_if
from reticent.records.db.locations import name_of, read_location
from reticent.records.db.tables import REVISION, salts

_MANY_ROWS = 2000
_FEW_PAGES = 500


class Store:
    """Opens the records, and brings their tables up to date. Threads may share it.

    Once a later release has migrated them, every read and write raises ``FormatError``.
    """

    def __init__(self, location: str | Path, *, create: bool = True, patience: float = 600) -> None:
        """``patience`` is the seconds that PostgreSQL may take over one statement."""
        url = read_location(str(location))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = name_of(url)
        self._inode = self.file and prepare_file(self.file, create)
        self._engine = sqlite_engine(url) if self.file else postgres_engine(url, patience)
        self._checkpoints, self._closed = ThreadPoolExecutor(1, "checkpoint"), False
        self._inserting = threading.Lock()
        self._inserter: PoolProxiedConnection | None = None
        """Kept for itself, since another connection would find its cache of pages out of date."""
        try:
            self._version_table = self._migrate(create)
            event.listen(self._engine, "begin", self._require_format)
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
        with self._inserting:
            if self._inserter is not None:
                self._inserter.close()
                self._inserter = None
        self._engine.pool.dispose()

    def check_format(self) -> None:
        """Raise ``FormatError`` unless the records still have this release's format."""
        with self._connected() as connection:
            connection.begin()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            yield connection
            if self.file:  # SQLite's readers hold no lock, so a migration may have overtaken them
                self._require_format(connection)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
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
        """One transaction, which is durable when the block ends."""
        with self._connected() as connection, self.transaction(connection, rows):
            yield connection

    @contextmanager
    def transaction(self, connection: Connection, rows: int) -> Iterator[None]:
        """After many ``rows``, SQLite's checkpoint runs apart, so that writers need not wait."""
        bulk = self.file is not None and rows >= _MANY_ROWS
        with _setting(connection, "wal_autocheckpoint", 0) if bulk else nullcontext():
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                self._require_format(connection)  # the wait may have been for a migration
            yield
            connection.commit()
        if bulk:
            self._checkpoints.submit(self._checkpoint, "PASSIVE")

    def insert(self, table: str, columns: Sequence[str], rows: Rows) -> None:
        """Add these rows durably, all or none."""
        if self.file and len(rows) <= ROWS_PER_STATEMENT:
            # One statement, which commits by itself, straight to the driver: half the time.
            is_current = f"(SELECT max(version_num) FROM {self._version_table}) = '{REVISION}'"
            with self._watched(), self._inserting:
                self._inserter = self._inserter or self._engine.raw_connection()
                cursor = self._inserter.cursor()
                cursor.execute(*insertion_if(is_current, table, columns, rows))
                if cursor.rowcount:
                    return
        with self.writing(len(rows)) as connection:  # which refuses any other format
            insert_many(connection, table, columns, rows)

    def give_way(self, held: float = math.inf) -> None:
        """Between the steps of a long job, let SQLite's other writers, who poll, have a turn.

        The longer that they were ``held`` up, in seconds, the less often they look.
        """
        if self.file:
            time.sleep(min(held / 2 + 0.015, 0.11))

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

    def _require_format(self, connection: Connection) -> None:
        require_revision(held_revision(connection, self._version_table), self.name)

    def _migrate(self, create: bool) -> str:
        """Return the name of the table that has the format's number."""
        with self._connected() as connection:
            found = revision_of(connection)
            if not (found or create):
                raise StoreError(f"There are no records at {self.name}. Name them with --records.")
            if found != REVISION:
                connection.rollback()  # or its lock would keep another replica from migrating
                migrate(connection, self.name)
            return version_table(connection)


@contextmanager
def _setting(connection: Connection, name: str, value: int) -> Iterator[None]:
    usual = connection.exec_driver_sql(f"PRAGMA {name}").scalar()
    connection.exec_driver_sql(f"PRAGMA {name} = {value}")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA {name} = {usual}")
