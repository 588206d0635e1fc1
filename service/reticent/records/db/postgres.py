"""PostgreSQL connections that give up on a server which has stopped answering."""

import math
import time
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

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
