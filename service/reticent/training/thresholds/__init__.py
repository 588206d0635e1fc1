"""Choosing, proving and validating thresholds."""
