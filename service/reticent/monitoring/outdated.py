"""Which stored reports the records have outdated, found without reading any version's records.

A version may be replaced years before its outcomes come, and then nobody looks at it.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection, func, select, true

from reticent.monitoring.changes import LATENESS, count_removed, count_restored
from reticent.persistence.storage import SavedModel
from reticent.persistence.versions import versions
from reticent.records.alarms import episodes_of
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    is_real,
    outcomes,
    predictions,
    reports,
    withdrawals,
)
from reticent.records.monitoring import Basis, kept_report
from reticent.schemas.times import now

_P, _R = predictions.c, reports.c


def begin_report(store: Store, saved: SavedModel) -> Basis:
    """Call it before the report reads any record."""
    began = now()
    with store.reading() as connection:
        episodes = episodes_of(connection, saved.name, saved.version)
        due = _next_due(connection, saved, began)
        return Basis(began, count_restored(connection), due, episodes)


def _next_due(connection: Connection, saved: SavedModel, moment: datetime) -> datetime | None:
    study, times = saved.model.metadata.study, []
    reported = select(func.min(_P.as_of)).where(
        _P.model == saved.name, _P.version == saved.version, _P.outcome.is_not(None)
    )
    for years in study.horizons or (None,):
        wait = timedelta(seconds=study.at(years).seconds_to_settle)
        here = func.coalesce(_P.horizon, study.years_ahead) == years if years else true()
        if first := connection.scalar(reported.where(here, _P.as_of > moment - wait)):
            times.append(first + wait)
    return min(times, default=None)


class EarlierVersions:
    """Those of one model. It remembers how far it has looked, so each look is a short one."""

    def __init__(self, store: Store, folder: Path, model: str) -> None:
        self._store, self._folder, self._model = store, folder, model
        self._checked: dict[str, dict[datetime, datetime]] = {}
        """By version, and the time of its stored report: when that was last found to be current."""
        self._counted: dict[str, int] = {}
        """By version: how many records, of any, had been removed when it still had all its own."""

    def current_at(self, version: str, made: datetime) -> datetime:
        """Return the last moment at which the report ``made`` then is known to have held."""
        return self._checked.get(version, {}).get(made, made)

    def outdated(self, served: str) -> list[str]:
        """Return the other versions that need a new report, newest first."""
        began, found = now(), []
        others = versions(self._folder) if self._folder.is_dir() else []
        others = [version for version in others if version != served]
        stamps = select(_R.version, _R.time, _R.restored, _R.next_due)
        stamps = stamps.where(_R.model == self._model, _R.version.in_(others))
        with self._store.reading() as connection:
            stored = {row.version: row for row in connection.execute(stamps)}
            since = {v: self.current_at(v, r.time) for v, r in stored.items()}
            restored, removed = count_restored(connection), count_removed(connection)
            changed = self._changed(connection, since.values())
        for version in reversed(others):
            last = self._last_id(version)
            if (row := stored.get(version)) is None:
                found += [version] if last else []
            elif (
                row.restored != restored
                or (row.next_due and row.next_due <= began)
                or last >= first_id_at(since[version] - LATENESS)
                or (version in changed and changed[version] >= since[version] - LATENESS)
                or self._lost_records(version, removed)
            ):
                found.append(version)
            else:
                self._checked[version] = {row.time: began}
        return found

    def _changed(self, connection: Connection, since: Iterable[datetime]) -> dict[str, datetime]:
        """By version: when an outcome was last reported, or a prediction withdrawn or put back."""
        start, found = min(since, default=now()) - LATENESS, dict[str, datetime]()
        for time in (outcomes.c.time, withdrawals.c.time, withdrawals.c.undone):
            # As a subquery, or SQLite would go through all of the model's predictions.
            version = select(_P.version).where(
                _P.id == time.table.c.prediction_id, _P.model + "" == self._model
            )
            recent = select(version.scalar_subquery().label("version"), time.label("time"))
            rows = recent.where(time >= start).subquery()
            latest = select(rows.c.version, func.max(rows.c.time)).group_by(rows.c.version)
            for name, moment in connection.execute(latest):
                found[name] = max(moment, found.get(name, moment))
        return found

    def _last_id(self, version: str) -> str:
        last = select(func.max(_P.id)).where(_P.model == self._model, _P.version == version)
        with self._store.reading() as connection:
            return connection.scalar(last) or ""

    def _lost_records(self, version: str, removed: int) -> bool:
        """A removal does not say whose records it took, so each version's are counted after it."""
        if self._counted.get(version, 0) == removed:
            return False
        count = select(func.count()).where(_P.model == self._model, _P.version == version, is_real)
        with self._store.reading() as connection:
            left = connection.scalar(count)
        kept = kept_report(self._store, self._model, version)
        if kept is None or kept.report.predictions != left:
            return True
        self._counted[version] = removed
        return False
