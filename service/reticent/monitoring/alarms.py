"""What an alarm is, and the one for accuracy below the threshold. ``drift`` has the other.

Both are functions of the stream so far, in order of arrival, and valid however often one looks.
docs/explanation/alarms.md says what each does and does not mean.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from reticent.arrays import Bools, Floats, rounded
from reticent.metrics.martingales import RunningCapital, held, miss_bets, thinned
from reticent.schemas.monitoring import Alarm

FALSE_ALARMS = 0.05
"""The most that each alarm's chance of ever being raised can be, while nothing is wrong."""
LOG_LIMIT = -math.log(FALSE_ALARMS)

_ON_THRESHOLDS, _MOST_THRESHOLDS = 0.3, 10
_MOST_LEADING = 5


class Evidence:
    """What an alarm keeps of its log capital: the peak, and when it first reached the limit."""

    def __init__(self) -> None:
        self._seen, self._peak = 0, 0.0
        self._raised_at: int | None = None

    def extend(self, path: Floats) -> None:
        crossings = np.flatnonzero(path >= LOG_LIMIT)
        if self._raised_at is None and len(crossings):
            self._raised_at = self._seen + int(crossings[0]) + 1
        self._seen += len(path)
        self._peak = float(rounded(path / math.log(10)).max(initial=self._peak))

    def alarm(self, leading: tuple[str, ...]) -> Alarm:
        raised = self._raised_at is not None
        limit = LOG_LIMIT / math.log(10)
        return Alarm(
            raised, self._seen, self._raised_at, self._peak, limit, leading if raised else ()
        )


def accuracy_alarm(
    right: Bools, positive: Bools, thresholds: Floats, weights: Floats | None = None
) -> Alarm:
    """Test that each of n answers was ``right`` with at least the chance of its threshold.

    ``positive`` is the class that was predicted. Within each group of answers, half the capital
    bets on them all and a quarter on each class. These bets share one past, so their sum is a
    supermartingale. With censoring, the answers are those of known outcome, with their ``weights``.
    """
    right, positive = np.asarray(right, dtype=bool), np.asarray(positive, dtype=bool)
    thresholds = np.asarray(thresholds, dtype=np.float64)
    payoffs = miss_bets(~right, thresholds)
    if weights is not None:
        payoffs = thinned(payoffs, weights / weights.max(initial=1.0))
    evidence = np.full(len(right), -np.inf)
    peaks = {"positive": 0.0, "negative": 0.0}
    for group, share in _threshold_groups(thresholds):
        parts = group, group & positive, group & ~positive
        whole, *classes = (held(RunningCapital().extend(payoffs[:, part]), part) for part in parts)
        capital = np.logaddexp(whole, np.logaddexp(*classes) - math.log(2)) + math.log(share / 2)
        # A group counts from its first answer on, so that its arrival does not alter the past.
        np.logaddexp(evidence, capital, out=evidence, where=np.logical_or.accumulate(group))
        for name, path in zip(peaks, classes, strict=True):
            peaks[name] = path.max(initial=peaks[name])
    found = Evidence()
    found.extend(evidence)
    return found.alarm(strongest(peaks, min(LOG_LIMIT, max(peaks.values()))))


def _threshold_groups(thresholds: Floats) -> Iterator[tuple[Bools, float]]:
    """Yield all answers, then those of each threshold in order of first use, with their capital.

    Answers that exceed a low threshold would otherwise hide those that miss a high one.
    """
    yield np.ones(len(thresholds), dtype=bool), 1 - _ON_THRESHOLDS
    rounded = thresholds.round(2)
    firsts = np.sort(np.unique(rounded, return_index=True)[1])
    for number, first in enumerate(firsts[:_MOST_THRESHOLDS], start=1):
        yield rounded == rounded[first], _ON_THRESHOLDS / (number * (number + 1))


def strongest(peaks: Mapping[str, float], least: float) -> tuple[str, ...]:
    names = sorted(peaks, key=lambda name: (-peaks[name], name))
    return tuple(name for name in names[:_MOST_LEADING] if peaks[name] >= least)
