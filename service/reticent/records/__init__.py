"""The database: the audit trail, outcomes, the access log, API keys, and their migrations.

Open it with ``db.store.Store``. The other modules are functions that take a store.
"""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from reticent.errors import StoreError

ANONYMOUS = "anonymous"
DEFAULT_RECORDS = "records/records.db"
LOCATION_FILE = "RETICENT_RECORDS_FILE"


class Permission(StrEnum):
    """What a caller may do. See docs/guides/access.md."""

    PREDICT = "predict"
    OUTCOMES = "outcomes"
    RECORDS = "records"
    MONITOR = "monitor"
    ERASE = "erase"
    AUDIT = "audit"


WHOLE_SERVICE = frozenset({Permission.ERASE, Permission.AUDIT})
"""The rights that are about a patient under every model, and so cannot be limited to some."""


class Grant(NamedTuple):
    rights: frozenset[str]
    models: frozenset[str] | None = None
    """None for all."""


@dataclass(frozen=True)
class Caller:
    """Who asks: a key's holder, a token's, or the user of a command."""

    name: str
    address: str | None = None
    request_id: str | None = None
    models: frozenset[str] | None = None
    """The only ones that they may use, if they are limited."""

    grants: tuple[Grant, ...] = (Grant(frozenset(Permission)),)
    """All that they may do. ``models`` is what these allow for the right that they are using."""

    def having(self, *rights: Permission) -> "Caller | None":
        """The same caller, with the models for which they have any of these rights, if any."""
        limits = [grant.models for grant in self.grants if not grant.rights.isdisjoint(rights)]
        if not limits:
            return None
        models = None if None in limits else frozenset().union(*filter(None, limits))
        return Caller(self.name, self.address, self.request_id, models, self.grants)

    def may_use(self, model: str) -> bool:
        return self.models is None or model in self.models


def location_from_file() -> str | None:
    """Where the records are, if a file says so. A password is safer there than in a variable."""
    if not (name := os.environ.get(LOCATION_FILE)):
        return None
    try:
        location = Path(name).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StoreError(f"Cannot read {LOCATION_FILE}, {name}: {error.strerror}.") from None
    if len(location.splitlines()) != 1 or "\0" in location:
        raise StoreError(f"{LOCATION_FILE} must name a file of one line: the records' URL.")
    return location
