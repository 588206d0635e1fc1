"""Backing up the records and the models together, and restoring them, while servers run.

``archive`` makes, verifies and restores a backup, and ``models`` and ``secrets`` copy those in and
out. ``faults`` says whether one is sound, and ``rotation`` removes old ones. See
docs/guides/runbook.md.
"""
