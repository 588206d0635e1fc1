"""Dividing a cohort by patient, with each class spread evenly."""

import numpy as np

from reticent.arrays import Bools, Ints
from reticent.cohort.cohort import Cohort


def deal(cohort: Cohort, seed: int) -> Ints:
    """Give each row its patient's place in a shuffled queue where like patients stand together.

    Patients who are always negative come first, then those with both outcomes, then the rest.
    Dealing the queue out in turn therefore spreads each class evenly.
    """
    _, patient = np.unique(cohort.patients, return_inverse=True)
    positives = np.bincount(patient, weights=cohort.labels)
    kind = (positives > 0).astype(np.intp) + (positives == np.bincount(patient))
    queue = np.lexsort((np.random.default_rng(seed).permutation(len(kind)), kind))
    return np.argsort(queue)[patient]


def assign_folds(cohort: Cohort, count: int, seed: int) -> Ints:
    """Return each row's fold: stratified, and by patient."""
    return deal(cohort, seed) % count


def evenly(places: Ints, share: float) -> Bools:
    """Pick a share of the places in a queue, at even intervals."""
    return np.floor((places + 1) * share + 1e-9) > np.floor(places * share + 1e-9)
