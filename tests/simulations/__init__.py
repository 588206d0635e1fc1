"""Cohorts, streams and plain oracles. Tests run them briefly, and benchmarks at length."""
