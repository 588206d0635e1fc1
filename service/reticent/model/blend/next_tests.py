"""Which missing value, once measured, is likeliest to give an unanswered patient an answer."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.model.blend.imputation import Completed, Imputer, conditionals
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.guards import Guards

_RESULTS = 20  # equally likely results that are tried for a measurement
_QUANTILES: Floats = np.array([NormalDist().inv_cdf((n + 0.5) / _RESULTS) for n in range(_RESULTS)])
_MOST_TRIED = 8
_MOST_CATEGORIES = 20
_MOST_LISTED = 5


def rank_tests(
    preprocessor: Preprocessor,
    guards: Guards,
    values: Floats,
    risks_of: Callable[[Floats], Floats],
    answered: Callable[[Completed, Bools], Bools],
) -> list[tuple[int, float]]:
    """Return one patient's missing features, each with its chance of an answer, best first.

    Each feature is given the results that it might have, in view of the known values, and the
    patient is decided again. Among equal chances a required feature comes first, and then the one
    that would move the risk most.

    The indicators of missingness stay as they are. A test that is ordered on this advice shows no
    clinician's suspicion, so only its result is evidence.
    """
    imputer = preprocessor.imputer
    missing, scaled = np.isnan(values), preprocessor.scale(values[None])
    row, not_done = scaled.rows[0], scaled.not_done
    means, covariance = np.nan_to_num(row), np.zeros((len(row), len(row)))
    for gaps in conditionals(row[None], imputer.mean, imputer.precision):
        means[gaps.columns[0]] = gaps.means[0]
        covariance[np.ix_(gaps.columns[0], gaps.columns[0])] = gaps.covariances[0]
    swings = np.zeros(len(values))
    indicators = preprocessor.fill(scaled.rows, not_done)[:, len(row) :]
    np.maximum.at(swings, imputer.features, _swings(risks_of, means, covariance, indicators))
    candidates = np.flatnonzero(missing & (guards.counted | guards.required)).tolist()
    candidates.sort(key=lambda feature: (not guards.required[feature], -swings[feature]))
    ranked = []
    for feature in candidates[:_MOST_TRIED]:
        columns = np.flatnonzero((imputer.features == feature) & np.isnan(row))
        results, chances = _results(imputer, columns, means[columns], covariance)
        rows = np.tile(row, (len(results), 1))
        rows[:, columns] = results
        still_missing = missing & (np.arange(len(values)) != feature)
        completed = preprocessor.complete(rows, not_done.repeat(len(rows), axis=0))
        reached = answered(completed, still_missing)
        ranked.append((feature, round(float(chances @ reached), 3)))
    return sorted(ranked, key=lambda test: -test[1])[:_MOST_LISTED]


def _swings(
    risks_of: Callable[[Floats], Floats], means: Floats, covariance: Floats, indicators: Floats
) -> Floats:
    """Roughly how far each missing column would move the risk, along with those related to it."""
    gaps, swings = np.flatnonzero(covariance.diagonal() > 0), np.zeros(len(means))
    steps = covariance[gaps] / np.sqrt(covariance.diagonal()[gaps, None])
    rows = np.concatenate([means + size * steps for size in (-1.5, 0.0, 1.5)])
    rows = np.hstack([rows, indicators.repeat(len(rows), axis=0)])
    risks = risks_of(rows)  # of each class, if there are several
    swings[gaps] = np.ptp(risks.reshape(3, len(gaps), *(risks.shape[1:] or [1])), axis=0).max(
        axis=1
    )
    return swings


def _results(
    imputer: Imputer, columns: Ints, means: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    """Return the values (results, columns) that one feature might take, and their chances."""
    lows, highs = imputer.lows[columns], imputer.highs[columns]
    if not len(columns):  # no classifier uses it, but it is required or counts as a gap
        return np.empty((1, 0)), np.ones(1)
    if not imputer.discrete[columns[0]]:
        results = means + np.sqrt(covariance[columns[0], columns[0]]) * _QUANTILES[:, None]
        return results.clip(lows, highs), np.full(_RESULTS, 1 / _RESULTS)
    chances, chosen = imputer.chances(means, columns), np.eye(len(columns), dtype=bool)
    if len(columns) == 1:
        chances, chosen = np.append(chances, 1 - chances), np.array([[True], [False]])
    likeliest = np.argsort(-chances, kind="stable")[:_MOST_CATEGORIES]
    return np.where(chosen[likeliest], highs, lows), chances[likeliest] / chances[likeliest].sum()
