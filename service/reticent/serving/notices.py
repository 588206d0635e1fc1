"""Warnings as the service gives them, with no advice that takes a command line."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from reticent.advice import without_flags
from reticent.schemas.notices import Notice

# These give no advice, and name groups by users' columns and categories without quotes.
_ABOUT_GROUPS = ("group_failed", "groups_checked", "group_too_small")


def served(notices: Iterable[Notice], options: Collection[str] = ()) -> list[Notice]:
    """``options`` are the flags that the request could have given as parameters."""
    return [
        notice
        if notice.code in _ABOUT_GROUPS
        else replace(notice, message=without_flags(notice.message, options))
        for notice in notices
    ]
