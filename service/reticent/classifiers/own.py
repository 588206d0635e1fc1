"""A user's own models. Unlike the other classifiers, they read features in their original units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid
from reticent.metrics.logistic import fit_logistic
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import softened

SCORE, EQUATION, ESTIMATOR = "score", "equation", "estimator"
OWN_CLASSIFIERS = (SCORE, EQUATION, ESTIMATOR)
"""Each is also the study's key that gives it."""

_NEAR = 1e-4  # how near to an end of its scale a score is taken to be, where it is on it
_NOISE = 1e-9  # in standard deviations: what encoding and decoding leave of a zero


def decode(rows: Floats, centres: Floats, scales: Floats) -> Floats:
    """Return encoded rows in their original units."""
    values = rows * scales + centres
    return np.where(np.abs(values) < _NOISE * scales, 0.0, values)


@dataclass(frozen=True)
class ScoreCurve:
    """Log-odds from one column, by a curve that keeps the patients' order.

    A score may be points, a linear predictor, a chance or a percentage. Each of these readings is
    fitted, and they are averaged by their likelihood.
    """

    column: int
    centre: float
    scale: float
    top: float
    """The upper end of its scale: 1, 100 or else its highest value."""
    weights: Floats
    """(4,) Of each of ``_readings``. They share a sign."""
    intercept: float

    @classmethod
    def fit(
        cls,
        rows: Floats,
        labels: Bools,
        counts: Floats,
        column: int,
        centre: float,
        scale: float,
    ) -> Self:
        scores = rows[:, column] * scale + centre
        low, high = scores.min() + _NOISE * scale, scores.max() - _NOISE * scale
        top = next((end for end in (1.0, 100.0) if high <= end), float(high))
        tried = 1 if low < 0 else 4 if high <= 100 else 2
        lines, fits, targets = np.zeros((tried, 5)), np.zeros(tried), softened(labels, counts)
        for n, reading in enumerate(_readings(scores, top).T[:tried]):
            mean, spread = reading.mean(), reading.std() or 1.0
            design = np.column_stack([(reading - mean) / spread, np.ones(len(reading))])
            slope, level = line = fit_logistic(design, targets, counts=counts)
            lines[n, [n, -1]] = slope / spread, level - slope * mean / spread
            log_odds = design @ line
            fits[n] = counts @ (targets * log_odds - np.logaddexp(0.0, log_odds))
        signs = np.sign(lines.diagonal())
        shares = np.exp(fits - fits.max()) * (signs == signs[fits.argmax()])
        line = shares @ lines / shares.sum()
        return cls(column, centre, scale, top, line[:-1], float(line[-1]))

    def margins(self, rows: Floats) -> Floats:
        scores = rows[:, self.column] * self.scale + self.centre
        return np.asarray(np.vecdot(_readings(scores, self.top), self.weights) + self.intercept)

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.margins(rows)))


def _readings(scores: Floats, top: float) -> Floats:
    """Return (n, 4): the score, its logarithm, and as a chance its log-odds and hazard."""
    shares = scores / top
    rising, falling = np.log(shares.clip(0) + _NEAR), np.log((1 - shares).clip(0) + _NEAR)
    return np.column_stack([shares, rising, rising - falling, -falling])
