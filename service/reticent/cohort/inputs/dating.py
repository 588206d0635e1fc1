"""When visits took place, on the one clock that requests, tables and charts share."""

from collections.abc import Callable
from datetime import UTC, datetime

from reticent.study.durations import YEAR
from reticent.study.schema import Study
from reticent.tables.dates import as_years

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


def clock_of(study: Study) -> Callable[[datetime], float]:
    """Return what turns a time into years. A time without a zone is in UTC."""
    return to_the_second if study.keeps_time_of_day else to_the_day


def to_the_day(moment: datetime) -> float:
    return as_years((moment.astimezone(UTC) if moment.tzinfo else moment).date())


def to_the_second(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / YEAR
