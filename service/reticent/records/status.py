"""What an operator's alerts need to know of the records."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from reticent.records.access import last_time
from reticent.records.credentials import keys_in
from reticent.records.store import Store
from reticent.records.tables import erasures


@dataclass(frozen=True)
class Status:
    last_backup: datetime | None
    expiries: dict[str, datetime]
    """Of the keys in use, by name."""
    pending_erasures: int


def read_status(store: Store) -> Status:
    with store.reading() as connection:
        keys = keys_in(connection).values()
        return Status(
            last_time(connection, "backup", stage="verified"),
            {key.name: key.expires for key in keys if key.expires and key.in_use},
            connection.scalar(select(func.count()).where(erasures.c.pending)) or 0,
        )
