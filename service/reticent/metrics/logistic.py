"""Newton's method for small logistic regressions."""

import numpy as np

from reticent.arrays import Bools, Floats, sigmoid

_MOST_STEPS, _MOST_STEPS_OF_RESAMPLES = 100, 40
_DAMPING = 1e-12  # keeps the Hessian invertible when a column is all zeros


def fit_logistic(
    design: Floats,
    targets: Floats,
    *,
    penalties: Floats | None = None,
    offsets: Floats | float = 0.0,
    start: Floats | None = None,
    counts: Floats | None = None,
) -> Floats:
    """Return the weights (d,) that minimise log loss of ``targets`` (n,) on ``design`` (n, d).

    Each weight adds half its square times its penalty to the loss. ``offsets`` add to the log-odds,
    and ``counts`` say how many times each row counts.
    """
    ridge = np.zeros(design.shape[1]) if penalties is None else penalties
    times = np.ones(len(design)) if counts is None else counts

    def evaluate(weights: Floats) -> tuple[Floats, float]:
        log_odds = design @ weights + offsets
        misfit = times @ (np.logaddexp(0.0, log_odds) - targets * log_odds)
        return log_odds, float(misfit + ridge @ np.square(weights) / 2)

    weights: Floats = np.zeros(design.shape[1]) if start is None else start
    log_odds, loss = evaluate(weights)
    for _ in range(_MOST_STEPS):
        chance = sigmoid(log_odds)
        gradient = (times * (chance - targets)) @ design + ridge * weights
        hessian = (design.T * (times * chance * (1 - chance))) @ design + np.diag(ridge + _DAMPING)
        step = np.asarray(np.linalg.solve(hessian, gradient), np.float64)
        if gradient @ step < 1e-10:
            return np.asarray(weights - step, dtype=np.float64)
        # A full step can overshoot far from the optimum; halving it ends at no step at worst.
        while (tried := evaluate(weights - step))[1] > loss:
            step = step / 2
        weights, (log_odds, loss) = weights - step, tried
    return weights


def fit_resamples(counts: Floats, design: Floats, labels: Bools, offsets: Floats | float) -> Floats:
    """Return the first weight of a fit to each resample, which ``counts`` (b, n) its rows.

    It is NaN where there is no optimum, as when the design separates the classes.
    """
    start = np.zeros((1, design.shape[1]))
    if len(counts) > 1:  # each resample's optimum is a few steps from that of their mean
        mean = _fit_all(counts.mean(axis=0)[None], design, labels, offsets, start)
        start = np.nan_to_num(mean)
    return _fit_all(counts, design, labels, offsets, start)[:, 0]


def _fit_all(
    counts: Floats, design: Floats, labels: Bools, offsets: Floats | float, start: Floats
) -> Floats:
    fits, moving, width = start.repeat(len(counts), axis=0), np.arange(len(counts)), len(start[0])
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    targets = (counts * labels) @ design
    for _ in range(_MOST_STEPS_OF_RESAMPLES):
        halves = np.tanh((fits[moving] @ design.T + offsets) / 2) / 2  # the chances less a half
        expected = counts[moving] * (0.5 + halves)
        hessians = (expected * (0.5 - halves) @ products).reshape(-1, width, width)
        gradients = expected @ design - targets[moving]
        step = np.linalg.solve(hessians + _DAMPING * np.eye(width), gradients[..., None])[..., 0]
        step[np.linalg.det(hessians) < _DAMPING] = np.nan  # every chance has gone to 0 or 1
        length = np.abs(step).max(axis=1)
        fits[moving] -= step / np.maximum(length, 1.0)[:, None]
        if not len(moving := moving[length > 1e-5]):
            break
    fits[moving] = np.nan
    return fits
