"""Proportional hazards whose logarithm is straight in time, fitted to onsets in intervals.

Unlike Weibull's, this hazard is neither nothing nor infinite at time 0, which is only a visit.
"""

from typing import NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.metrics.cox import by_information

_MOST_STEPS, _MOST_HALVINGS = 30, 30
_LEAST_WIDTH = 1e-6  # of the mean time. An exact date is an interval as short as that.
_LARGEST_SCORE = 30.0
# Where the rows say little, the hazard is the crude rate, for everyone and at every time.
_LEVEL_PENALTY, _SLOPE_PENALTY, _LEAST_PENALTY = 0.5, 4.0, 5.0


class Gompertz(NamedTuple):
    """The log hazard at ``t`` years is ``level + rows @ effects + slope * t``."""

    effects: Floats
    level: float
    slope: float

    @classmethod
    def fit(
        cls,
        rows: Floats,
        well: Floats,
        found: Floats,
        happened: Bools,
        sampling: Floats | None = None,
    ) -> Self:
        """Fit standardised ``rows`` (n, d), each of which was without the event until ``well``.

        Where it ``happened``, it came between then and ``found``. ``sampling`` weighs the rows.
        """
        years, counts = np.where(happened, (well + found) / 2, well), np.ones(len(rows))
        unit = max(float(np.average(years, weights=sampling)), 1e-9)
        if sampling is not None:
            expected = np.average(happened, weights=sampling) * years / unit
            counts = by_information(sampling, happened - expected)
        crude = np.log(max(counts[happened].sum(), 0.5) / counts.sum())
        design = np.column_stack([rows, np.ones(len(rows))])
        spans = _Spans(
            np.vstack([design, design[happened]]),
            np.append(well / 2, (well + found)[happened] / 2) / unit,
            np.maximum(np.append(well, (found - well)[happened]) / unit, _LEAST_WIDTH),
            np.arange(len(rows) + happened.sum()) >= len(rows),
            np.append(counts, counts[happened]),
        )
        # The more columns there are, the less each is expected to do.
        penalties = np.full(rows.shape[1] + 2, _LEAST_PENALTY + rows.shape[1])
        penalties[-2:] = _LEVEL_PENALTY, _SLOPE_PENALTY
        weights = _newton(spans, np.append(np.zeros(rows.shape[1]), [crude, 0.0]), penalties)
        return cls(weights[:-2], float(weights[-2] - np.log(unit)), float(weights[-1] / unit))

    def quantiles(self, rows: Floats, starts: Floats, ends: Floats, shares: Floats) -> Floats:
        """Return the time before which each share of the chance in each interval lies."""
        slope = self.slope or 1e-12
        growth = np.expm1((slope * (ends - starts)).clip(-_LARGEST_SCORE, _LARGEST_SCORE))
        scores = (self.level + rows @ self.effects + slope * starts).clip(max=_LARGEST_SCORE)
        hazards = np.maximum(np.exp(scores) * growth / slope, 1e-12)
        reached = -np.log1p(shares * np.expm1(-hazards)) / hazards
        return np.asarray(starts + np.log1p(reached * growth) / slope)


class _Spans(NamedTuple):
    """Stretches of time, in each of which the event either came or did not."""

    design: Floats
    middles: Floats
    widths: Floats
    happened: Bools
    counts: Floats

    def hazards(self, weights: Floats) -> Floats:
        """The integral over each span, whose logarithm is taken to second order in the slope."""
        slope = weights[-1]
        scores = self.design @ weights[:-1] + slope * self.middles + (slope * self.widths) ** 2 / 24
        return np.asarray(self.widths * np.exp(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)))

    def loss(self, weights: Floats) -> float:
        hazards = self.hazards(weights)
        losses = np.where(self.happened, -np.log(-np.expm1(-hazards)), hazards)
        return float((self.counts * losses).sum())

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient of the loss, and the part of its Hessian that is never negative."""
        hazards, variances = self.hazards(weights), self.widths**2 / 12
        ratios = hazards / -np.expm1(-hazards)
        first = self.counts * np.where(self.happened, hazards - ratios, hazards)
        second = self.counts * np.where(self.happened, (ratios - hazards) * (ratios - 1), hazards)
        design = np.column_stack([self.design, self.middles + weights[-1] * variances])
        information = (design.T * second) @ design
        information[-1, -1] += max(first @ variances, 0.0)
        return first @ design, information


def _newton(spans: _Spans, expected: Floats, penalties: Floats) -> Floats:
    def loss(weights: Floats) -> float:
        return spans.loss(weights) + float(penalties @ np.square(weights - expected)) / 2

    weights = expected
    for _ in range(_MOST_STEPS):
        gradient, information = spans.derivatives(weights)
        gradient += penalties * (weights - expected)
        step = np.linalg.solve(information + np.diag(penalties), gradient)
        if gradient @ step < 1e-6:
            break
        before = loss(weights)
        for _ in range(_MOST_HALVINGS):  # a full step can overshoot far from the optimum
            if loss(weights - step) <= before:
                break
            step = step / 2
        weights = weights - step
    return weights
