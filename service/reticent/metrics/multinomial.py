"""Chances of K classes from scores, and the line that calibrates those scores.

Several classes have K scores each, centred. Two classes have one, the log-odds of the second, and
``by_class`` makes that the case K = 2.
"""

import numpy as np

from reticent.arrays import Floats, Labels

_MOST_STEPS = 100
_DAMPING = 1e-12


def by_class(scores: Floats) -> Floats:
    """Return (n, K) from (n,) or (n, K)."""
    return scores if scores.ndim > 1 else np.column_stack([np.zeros(len(scores)), scores])


def like(scores: Floats, intercepts: Floats) -> Floats:
    """Restate one intercept for each class in the form that these scores (n, ...) have."""
    return centred(intercepts) if scores.ndim > 1 else np.asarray(intercepts[1] - intercepts[0])


def centred(scores: Floats) -> Floats:
    return np.asarray(scores - scores.mean(axis=-1, keepdims=True))


def log_chances(scores: Floats) -> Floats:
    """Along the last axis."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def chances_of(scores: Floats) -> Floats:
    return np.exp(log_chances(scores))


def soft_targets(labels: Labels, counts: Floats, classes: int) -> Floats:
    """Return (n, K): Platt's targets, which keep a slope finite where scores part the classes.

    Each of his two classes gives up the worth of about one patient. Several share that between
    them, or a small cohort that tells many classes apart would be far too cautious.
    """
    given_up = (1 if classes == 2 else 1 / classes) / (
        np.bincount(labels, counts, minlength=classes) + 2
    )
    targets = np.where(np.eye(classes), 1 - given_up, given_up / (classes - 1)).T
    return np.asarray(targets[labels.astype(np.intp)])


def fit_line(
    scores: Floats, targets: Floats, counts: Floats, precision: float = 0.0
) -> tuple[float, Floats]:
    """Return the slope and the K intercepts with the least log loss, by Newton's method.

    ``scores`` and ``targets`` are (n, K). ``precision`` is that of a belief that the slope is 1.
    """
    means = scores.mean(axis=0)
    scores = scores - means

    def evaluate(line: Floats) -> tuple[Floats, float]:
        logs = log_chances(line[0] * scores + np.append(0.0, line[1:]))
        misfit = -counts @ np.vecdot(targets, logs)
        return np.exp(logs), float(misfit + precision * (line[0] - 1) ** 2 / 2)

    line = np.zeros(scores.shape[1])  # the slope, then every intercept but the first
    chances, loss = evaluate(line)
    for _ in range(_MOST_STEPS):
        misses, weighted = counts[:, None] * (chances - targets), counts[:, None] * chances
        apart = scores - np.vecdot(chances, scores)[:, None]
        gradient, hessian = misses.sum(axis=0), np.diag(weighted.sum(axis=0)) - weighted.T @ chances
        gradient[0] = (misses * scores).sum() + precision * (line[0] - 1)
        hessian[0] = hessian[:, 0] = (weighted * apart).sum(axis=0)
        hessian[0, 0] = (weighted * np.square(apart)).sum() + precision
        step = np.linalg.solve(hessian + _DAMPING * np.eye(len(line)), gradient)
        if gradient @ step < 1e-10:
            line = line - step
            break
        # A full step can overshoot far from the optimum; halving it ends at no step at worst.
        while (tried := evaluate(line - step))[1] > loss:
            step = step / 2
        line, (chances, loss) = line - step, tried
    return float(line[0]), np.append(0.0, line[1:]) - line[0] * means
