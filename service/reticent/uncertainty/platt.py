"""Platt scaling: a sigmoid fitted to the scores (Pereira 2020, equation 1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid
from reticent.metrics.logistic import fit_logistic
from reticent.uncertainty.base import Scores


def softened(labels: Bools, weights: Floats | None = None) -> Floats:
    """Platt's targets, which keep the slope finite when the scores separate the classes."""
    negatives, positives = map(float, np.bincount(labels, weights, minlength=2))
    return np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))


@dataclass(frozen=True)
class Platt:
    """``sigmoid(slope * (score - centre) + intercept)``."""

    centre: float
    slope: float
    intercept: float

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        # Standard units make the fit the same for scores near 1e5 as for scores near 1.
        values = scores.values.astype(np.float64)
        centre = float(values.mean())
        spread = float(values.std()) if np.ptp(values) > 0 else 0.0
        scale = 1 / spread if spread else 0.0
        design = np.column_stack([(values - centre) * scale, np.ones(len(values))])
        slope, intercept = fit_logistic(design, softened(labels, weights), counts=weights)
        return cls(centre, float(slope * scale), float(intercept))

    def apply(self, scores: Scores) -> Floats:
        centred = scores.values.astype(np.float64) - self.centre
        return sigmoid(self.slope * centred + self.intercept)
