"""Choosing, by held-out loss, the features whose being blank says something about the outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, sigmoid, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.indicators import with_indicators
from reticent.model.guards import Spread
from reticent.training.splits import deal

_FOLDS = 5
_LEAST_PATIENTS = 10  # with the value, and as many without it
_MOST_ROWS, _MOST_INDICATORS = 10_000, 60
_PENALTY = 3.0
_BARS = (8.0, 4.0, 2.0, 1.0, 0.5, 0.0)
"""Each gives a set to try: the indicators that alone would lower the summed log loss this much."""
_LEAST_GAIN = 1.0  # in summed held-out log loss, to have any indicators at all
_FLATTENING = 0.346
"""The mean of sigmoid(x + noise) is nearly sigmoid(x / sqrt(1 + this * the noise's variance))."""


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


@dataclass(frozen=True)
class _Sample:
    """The rows of a small ridge regression, which stands in for the classifiers."""

    design: Floats
    """A column of ones, the rows along their main axes, and then every candidate's indicator."""
    variances: Floats
    labels: Floats
    counts: Floats

    def fit(self, columns: Ints) -> Floats:
        design, penalties = self.design[:, columns], _penalties(len(columns))
        return fit_logistic(design, self.labels, penalties=penalties, counts=self.counts)

    def loss(self, columns: Ints, weights: Floats) -> float:
        log_odds = self.design[:, columns] @ weights
        return float(self.counts @ (np.logaddexp(0.0, log_odds) - self.labels * log_odds))

    def averaged(self, slopes: Floats) -> Self:
        """Flatten each row's log-odds as averaging over its gaps would, given these slopes."""
        spreads = np.sqrt(1 + _FLATTENING * self.variances @ np.square(slopes))
        return replace(self, design=self.design / spreads[:, None])


def choose_indicators(
    cohort: Cohort, rows: Floats, used: Bools, seed: int, variances: Floats | None = None
) -> Ints:
    """Return those of the ``used`` features that should get an indicator of missingness.

    ``rows`` (n, k) are the cohort's, encoded and filled in. A ridge regression on them is
    cross-validated with ever larger sets of indicators, each drawn up without the tested fold.

    A model that averages over its gaps gives their ``variances`` (n, k). Otherwise a strong test
    that is missing at random would get an indicator, only to make up for the lack of averaging.
    """
    candidates = _candidates(cohort, used)
    if not len(candidates):
        return candidates
    if len(cohort.classes) > 2:  # a blank may speak of one class alone
        found = [choose_indicators(each, rows, used, seed, variances) for each in cohort.contrasts]
        return candidates[np.isin(candidates, np.concatenate(found))]
    counts = effective(cohort.row_weights)
    turns, folds = np.divmod(deal(cohort, seed), _FOLDS)
    kept = (counts > 0) & (turns % -(-int((counts > 0).sum()) // _MOST_ROWS) == 0)
    blank, axes = np.isnan(cohort.values[kept][:, candidates]), Spread.fit(rows[kept]).axes
    known = np.column_stack([np.ones(len(blank)), rows[kept] @ axes.T])
    sample = _Sample(
        with_indicators(known, blank.astype(np.float64), blank.mean(axis=0)),
        np.zeros_like(rows[kept]) if variances is None else variances[kept],
        cohort.labels[kept].astype(np.float64),
        counts[kept],
    )
    losses = np.sum([_losses(sample, folds[kept] == n, axes) for n in range(_FOLDS)], axis=0)
    # A patient's visits repeat each other, so a gain must be as much larger to mean the same.
    losses[0] -= _LEAST_GAIN * len(rows) / cohort.patient_count
    width = known.shape[1]
    best = _column_sets(sample.averaged(_slopes(sample, axes)), width)[int(losses.argmin())]
    return np.asarray(candidates[best[width:] - width])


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


def _losses(sample: _Sample, tested: Bools, axes: Floats) -> list[float]:
    """Return the tested rows' loss with each set of columns."""
    sample = sample.averaged(_slopes(take(sample, ~tested), axes))
    training, held_out = take(sample, ~tested), take(sample, tested)
    sets = _column_sets(training, 1 + len(axes))
    distinct = {len(columns): columns for columns in sets}  # since they are nested
    losses = {size: held_out.loss(tried, training.fit(tried)) for size, tried in distinct.items()}
    return [losses[len(columns)] for columns in sets]


def _slopes(sample: _Sample, axes: Floats) -> Floats:
    """Return each of the k columns' effect on the log-odds of a patient without gaps."""
    slopes = np.zeros(axes.shape[1])
    for _ in range(3 if sample.variances.any() else 0):
        slopes = sample.averaged(slopes).fit(np.arange(1 + len(axes)))[1:] @ axes
    return slopes


def _column_sets(sample: _Sample, width: int) -> list[Ints]:
    """Return the first ``width`` columns alone, and then with the indicators that pass each bar."""
    plain, known, indicators = np.arange(width), sample.design[:, :width], sample.design[:, width:]
    risks = sigmoid(known @ sample.fit(plain))
    curvature = sample.counts * risks * (1 - risks)
    # What one Newton step would gain from each indicator, with the other columns free to move.
    shared = (known.T * curvature) @ indicators
    information = (known.T * curvature) @ known + np.diag(_penalties(width))
    explained = (shared * np.linalg.solve(information, shared)).sum(axis=0)
    left = curvature @ np.square(indicators) - explained + _PENALTY
    gains = np.square((sample.counts * (sample.labels - risks)) @ indicators) / (2 * left)
    strongest = np.sort(np.argsort(-gains, kind="stable")[:_MOST_INDICATORS])
    return [plain, *(np.append(plain, width + strongest[gains[strongest] >= b]) for b in _BARS)]


def _penalties(width: int) -> Floats:
    """The intercept's is just enough for a fold that has one class."""
    return np.append(1e-2, np.full(width - 1, _PENALTY))
