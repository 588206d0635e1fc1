"""The regression classifiers as equations that can be published, and what those lose."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import cast

import numpy as np

from reticent.arrays import Bools, Floats, Ints, join, sigmoid
from reticent.classifiers import fitting
from reticent.classifiers.logistic import Hyperplane, Regression
from reticent.cohort.cohort import Cohort
from reticent.model.explain.publication import MOST_TERMS, regressions_of
from reticent.model.rules import Rule
from reticent.schemas.publication import BLANK, EQUATION_LEVEL, Comparison, Equation, Term
from reticent.study.schema import Study, classifier_settings
from reticent.training.blend.indicators import PlainEncoding
from reticent.training.feature_selection import learn_encoder
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, decide_all

_Z = NormalDist().inv_cdf((1 + EQUATION_LEVEL) / 2)
_DIGITS = 6
_WIDEST = 50.0  # in log-odds; a category that separates the classes has no finite bound

_Fits = tuple[PlainEncoding, dict[str, Hyperplane]]


def fit_equations(
    cohort: Cohort, study: Study, result: FitResult, workers: Workers
) -> tuple[Equation, ...]:
    """Fit each on the whole cohort, and once without each fold that tested the model."""
    names, tested = regressions_of(result.rule), result.tested
    if not names or len(result.predictor.encoder.encoded_features) > MOST_TERMS:
        return ()
    folds = [fold.rows for fold in result.fold_results]
    parts = [cohort, *(cohort.take(~np.isin(cohort.patients, tested.patients[n])) for n in folds)]
    (encoding, planes), *others = replace(workers, progress=None).run(
        [partial(_fit, part, study, names, result.rule) for part in parts]
    )
    theirs, order = decide_all(result.fold_results, 0.0).risk[:, 0], join(folds).argsort()
    equations = []
    for name, plane in planes.items():
        held_out = [
            fits[name].score(refit.encode(tested.values[rows])).values
            for (refit, fits), rows in zip(others, folds, strict=True)
        ]
        regression = cast(Regression, classifier_settings(study, name))
        with fitting():
            covariance = _covariance(cohort, encoding, plane, regression.precision)
        terms = tuple(_terms(cohort, encoding, plane, covariance))
        # From the typical patient, so that rounding a coefficient of a large number loses nothing.
        typical = float(plane.margins(encoding.encode(encoding.encoder.fills[None]))[0])
        intercept = typical - sum(t.coefficient * float(t.typical) for t in terms if not t.category)
        comparisons = _compare(join(held_out)[order], theirs, tested)
        event, years = cohort.outcome.positive, study.years_ahead
        equations.append(Equation(name, event, years, round(intercept, 5), terms, comparisons))
    return tuple(equations)


def _fit(cohort: Cohort, study: Study, names: Sequence[str], rule: Rule) -> _Fits:
    """Only beside a blend does it get indicators of missingness.

    The slopes come from the classes as they were sampled, and the intercept is the population's.
    """
    cohort, shift = cohort.as_sampled()
    with fitting():
        encoder = learn_encoder(cohort, study)
        encoding = PlainEncoding(encoder, np.empty(0, dtype=np.intp))
        if rule.policy.gaps == "averaged":
            encoding = PlainEncoding.fit(encoder, cohort, study.seed)
        rows = encoding.encode(cohort.values)
        fits = {
            name: classifier_settings(study, name).fit(
                rows, cohort.labels, study.seed, cohort.weights
            )
            for name in names
        }
    planes = cast(dict[str, Hyperplane], fits)
    return encoding, {name: _shifted(plane, shift) for name, plane in planes.items()}


def _shifted(plane: Hyperplane, log_odds: Floats | None) -> Hyperplane:
    return (
        plane if log_odds is None else replace(plane, intercept=plane.intercept + float(log_odds))
    )


def _covariance(
    cohort: Cohort, encoding: PlainEncoding, plane: Hyperplane, precision: float
) -> Floats:
    """Of the encoded weights. With visits or weights, it is the sandwich estimate by patient."""
    cohort, shift = cohort.as_sampled()
    plane = plane if shift is None else _shifted(plane, -shift)
    rows, weights = encoding.encode(cohort.values), cohort.effective_weights
    design, risks = np.column_stack([rows, np.ones(len(rows))]), sigmoid(plane.margins(rows))
    counts = np.ones(len(rows)) if weights is None else weights
    prior = np.diag([*[precision] * rows.shape[1], 1e-9])
    inverse = np.linalg.inv((design.T * (counts * risks * (1 - risks))) @ design + prior)
    if weights is not None or cohort.patient_count < len(rows):
        misses = counts * (risks - cohort.labels)
        pulls = np.array([np.bincount(cohort.patients, column * misses) for column in design.T])
        inverse = inverse @ (pulls @ pulls.T + prior) @ inverse
    return np.asarray(inverse[:-1, :-1])


def _terms(
    cohort: Cohort, encoding: PlainEncoding, plane: Hyperplane, covariance: Floats
) -> Iterator[Term]:
    """Each is the change from the typical patient by a step, to another category or to a blank."""
    encoder = encoding.encoder
    typical = encoding.encode(encoder.fills[None])[0]
    for position, column in enumerate(cohort.columns):
        fill, changes = float(encoder.fills[position]), list[tuple[str | None, float, float]]()
        if column.categories:
            changes += [(name, level, 1.0) for level, name in enumerate(column.categories)]
        elif (encoded := (encoder.sources == position) & encoder.varies).any():
            step = _step(float(encoder.scales[encoded][0]), cohort.values[:, position])
            changes.append((None, fill + step, step))
        if position in encoding.indicated:
            changes.append((BLANK, math.nan, 1.0))
        for category, value, step in changes:
            changed = encoder.fills.copy()
            changed[position] = value
            direction = encoding.encode(changed[None])[0] - typical
            seen = category in (None, BLANK) or (cohort.values[:, position] == value).any()
            if seen and (shift := float(direction @ plane.weights)):
                reach = _Z * math.sqrt(max(direction @ covariance @ direction, 0.0))
                ratios = np.exp(np.clip([shift, shift - reach, shift + reach], -_WIDEST, _WIDEST))
                ratio, low, high = map(_rounded, ratios)
                usual = column.categories[int(fill)] if column.categories else fill
                coefficient = _rounded(shift / step)
                yield Term(
                    column.name, category, coefficient, step, ratio, low, high, usual, column.unit
                )


def _step(deviation: float, values: Floats) -> float:
    """One unit, or a power of ten near the feature's spread where a unit is far from it."""
    if deviation < 8 and (deviation > 0.2 or not (values % 1 > 0).any()):
        return 1.0
    return 10.0 ** math.floor(math.log10(deviation) + 0.3)


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")


