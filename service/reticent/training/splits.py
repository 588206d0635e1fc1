"""Which rows fit, which calibrate and which test. A patient's rows always stay together."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from reticent.arrays import Bools, Ints, Labels
from reticent.cohort.cohort import Cohort
from reticent.errors import DataError
from reticent.study.schema import Study

LeftOut = frozenset[int]
"""The folds that a fit, and the calibration that goes with it, know nothing of."""
NOTHING: LeftOut = frozenset()


@dataclass(frozen=True)
class Splits:
    count: int
    folds: Ints
    reserved: Bools | None
    """In the inductive framework, the rows that calibrate and never fit."""
    shared: bool = False
    """Whether each fold's model is calibrated on the scores that calibrate the final one."""

    @classmethod
    def draw(cls, cohort: Cohort, study: Study, seed: int) -> Self:
        places = deal(cohort, seed)
        if study.framework != "inductive":
            return cls(study.folds, places % study.folds, None, cohort.shares_fits)
        # Each part is dealt out by itself, so that every fold holds some of both.
        reserved = evenly(places, study.calibration_share)
        folds = np.empty_like(places)
        for part in (reserved, ~reserved):
            folds[part] = np.unique(places[part], return_inverse=True)[1] % study.folds
        return cls(study.folds, folds, reserved)

    def fitting(self, left_out: LeftOut) -> Bools:
        inside = self._inside(left_out)
        return inside if self.reserved is None else inside & ~self.reserved

    def calibrating(self, left_out: LeftOut) -> list[tuple[LeftOut, Bools]]:
        """Return each group of calibration rows, after the fit that must score it."""
        if self.reserved is not None:
            return [(left_out, self._inside(left_out) & self.reserved)]
        if self.shared:
            return [(name, rows) for name, rows in self.testing(NOTHING) if not name <= left_out]
        return self.testing(left_out)

    def testing(self, left_out: LeftOut) -> list[tuple[LeftOut, Bools]]:
        """Return each remaining fold's rows, after the folds to leave out when testing them."""
        remaining = [fold for fold in range(self.count) if fold not in left_out]
        return [(left_out | {fold}, self.folds == fold) for fold in remaining]

    def needed(self, nesting: int) -> list[LeftOut]:
        """List the fits behind a model and ``nesting`` levels of cross-validation of it."""
        sizes = range(nesting + (self.reserved is None) + 1)
        sizes = range(max(nesting, 1) + 1) if self.shared else sizes
        return [frozenset(folds) for n in sizes for folds in combinations(range(self.count), n)]

    def _inside(self, left_out: LeftOut) -> Bools:
        return ~np.isin(self.folds, list(left_out))


def deal(cohort: Cohort, seed: int) -> Ints:
    """Give each row its patient's place in a shuffled queue where like patients stand together.

    Patients who are always negative come first, then those with both outcomes, and so on by class.
    Dealing the queue out in turn therefore spreads each class evenly. The censored stand together
    too, and every horizon of a cohort gets the same queue.
    """
    _, patient = np.unique(cohort.patients, return_inverse=True)
    kinds = []
    for view in sorted(cohort.by_horizon, key=lambda each: each.horizons[:1]):
        lowest, highest = np.full((2, patient.max() + 1), [[len(view.classes)], [0]])
        np.minimum.at(lowest, patient, view.labels.astype(np.intp))
        np.maximum.at(highest, patient, view.labels.astype(np.intp))
        kinds.append(highest * len(view.classes) + lowest)
        kinds.insert(0, np.bincount(patient, weights=view.known) > 0)
    queue = np.lexsort((np.random.default_rng(seed).permutation(len(kinds[0])), *kinds))
    return np.argsort(queue)[patient]


def assign_folds(cohort: Cohort, count: int, seed: int) -> Ints:
    """Return each row's fold: stratified, and by patient."""
    return deal(cohort, seed) % count


def evenly(places: Ints, share: float) -> Bools:
    """Pick a share of the places in a queue, at even intervals."""
    return np.floor((places + 1) * share + 1e-9) > np.floor(places * share + 1e-9)


def require_every_class(labels: Labels, classes: int = 2) -> None:
    if len(np.unique(labels)) < classes:
        raise DataError(
            "The rarer class has too few patients to be split this many ways. Use the cross "
            "framework, more folds, or a rule other than r2."
        )
