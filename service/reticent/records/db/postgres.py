"""PostgreSQL connections that find the writable server, and give up on one that falls silent."""

import math
import time
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_attempts

Result = TypeVar("Result")


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges packets, so no setting of libpq's notices it."""

    patience = math.inf
    """The seconds that one statement or commit may take."""

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._in_time(gen), *arguments, **options)

    def _in_time(self, steps: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes this ten times a second while it waits."""
        deadline = time.monotonic() + self.patience
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        with suppress(psycopg.Error):
            self.close()
        raise psycopg.OperationalError(f"no answer came within {self.patience:g} s")


def connect_to_writable(options: dict[str, Any], patience: float) -> TimedConnection:
    """Of several hosts, take the first that can be written, unless the options choose otherwise.

    libpq's ``target_session_attrs`` trusts a server's greeting, and PgBouncer goes on repeating the
    first that it heard, even after a standby is promoted. So each server is asked.
    """
    is_several = any("," in str(options.get(key, "")) for key in ("host", "hostaddr"))
    if not is_several or "target_session_attrs" in options:
        return _connect(options, patience)
    failures = []
    attempts: list[Any] = conninfo_attempts(options)
    for attempt in attempts:
        try:
            connection = _connect(attempt, patience)
            if _is_writable(connection):
                return connection
            failure = "it is read-only"
        except psycopg.OperationalError as error:
            failure = str(error).partition("\n")[0]
        failures.append(f"{attempt.get('host') or attempt.get('hostaddr')}: {failure}")
    raise psycopg.OperationalError(f"no host can be written ({'; '.join(failures)})")


def _connect(options: dict[str, Any], patience: float) -> TimedConnection:
    connection = TimedConnection.connect(**options)
    connection.patience = patience
    return connection


def _is_writable(connection: TimedConnection) -> bool:
    """Close it if not, within its transaction, so that a pooler drops the session too."""
    with ExitStack() as unless_kept:
        unless_kept.callback(connection.close)
        if connection.execute("SHOW transaction_read_only").fetchone() != ("off",):
            return False
        connection.rollback()
        unless_kept.pop_all()
    return True
