"""Intervals from resampling patients, so that one patient's rows count as one piece of evidence."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.metrics.ranking import area_from_counts
from reticent.metrics.shares import Tally, weighted_interval

RESAMPLES = 1000
TAIL = 0.025
"""Outside each end of every interval in a report."""

_CELLS_AT_ONCE = 100_000  # which stay in the processor's cache

Standing = Literal["confirmed", "inconclusive", "refuted"]

Statistic = Callable[[Floats], Floats]
"""Turns how often each of m rows is drawn, shape (b, m), into b values; NaN where undefined."""


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def against(self, level: float) -> Standing:
        """Test the claim that the true figure is at least ``level``."""
        if self.low >= level:
            return "confirmed"
        return "refuted" if self.high < level else "inconclusive"

    def among(self, tests: int) -> "Estimate":
        """Widen the interval, so that all of so many hold together as often as one does."""
        low, high = (self.value + widening(tests) * (e - self.value) for e in (self.low, self.high))
        return Estimate(self.value, low, high)


def widening(tests: int) -> float:
    """Bonferroni's correction, as a factor on a standard error."""
    return NormalDist().inv_cdf(TAIL / tests) / NormalDist().inv_cdf(TAIL)


class Resampler:
    """Every figure counts a row by its weight, of which ``sampling`` is a factor."""

    def __init__(
        self,
        patients: Ints,
        seed: int,
        weights: Floats | None = None,
        sampling: Floats | None = None,
    ) -> None:
        self.weights = np.ones(len(patients)) if weights is None else weights
        self.sampling = np.ones(len(patients)) if sampling is None else sampling
        self._patients = np.unique(patients, return_inverse=True)[1]
        count = int(self._patients.max()) + 1
        random = np.random.default_rng(seed)
        self._draws = np.empty((RESAMPLES, count), dtype=np.uint8)
        for draw in self._draws:
            draw[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def reweighted(self, weights: Floats) -> "Resampler":
        """The same resamples, in which the rows count by other weights."""
        other = copy(self)
        other.weights = weights
        return other

    def average(self, values: Floats, rows: Bools) -> float:
        return float(np.average(values[rows], weights=self.weights[rows]))

    def estimate(self, rows: Bools, statistic: Statistic) -> Estimate | None:
        """Return a statistic of some rows with its percentile interval, if it is defined."""
        patients, weights = self._patients[rows], self.weights[rows]
        if not weights.any():
            return None
        step = max(1, _CELLS_AT_ONCE // len(patients))
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(statistic(weights[None])[0])
            if np.isnan(value):
                return None
            blocks = (
                self._draws[n : n + step].take(patients, axis=1) for n in range(0, RESAMPLES, step)
            )
            values = np.concatenate([statistic(block * weights) for block in blocks])
        low, high = np.nanquantile(np.append(values, value), [TAIL, 1 - TAIL])
        return Estimate(value, float(low), float(high))

    def mean(self, values: Floats, rows: Bools) -> Estimate | None:
        chosen = values[rows]
        return self.estimate(rows, lambda counts: counts @ chosen / counts.sum(axis=1))

    def share(self, hits: Bools, rows: Bools, among: Bools | None = None) -> Estimate | None:
        """Return the share of ``rows`` that are ``hits``.

        ``among`` is the class of all the rows, if they are chosen by it, as for a sensitivity.
        """
        kind = np.ones_like(rows) if among is None else among
        return self._share(hits, rows, (kind, kind))

    def share_of_class(self, members: Bools, rows: Bools) -> Estimate | None:
        """Return the share of ``rows`` that are of a class, as for a predictive value."""
        return self._share(members, rows, (members, ~members))

    def _share(self, hits: Bools, rows: Bools, kinds: tuple[Bools, Bools]) -> Estimate | None:
        """``kinds`` are the rows that another hit, and another miss, would be like.

        Resampling cannot invent an error that it never saw, so five right answers would get the
        interval 1 to 1. The interval is therefore never narrower than the exact one.
        """
        sides = np.column_stack([hits[rows], ~hits[rows]]).astype(np.float64)

        def of_hits(counts: Floats) -> Floats:
            found, missed = (counts @ sides).T  # summed alike, so that no miss gives exactly 1
            return np.asarray(found / (found + missed))

        drawn = self.estimate(rows, of_hits)
        if drawn is None:
            return None
        censoring = self.weights / self.sampling
        counts = censoring / np.average(censoring, weights=self.weights)  # as by Kish
        if not 0 < drawn.value < 1:
            counts *= min(1.0, len(np.unique(self._patients[rows])) / counts[rows].sum())
        found, missed = (
            Tally.of(counts[side], self.sampling[side], self._usual_sampling(kind))
            for side, kind in zip((rows & hits, rows & ~hits), kinds, strict=True)
        )
        low, high = weighted_interval(found, missed, TAIL)
        return Estimate(drawn.value, min(low, drawn.low), max(high, drawn.high))

    def _usual_sampling(self, rows: Bools) -> float:
        return self.average(self.sampling, rows if self.weights[rows].any() else ~rows)

    def auc(self, scores: Floats, labels: Bools, rows: Bools) -> Estimate | None:
        return self.estimate(rows, area_of(scores[rows], labels[rows]))


def area_of(scores: Floats, labels: Bools) -> Statistic:
    """The AUC."""
    order = scores.argsort()
    positive, ties = labels[order], np.unique(scores[order], return_index=True)[1]

    def area(weights: Floats) -> Floats:
        positives = np.add.reduceat(weights[:, order] * positive, ties, axis=1)
        negatives = np.add.reduceat(weights[:, order] * ~positive, ties, axis=1)
        return area_from_counts(positives, negatives)

    return area
