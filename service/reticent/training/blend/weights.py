"""Calibrating and weighing the members, from their scores of held-out patients.

``counts`` say how many patients each row counts for: 1, or its effective censoring weight.
"""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid
from reticent.classifiers.cox import COX
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import Platt

_PULL = 1.5  # toward the prior, in summed log loss; it keeps a small cohort from chasing noise
# Against 1 for the rest, until the patients say otherwise. Cox alone learns from the events' times.
_PRIORS = {"ridge": 2.0, "lasso": 2.0, COX: 15.0}
_NEGLIGIBLE = 0.05  # a classifier with less weight is not worth its time in serving


def calibrate_members(scores: Floats, labels: Bools, counts: Floats) -> tuple[Floats, Floats]:
    """Return each member's slope and intercept by Platt's method, from scores (n, members).

    A member that ranks held-out patients backwards has only met noise, so it gets the base rate.
    """
    fits = [Platt.fit(Scores(own), labels, counts) for own in scores.T]
    level = Platt.fit(Scores(np.zeros(len(labels))), labels, counts)
    fits = [fit if fit.slope > 0 else level for fit in fits]
    slopes = np.array([fit.slope for fit in fits])
    return slopes, np.array([fit.intercept - fit.slope * fit.centre for fit in fits])


def weigh_members(
    log_odds: Floats, labels: Bools, counts: Floats, classifiers: Sequence[str]
) -> Floats:
    """Return weights (members,) that sum to 1. A classifier's members are dropped together."""
    prior = np.log([_PRIORS.get(name, 1.0) for name in classifiers])
    weights = _stack(log_odds, labels, counts, prior)
    kept = np.equal.outer(classifiers, classifiers) @ weights >= _NEGLIGIBLE
    if not kept.all():
        weights = np.zeros(len(weights))
        weights[kept] = _stack(log_odds[:, kept], labels, counts, prior[kept])
    return weights


def _stack(log_odds: Floats, labels: Bools, counts: Floats, prior: Floats) -> Floats:
    """Minimise the log loss plus a multiple of the weights' divergence from exp(``prior``)."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def loss(free: Floats) -> tuple[float, Floats]:
        logs = log_softmax(free)
        weights, pulls = np.exp(logs), _PULL * (logs - prior)
        blended = log_odds @ weights
        misfit = counts @ (np.logaddexp(0.0, blended) - labels * blended)
        slopes = (counts * (sigmoid(blended) - labels)) @ log_odds + pulls
        return misfit + weights @ pulls, weights * (slopes - weights @ slopes)

    best = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-12})
    return np.asarray(np.exp(log_softmax(best.x)))
