"""The audit trail: predictions, their outcomes, and looking them up."""
