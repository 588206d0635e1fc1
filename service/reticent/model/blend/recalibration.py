"""The blend's last calibration, which is fitted to the mean over each patient's draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Matrix, sigmoid
from reticent.uncertainty.platt import softened


@dataclass(frozen=True)
class Draws:
    """Scores of n patients' r draws. A patient without gaps has one."""

    scores: Floats
    """(r,) or (r, members)"""
    counts: Ints
    weights: Floats

    def mean(self, values: Floats) -> Floats:
        """Average values (r, ...) over each patient's draws."""
        if len(values) == len(self.counts):
            return values
        weighted = (values.T * self.weights).T
        return np.asarray(np.add.reduceat(weighted, self.counts.cumsum() - self.counts))


@dataclass(frozen=True)
class Recalibration:
    """The last sigmoid: a draw's risk is ``sigmoid(slope * blended log-odds + intercept)``."""

    slope: float
    intercept: float
    covariance: Matrix
    """(2, 2) Of the slope and the intercept."""

    @classmethod
    def fit(
        cls, blended: Draws, labels: Bools, patients: Ints, weights: Floats, precision: float = 0.0
    ) -> Self:
        """Platt's method, except that a patient's risk is the mean over their draws.

        ``precision`` is that of a prior belief that the slope is 1.
        """
        from scipy.optimize import minimize

        targets = softened(labels, weights)
        design = np.column_stack([blended.scores, np.ones(len(blended.scores))])

        def risks_and_gradients(line: Floats) -> tuple[Floats, Floats]:
            chances = sigmoid(design @ line).clip(1e-12, 1 - 1e-12)
            return blended.mean(chances), blended.mean(design * (chances * (1 - chances))[:, None])

        def loss(line: Floats) -> tuple[float, Floats]:
            risks, gradients = risks_and_gradients(line)
            misfit = -weights @ (targets * np.log(risks) + (1 - targets) * np.log1p(-risks))
            slopes = (weights * (risks - targets) / (risks * (1 - risks))) @ gradients
            pull = precision * (line[0] - 1)
            return float(misfit + pull * (line[0] - 1) / 2), slopes + np.array([pull, 0.0])

        # Members that are calibrated already need a slope near 1. Far beyond, it is fitting noise.
        bounds = [(0.0, 3.0), (None, None)]
        line = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-12}).x
        risks, gradients = risks_and_gradients(line)
        scaled = gradients * (weights / (risks * (1 - risks)))[:, None]
        # The sandwich estimate, in which a patient's visits count as one piece of evidence.
        prior = np.diag([precision, 0.0])
        inverse = np.linalg.pinv(scaled.T @ gradients + prior, rcond=1e-9)
        pulls = np.array([np.bincount(patients, column * (risks - targets)) for column in scaled.T])
        return cls(float(line[0]), float(line[1]), inverse @ (pulls @ pulls.T + prior) @ inverse)

    def apply(self, blended: Floats) -> Floats:
        return self.slope * blended + self.intercept

    def variance(self, blended: Floats) -> Floats:
        """The variance of ``apply``'s result that comes from having fitted this sigmoid."""
        (of_slope, shared), (_, of_intercept) = self.covariance.tolist()
        return np.asarray((of_slope * blended + 2 * shared) * blended + of_intercept)
