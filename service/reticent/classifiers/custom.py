"""A user's own models. Unlike the other classifiers, they read features in their original units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, logit, sigmoid
from reticent.classifiers.base import Entry
from reticent.classifiers.logistic import Hyperplane
from reticent.metrics.logistic import fit_logistic
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import softened

SCORE, EQUATION, ESTIMATOR = "score", "equation", "estimator"
CUSTOM_CLASSIFIERS = (SCORE, EQUATION, ESTIMATOR)
"""Each is also the study's key that gives it."""

_NEAR = 1e-4  # how near to an end of its scale a score is taken to be, where it is on it
_MARGIN = 0.01  # of its range, for the values beyond those seen
_FOR_THE_SAME_SLOPE = 3.0  # in log-likelihood: about what fitting a slope five ways gains by chance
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
    ends: Floats
    """(3,) Just under its lowest value, just over its highest, and what a certainty would be."""
    weights: Floats
    """(5,) Of each of ``_readings``. They share a sign."""
    intercept: float

    @classmethod
    def fit(
        cls, rows: Floats, labels: Bools, counts: Floats, column: int, centre: float, scale: float
    ) -> Self:
        scores = rows[:, column] * scale + centre
        low, high = scores.min() + _NOISE * scale, scores.max() - _NOISE * scale
        margin, is_chance = _MARGIN * max(high - low, scale), low >= 0 and high <= 100
        top = (1.0 if high <= 1 else 100.0) if is_chance else scale
        ends = np.array([low - margin, high + margin, top])
        readings, targets = _readings(scores, ends), softened(labels, counts)
        tried = 5 if is_chance else 3 if low >= 0 else 2
        lines, priors = np.zeros((tried + is_chance, 6)), np.zeros(tried + is_chance)
        for n, reading in enumerate(readings.T[:tried]):
            mean, spread = reading.mean(), reading.std() or 1.0
            design = np.column_stack([(reading - mean) / spread, np.ones(len(reading))])
            slope, level = fit_logistic(design, targets, counts=counts)
            lines[n, [n, -1]] = slope / spread, level - slope * mean / spread
        if is_chance:  # most often only its level is wrong, and then a fitted slope is just noise
            ones, log_odds = np.ones((len(scores), 1)), readings[:, -1]
            lines[-1, -2:] = 1.0, fit_logistic(ones, targets, offsets=log_odds, counts=counts)[0]
            priors[-1] = _FOR_THE_SAME_SLOPE
        fitted = readings @ lines[:, :-1].T + lines[:, -1]
        fits = priors + counts @ (targets[:, None] * fitted - np.logaddexp(0.0, fitted))
        signs = np.sign(lines[:, :-1].sum(axis=1))
        shares = np.exp(fits - fits.max()) * (signs == signs[fits.argmax()])
        line = shares @ lines / shares.sum()
        return cls(column, centre, scale, ends, line[:-1], float(line[-1]))

    def margins(self, rows: Floats) -> Floats:
        scores = rows[:, self.column] * self.scale + self.centre
        return np.asarray(np.vecdot(_readings(scores, self.ends), self.weights) + self.intercept)

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.margins(rows)))


class CustomScore(Entry):
    name, label, phrase = SCORE, "Existing score", "the existing score"
    scorer = ScoreCurve
    prior = 10.0
    calibrated = True


class CustomEquation(Entry):
    name, label, phrase = EQUATION, "Published equation", "the published equation"
    scorer = Hyperplane
    prior = 10.0


def _readings(scores: Floats, ends: Floats) -> Floats:
    """Return (n, 5): the score, its log-odds within its range, and its logarithm.

    Then, taking it for a chance, its cumulative hazard and its log-odds.
    """
    low, high, top = ends.tolist()
    shares, within = scores / top, logit((scores - low) / (high - low), _MARGIN / 2)
    rising, falling = np.log(shares.clip(0) + _NEAR), np.log((1 - shares).clip(0) + _NEAR)
    return np.column_stack([shares, within, rising, -falling, rising - falling])
