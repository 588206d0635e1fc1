"""The audit trail, outcomes, monitoring and refreshing."""
