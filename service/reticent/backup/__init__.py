"""Backing up the records and the models together, and restoring them, while servers run.

``archive`` writes a backup and verifies it, and ``restore`` merges one into live records and
models. See docs/guides/runbook.md.
"""
