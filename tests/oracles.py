"""Slow, plain computations to hold the fast ones against."""

import numpy as np


def isotonic_at(scores, labels, point):
    """The isotonic fit at one of the scores, by the max-min formula over all intervals."""
    scores, labels = np.asarray(scores), np.asarray(labels, dtype=float)
    return max(
        min(
            labels[(scores >= low) & (scores <= high)].mean()
            for high in set(scores[scores >= point])
        )
        for low in set(scores[scores <= point])
    )


def venn_abers(scores, labels, new):
    return [isotonic_at([*scores, new], [*labels, label], new) for label in (0, 1)]


def p_value(calibration, new):
    return (sum(alpha >= new for alpha in calibration) + 1) / (len(calibration) + 1)
