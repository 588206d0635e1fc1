"""The audit trail, outcomes, monitoring and refreshing."""

DEFAULT_RECORDS = "records/records.db"
