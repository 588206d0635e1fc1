"""Choosing, by held-out loss, the features whose being blank says something about the outcome."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, sigmoid
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.indicators import with_indicators
from reticent.model.guards import Spread
from reticent.training.splits import assign_folds, deal

_FOLDS = 5
_LEAST_PATIENTS = 10  # with the value, and as many without it
_MOST_ROWS, _MOST_INDICATORS = 10_000, 60
_PENALTY = 3.0
_BARS = (8.0, 4.0, 2.0, 1.0, 0.5, 0.0)
"""Each gives a set to try: the indicators that alone would lower the summed log loss this much."""
_LEAST_GAIN = 1.0  # in summed held-out log loss, to have any indicators at all


@dataclass(frozen=True)
class PlainEncoding:
    """For a regression that stands alone: a gap is typical, and may have an indicator."""

    encoder: Encoder
    indicated: Ints

    @classmethod
    def fit(cls, encoder: Encoder, cohort: Cohort, seed: int) -> Self:
        rows = encoder.encode(cohort.values)[0]
        return cls(encoder, choose_indicators(cohort, rows, encoder.used, seed))

    def encode(self, values: Floats) -> Floats:
        blank = np.isnan(values[:, self.indicated]).astype(np.float64)
        return with_indicators(self.encoder.encode(values)[0], blank, 0.5)


def choose_indicators(cohort: Cohort, rows: Floats, used: Bools, seed: int) -> Ints:
    """Return those of the ``used`` features that should get an indicator of missingness.

    ``rows`` are the cohort's, encoded and without gaps. A ridge regression on them is
    cross-validated with ever larger sets of indicators, each drawn up without the tested fold.
    """
    candidates = _candidates(cohort, used)
    if not len(candidates):
        return candidates
    counts = np.ones(len(rows)) if cohort.effective_weights is None else cohort.effective_weights
    # Every so-manieth patient of the stratified queue, with a fold's worth of them in a row.
    step = -(-int((counts > 0).sum()) // _MOST_ROWS)
    sample = (counts > 0) & (deal(cohort, seed) // _FOLDS % step == 0)
    blank = np.isnan(cohort.values[sample][:, candidates]).astype(np.float64)
    along = rows[sample] @ Spread.fit(rows[sample]).axes.T  # a rotation, unless they are many
    known = np.column_stack([np.ones(len(along)), along])
    design, width = with_indicators(known, blank, blank.mean(axis=0)), known.shape[1]
    labels, counts = cohort.labels[sample].astype(np.float64), counts[sample]
    folds, losses = assign_folds(cohort, _FOLDS, seed)[sample], np.zeros(1 + len(_BARS))
    for tested in (folds == fold for fold in range(_FOLDS)):
        training, loss = (design[~tested], labels[~tested], counts[~tested]), {}
        for position, columns in enumerate(_column_sets(*training, width)):
            if len(columns) not in loss:  # the sets are nested, so their sizes tell them apart
                log_odds = design[tested][:, columns] @ _ridge(*training, columns)
                misfit = np.logaddexp(0.0, log_odds) - labels[tested] * log_odds
                loss[len(columns)] = counts[tested] @ misfit
            losses[position] += loss[len(columns)]
    # A patient's visits repeat each other, so a gain must be as much larger to mean the same.
    losses[0] -= _LEAST_GAIN * len(rows) / cohort.patient_count
    best = _column_sets(design, labels, counts, width)[int(losses.argmin())]
    return candidates.take(best[width:] - width)


def _candidates(cohort: Cohort, used: Bools) -> Ints:
    """In order of name, so that the order in a file changes no seeded fit."""
    blank = np.isnan(cohort.values)
    found = [
        feature
        for feature in np.flatnonzero(used & blank.any(axis=0)).tolist()
        if not cohort.columns[feature].required
        and all(
            len(np.unique(cohort.patients[rows & cohort.known])) >= _LEAST_PATIENTS
            for rows in (blank[:, feature], ~blank[:, feature])
        )
    ]
    return np.array(sorted(found, key=lambda n: cohort.columns[n].name.casefold()), dtype=np.intp)


def _column_sets(design: Floats, labels: Floats, counts: Floats, width: int) -> list[Ints]:
    """Return the first ``width`` columns alone, and then with the indicators that pass each bar."""
    plain, known, indicators = np.arange(width), design[:, :width], design[:, width:]
    risks = sigmoid(known @ _ridge(design, labels, counts, plain))
    curvature = counts * risks * (1 - risks)
    # What one Newton step would gain from each indicator, with the other columns free to move.
    shared = (known.T * curvature) @ indicators
    information = (known.T * curvature) @ known + np.diag(_penalties(width))
    explained = (shared * np.linalg.solve(information, shared)).sum(axis=0)
    left = curvature @ np.square(indicators) - explained + _PENALTY
    gains = np.square((counts * (labels - risks)) @ indicators) / (2 * left)
    strongest = np.sort(np.argsort(-gains, kind="stable")[:_MOST_INDICATORS])
    return [plain, *(np.append(plain, width + strongest[gains[strongest] >= b]) for b in _BARS)]


def _ridge(design: Floats, labels: Floats, counts: Floats, columns: Ints) -> Floats:
    penalties = _penalties(len(columns))
    return fit_logistic(design[:, columns], labels, penalties=penalties, counts=counts)


def _penalties(width: int) -> Floats:
    """The intercept's is just enough for a fold that has one class."""
    return np.append(1e-2, np.full(width - 1, _PENALTY))
