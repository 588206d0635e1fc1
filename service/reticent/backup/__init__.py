"""Backing up the records and the models together, and restoring them, while servers run.

``create`` writes a backup, ``archive`` says what one is and verifies it, and ``restore`` merges one
into live records and models. See docs/guides/backups.md.
"""
