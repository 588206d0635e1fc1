"""When patients were seen without the event, which says how far back an onset can lie."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np
import orjson
from sqlalchemy import func, or_, select

from reticent.arrays import Floats
from reticent.metrics.survival import EVENT, FollowUp
from reticent.monitoring import changes
from reticent.monitoring.columns import as_ids, as_texts, in_steps
from reticent.records.db.ids import first_id_at
from reticent.records.db.store import Store
from reticent.records.db.tables import is_real, outcomes, predictions, subject, withdrawals
from reticent.schemas.times import now
from reticent.study.schema import Study
from reticent.tables.dates import as_years

_FURTHEST_EAST = timedelta(hours=14)
_PATIENTS_PER_QUERY = 500
_WHOLE_DAY = len("2020-01-31")
_P, _O = predictions.c, outcomes.c


def latest_day(moment: datetime) -> date:
    """The latest that the date can have been at the clinic. A date alone stays itself."""
    return (moment + _FURTHEST_EAST).date()


class Contacts:
    """A patient's predictions by any version of one model, and their reported last contacts.

    It reads a patient when first asked, and again only when their records or outcomes change.
    """

    def __init__(self, store: Store, model: str) -> None:
        self._store, self._model = store, model
        # As an expression, the model cannot tempt SQLite away from a narrower index.
        self._of_model = (_P.model + "" == model) & is_real
        self._seen: dict[str, set[datetime]] = {}
        self._patients: dict[str, str] = {}
        """Of the predictions that were read, by their ids."""
        self._since = now() - changes.LATENESS
        with store.reading() as connection:
            self._changes = changes.count_changes(connection, model)
        self.revision = 0
        """Grows when ``update`` finds that an earlier answer may be out of date."""

    def with_previous(
        self, study: Study, reported: FollowUp, subjects: Iterable[str], assessed: Floats
    ) -> FollowUp:
        """Say when each diagnosed patient was last seen well. ``assessed`` is by ``as_years``."""
        if not (study.visits and study.visits.spreads_onsets):
            return reported
        dated = (reported.endings == EVENT) & ~np.isnan(reported.years)
        diagnosed = {row: name for row, name in enumerate(subjects) if dated[row]}
        self._seen |= self._read(set(diagnosed.values()) - self._seen.keys())
        previous = np.zeros(len(dated))
        for row, name in diagnosed.items():
            for moment in self._seen[name]:
                if round(as_years(latest_day(moment)) - assessed[row], 9) < reported.years[row]:
                    previous[row] = max(previous[row], as_years(moment.date()) - assessed[row])
        return replace(reported, previous=previous.round(9))

    def update(self) -> None:
        since, self._since = self._since, now() - changes.LATENESS
        if not self._seen:
            return
        predicted = select(subject).where(_P.id >= first_id_at(since), self._of_model)
        reported = select(subject).join(outcomes).where(_O.time >= since, self._of_model)
        with self._store.reading() as connection:
            before, self._changes = self._changes, changes.count_changes(connection, self._model)
            touched = {*connection.scalars(predicted), *connection.scalars(reported)}
            if before != self._changes:
                named = changes.of_withdrawn(subject, _P.model + "" == self._model)
                touched.update(connection.scalars(select(named).select_from(withdrawals)))
        if before.restored != self._changes.restored:
            touched.update(self._seen)
        if before.removed != self._changes.removed:
            touched.update(self._patients.pop(name) for name in self._removed())
        found = self._read(touched & self._seen.keys())
        if any(self._seen[name] != moments for name, moments in found.items()):
            self._seen |= found
            self.revision += 1
        if before.removed != self._changes.removed:
            self._seen = {name: self._seen[name] for name in self._patients.values()}

    def _removed(self) -> list[str]:
        """Return the predictions that were read and are gone. Most need only be counted."""
        gone: list[str] = []
        for some in map(as_texts, in_steps(np.sort(as_ids(list(self._patients))))):
            with self._store.reading() as connection:
                if connection.scalar(select(func.count()).where(_P.id.in_(some))) != len(some):
                    gone += set(some) - set(
                        connection.scalars(select(_P.id).where(_P.id.in_(some)))
                    )
        return gone

    def _read(self, subjects: Collection[str]) -> dict[str, set[datetime]]:
        seen: dict[str, set[datetime]] = {name: set() for name in subjects}
        contacts: dict[tuple[str, str], list[date]] = defaultdict(list)
        columns = subject, _P.id, _P.as_of, _P.context, _O.outcome, _O.date, _O.source
        query = select(*columns).outerjoin(outcomes)
        names = list(seen)
        for start in range(0, len(names), _PATIENTS_PER_QUERY):
            some = names[start : start + _PATIENTS_PER_QUERY]
            theirs = query.where(or_(_P.patient.in_(some), _P.id.in_(some)), self._of_model)
            with self._store.reading() as connection:
                rows = connection.execute(theirs.order_by(_O.revision)).all()
            charted = {row[0] for row in rows if row.source not in (None, "person")}
            for name, prediction, as_of, context, outcome, day, _ in rows:
                if name not in seen:  # one patient's id may be that of another's prediction
                    continue
                self._patients[prediction] = name
                seen[name].update(_seen_for(as_of, context, is_charted=name in charted))
                # A contact stands unless a later report withdraws it, or goes back before it.
                standing = contacts[name, prediction]
                standing[:] = [each for each in standing if outcome and each < (day or date.max)]
                if day and outcome == "last_contact":
                    standing.append(day)
        for (name, _), days in contacts.items():
            seen[name].update(datetime.combine(day, time()) for day in days)
        return seen


def _seen_for(as_of: datetime, context: str | None, *, is_charted: bool) -> list[datetime]:
    """An export scores those who did not come too, and so only their results date a visit.

    The same goes for any chart of a patient whose outcomes come from charts.
    """
    read = orjson.loads(context or "{}")
    if "chart" not in read or not (is_charted or read.get("route") == "export"):
        return [as_of]
    days = (source.get("date", "") for source in read.get("resources", {}).values())
    return [datetime.fromisoformat(day) for day in days if len(day) == _WHOLE_DAY]
