"""One version's records as a stream: first all of them, and after that only what has changed."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, case, func, select

from reticent.records.audit.classes import ClassColumns
from reticent.records.audit.withdrawals import count_withdrawals
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    accesses,
    ending_date,
    is_real,
    outcomes,
    predictions,
    removals,
)
from reticent.schemas.times import now

Rows = Sequence[Row[*tuple[Any, ...]]]

# An id is made before its commit, and by another server's clock, so it can appear this late.
LATENESS = timedelta(seconds=30)
_RECOUNT_SECONDS = 600
_ROWS_PER_PAGE, _IDS_PER_QUERY = 20_000, 1000
_COLUMNS = (
    *("id", "time", "as_of", "patient", "features", "horizon"),
    *("predicted_class", "reason", "outcome"),
    *ClassColumns._fields,
)
_P = predictions.c


class RecordFeed:
    """It reads in short queries, so that it never keeps SQLite from clearing an erasure."""

    def __init__(
        self, store: Store, model: str, version: str, since: str = "", more: Sequence[str] = ()
    ) -> None:
        """Long columns are read only if ``more`` names them, but an outcome brings its result."""
        self._store, self._model = store, model
        self._columns: list[ColumnElement[Any]] = [_P[name] for name in (*_COLUMNS, *more)]
        self._columns += [ending_date.label("ending_date"), is_real.label("is_real")]
        if "result" not in more:
            self._columns.append(case((_P.outcome.is_not(None), _P.result)).label("result"))
        self._of_version = (_P.model == model) & (_P.version == version)
        self._since = self._settled = since
        """Every record from the first of these ids to the second has been given."""
        self._settled_count = 0
        self._recent: set[str] = set()
        self._reports_from: datetime | None = None
        self._recent_reports: set[tuple[str, int]] = set()
        self._counted_at = time.monotonic()
        with store.reading() as connection:
            self._changes = count_changes(connection, model)

    def is_intact(self) -> bool:
        """Whether what was given is still true. An erasure, restore or withdrawal ends that."""
        with self._store.reading() as connection:
            before, self._changes = self._changes, count_changes(connection, self._model)
            if before.rewritten != self._changes.rewritten:
                return False
            if before == self._changes and time.monotonic() < self._counted_at + _RECOUNT_SECONDS:
                return True
            self._counted_at = time.monotonic()
            settled = select(func.count()).where(
                self._of_version, _P.id >= self._since, _P.id < self._settled
            )
            recent = select(_P.id).where(self._of_version, _P.id >= self._settled)
            return connection.scalar(settled) == self._settled_count and self._recent.issubset(
                connection.scalars(recent)
            )

    def read(self) -> Iterator[tuple[Rows, bool]]:
        """Yield blocks of rows, and whether they are new. The others have a changed outcome."""
        horizon = now() - LATENESS
        reported = self._reported(horizon)  # first, so that each one's record is given before it
        for rows in self._new(max(first_id_at(horizon), self._settled)):
            yield [row for row in rows if row.is_real], True
        for start in range(0, len(reported), _IDS_PER_QUERY):
            # By the primary key alone, or SQLite would search all of the version's records.
            ids = _P.id.in_(reported[start : start + _IDS_PER_QUERY])
            with self._store.reading() as connection:
                ours = (self._of_version & (_P.id >= self._since)).label("ours")
                found = connection.execute(select(*self._columns, ours).where(ids)).all()
            yield [row for row in found if row.ours and row.is_real], False

    def _reported(self, horizon: datetime) -> list[str]:
        since, self._reports_from = self._reports_from, horizon
        o = outcomes.c
        query = select(o.prediction_id, o.revision).where(o.time >= (since or horizon))
        with self._store.reading() as connection:
            found = set(map(tuple, connection.execute(query)))
        new, self._recent_reports = found - self._recent_reports, found
        return sorted({name for name, _ in new}) if since else []

    def _new(self, settled: str) -> Iterator[Rows]:
        held: list[Row[*tuple[Any, ...]]] = []
        for ids in self._pages():
            if wanted := {name for name in ids if name not in self._recent}:
                found = self._select(_P.id.between(min(wanted), max(wanted)))
                rows = [row for row in found if row.id in wanted]
                self._recent.update(row.id for row in rows if row.id >= settled)
                self._settled_count += sum(row.id < settled for row in rows)
                # A request's rows stay together, though they straddle two pages.
                rows = held + rows
                held = [row for row in rows if row.time == rows[-1].time]
                yield [row for row in rows if row.time != rows[-1].time]
        yield held
        recent = {name for name in self._recent if name >= settled}
        self._settled_count += len(self._recent) - len(recent)
        self._settled, self._recent = settled, recent

    def _pages(self) -> Iterator[Sequence[str]]:
        with self._store.reading() as connection:
            last = connection.scalar(select(func.max(_P.id)).where(self._of_version)) or ""
        query = (
            select(_P.id)
            .where(self._of_version, _P.id <= last)
            .order_by(_P.id)
            .limit(_ROWS_PER_PAGE)
        )
        after = self._settled
        while after < last:
            with self._store.reading() as connection:
                ids = connection.scalars(query.where(_P.id > after)).all()
            yield ids
            after = ids[-1] if ids else last

    def _select(self, condition: ColumnElement[bool]) -> Rows:
        with self._store.reading() as connection:
            query = select(*self._columns).where(self._of_version, condition).order_by(_P.id)
            return connection.execute(query).all()


class Changes(NamedTuple):
    removed: int | None
    rewritten: tuple[int | None, int]
    """The records that were ever restored, and the model's withdrawals."""


def count_changes(connection: Connection, model: str) -> Changes:
    """Count what has happened to old records, other than outcomes."""
    restores = select(func.sum(accesses.c.count)).where(accesses.c.action == "restore")
    removed = connection.scalar(select(func.sum(removals.c.predictions)))
    return Changes(removed, (connection.scalar(restores), count_withdrawals(connection, model)))
