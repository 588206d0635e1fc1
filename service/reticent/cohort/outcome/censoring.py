"""Letting the patients whose outcome is known stand for those whose follow-up ended early.

docs/explanation/follow-up.md has the method.
"""

import math

import numpy as np

from reticent.arrays import Floats, Ints, take
from reticent.metrics.cox import fit_cox_by_evidence
from reticent.metrics.survival import FollowUp, staying_uncensored, uncensored_until

_LEAST_FOLLOWED = 10
_LEAST_UNCENSORED = 0.03
_MOST_OVER_USUAL = 5.0
_MOST_ROWS = 20_000  # behind the model of censoring
_FURTHEST = 3.0  # standard deviations, so that one wild value does not make one wild weight


def censoring_weights(follow_up: FollowUp, horizon: float, rows: Floats) -> Floats:
    """Return 1 over each row's chance of being known at the horizon, or 0 if it is not known.

    That chance comes from a Cox model of censoring on the encoded ``rows``, which shrinks to
    Kaplan-Meier where they tell nothing. No weight is many times that of Kaplan-Meier.
    """
    known, dated = follow_up.known(horizon), follow_up.dated
    weights, own = known.astype(np.float64), take(follow_up, dated)
    rows, lost = rows[dated].clip(-_FURTHEST, _FURTHEST), ~known[dated]
    until, sample = np.minimum(own.years, horizon), slice(None, None, -(-len(rows) // _MOST_ROWS))
    groups = np.zeros(rows.shape[1], dtype=np.intp)
    ratios = np.exp(rows @ fit_cox_by_evidence(rows[sample], until[sample], lost[sample], groups))
    chances = uncensored_until(own, until, ratios) ** ratios
    least = uncensored_until(own, until) / _MOST_OVER_USUAL
    weights[dated] = np.divide(1, np.maximum(chances, least), out=np.zeros(len(rows)), where=~lost)
    return weights


def longest_horizon(follow_up: FollowUp, patients: Ints) -> float:
    """Return the longest horizon that the follow-up supports, to three digits.

    Enough patients must have been followed so long, and a fair share of those who could have been:
    the few who were not censored would otherwise stand for too many.
    """
    followed = np.zeros(patients.max() + _LEAST_FOLLOWED)
    np.maximum.at(followed, patients, np.nan_to_num(follow_up.years, nan=np.inf))
    longest = min(float(np.sort(followed)[-_LEAST_FOLLOWED]), weighable_until(follow_up))
    return _rounded_down(longest)


def weighable_until(follow_up: FollowUp) -> float:
    times, chances = staying_uncensored(take(follow_up, follow_up.dated))
    return float(times[chances < _LEAST_UNCENSORED].min(initial=math.inf))


def _rounded_down(years: float) -> float:
    if years in (0.0, math.inf):
        return years
    scale = 10.0 ** (2 - math.floor(math.log10(years)))
    return math.floor(years * scale + 1e-6) / scale
