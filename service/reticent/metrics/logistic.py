"""Newton's method for small logistic regressions."""

import numpy as np

from reticent.arrays import Floats, sigmoid

_MOST_STEPS = 100
_DAMPING = 1e-12  # keeps the Hessian invertible when a column is all zeros


def fit_logistic(
    design: Floats,
    targets: Floats,
    *,
    penalties: Floats | None = None,
    offsets: Floats | float = 0.0,
    start: Floats | None = None,
) -> Floats:
    """Return the weights (d,) that minimise log loss of ``targets`` (n,) on ``design`` (n, d).

    Each weight adds half its square times its penalty to the loss. ``offsets`` add to the log-odds.
    """
    ridge = np.zeros(design.shape[1]) if penalties is None else penalties

    def evaluate(weights: Floats) -> tuple[Floats, float]:
        log_odds = design @ weights + offsets
        misfit = np.logaddexp(0.0, log_odds).sum() - targets @ log_odds
        return log_odds, float(misfit + ridge @ np.square(weights) / 2)

    weights: Floats = np.zeros(design.shape[1]) if start is None else start
    log_odds, loss = evaluate(weights)
    for _ in range(_MOST_STEPS):
        chance = sigmoid(log_odds)
        gradient = design.T @ (chance - targets) + ridge * weights
        hessian = (design.T * (chance * (1 - chance))) @ design + np.diag(ridge + _DAMPING)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-10:
            return np.asarray(weights - step, dtype=np.float64)
        # A full step can overshoot far from the optimum; halving it ends at no step at worst.
        while (fold_result := evaluate(weights - step))[1] > loss:
            step = step / 2
        weights, (log_odds, loss) = weights - step, fold_result
    return weights
