"""The format of the records: where its number is kept, and moving to this release's."""

import math
import re
import time
from typing import Any

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import OperationalError

from reticent.errors import StoreError, listed, quoted
from reticent.records.db.tables import REVISION, metadata

_USUAL_TABLE, _SPARE_TABLE = "alembic_version", "reticent_version"
# Every format has these columns in ``removals``, and is known by them as Reticent's.
_MARK = {"id", "time", "caller", "cause", "predictions"}
_MIGRATION_LOCK = int.from_bytes(b"Reticent")
_LOCK_NOT_AVAILABLE = "55P03"


class FormatError(StoreError):
    """The records have a format whose rules this release does not know."""


def version_table(connection: Connection) -> str:
    """Earlier releases look in Alembic's usual table, so it serves unless a stranger has it."""
    tables = inspect(connection)
    if tables.has_table(_SPARE_TABLE):
        return _SPARE_TABLE
    if not tables.has_table(_USUAL_TABLE):
        return _USUAL_TABLE
    columns = tables.get_columns("removals") if tables.has_table("removals") else []
    return _USUAL_TABLE if {column["name"] for column in columns} >= _MARK else _SPARE_TABLE


def revision_of(connection: Connection) -> str:
    """Return nothing if the database holds no records of Reticent's."""
    table = version_table(connection)
    return held_revision(connection, table) if inspect(connection).has_table(table) else ""


def held_revision(connection: Connection, table: str) -> str:
    """In PostgreSQL, no migration can begin from now until this transaction ends."""
    query = f"SELECT max(version_num) FROM {table}"
    if connection.dialect.name == "sqlite":
        driver: Any = connection.connection.driver_connection  # in a tenth of the time
        return driver.execute(query).fetchone()[0] or ""
    return connection.exec_driver_sql(query).scalar() or ""


def require_revision(found: str, name: str) -> None:
    if found == REVISION:
        return
    if not re.fullmatch(r"[0-9]{4}", found):
        cause = f"their format is given as {quoted(found)}, which no release of Reticent wrote"
    elif found > REVISION:
        cause = (
            f"their format is {found}, and this release reads up to {REVISION}. Upgrade Reticent"
        )
    else:
        cause = f"their format went back to {found} while in use. Start Reticent again"
    raise FormatError(f"Cannot use the records at {name}: {cause}.")


def migrate(connection: Connection, name: str) -> None:
    """Make the tables or bring them up to date, in one transaction that no other overlaps."""
    is_postgres = connection.dialect.name != "sqlite"
    if is_postgres:  # replicas may start together
        driver: Any = connection.connection.driver_connection
        driver.patience = math.inf  # an index on years of records takes a while
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    else:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    table, found = version_table(connection), revision_of(connection)
    if not found:
        _require_free_names(connection, name)
    elif found >= REVISION or not re.fullmatch(r"[0-9]{4}", found):
        require_revision(found, name)
        return
    elif is_postgres:
        wait_for_others(connection, table)
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "version_table": table})
    settings.set_main_option("script_location", "reticent.records:migrations")
    command.upgrade(settings, REVISION)
    connection.commit()


def wait_for_others(connection: Connection, table: str) -> None:
    """Take the lock that ``held_revision`` shares.

    Predictions queue behind whoever waits for it, so behind a long backup it is asked for in turns.
    """
    while True:
        try:
            with connection.begin_nested():
                connection.exec_driver_sql("SET LOCAL lock_timeout = '250ms'")
                connection.exec_driver_sql(f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE")
                connection.exec_driver_sql("SET LOCAL lock_timeout = DEFAULT")
            return
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
        time.sleep(0.5)


def _require_free_names(connection: Connection, name: str) -> None:
    tables = inspect(connection)
    if taken := sorted(metadata.tables.keys() & tables.get_table_names(tables.default_schema_name)):
        raise StoreError(
            f"Cannot keep the records at {name}: another application has tables named "
            f"{listed(taken)} there. Give Reticent a database or a schema of its own."
        )
