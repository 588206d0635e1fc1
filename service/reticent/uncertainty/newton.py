"""Newton's method for small logistic regressions."""

import numpy as np

from reticent.arrays import Floats, sigmoid

_MOST_STEPS = 100
_DAMPING = 1e-12  # keeps the Hessian invertible when a column is all zeros


def fit_logistic(design: Floats, targets: Floats) -> Floats:
    """Return the weights (d,) that minimise log loss of ``targets`` (n,) on ``design`` (n, d)."""

    def loss(weights: Floats) -> float:
        log_odds = design @ weights
        return float(np.logaddexp(0.0, log_odds).sum() - targets @ log_odds)

    weights: Floats = np.zeros(design.shape[1])
    current = loss(weights)
    for _ in range(_MOST_STEPS):
        chance = sigmoid(design @ weights)
        gradient = design.T @ (chance - targets)
        hessian = (design.T * (chance * (1 - chance))) @ design + _DAMPING * np.eye(len(weights))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-10:
            return np.asarray(weights - step, dtype=np.float64)
        # A full step can overshoot far from the optimum; halving it ends at no step at worst.
        while (trial := loss(weights - step)) > current:
            step = step / 2
        weights, current = weights - step, trial
    return weights
