"""Making skewed measurements more nearly normal (Yeo and Johnson 2000)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.classifiers import MarginScorer
from reticent.uncertainty import Scores

LIMIT = 4.0
"""Scaled values are clipped here, so that one extreme result cannot make a classifier certain."""

# Without 0 and 2, where the formula turns into a logarithm.
_POWERS: Floats = np.append(1.0, np.arange(-1.9, 4.0, 0.2))
_LEAST_GAIN = 3.0  # in log-likelihood; less is chance, and would only bend a straight effect
_MOST_ROWS = 2_000


@dataclass(frozen=True)
class Scaler:
    """Transforms standardised columns (n, k), standardises them again and clips them."""

    powers: Floats
    """(k,) A power of 1 leaves a column as it is."""
    centres: Floats
    scales: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Learn from the values that are known. Columns with only two values stay as they are."""
        width = rows.shape[1]
        powers, centres, scales = np.ones(width), np.zeros(width), np.ones(width)
        for position, cells in enumerate(rows.T):
            known = np.sort(cells[~np.isnan(cells)])
            if np.count_nonzero(np.diff(known)) > 1:
                step = -(-len(known) // _MOST_ROWS)
                powers[position] = _likeliest_power(known[step // 2 :: step])
                bent = _yeo_johnson(known, powers[position])
                centres[position], scales[position] = bent.mean(), bent.std() or 1.0
        return cls(powers, centres, scales)

    def apply(self, rows: Floats) -> Floats:
        """Gaps stay NaN."""
        if len(bent := self._bent):
            rows = rows.copy()
            rows[:, bent] = _yeo_johnson(rows[:, bent], self.powers[bent])
        return np.minimum(np.maximum((rows - self.centres) / self.scales, -LIMIT), LIMIT)

    def invert(self, rows: Floats) -> Floats:
        """Undo ``apply``, but for its clipping."""
        rows = rows * self.scales + self.centres
        bent = rows[:, self._bent]
        exponents = np.where(bent < 0, 2 - self.powers[self._bent], self.powers[self._bent])
        sizes = np.expm1(np.log1p(np.maximum(exponents * np.abs(bent), -1 + 1e-12)) / exponents)
        rows[:, self._bent] = np.copysign(sizes, bent)
        return rows

    @cached_property
    def _bent(self) -> Ints:
        return np.flatnonzero(self.powers != 1)


@dataclass(frozen=True)
class Unscaled:
    """A member that is given the columns as they were before the scaler: a user's own model."""

    scaler: Scaler
    scorer: MarginScorer

    def margins(self, rows: Floats) -> Floats:
        return self.scorer.margins(self._columns(rows))

    def score(self, rows: Floats) -> Scores:
        return self.scorer.score(self._columns(rows))

    def _columns(self, rows: Floats) -> Floats:
        """Without the indicators of missingness, which follow them."""
        return self.scaler.invert(rows[:, : len(self.scaler.powers)])


def _yeo_johnson(values: Floats, powers: Floats) -> Floats:
    exponents = np.where(values < 0, 2 - powers, powers)
    sizes: Floats = np.expm1(exponents * np.log1p(np.abs(values))) / exponents
    return np.asarray(np.copysign(sizes, values))


def _likeliest_power(values: Floats) -> float:
    if np.count_nonzero(np.diff(values)) < 2:
        return 1.0
    variances = _yeo_johnson(values, _POWERS[:, None]).var(axis=1)
    stretch = np.copysign(np.log1p(np.abs(values)), values).sum()
    likelihoods = (_POWERS - 1) * stretch - len(values) / 2 * np.log(np.maximum(variances, 1e-300))
    likelihoods[0] += _LEAST_GAIN
    return float(_POWERS[likelihoods.argmax()])
