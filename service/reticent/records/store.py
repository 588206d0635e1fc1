"""The database behind the records: a SQLite file, or PostgreSQL by its URL."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Table,
    create_engine,
    event,
    inspect,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from reticent.errors import StoreError, missing_extra
from reticent.records.tables import REVISION, predictions

_PATIENCE_SECONDS = 5
_ROWS_PER_STATEMENT = 500
_MIGRATION_LOCK = int.from_bytes(b"Reticent")
_SQLITE_SETTINGS = (
    "synchronous = FULL",  # a commit is on the disk before it is acknowledged
    "foreign_keys = ON",
    "secure_delete = ON",
    f"journal_size_limit = {64 * 2**20}",
)
_POSTGRES_SETTINGS = {
    "connect_timeout": _PATIENCE_SECONDS,
    "tcp_user_timeout": 2000 * _PATIENCE_SECONDS,
    "keepalives_idle": _PATIENCE_SECONDS,
    "client_encoding": "utf8",
    "application_name": "reticent",
}


class Store:
    """Opens the records, and brings their tables up to date. Threads may share it."""

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        url = _url(str(location))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}))  # which hides a password
        self._inode = self.file and _prepare(self.file, create)
        self._engine = _sqlite(url) if self.file else _postgres(url)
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
    def writing(self) -> Iterator[Connection]:
        """One transaction, which is durable when the block ends."""
        with self.reading() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Add these rows durably, all or none."""
        if self.file and len(rows) <= _ROWS_PER_STATEMENT:
            # One statement, which commits by itself, straight to the driver: half the time.
            with self._watched(), closing(self._engine.raw_connection()) as raw:
                raw.cursor().execute(*_insertion(table, columns, rows, "?"))
        else:
            with self.writing() as connection:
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
        if self.file:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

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


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""


def _url(location: str) -> URL:
    if "://" not in location:
        return URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    with suppress(ArgumentError, ValueError):
        url = make_url(location)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return _url(str(url.database))
    raise StoreError(
        "The records must be a file's path, or a URL such as postgresql://USER:PASSWORD@HOST/NAME."
    )


def _prepare(file: Path, create: bool) -> int:
    """Return the file's inode, having made it, for its owner alone, if it is new."""
    try:
        if not file.exists():
            if not create:
                raise StoreError(f"There are no records at {file}. Name them with --records.")
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)
        if file.is_dir():
            raise StoreError(f"{file} is a folder. Name a file in it, such as records.db.")
        # SQLite would open it to read, and the server would start and then refuse every patient.
        if create and not all(os.access(path, os.W_OK) for path in (file, file.parent)):
            raise OSError(errno.EACCES, "this user cannot write both the file and its folder")
        return file.stat().st_ino
    except OSError as error:
        raise StoreError(
            f"Cannot keep the records at {file}: {error.strerror}. Name a place with --records."
        ) from None


def _sqlite(url: URL) -> Engine:
    arguments = {"timeout": _PATIENCE_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, hide_parameters=True, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _write_ahead(connection)
        for setting in _SQLITE_SETTINGS:
            connection.execute(f"PRAGMA {setting}")

    return engine


def _write_ahead(connection: sqlite3.Connection) -> None:
    """Let readers and a writer work at once. SQLite does not wait for this lock by itself."""
    for tries_left in reversed(range(20)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not tries_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)


def _postgres(url: URL) -> Engine:
    try:
        return create_engine(
            url,
            connect_args={k: v for k, v in _POSTGRES_SETTINGS.items() if k not in url.query},
            hide_parameters=True,
            pool_pre_ping=True,  # which replaces the connections that a restart has broken
            pool_timeout=_PATIENCE_SECONDS,
        )
    except ImportError:
        raise StoreError(missing_extra("PostgreSQL", "postgres")) from None
