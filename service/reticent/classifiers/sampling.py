"""Drawing the rows for a classifier that cannot afford all of them."""

import numpy as np

from reticent.arrays import Bools, Floats, Ints

_LEAST_SHARE = 0.1


def stratified_sample(labels: Bools, size: int, seed: int) -> tuple[Ints, Floats]:
    """Return ``size`` different rows in order, and weights under which each class has its share.

    A rare class gets a tenth of the sample, or else all its rows. In proportion, a few hundred
    events among a hundred thousand rows would leave too few to learn from.
    """
    rare, common = sorted((np.flatnonzero(labels), np.flatnonzero(~labels)), key=len)
    few = min(len(rare), round(size * max(len(rare) / len(labels), _LEAST_SHARE)))
    random = np.random.default_rng(seed)
    weights = np.zeros(len(labels))
    for rows, count in ((rare, few), (common, size - few)):
        weights[random.choice(rows, count, replace=False)] = len(rows) / len(labels) * size / count
    drawn = np.flatnonzero(weights)
    return drawn, weights[drawn]
