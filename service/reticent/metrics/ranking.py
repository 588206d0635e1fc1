"""How well scores rank the classes."""

import numpy as np

from reticent.arrays import Bools, Floats


def auc(scores: Floats, labels: Bools, weights: Floats | None = None) -> float | None:
    """Return the area under the ROC curve, ties counting half, or None without both classes."""
    if len(np.unique(labels if weights is None else labels[weights > 0])) < 2:
        return None
    _, counts, positives = pool_ties(scores, labels, weights)
    return float(area_from_counts(positives, counts - positives))


def separation(scores: Floats, labels: Bools) -> float:
    """The AUC in whichever direction is higher, or a half without both classes."""
    positives, negatives = np.sort(scores[labels]), np.sort(scores[~labels])
    if not (len(positives) and len(negatives)):
        return 0.5
    beaten = negatives.searchsorted(positives) + negatives.searchsorted(positives, side="right")
    area = float(beaten.sum() / (2 * len(positives) * len(negatives)))
    return max(area, 1 - area)


def area_from_counts(positives: Floats, negatives: Floats) -> Floats:
    """The AUC from how many of each class have each score, rising along the last axis."""
    beaten = negatives.cumsum(axis=-1) - negatives / 2
    pairs = positives.sum(axis=-1) * negatives.sum(axis=-1)
    return np.asarray(np.vecdot(positives, beaten) / pairs)


def pool_ties(
    values: Floats, labels: Bools, weights: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return the distinct values in order, with the patients and the positives at each."""
    weights = np.ones(len(values)) if weights is None else weights
    distinct, position = np.unique(values[weights > 0], return_inverse=True)
    counts, positives = (np.bincount(position, w[weights > 0]) for w in (weights, weights * labels))
    return distinct.astype(np.float64), counts.astype(np.float64), positives.astype(np.float64)
