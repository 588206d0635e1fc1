"""Lengths of time, as a study or a flag states them, and the moving window of Luo 2011."""

import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Discriminator, Field, Tag

from reticent.arrays import Floats, Ints
from reticent.schemas.features import Text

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

TimeUnit = Literal["dates", "years", "months", "weeks", "days", "hours"]
PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25, "hours": 8766.0}
MOST_HORIZONS = 10
_LONGEST_HORIZON = 100
ONE, SEVERAL = "(one)", "(several)"


def _plainest(years: Any) -> Any:
    listed = list(years) if isinstance(years, list | tuple | range) else years
    return listed[0] if isinstance(listed, list) and len(listed) == 1 else listed


def _distinct(horizons: tuple[float, ...]) -> tuple[float, ...]:
    if len(set(horizons)) < len(horizons):
        raise ValueError("a horizon is listed twice")
    return horizons


def _in_years(horizon: float) -> float:
    if horizon > _LONGEST_HORIZON:
        raise ValueError(
            f"a horizon is in years, whatever the unit of the times, and is at most "
            f"{_LONGEST_HORIZON}. For {horizon:g} days, give {horizon / 365:.3g}"
        )
    return horizon


_Years = Annotated[float, Field(gt=0), AfterValidator(_in_years)]
_Several = Annotated[
    tuple[_Years, ...], Field(min_length=1, max_length=MOST_HORIZONS), AfterValidator(_distinct)
]
Horizons = Annotated[
    Annotated[_Years, Tag(ONE)] | Annotated[_Several, Tag(SEVERAL)],
    Discriminator(lambda value: SEVERAL if isinstance(value, list | tuple) else ONE),
    BeforeValidator(_plainest),
]
"""In years. Of several, the first is the default."""


def _count_or_age(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+", value.strip()):
        value = int(value)
    if isinstance(value, str):
        return checked_duration(value)
    if value is not None and (type(value) is not int or value < 1):
        raise ValueError("expected a number of rows, or a length of time such as 2y")
    return value


class Refresh(BaseModel, frozen=True, extra="forbid"):
    """A study's ``[refresh]``. See docs/guides/refreshing.md."""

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
