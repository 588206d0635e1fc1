"""The moving training window of Luo 2011, and the lengths of time that describe it."""

import re
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from reticent.arrays import Floats, Ints
from reticent.cohort.features import Text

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


def _checked(duration: str) -> str:
    seconds_in(duration)
    return duration


def _count_or_age(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+", value.strip()):
        value = int(value)
    if isinstance(value, str):
        return _checked(value)
    if value is not None and (type(value) is not int or value < 1):
        raise ValueError("expected a number of rows, or a length of time such as 2y")
    return value


Duration = Annotated[str, AfterValidator(_checked)]


class Refresh(BaseModel):
    """A study's ``[refresh]``. See docs/refreshing.md."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window: Annotated[int | str | None, BeforeValidator(_count_or_age)] = None
    """A number of rows, or an age. By default nothing leaves."""
    every: Duration | None = None
    time: Text | None = None
    """The column that dates the cohort's own rows."""
    date_format: str | None = None
    check: int = Field(default=100, ge=30)
    """How many recent patients a new version is checked on."""


def in_window(times: Floats, window: int | str | None) -> Ints:
    """Return the rows to fit on, oldest first. Equal times keep the order of their rows.

    An age counts back from the newest row, with ``times`` in seconds.
    """
    order = np.argsort(times, kind="stable")
    if isinstance(window, str) and len(order):
        return np.asarray(order[times[order] >= times.max() - seconds_in(window)])
    return order[-window:] if isinstance(window, int) else order
