"""Nested validation, its statistics and its report."""
