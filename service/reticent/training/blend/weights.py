"""Calibrating and weighing the members, from their scores of held-out patients."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import Platt

_PULL = 1.5  # toward the prior, in summed log loss; it keeps a small cohort from chasing noise
_LINEAR = ("ridge", "lasso")  # twice as likely as the others until the patients say otherwise
_NEGLIGIBLE = 0.05  # a classifier with less weight is not worth its time in serving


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
