"""Whether the records can be written, and what an operator's alerts need to know of them."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, func, insert, select

from reticent.records.access.credentials import keys_in
from reticent.records.access.log import last_time
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.records.db.tables import alarms, erasures, is_open, predictions
from reticent.schemas.times import now

_PROBE_BYTES = 6000


@dataclass(frozen=True)
class Status:
    last_backup: datetime | None
    expiries: dict[str, datetime]
    """Of the keys in use, by name."""
    pending_erasures: int
    open_alarms: dict[str, int]
    """By model: those that nobody has acknowledged."""


def read_status(store: Store) -> Status:
    unacknowledged = select(alarms.c.model, func.count()).where(is_open)
    with store.reading() as connection:
        keys = keys_in(connection).values()
        return Status(
            last_time(connection, "backup", stage="verified"),
            {key.name: key.expires for key in keys if key.expires and key.in_use},
            connection.scalar(select(func.count()).where(erasures.c.pending)) or 0,
            {row[0]: row[1] for row in connection.execute(unacknowledged.group_by(alarms.c.model))},
        )


def try_writing(store: Store) -> None:
    """Commit a row like a large prediction's, and its removal. Nobody can ever read it.

    A full disk or a read-only database answers reads well enough, so only this shows them.
    """
    p = predictions.c
    blank = {column.name: "" for column in p if not column.nullable}
    (made,) = new_ids(1)
    row = {"id": made, "time": now(), "as_of": now(), "threshold": 0}
    with store.writing() as connection:
        filler = secrets.token_hex(_PROBE_BYTES // 2)
        connection.execute(insert(predictions), blank | row | {"features": filler})
        connection.execute(delete(predictions).where(p.id == made))
