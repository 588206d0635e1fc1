"""What an operator's alerts need to know of the records."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from reticent.records.access.credentials import keys_in
from reticent.records.access.log import last_time
from reticent.records.db.store import Store
from reticent.records.db.tables import alarms, erasures


@dataclass(frozen=True)
class Status:
    last_backup: datetime | None
    expiries: dict[str, datetime]
    """Of the keys in use, by name."""
    pending_erasures: int
    open_alarms: dict[str, int]
    """By model: those that nobody has acknowledged."""


def read_status(store: Store) -> Status:
    unacknowledged = select(alarms.c.model, func.count()).where(alarms.c.acknowledged.is_(None))
    with store.reading() as connection:
        keys = keys_in(connection).values()
        return Status(
            last_time(connection, "backup", stage="verified"),
            {key.name: key.expires for key in keys if key.expires and key.in_use},
            connection.scalar(select(func.count()).where(erasures.c.pending)) or 0,
            {row[0]: row[1] for row in connection.execute(unacknowledged.group_by(alarms.c.model))},
        )
