"""Rows that are copies of each other, and so must not be tested on each other."""

import numpy as np

from reticent.arrays import Floats, Ints

_FINE = 30  # different values, for a column to be a measurement


def with_copies_joined(values: Floats, patients: Ints) -> Ints:
    """Give one number to patients who share a row, where the values are too fine for chance."""
    cells = np.nan_to_num(values, nan=np.inf) + 0.0  # or -0.0 would have other bytes
    firsts: dict[bytes, int] = {}
    originals = np.array([firsts.setdefault(row.tobytes(), n) for n, row in enumerate(cells)])
    copies = np.flatnonzero(patients != patients[originals])
    if not len(copies):
        return patients
    rarity, finest = np.zeros(len(values)), 0
    for own in cells.T:
        levels, level, counts = np.unique(own, return_inverse=True, return_counts=True)
        rarity += np.where(np.isinf(own), 0.0, -np.log(counts[level] / len(own)))
        finest = max(finest, len(levels))
    # If the columns were independent, this many rows would have a twin among the others.
    distinct = np.fromiter(firsts.values(), np.intp)
    by_chance = np.minimum(len(distinct) * np.exp(-rarity), 1.0)
    copies = copies[by_chance[copies] < 0.5]
    if finest < _FINE or len(copies) <= 5 * by_chance[distinct][by_chance[distinct] < 0.5].sum():
        return patients
    return _connected(patients[copies], patients[originals[copies]], patients.max() + 1)[patients]


def _connected(ones: Ints, others: Ints, count: int) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(ones)), (ones, others)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)
