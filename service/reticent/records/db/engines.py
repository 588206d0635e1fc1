"""Engines with the settings that the records need."""

import errno
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, ExceptionContext, create_engine, event

from reticent.errors import StoreError

PATIENCE_SECONDS = 5
_PING_SECONDS = 2  # so that a wait for the pool, a ping and a new connection fit in ten
_READ_ONLY = "25006"
_SQLITE_SETTINGS = (
    "synchronous = FULL",  # a commit is on the disk before it is acknowledged
    "foreign_keys = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",  # or patients could be left in temporary files
    f"journal_size_limit = {64 * 2**20}",
)
# Behind a pooler, each transaction may get another session. So nothing may outlast a transaction:
# no prepared statement, SET, session lock, held cursor or temporary table. PgBouncer also refuses
# ``options`` at startup.
_POSTGRES_SETTINGS = {
    "prepare_threshold": None,
    "connect_timeout": PATIENCE_SECONDS,
    "tcp_user_timeout": 2000 * PATIENCE_SECONDS,
    "keepalives_idle": PATIENCE_SECONDS,
    "client_encoding": "utf8",
    "application_name": "reticent",
}


def prepare_file(file: Path, create: bool) -> int:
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
        if _is_in_a_backup(file):
            raise StoreError(
                f"{file} is part of a backup, which opening it would spoil. Use `reticent restore`."
            )
        # SQLite would open it to read, and the server would start and then refuse every patient.
        if create and not all(os.access(path, os.W_OK) for path in (file, file.parent)):
            raise OSError(errno.EACCES, "this user cannot write both the file and its folder")
        return file.stat().st_ino
    except OSError as error:
        raise StoreError(
            f"Cannot keep the records at {file}: {error.strerror}. Name a place with --records."
        ) from None


def _is_in_a_backup(file: Path) -> bool:
    manifest = file.with_name("manifest.json")
    return manifest.is_file() and b'"%b"' % os.fsencode(file.name) in manifest.read_bytes()


def sqlite_engine(url: URL) -> Engine:
    # Only by its URI can a restore attach a backup without touching it.
    arguments = {"timeout": PATIENCE_SECONDS, "isolation_level": None, "uri": True}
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


def postgres_engine(url: URL, patience: float) -> Engine:
    """``patience`` is the seconds that a statement may take."""
    from reticent.records.db.postgres import TimedConnection, connect_to_writable

    engine = create_engine(
        url,
        connect_args={k: v for k, v in _POSTGRES_SETTINGS.items() if k not in url.query},
        hide_parameters=True,
        pool_pre_ping=True,  # which replaces the connections that a restart has broken
        pool_timeout=_PING_SECONDS,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, ___: object, options: Any) -> TimedConnection:
        return connect_to_writable(options, _PING_SECONDS)

    @event.listens_for(engine, "handle_error")
    def forget_read_only(context: ExceptionContext) -> None:
        """A connection stays read-only after its database is put right, or its primary moves."""
        if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
            context.is_disconnect = True

    @event.listens_for(engine, "checkout")
    def lend(connection: TimedConnection, *_: object) -> None:
        connection.patience = patience

    @event.listens_for(engine, "checkin")
    def take_back(connection: TimedConnection | None, *_: object) -> None:
        if connection is not None:
            connection.patience = _PING_SECONDS

    return engine
