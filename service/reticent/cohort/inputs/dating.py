"""When visits took place, on the one clock that requests, tables and charts share."""

from collections.abc import Callable
from datetime import UTC, datetime

from reticent.study.durations import DAY, YEAR
from reticent.study.schema import Study
from reticent.tables.dates import as_years

_SHORT_HORIZON = 30 * DAY / YEAR
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


def clock_of(study: Study) -> Callable[[datetime], float]:
    """Return what turns a time into years. A time without a zone is in UTC.

    Whole days count, as in training, unless a horizon is so short that the hours matter.
    """
    return _to_the_second if min(study.horizons, default=1) < _SHORT_HORIZON else _to_the_day


def _to_the_day(moment: datetime) -> float:
    return as_years((moment.astimezone(UTC) if moment.tzinfo else moment).date())


def _to_the_second(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / YEAR
