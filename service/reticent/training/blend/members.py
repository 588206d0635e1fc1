"""A blend's members: listing, calibrating, weighing and merging them.

``counts`` say how many patients each row counts for: 1, or its effective weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from reticent.arrays import Bools, Floats, Labels
from reticent.classifiers import CLASSIFIERS, REGISTRY, Classifier, MarginScorer
from reticent.classifiers.cox import COX
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS, EQUATION, SCORE
from reticent.metrics.multinomial import by_class, fit_line, like, log_chances, soft_targets
from reticent.metrics.ranking import auc
from reticent.study.schema import Study

_PULL = 1.5  # toward the prior, in summed log loss; it keeps a small cohort from chasing noise
_PULL_WITH_COX = 4.0
_SLOPE_PRECISION = 100.0
"""With follow-up, slopes stay near 1: weighted labels say far less than Cox's times have said."""
_NEGLIGIBLE = 0.05  # a classifier with less weight is not worth its time in serving
_LEAST_GAIN = 4.5  # in summed log loss, over an existing score; less is often chance


def list_members(study: Study, rows: int, classes: int = 2) -> list[Classifier]:
    """A study's own settings win, so one that states ``C`` has that strength alone."""
    found = (
        kind.model_validate(variant | study.classifiers.get(name, {}))
        for name, kind in CLASSIFIERS.items()
        if kind.scorer_of(classes)
        for variant in kind.variants(rows)
    )
    return list(dict.fromkeys(found))


def merge(scorers: Sequence[MarginScorer], shares: Floats) -> MarginScorer:
    """Return one scorer whose margin is the weighted mean of those of one classifier's variants."""
    if len(scorers) == 1:
        return scorers[0]
    linear = cast(Sequence[Any], scorers)
    merged: MarginScorer = replace(
        linear[0],
        weights=np.average([scorer.weights for scorer in linear], axis=0, weights=shares),
        intercept=np.average([scorer.intercept for scorer in linear], axis=0, weights=shares),
    )
    return merged


def calibrate_members(
    scores: Floats, labels: Labels, counts: Floats, classifiers: Sequence[str]
) -> tuple[Floats, Floats]:
    """Return each member's slope and intercepts, from scores (n, members) or (n, K, members).

    With two classes this is Platt's method. A member that ranks held-out patients backwards has
    only met noise, so it gets the base rates.
    """
    slopes, intercepts = [], []
    for name, own in zip(classifiers, np.moveaxis(scores, -1, 0), strict=True):
        wide, precision = by_class(own), _SLOPE_PRECISION if REGISTRY[name].calibrated else 0.0
        targets = soft_targets(labels, counts, wide.shape[1])
        slope, levels = fit_line(wide, targets, counts, precision)
        if slope <= 0 or not (precision or np.ptp(wide, axis=0).any()):
            slope, levels = 0.0, np.log(counts @ targets)
        slopes.append(slope)
        intercepts.append(like(own, levels))
    return np.array(slopes), np.stack(intercepts, axis=-1)


def slope_precision(classifiers: Sequence[str], weights: Floats) -> float:
    """How firmly the last calibration believes in a slope of 1."""
    score_alone = classifiers[int(weights.argmax())] == SCORE and weights.max() == 1
    return _SLOPE_PRECISION if COX in classifiers or score_alone else 0.0


def weigh_members(
    log_odds: Floats, labels: Labels, counts: Floats, classifiers: Sequence[str], visits: float = 1
) -> Floats:
    """Return weights (members,) that sum to 1. A classifier's members are dropped together.

    Where patients have several ``visits``, each followed to the horizon only, Cox knows little more
    than the others, so all start level. And the rows say less than their number.
    """
    prior = np.log([REGISTRY[name].prior for name in classifiers])
    if visits > 1:
        level = -np.log([classifiers.count(name) for name in classifiers])
        prior = np.where(np.isin(classifiers, CUSTOM_CLASSIFIERS), prior, level)
    pull = visits * (_PULL_WITH_COX if COX in classifiers else _PULL)
    weights = _stack(log_odds, labels, counts, prior, pull)
    kept = np.equal.outer(classifiers, classifiers) @ weights >= _NEGLIGIBLE
    if not kept.all():
        weights = np.zeros(len(weights))
        weights[kept] = _stack(log_odds[..., kept], labels, counts, prior[kept], pull)
    existing = np.eye(len(weights))[np.isin(classifiers, (SCORE, EQUATION))]
    return _unless_no_better(weights, existing, log_odds, labels, counts)


def _unless_no_better(
    weights: Floats, existing: Floats, log_odds: Floats, labels: Bools, counts: Floats
) -> Floats:
    """An existing score or equation stands alone, unless the blend is clearly better than it."""

    def loss(shares: Floats) -> float:
        return float(counts @ (np.logaddexp(0.0, log_odds @ shares) - labels * (log_odds @ shares)))

    if not len(existing):
        return weights
    alone = min(existing, key=loss)
    areas = [auc(log_odds @ shares, labels, counts) or 0.0 for shares in (weights, alone)]
    return weights if loss(alone) - loss(weights) > _LEAST_GAIN and areas[0] > areas[1] else alone


def _stack(log_odds: Floats, labels: Labels, counts: Floats, prior: Floats, pull: float) -> Floats:
    """Minimise the log loss plus a multiple of the weights' divergence from exp(``prior``)."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    truth = np.arange(len(labels)), labels.astype(np.intp)
    scores = np.ascontiguousarray(log_odds).reshape(len(labels), -1, len(prior))

    def loss(free: Floats) -> tuple[float, Floats]:
        logs = log_softmax(free)
        weights, pulls = np.exp(logs), pull * (logs - prior)
        blended = log_chances(by_class(log_odds @ weights))
        misfit, misses = -counts @ blended[truth], np.exp(blended)
        misses[truth] -= 1
        misses = counts[:, None] * misses[:, -scores.shape[1] :]
        slopes = misses.ravel() @ scores.reshape(misses.size, -1) + pulls
        return misfit + weights @ pulls, weights * (slopes - weights @ slopes)

    best = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-12})
    return np.asarray(np.exp(log_softmax(best.x)))
