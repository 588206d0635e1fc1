"""The alarm for accuracy below the threshold, and what it shares with the one for ``drift``.

Both are functions of the stream so far, in order of arrival, and valid however often one looks.
docs/explanation/alarms.md says what each does and does not mean.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Labels, rounded
from reticent.metrics.martingales import (
    RunningCapital,
    held,
    miss_bets,
    thinned,
)
from reticent.schemas.monitoring import Alarm, Cause, FailedGroup, GroupMeasure

FALSE_ALARMS = 0.05
"""The most that each alarm's chance of ever being raised can be, while nothing is wrong."""
LOG_LIMIT = -math.log(FALSE_ALARMS)

ON_GROUPS = 0.3
"""The share of the accuracy alarm's false alarms that all a model's groups have between them."""
_ON_THRESHOLDS, _MOST_THRESHOLDS = 0.3, 10
MOST_LEADING = 5


class Evidence:
    """What an alarm keeps of its log capital: the peak, and when it first reached the limit."""

    def __init__(self) -> None:
        self.seen, self._peak = 0, 0.0
        self._raised_at: int | None = None

    def extend(self, path: Floats, observed: Bools | None = None) -> None:
        """By default each step of the path is an observation."""
        observed = np.ones(len(path), dtype=bool) if observed is None else observed
        crossings = np.flatnonzero(path >= LOG_LIMIT)
        if self._raised_at is None and len(crossings):
            self._raised_at = self.seen + int(observed[: crossings[0] + 1].sum())
        self.seen += int(observed.sum())
        self._peak = float(rounded(path / math.log(10)).max(initial=self._peak))

    def alarm(self, leading: tuple[str, ...], causes: Sequence[Cause]) -> Alarm:
        limit = LOG_LIMIT / math.log(10)
        if self._raised_at is None:
            return Alarm(False, self.seen, None, self._peak, limit, ())
        found = self.seen, self._raised_at, self._peak, limit
        return Alarm(True, *found, leading, causes=tuple(causes))


class Promise(NamedTuple):
    """That something holds for each of n patients, with at least some chance."""

    made: Bools
    """For whom. The other fields mean nothing for the rest."""
    kept: Bools
    sides: Labels
    """The position of the class that it is about. It holds within each."""
    levels: Floats
    measure: GroupMeasure | None = None
    """What tells it from the other promises about the same classes."""

    def among(self, rows: Bools) -> "Promise":
        arrays = self.made[rows], self.kept[rows], self.sides[rows], self.levels[rows]
        return Promise(*arrays, self.measure)


class GroupEvidence(NamedTuple):
    """What the bets within groups found among n patients, with ``ON_GROUPS`` to spend."""

    path: Floats
    failed: tuple[FailedGroup, ...]


def accuracy_alarm(
    promises: Sequence[Promise],
    names: Sequence[str],
    weights: Floats | None = None,
    groups: GroupEvidence | None = None,
) -> Alarm:
    """Test promises about the same n patients, whose ``sides`` have these ``names``.

    Its observations are the patients who were promised something, and whose outcome is known.
    With censoring, the others have ``weights`` of 0.
    """
    weights = np.ones(len(promises[0].made)) if weights is None else weights
    rows = np.any([promise.made for promise in promises], axis=0) & (weights > 0)
    path, causes = _bet_on_everyone([each.among(rows) for each in promises], names, weights[rows])
    leading = tuple(dict.fromkeys(cause.name for cause in causes))[:MOST_LEADING]
    found = Evidence()
    if groups is None:
        found.extend(path)
        return found.alarm(leading, causes)
    path += math.log(1 - ON_GROUPS)
    if not (path >= LOG_LIMIT).any():
        leading, causes = tuple(group.title for group in groups.failed[:MOST_LEADING]), []
    causes += [Cause(group.title, each) for group in groups.failed for each in group.measures]
    found.extend(np.maximum(held(path, rows, -math.inf), groups.path), rows)
    return replace(found.alarm(leading, causes), groups=groups.failed)


def _bet_on_everyone(
    promises: Sequence[Promise], names: Sequence[str], weights: Floats
) -> tuple[Floats, list[Cause]]:
    """Return the log capital (n,), and the promises' sides with most evidence.

    The promises share the capital equally. At each threshold, half of it bets on all the patients,
    and the classes share the rest. These bets have one past, so their sum is a supermartingale.
    """
    evidence, peaks = np.full(len(weights), -np.inf), np.zeros((len(names), len(promises)))
    for number, (made, kept, sides, levels, _) in enumerate(promises):
        payoffs = thinned(miss_bets(~kept, levels), weights / weights.max(initial=1.0))
        for group, share in _threshold_groups(made, levels):
            parts = group, *(group & (sides == side) for side in range(len(names)))
            whole, *classes = (held(RunningCapital().extend(payoffs[:, p]), p) for p in parts)
            capital = np.logaddexp(whole, np.logaddexp.reduce(classes) - math.log(len(names)))
            capital += math.log(share / 2 / len(promises))
            # A group counts from its first answer on, so that its arrival does not alter the past.
            np.logaddexp(evidence, capital, out=evidence, where=np.logical_or.accumulate(group))
            peaks[:, number] = np.maximum(peaks[:, number], np.max(classes, axis=1, initial=0.0))
    # The more bets there are, the more evidence it takes to name a sound class no more often.
    least = min(LOG_LIMIT + math.log(len(promises) * len(names) / 2), peaks.max())
    failed = sorted(np.argwhere(peaks >= least).tolist(), key=lambda cell: -peaks[*cell])
    return evidence, [Cause(names[side], promises[number].measure) for side, number in failed]


def _threshold_groups(made: Bools, thresholds: Floats) -> Iterator[tuple[Bools, float]]:
    """Yield all answers, then those of each threshold in order of first use, with their capital.

    Answers that exceed a low threshold would otherwise hide those that miss a high one.
    """
    yield made, 1 - _ON_THRESHOLDS
    rounded = thresholds.round(2)
    firsts = np.sort(np.unique(rounded[made], return_index=True)[1])
    for number, level in enumerate(rounded[made][firsts[:_MOST_THRESHOLDS]], start=1):
        yield made & (rounded == level), _ON_THRESHOLDS / (number * (number + 1))
