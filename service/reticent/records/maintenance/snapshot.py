"""The records at one moment, as a SQLite file, whichever database they are kept in."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine, delete, func, insert, select
from sqlalchemy.exc import DBAPIError

from reticent.errors import StoreError
from reticent.records.db.formats import revision_of
from reticent.records.db.store import Store
from reticent.records.db.tables import REVISION, metadata, patient_outcomes, predictions, salts

_ROWS_AT_ONCE = 2000


def write_snapshot(store: Store, file: Path) -> int:
    """Copy the records to a new file, holding up no writer, and return how many predictions."""
    file.touch(mode=0o600, exist_ok=False)
    if store.file:
        with store.reading() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(file),))
    else:
        _copy_postgres(store, file)
    with _sqlite_errors(file), closing(sqlite3.connect(file, isolation_level=None)) as copy:
        copy.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
        # A session may end after the copy is made, and no use of the copy may bring it back.
        copy.execute("PRAGMA secure_delete = ON")
        copy.execute("DELETE FROM sessions")
        # Put in the place of the records, the copy must not pass for them: it misses what followed.
        copy.execute("UPDATE salts SET own = false")
        copy.execute("INSERT INTO salts VALUES (?, true)", (os.urandom(16).hex(),))
        count: int = copy.execute("SELECT count(*) FROM predictions").fetchone()[0]
    with file.open("rb+") as written:
        os.fsync(written.fileno())
    return count


def _copy_postgres(store: Store, file: Path) -> None:
    with Store(file) as copy, store.reading() as source, copy.writing() as target:
        source.execution_options(isolation_level="REPEATABLE READ", yield_per=_ROWS_AT_ONCE)
        source.begin()
        target.execute(delete(salts))
        for table in metadata.sorted_tables:
            for rows in source.execute(select(table)).mappings().partitions():
                target.execute(insert(table), [dict(row) for row in rows])
    store.check_format()  # the moment that was copied may be the one before a migration's commit


def check_snapshot(file: Path) -> int:
    """Return how many predictions a file holds, if it is sound."""
    if file.with_name(f"{file.name}-wal").exists():
        raise StoreError(f"{file} is in use, or was not closed, so part of it is in its -wal file.")
    with _sqlite_errors(file), _read_only(file) as connection:
        if not (revision := revision_of(connection)):
            raise StoreError(f"{file} is not a copy of Reticent's records.")
        if revision > REVISION:
            raise StoreError(f"{file} has the newer format {revision}. Upgrade Reticent.")
        sound = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok"
        if not sound or connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise StoreError(f"{file} is damaged: it fails SQLite's check of its integrity.")
        return connection.exec_driver_sql("SELECT count(*) FROM predictions").scalar() or 0


def newest_id(file: Path) -> str | None:
    """Return the highest id of a prediction or a report by patient."""
    with _read_only(file) as connection:
        ids = [connection.scalar(select(func.max(t.c.id))) for t in (predictions, patient_outcomes)]
    return max(filter(None, ids), default=None)


def last_predictions(file: Path) -> dict[tuple[str, str], str]:
    """Return the id of the last prediction of each model and version, in a file of any format."""
    p = predictions.c
    query = select(p.model, p.version, func.max(p.id)).group_by(p.model, p.version)
    with _read_only(file) as connection:
        return {(model, version): made for model, version, made in connection.execute(query)}


@contextmanager
def open_snapshot(file: Path) -> Iterator[Connection]:
    """Read it without changing it. One of an earlier format is migrated in a temporary copy."""
    with _read_only(file) as connection:
        if revision_of(connection) == REVISION:
            yield connection
            return
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copyfile(file, Path(scratch, "records.db"))
        Store(copy).close()  # which leaves all of it in that one file
        with _read_only(copy) as connection:
            yield connection


def _read_only(file: Path) -> Connection:
    address = f"{file.resolve().as_uri()}?immutable=1"
    engine = create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(address, uri=True),
        poolclass=NullPool,
        hide_parameters=True,
    )
    return engine.connect()


@contextmanager
def _sqlite_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, DBAPIError) as error:
        raise StoreError(f"Cannot use {file}: {getattr(error, 'orig', error)}.") from None
