"""The database: the audit trail, outcomes, API keys, and the migrations between its revisions.

Open it with ``store.Store``. The other modules are functions that take a store.
"""

from enum import StrEnum

ANONYMOUS = "anonymous"
DEFAULT_RECORDS = "records/records.db"


class Permission(StrEnum):
    """What a caller may do. See docs/guides/access.md."""

    PREDICT = "predict"
    OUTCOMES = "outcomes"
    RECORDS = "records"
    MONITOR = "monitor"
    ERASE = "erase"
