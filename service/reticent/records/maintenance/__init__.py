"""Erasing, copying and merging records."""
