"""What a statistician would otherwise use: logistic regression, Cox, or their own model.

Each answers when its probability of either class reaches the threshold, and has no guards.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels, sigmoid, take
from reticent.classifiers import fitting
from reticent.classifiers.cox import COX, Hazards
from reticent.classifiers.custom import EQUATION, SCORE
from reticent.classifiers.logistic import Ridge
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.metrics.multinomial import chances_of
from reticent.model.predictor import Pair, RawPredictions
from reticent.model.rules import Rule
from reticent.study.schema import Study
from reticent.training.blend.indicators import PlainEncoding
from reticent.training.custom import fit_custom
from reticent.training.results import FoldResult
from reticent.training.splits import assign_folds
from reticent.uncertainty.base import vote_by_probability

LOGISTIC, RIDGE = "logistic", "ridge"
EXISTING = (SCORE, EQUATION)
COMPARATORS = {
    name: Pair("lr" if name == LOGISTIC else name, "dpe")
    for name in (*EXISTING, RIDGE, LOGISTIC, COX)
}
FORCED = 0.5
"""The threshold at which a comparator answers everyone."""

_COSTS = np.logspace(-3, 2, 11).tolist()
_FOLDS = 5


def comparator_result(name: str, rows: Ints, risks: Floats) -> FoldResult:
    pair, nobody = COMPARATORS[name], np.zeros(len(rows), dtype=bool)
    raw = RawPredictions({pair: vote_by_probability(risks, risks > 0.5)}, nobody, nobody)
    return FoldResult(rows, raw, Rule.voting(name, [pair]))


def ridge_risks(cohort: Cohort, new: Floats, seed: int) -> Floats:
    """Choose the penalty by cross-validated log loss; return the ``new`` rows' risks.

    With several classes it is multinomial, and gives their chances (n, K). It gets indicators of
    missingness as the blend does, and is fitted to the classes as they were sampled too.
    """
    cohort, shift = cohort.as_sampled()
    encoder = Encoder.fit(cohort.values, cohort.columns)
    with fitting():
        encoding = PlainEncoding.fit(encoder, cohort, seed)
    rows, labels = encoding.encode(cohort.values), cohort.labels
    folds = assign_folds(cohort, _FOLDS, seed)
    tests = [folds == fold for fold in range(_FOLDS)]
    count, weights = len(cohort.classes), cohort.row_weights
    tests = [tested for tested in tests if len(np.unique(labels[~tested & cohort.known])) == count]

    def risks(fit: Any, rows: Floats, shift: Floats | None = None) -> Floats:
        margins = fit.margins(rows) + (0.0 if shift is None else shift)
        return sigmoid(margins) if count == 2 else chances_of(margins)

    def loss(ridge: Ridge) -> float:
        total = 0.0
        for tested in tests:
            fit = ridge.fit(rows[~tested], labels[~tested], seed, take(cohort.weights, ~tested))
            total += weights[tested] @ log_losses(risks(fit, rows[tested]), labels[tested])
        return total

    best = min((Ridge(C=cost) for cost in _COSTS), key=loss)
    return risks(best.fit(rows, labels, seed, cohort.weights), encoding.encode(new), shift)


def log_losses(risks: Floats, labels: Labels) -> Floats:
    """Each row's, from risks (n,) or from chances (n, K)."""
    chances = risks if risks.ndim > 1 else np.column_stack([1 - risks, risks])
    return np.asarray(-np.log(chances[np.arange(len(labels)), labels.astype(np.intp)].clip(1e-15)))


def existing_risks(name: str, cohort: Cohort, study: Study, new: Floats) -> Floats:
    """The study's equation as it was published, or its score with only a curve to the risk."""
    with fitting():
        encoder = Encoder.fit(cohort.values, cohort.columns)
        scorer = fit_custom(name, study, cohort, encoder, encoder.encode(cohort.values)[0])
    return scorer.score(encoder.encode(new)[0]).values


def cox_risks(cohort: Cohort, new: Floats, used: Bools | None = None) -> Floats:
    """Return (n, horizons): the ``new`` rows' risks by cause-specific Cox regression."""
    with fitting():
        encoder = Encoder.fit(cohort.values, cohort.columns, used)
        rows, theirs = encoder.encode(cohort.values)[0], encoder.encode(new)[0]
        fits = (Hazards.fit(rows, cohort.observed, years, plain=True) for years in cohort.horizons)
        return np.column_stack([fit.score(theirs).values for fit in fits])


def cross_validated(risks: Callable[[Cohort, Floats], Floats], cohort: Cohort, seed: int) -> Floats:
    """Show what a site could fit for itself, on its own patients."""
    folds = assign_folds(cohort, _FOLDS, seed)
    found = [risks(cohort.take(folds != n), cohort.values[folds == n]) for n in range(_FOLDS)]
    return np.concatenate(found)[folds.argsort(kind="stable").argsort()]
