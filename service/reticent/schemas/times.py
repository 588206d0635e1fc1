"""Times as requests state them and as the records hold them."""

from datetime import UTC, datetime
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_YEARS = range(1900, 3000)


def now() -> datetime:
    """As the database holds it: in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def zoned(stored: datetime) -> datetime:
    return stored.replace(tzinfo=UTC)


def read_time(text: str) -> datetime:
    """Read an ISO 8601 date or time as the database holds it. Without a zone, it is in UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
        if moment.year in _YEARS:
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except ValueError:
        pass
    raise ValueError("expected a date or time such as 2024-01-31 or 2024-01-31T09:30:00Z")


def written_time(stored: datetime) -> str:
    """As ``read_time`` reads it back. Midnight stands for a date without a time."""
    return f"{stored.isoformat(timespec='seconds')}Z".removesuffix("T00:00:00Z")
