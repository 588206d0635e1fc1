"""The audit trail, outcomes, monitoring and refreshing."""

from enum import StrEnum

ANONYMOUS = "anonymous"
DEFAULT_RECORDS = "records/records.db"


class Right(StrEnum):
    """What a caller may do. See docs/access.md."""

    PREDICT = "predict"
    OUTCOMES = "outcomes"
    RECORDS = "records"
    MONITOR = "monitor"
    ERASE = "erase"
