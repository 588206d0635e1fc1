"""Evidence from a classifier that was refitted with the new patient (Pereira 2020, 2.1.3-4).

Both functions take the refit's scores of all its rows, and their labels. The new patient is the
last row, with the label that is being tried.
Any censoring weights apply to the ranks, not to the refit.
"""

import numpy as np

from reticent.arrays import Bools, Floats, take
from reticent.metrics.ranking import pool_ties
from reticent.uncertainty.base import Scores
from reticent.uncertainty.conformal import nonconformity
from reticent.uncertainty.isotonic import pool_violators


def p_value(
    scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool
) -> float:
    """The share of patients, the new one included, who are at least as strange as the new one."""
    both = nonconformity(scores)
    own = np.where(labels, both[:, 1], both[:, 0])
    peers = labels == labels[-1] if mondrian else slice(None)
    return float(np.average(own[peers] >= own[-1], weights=take(weights, peers)))


def venn_abers_bound(scores: Scores, labels: Bools, weights: Floats | None = None) -> float:
    """The isotonic fit at the new patient: p0 if tried as a negative, p1 as a positive."""
    knots, counts, positives = pool_ties(scores.values, labels, weights)
    return float(pool_violators(counts, positives)[0][knots.searchsorted(scores.values[-1])])
