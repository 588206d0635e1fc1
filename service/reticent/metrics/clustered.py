"""Closed-form estimates from weighted rows, of which a patient's own are one piece of evidence."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, logit, sigmoid
from reticent.metrics.answers import exact_interval
from reticent.metrics.logistic import fit_logistic

LEAST_FOR_A_SLOPE = 5
"""Patients with the outcome, and as many without."""


@dataclass(frozen=True)
class Share:
    value: float
    size: float
    """How many independent rows would say as much (Korn and Graubard 1998)."""
    patients: int

    def interval(self, tail: float) -> tuple[float, float]:
        return exact_interval(self.value, self.size, tail)


@dataclass(frozen=True)
class Ratio:
    """Observed over expected. Both sides take the same weights."""

    observed: Share
    expected: float

    @property
    def value(self) -> float:
        return self.observed.value / self.expected

    @property
    def patients(self) -> int:
        return self.observed.patients

    def interval(self, tail: float) -> tuple[float, float]:
        low, high = self.observed.interval(tail)
        return low / self.expected, high / self.expected


@dataclass(frozen=True)
class Slope:
    value: float
    error: float
    patients: int

    def interval(self, tail: float) -> tuple[float, float]:
        reach = NormalDist().inv_cdf(1 - tail) * self.error
        return self.value - reach, self.value + reach


Measure = Share | Ratio | Slope


@dataclass(frozen=True)
class Trials:
    """Rows that each hit or miss. Every weight is above 0."""

    hits: Bools
    weights: Floats
    patients: Ints
    unseen: float = 1.0
    """If all hit or all miss, how many times as much a row that did otherwise could weigh."""

    def share(self) -> Share | None:
        return self._share(np.ones(len(self.hits))) if len(self.hits) else None

    def ratio(self, risks: Floats) -> Ratio | None:
        return Ratio(self._share(risks), self.mean(risks)) if risks.any() else None

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))

    def slope(self, risks: Floats) -> Slope | None:
        """Of the outcomes on the risks' log-odds. Risks that part the classes wholly have none."""
        odds, sides = logit(risks), (self.hits, ~self.hits)
        if min(len(np.unique(self.patients[side])) for side in sides) < LEAST_FOR_A_SLOPE:
            return None
        if any(odds[side].min() >= odds[~side].max() for side in sides):
            return None
        design = np.column_stack([odds - odds.mean(), np.ones_like(odds)])
        fit, chances = self._fit(design)
        information = self.weights * chances * (1 - chances)
        influence = design @ np.linalg.pinv((design.T * information) @ design)
        # A fit hides the residuals of the few rows that steer it (MacKinnon and White's HC3).
        leverage = np.minimum(information * (influence * design).sum(axis=1), 0.99)
        variance = self._variance(influence[:, 0] * (self.hits - chances) / (1 - leverage))
        return Slope(float(fit[0]), variance**0.5, len(np.unique(self.patients)))

    def score(self, term: Floats, *allowed: Floats) -> float:
        """A logistic score test's z: whether hits rise with ``term``, beyond the ``allowed``."""
        design = np.column_stack([np.ones_like(term), *allowed])
        chances = self._fit(design)[1]
        information = self.weights * chances * (1 - chances)
        scaled = design.T * information
        own = term - design @ np.linalg.pinv(scaled @ design) @ (scaled @ term)
        residuals = own * (self.hits - chances)
        # Where no event was seen the residuals are all small, though the chances say otherwise.
        variance = max(self._variance(residuals), float(self.weights * information @ own**2))
        return float(self.weights @ residuals / variance**0.5) if variance > 1e-12 else 0.0

    def _share(self, risks: Floats) -> Share:
        """What the ``risks`` foretell is no noise, so they can make the rows count for more."""
        found, missed = self.weights[self.hits].sum(), self.weights[~self.hits].sum()
        value, count = float(found / (found + missed)), len(np.unique(self.patients))
        if not 0 < value < 1:
            totals = np.bincount(self.patients, self.weights).astype(np.float64)
            return Share(value, _size(totals) / self.unseen, count)
        expected = self.mean(risks)
        variance = self._variance(self.hits - value / expected * risks) / (found + missed) ** 2
        # The rarer side may not pass for more rows than it has, however well residuals cancel.
        most = _size(self.weights[self.hits == (value < 0.5)]) / min(value, 1 - value)
        if spread := self.mean(risks * (1 - risks)):
            most *= expected * (1 - expected) / spread
        size = min(value * (1 - value) / variance, most) if variance > 1e-20 else count
        return Share(value, float(size), count)

    def _fit(self, design: Floats) -> tuple[Floats, Floats]:
        fit = fit_logistic(design, self.hits.astype(np.float64), counts=self.weights)
        return fit, sigmoid(design @ fit)

    def _variance(self, residuals: Floats) -> float:
        """Of their weighted sum."""
        sums = np.bincount(self.patients, self.weights * residuals)
        return float(sums @ sums)


def _size(weights: Floats) -> float:
    return float(effective(weights).sum())
