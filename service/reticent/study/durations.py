"""Lengths of time, as a study or a flag states them."""

import re
from typing import Annotated

from pydantic import AfterValidator

DAY = 86_400.0
YEAR = 365.25 * DAY

_UNITS = {
    ("s", "sec", "second"): 1.0,
    ("min", "minute"): 60.0,
    ("h", "hour"): 3600.0,
    ("d", "day"): DAY,
    ("w", "week"): 7 * DAY,
    ("mo", "month"): YEAR / 12,
    ("y", "year"): YEAR,
}
_LONGEST = 200 * YEAR


def seconds_in(duration: str) -> float:
    """Read a length of time such as ``30d`` or ``2 years``."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+?)s?", duration.strip().lower()):
        for names, seconds in _UNITS.items():
            if match[2] in names and float(match[1]) * seconds <= _LONGEST:
                return float(match[1]) * seconds
    raise ValueError("expected a length of time, such as 90s, 30min, 12h, 7d, 6mo or 2y")


def checked_duration(duration: str) -> str:
    seconds_in(duration)
    return duration


Duration = Annotated[str, AfterValidator(checked_duration)]
