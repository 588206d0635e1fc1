"""Replaying a past table through a moving window (Luo 2011)."""
