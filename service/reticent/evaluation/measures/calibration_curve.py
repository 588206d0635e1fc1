"""The observed share as a smooth function of the risk (Austin and Steyerberg 2019)."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reticent.arrays import Bools, Floats, Ints, logit, sigmoid
from reticent.evaluation.measures.classes import ClassResults
from reticent.evaluation.measures.comparators import RIDGE
from reticent.evaluation.measures.resampling import TAIL
from reticent.metrics.logistic import fit_logistic

LEAST_FOR_A_CURVE = 10
"""Patients of each class."""
DRAWN = (0.01, 0.99)
"""The quantiles of the risks between which a curve runs. Beyond, it rests on next to nobody."""

_POINTS = 60
# Harrell's quantiles for the knots, by the patients of the rarer class that they take.
_KNOTS = {100: (0.05, 0.35, 0.65, 0.95), 0: (0.1, 0.5, 0.9)}
_PENALTY = 1e-3  # keeps the fit finite where the risks separate the classes


@dataclass(frozen=True)
class CalibrationCurve:
    """At rising risks, the observed share and its pointwise interval."""

    risks: Floats
    observed: Floats
    low: Floats
    high: Floats


def calibration_curve(
    risks: Floats, labels: Bools, weights: Floats, patients: Ints
) -> CalibrationCurve | None:
    """Fit a weighted logistic regression on a restricted cubic spline of the risks' log-odds.

    The band is from the sandwich estimator, which allows for the weights and for a patient's
    several rows. None if the outcomes are too few, or the risks hardly vary.
    """
    counted = weights > 0
    odds, labels, patients = logit(risks[counted]), labels[counted], patients[counted]
    fewest = min(len(np.unique(patients[labels == side])) for side in (False, True))
    if fewest < LEAST_FOR_A_CURVE or np.ptp(ends := np.quantile(odds, DRAWN)) < 1e-6:
        return None
    weights = weights[counted] / weights[counted].mean()
    quantiles = next(each for least, each in _KNOTS.items() if fewest >= least)
    knots = np.unique(np.quantile(odds, quantiles))
    design = _spline(odds, knots)
    penalties = np.full(design.shape[1], _PENALTY)
    fit = fit_logistic(design, labels.astype(np.float64), penalties=penalties, counts=weights)
    fitted = sigmoid(design @ fit)
    information = weights * fitted * (1 - fitted)
    bread = np.linalg.inv((design.T * information) @ design + np.diag(penalties))
    # A row pulls the fit towards itself, so its residual is enlarged by its leverage (HC3).
    leverages = (information * np.vecdot(design @ bread, design)).clip(max=0.99)
    residuals = weights * (labels - fitted) / (1 - leverages)
    influences = np.zeros((patients.max() + 1, len(fit)))
    np.add.at(influences, patients, residuals[:, None] * design @ bread)
    # The points are even on the scale of log-odds, so that low risks get their share of them.
    grid = np.linspace(ends[0], ends[1], _POINTS)
    terms = _spline(grid, knots)
    errors = np.sqrt(np.vecdot(terms @ (influences.T @ influences), terms).clip(0))
    centre, margin = terms @ fit, NormalDist().inv_cdf(1 - TAIL) * errors
    return CalibrationCurve(*map(sigmoid, (grid, centre, centre - margin, centre + margin)))


def class_curves(results: ClassResults) -> list[dict[str, CalibrationCurve]]:
    """For each of several classes against the rest, the curves by model."""
    cohort, rows = results.cohort, results.given
    labels, whom = cohort.labels[rows], (cohort.row_weights[rows], cohort.patients[rows])
    return [
        {
            model: curve
            for model, chances in ((results.rule, results.chances), (RIDGE, results.ridge))
            if chances is not None
            and (curve := calibration_curve(chances[rows, label], labels == label, *whom))
        }
        for label in range(len(cohort.classes))
    ]


def _spline(values: Floats, knots: Floats) -> Floats:
    """Return (n, terms), which are straight beyond the outer knots (Hastie et al. 2009, 5.2.1)."""
    cubes = (values[:, None] - knots).clip(0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    bends = (slopes[:, :-1] - slopes[:, -1:]) / (np.ptp(knots) or 1.0)
    return np.column_stack([np.ones(len(values)), values, bends])
