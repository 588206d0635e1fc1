"""The moving training window of Luo 2011."""

import re
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from reticent.arrays import Floats, Ints
from reticent.schemas.features import Text
from reticent.study.durations import Duration, checked_duration, seconds_in


def _count_or_age(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+", value.strip()):
        value = int(value)
    if isinstance(value, str):
        return checked_duration(value)
    if value is not None and (type(value) is not int or value < 1):
        raise ValueError("expected a number of rows, or a length of time such as 2y")
    return value


class Refresh(BaseModel):
    """A study's ``[refresh]``. See docs/guides/refreshing.md."""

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