def _compare(equation: Floats, model: Floats, tested: Cohort) -> tuple[Comparison, ...]:
    """On the rows that the model gave a risk. Intervals are from each patient's influence."""
    weights = tested.row_weights
    rows = ~np.isnan(model) & (weights > 0)
    labels, weights, patients = tested.labels[rows], weights[rows], tested.patients[rows]
    if len(np.unique(labels)) < 2:
        return ()
    (area, ranks), (other_area, other_ranks) = (
        _area(risks[rows], labels, weights) for risks in (equation, model)
    )
    errors = [np.square(risks[rows] - labels) for risks in (equation, model)]
    brier, other_brier = (float(np.average(each, weights=weights)) for each in errors)
    misses = (errors[0] - errors[1] - brier + other_brier) * weights / weights.sum()
    return (
        Comparison(
            "auc", area, other_area, *_range(other_area - area, other_ranks - ranks, patients)
        ),
        Comparison("brier", brier, other_brier, *_range(brier - other_brier, misses, patients)),
    )


def _area(risks: Floats, labels: Bools, weights: Floats) -> tuple[float, Floats]:
    """Return the AUC, and each row's influence on it (DeLong 1988)."""
    _, rank = np.unique(risks, return_inverse=True)
    shares = weights / np.where(labels, weights[labels].sum(), weights[~labels].sum())
    negatives, positives = (np.bincount(rank, shares * rows) for rows in (~labels, labels))
    beaten, beating = negatives.cumsum() - negatives / 2, 1 - positives.cumsum() + positives / 2
    area = float(positives @ beaten)
    return area, (np.where(labels, beaten[rank], beating[rank]) - area) * shares


def _range(loss: float, influences: Floats, patients: Ints) -> tuple[float, float, float]:
    reach = _Z * float(np.linalg.norm(np.bincount(patients, influences)))
    return loss, loss - reach, loss + reach
