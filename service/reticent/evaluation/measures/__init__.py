"""The figures of a report, from held-out predictions."""
