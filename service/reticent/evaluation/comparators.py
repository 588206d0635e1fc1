"""What a statistician would otherwise use: logistic regression, plain or tuned, and Cox.

Each answers when its probability of either class reaches the threshold, and has no guards.
"""

import warnings

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.classifiers import fitting
from reticent.classifiers.logistic import Ridge
from reticent.cohort.cohort import Cohort, FollowUp
from reticent.cohort.encoding import Encoder
from reticent.errors import DataError, ReticentError, missing_extra
from reticent.model.predictor import RawPredictions
from reticent.model.rules import Pair, Rule
from reticent.training.crossfit import FoldResult
from reticent.training.splits import assign_folds
from reticent.uncertainty import Scores
from reticent.uncertainty.base import vote_by_probability

LOGISTIC, RIDGE, COX = "logistic", "ridge", "cox"
COMPARATORS = {LOGISTIC: Pair("lr", "dpe"), RIDGE: Pair("ridge", "dpe"), COX: Pair("cox", "dpe")}
FORCED = 0.5
"""The threshold at which a comparator answers everyone."""

_COSTS = np.logspace(-3, 2, 11).tolist()
_FOLDS = 5
_PENALTY = 0.01  # a ridge just large enough to survive indicators that sum to one


def comparator_result(name: str, rows: Ints, risks: Floats) -> FoldResult:
    pair, nobody = COMPARATORS[name], np.zeros(len(rows), dtype=bool)
    raw = RawPredictions({pair: vote_by_probability(risks, Scores(risks))}, nobody, nobody)
    return FoldResult(rows, raw, Rule(name, (pair,)))


def ridge_risks(cohort: Cohort, new: Floats, seed: int) -> Floats:
    """Choose the penalty by cross-validated log loss; return the ``new`` rows' risks."""
    encoder = Encoder.fit(cohort.values, cohort.columns)
    rows, labels = encoder.encode(cohort.values)[0], cohort.labels
    folds = assign_folds(cohort, _FOLDS, seed)
    tests = [t for t in (folds == f for f in range(_FOLDS)) if len(np.unique(labels[~t])) == 2]

    def loss(ridge: Ridge) -> float:
        total = 0.0
        for tested in tests:
            risks = ridge.fit(rows[~tested], labels[~tested], seed).score(rows[tested]).values
            total -= np.log(np.where(labels[tested], risks, 1 - risks).clip(1e-15)).sum()
        return total

    best = min((Ridge(C=cost) for cost in _COSTS), key=loss)
    return best.fit(rows, labels, seed).score(encoder.encode(new)[0]).values


def local_ridge_risks(cohort: Cohort, seed: int) -> Floats:
    """Cross-validate the tuned ridge regression on one site's own patients."""
    folds, risks = assign_folds(cohort, _FOLDS, seed), np.empty(len(cohort.labels))
    for tested in (folds == fold for fold in range(_FOLDS)):
        risks[tested] = ridge_risks(cohort.take(~tested), cohort.values[tested], seed)
    return risks


def cox_risks(cohort: Cohort, past: FollowUp, used: Bools, window: float, new: Floats) -> Floats:
    """Fit on the ``past``, censored rows included; return the ``new`` rows' risks by the window."""
    try:
        from lifelines import CoxPHFitter
        from lifelines.exceptions import ConvergenceError
        from pandas import DataFrame
    except ImportError:
        raise ReticentError(missing_extra("Cox regression", "cox")) from None

    followed = past.years > 0
    with fitting(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # advice on columns that only this function has seen
        encoder = Encoder.fit(past.values[followed], cohort.columns, used)
        table = DataFrame(encoder.encode(past.values[followed])[0]).add_prefix("x")
        table["years"], table["happened"] = past.years[followed], past.happened[followed]
        try:
            model = CoxPHFitter(penalizer=_PENALTY).fit(table, "years", "happened")
        except ConvergenceError:
            raise DataError("The Cox regression did not converge.") from None
        # lifelines would interpolate between event times; the estimate is a step function.
        hazard = model.baseline_cumulative_hazard_.loc[:window].to_numpy().max(initial=0.0)
        ratios = model.predict_partial_hazard(DataFrame(encoder.encode(new)[0]).add_prefix("x"))
        return np.asarray(-np.expm1(-hazard * ratios.to_numpy().clip(max=1e300)))
