"""How well scores rank the classes."""

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.uncertainty.isotonic import pool_ties


def auc(scores: Floats, labels: Bools) -> float | None:
    """Return the area under the ROC curve, ties counting half, or None without both classes."""
    if labels.all() or not labels.any():
        return None
    _, counts, positives = pool_ties(scores, labels)
    negatives = counts - positives
    beaten = np.cumsum(negatives) - negatives / 2
    return float(positives @ beaten / (positives.sum() * negatives.sum()))
