"""Intervals from resampling patients, so that one patient's rows count as one piece of evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.metrics.answers import exact_interval
from reticent.metrics.ranking import area_from_counts

RESAMPLES = 1000

_TAIL = 0.025
_CELLS_AT_ONCE = 2_000_000

Statistic = Callable[[Floats], Floats]
"""Turns how often each of m rows is drawn, shape (b, m), into b values; NaN where undefined."""


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Resampler:
    def __init__(self, patients: Ints, seed: int) -> None:
        self._patients = np.unique(patients, return_inverse=True)[1]
        count = int(self._patients.max()) + 1
        random = np.random.default_rng(seed)
        self._draws = np.empty((RESAMPLES, count), dtype=np.uint8)
        for draw in self._draws:
            draw[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def estimate(self, rows: Bools, statistic: Statistic) -> Estimate | None:
        """Return a statistic of some rows with its percentile interval, if it is defined."""
        patients = self._patients[rows]
        if not len(patients):
            return None
        step = max(1, _CELLS_AT_ONCE // len(patients))
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(statistic(np.ones((1, len(patients))))[0])
            if np.isnan(value):
                return None
            blocks = (self._draws[n : n + step, patients] for n in range(0, RESAMPLES, step))
            values = np.concatenate([statistic(block.astype(np.float64)) for block in blocks])
        low, high = np.nanquantile(np.append(values, value), [_TAIL, 1 - _TAIL])
        return Estimate(value, float(low), float(high))

    def mean(self, values: Floats, rows: Bools) -> Estimate | None:
        chosen = values[rows]
        return self.estimate(rows, lambda weights: weights @ chosen / weights.sum(axis=1))

    def share(self, hits: Bools, rows: Bools) -> Estimate | None:
        """Return the share of ``rows`` that are ``hits``.

        Resampling cannot invent an error that it never saw, so five right answers would get the
        interval 1 to 1. The interval is therefore never narrower than the exact binomial one.
        """
        drawn = self.mean(hits.astype(np.float64), rows)
        if drawn is None:
            return None
        size = int(rows.sum()) if 0 < drawn.value < 1 else len(np.unique(self._patients[rows]))
        low, high = exact_interval(drawn.value, size, _TAIL)
        return Estimate(drawn.value, min(low, drawn.low), max(high, drawn.high))

    def auc(self, scores: Floats, labels: Bools, rows: Bools) -> Estimate | None:
        order = scores[rows].argsort()
        positive = labels[rows][order]
        ties = np.unique(scores[rows][order], return_index=True)[1]

        def area(weights: Floats) -> Floats:
            positives = np.add.reduceat(weights[:, order] * positive, ties, axis=1)
            negatives = np.add.reduceat(weights[:, order] * ~positive, ties, axis=1)
            return area_from_counts(positives, negatives)

        return self.estimate(rows, area)
