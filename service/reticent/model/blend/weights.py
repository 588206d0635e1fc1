"""Calibrating and weighing the members, from their scores of held-out patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, sigmoid
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import Platt, softened

_PULL = 1.5  # toward the prior, in summed log loss; it keeps a small cohort from chasing noise
_LINEAR = ("ridge", "lasso")  # twice as likely as the others until the patients say otherwise
_NEGLIGIBLE = 0.05  # a classifier with less weight is not worth its time in serving


@dataclass(frozen=True)
class Draws:
    """Scores of n patients' r draws. A patient without gaps has one."""

    scores: Floats
    """(r,) or (r, members)"""
    counts: Ints

    def mean(self, values: Floats) -> Floats:
        """Average values (r, ...) over each patient's draws."""
        if len(values) == len(self.counts):
            return values
        sums = np.add.reduceat(values, self.counts.cumsum() - self.counts)
        return np.asarray((sums.T / self.counts).T)


def calibrate_members(scores: Floats, labels: Bools) -> tuple[Floats, Floats]:
    """Return each member's slope and intercept by Platt's method, from scores (n, members).

    A member that ranks held-out patients backwards has only met noise, so it gets the base rate.
    """
    fits = [Platt.fit(Scores(own), labels) for own in scores.T]
    level = Platt.fit(Scores(np.zeros(len(labels))), labels)
    fits = [fit if fit.slope > 0 else level for fit in fits]
    slopes = np.array([fit.slope for fit in fits])
    return slopes, np.array([fit.intercept - fit.slope * fit.centre for fit in fits])


def weigh_members(log_odds: Floats, labels: Bools, classifiers: Sequence[str]) -> Floats:
    """Return weights (members,) that sum to 1. A classifier's members are dropped together."""
    prior = np.log(np.where(np.isin(classifiers, _LINEAR), 2.0, 1.0))
    weights = _stack(log_odds, labels, prior)
    kept = np.equal.outer(classifiers, classifiers) @ weights >= _NEGLIGIBLE
    if not kept.all():
        weights = np.zeros(len(weights))
        weights[kept] = _stack(log_odds[:, kept], labels, prior[kept])
    return weights


def _stack(log_odds: Floats, labels: Bools, prior: Floats) -> Floats:
    """Minimise the log loss plus a multiple of the weights' divergence from exp(``prior``)."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def loss(free: Floats) -> tuple[float, Floats]:
        logs = log_softmax(free)
        weights, pulls = np.exp(logs), _PULL * (logs - prior)
        blended = log_odds @ weights
        misfit = np.logaddexp(0.0, blended).sum() - blended[labels].sum()
        slopes = (sigmoid(blended) - labels) @ log_odds + pulls
        return misfit + weights @ pulls, weights * (slopes - weights @ slopes)

    best = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-12})
    return np.asarray(np.exp(log_softmax(best.x)))


@dataclass(frozen=True)
class Recalibration:
    """The last sigmoid: a draw's risk is ``sigmoid(slope * blended log-odds + intercept)``."""

    slope: float
    intercept: float
    covariance: Floats
    """(2, 2) Of the slope and the intercept."""

    @classmethod
    def fit(cls, blended: Draws, labels: Bools, patients: Ints) -> Self:
        """Platt's method, except that a patient's risk is the mean over their draws."""
        from scipy.optimize import minimize

        targets = softened(labels)
        design = np.column_stack([blended.scores, np.ones(len(blended.scores))])

        def risks_and_gradients(line: Floats) -> tuple[Floats, Floats]:
            chances = sigmoid(design @ line).clip(1e-12, 1 - 1e-12)
            return blended.mean(chances), blended.mean(design * (chances * (1 - chances))[:, None])

        def loss(line: Floats) -> tuple[float, Floats]:
            risks, gradients = risks_and_gradients(line)
            misfit = -(targets @ np.log(risks) + (1 - targets) @ np.log1p(-risks))
            return float(misfit), ((risks - targets) / (risks * (1 - risks))) @ gradients

        # Members that are calibrated already need a slope near 1. Far beyond, it is fitting noise.
        bounds = [(0.0, 3.0), (None, None)]
        line = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-12}).x
        risks, gradients = risks_and_gradients(line)
        scaled = gradients / (risks * (1 - risks))[:, None]
        # The sandwich estimate, in which a patient's visits count as one piece of evidence.
        inverse = np.linalg.pinv(scaled.T @ gradients, rcond=1e-9)
        pulls = np.array([np.bincount(patients, own * (risks - targets)) for own in scaled.T])
        return cls(float(line[0]), float(line[1]), inverse @ pulls @ pulls.T @ inverse)

    def apply(self, blended: Floats) -> Floats:
        return self.slope * blended + self.intercept

    def variance(self, blended: Floats) -> Floats:
        """The variance of ``apply``'s result that comes from having fitted this sigmoid."""
        (of_slope, shared), (_, of_intercept) = self.covariance.tolist()
        return np.asarray((of_slope * blended + 2 * shared) * blended + of_intercept)
