"""The blend's last calibration, which is fitted to the mean over each patient's draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import ByClass, Floats, Ints, Labels, Matrix, sigmoid
from reticent.metrics.multinomial import by_class, chances_of, like, soft_targets


@dataclass(frozen=True)
class Draws:
    """Scores of n patients' r draws. A patient without gaps has one."""

    scores: Floats
    """(r, ...)"""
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
    """The last line: a draw's chances follow from ``slope * blended log-odds + intercept``."""

    slope: float
    intercept: ByClass
    covariance: Matrix
    """(2, 2) Of the slope and the intercept. Several classes have no range, and so an empty one."""

    @classmethod
    def fit(
        cls,
        blended: Draws,
        labels: Labels,
        patients: Ints,
        weights: Floats,
        precision: float = 0.0,
        shift: Floats | None = None,
    ) -> Self:
        """Platt's method, except that a patient's chances are the mean over their draws.

        ``precision`` is that of a prior belief that the slope is 1. The line is fitted for chances
        that will then be moved by ``shift``.
        """
        from scipy.optimize import minimize

        scores = by_class(blended.scores)
        targets = soft_targets(labels, weights, scores.shape[1])
        factors = None if shift is None else np.exp(by_class(shift[None]))

        def loss(line: Floats) -> tuple[float, Floats]:
            """``line`` has the slope in the place of the first intercept, which is 0."""
            drawn = chances_of(line[0] * scores + np.append(0.0, line[1:])).clip(1e-12)
            chances = blended.mean(drawn)
            pulls = weights[:, None] * targets / chances
            if factors is not None:
                totals = chances @ factors.T
                pulls -= weights[:, None] * factors / totals
                chances = chances * factors / totals
            pulls = pulls.repeat(blended.counts, axis=0)
            pulls *= blended.weights[:, None] * drawn
            misses = drawn * pulls.sum(axis=1, keepdims=True) - pulls
            gradient, pull = misses.sum(axis=0), precision * (line[0] - 1)
            gradient[0] = (misses * scores).sum() + pull
            misfit = -weights @ np.vecdot(targets, np.log(chances))
            return float(misfit + pull * (line[0] - 1) / 2), gradient

        # Members that are calibrated already need a slope near 1. Far beyond, it is fitting noise.
        bounds = [(0.0, 3.0), *[(None, None)] * (scores.shape[1] - 1)]
        start = np.eye(len(bounds))[0]
        line = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-12}).x
        covariance = np.empty((0, 0))
        if len(line) == 2:
            moved = line + np.append(0.0, 0.0 if shift is None else shift)
            covariance = _covariance(blended, moved, targets[:, 1], patients, weights, precision)
        return cls(float(line[0]), like(blended.scores, np.append(0.0, line[1:])), covariance)

    def after(self, earlier: Self) -> Self:
        """The one line that does what the earlier one and then this one do."""
        covariance = self.covariance
        if covariance.size:
            change = np.array([[earlier.slope, 0.0], [earlier.intercept, 1.0]])
            covariance = change @ covariance @ change.T
        return type(self)(self.slope * earlier.slope, self.apply(earlier.intercept), covariance)

    def apply(self, blended: Floats) -> Floats:
        return self.slope * blended + self.intercept

    def variance(self, blended: Floats) -> Floats:
        """The variance of ``apply``'s result that comes from having fitted this sigmoid."""
        (of_slope, shared), (_, of_intercept) = self.covariance.tolist()
        return np.asarray((of_slope * blended + 2 * shared) * blended + of_intercept)


def _covariance(
    blended: Draws, line: Floats, targets: Floats, patients: Ints, weights: Floats, precision: float
) -> Floats:
    """The sandwich estimate, in which a patient's visits count as one piece of evidence."""
    design = np.column_stack([blended.scores, np.ones(len(blended.scores))])
    chances = sigmoid(design @ line).clip(1e-12, 1 - 1e-12)
    risks = blended.mean(chances)
    gradients = blended.mean(design * (chances * (1 - chances))[:, None])
    scaled, prior = (
        gradients * (weights / (risks * (1 - risks)))[:, None],
        np.diag([precision, 0.0]),
    )
    inverse = np.linalg.pinv(scaled.T @ gradients + prior, rcond=1e-9)
    pulls = np.array([np.bincount(patients, column * (risks - targets)) for column in scaled.T])
    return np.asarray(inverse @ (pulls @ pulls.T + prior) @ inverse)
