"""Erasure and retention. What goes is gone; a log keeps who removed how much, and when."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, func, insert, select, update

from reticent.records.ids import new_ids
from reticent.records.lookup import Selection
from reticent.records.store import Store
from reticent.records.tables import predictions, removals
from reticent.schemas.times import now, zoned

_ROWS_PER_STEP = 2000


@dataclass(frozen=True)
class Removal:
    time: datetime
    caller: str
    cause: str
    predictions: int


def erase_patient(store: Store, patient: str, caller: str) -> int:
    """Remove a patient's predictions with their outcomes, and return how many there were."""
    return _remove(store, Selection(patient=patient), caller, "erasure")


def older_than(seconds: float) -> Selection:
    return Selection(before=now() - timedelta(seconds=seconds))


def prune(store: Store, seconds: float, caller: str) -> int:
    return _remove(store, older_than(seconds), caller, "retention")


def count_records(store: Store, selection: Selection) -> int:
    query = select(func.count()).select_from(predictions).where(*selection.conditions())
    with store.reading() as connection:
        return connection.execute(query).scalar_one()


def list_removals(store: Store) -> list[Removal]:
    with store.reading() as connection:
        rows = connection.execute(select(removals).order_by(removals.c.id))
        return [Removal(zoned(row.time), row.caller, row.cause, row.predictions) for row in rows]


def _remove(store: Store, selection: Selection, caller: str, cause: str) -> int:
    """In short steps, so that predictions are recorded meanwhile. Each step is logged with it."""
    some = select(predictions.c.id).where(*selection.conditions()).limit(_ROWS_PER_STEP)
    (entry,), total = new_ids(1), 0
    while True:
        with store.writing() as connection:
            gone = connection.execute(
                delete(predictions).where(predictions.c.id.in_(some))
            ).rowcount
            if gone and not total:
                first = {"id": entry, "time": now(), "caller": caller, "cause": cause}
                connection.execute(insert(removals).values(**first, predictions=gone))
            elif gone:
                own = update(removals).where(removals.c.id == entry)
                connection.execute(own.values(predictions=total + gone))
        total += gone
        if gone < _ROWS_PER_STEP:
            break
        store.give_way()
    if total:
        store.scrub()
    return total
