"""Letting the patients whose outcome is known stand for those whose follow-up ended early.

docs/explanation/follow-up.md has the method.
"""

import math
from typing import NamedTuple

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.metrics.cox import fit_cox_by_evidence
from reticent.metrics.survival import FollowUp, staying_uncensored, uncensored_until

_LEAST_FOLLOWED = 10
_LEAST_UNCENSORED = 0.03
_MOST_OVER_USUAL = 5.0
_MOST_ROWS = 20_000  # behind the model of censoring
_FURTHEST = 3.0  # standard deviations, so that one wild value does not make one wild weight


class Weighing(NamedTuple):
    weights: Floats
    unfollowed: float
    """The share of rows whose kind is hardly ever followed to the horizon."""
    feature: int
    """The column that says most about who is censored."""


def censoring_weights(follow_up: FollowUp, horizon: float, rows: Floats) -> Weighing:
    """Weigh each row by 1 over its chance of being known at the horizon, or by 0 if it is not.

    That chance comes from a Cox model of censoring on the encoded ``rows``, which shrinks to
    Kaplan-Meier where they tell nothing.
    """
    rows, lost = rows.clip(-_FURTHEST, _FURTHEST), ~follow_up.known(horizon)
    until = np.minimum(follow_up.years, horizon)
    sample, groups = (
        slice(None, None, -(-len(rows) // _MOST_ROWS)),
        np.zeros(rows.shape[1], np.intp),
    )
    effects = fit_cox_by_evidence(rows[sample], until[sample], lost[sample], groups)
    ratios, end = np.exp(rows @ effects), np.array([horizon])
    chances, at_end = (uncensored_until(follow_up, t, ratios) ** ratios for t in (until, end))
    # Of a kind of patient that is seldom followed to the end, little but the early events is known.
    # Capping the survivors' weights alone would overstate their risk, so the whole kind fades out.
    floor = max(uncensored_until(follow_up, end).item() / _MOST_OVER_USUAL, 1e-6)
    kept = (2 * at_end / floor - 1).clip(0, 1)
    weights = np.divide(kept, chances, out=np.zeros(len(rows)), where=~lost & (kept > 0))
    return Weighing(weights, float(1 - kept.mean()), int(np.abs(effects).argmax()))


def longest_horizon(follow_up: FollowUp, patients: Ints) -> float:
    """Return the longest horizon that the follow-up supports, to three digits.

    Enough patients must have been followed so long, and a fair share of those who could have been:
    the few who were not censored would otherwise stand for too many.
    """
    followed = np.zeros(patients.max() + _LEAST_FOLLOWED)
    np.maximum.at(followed, patients, follow_up.years)
    longest = min(float(np.sort(followed)[-_LEAST_FOLLOWED]), weighable_until(follow_up))
    return _rounded_down(longest)


def weighable_until(follow_up: FollowUp) -> float:
    times, chances = staying_uncensored(follow_up)
    return float(times[chances < _LEAST_UNCENSORED].min(initial=math.inf))


def _rounded_down(years: float) -> float:
    if not years:
        return 0.0
    scale = 10.0 ** (2 - math.floor(math.log10(years)))
    return math.floor(years * scale + 1e-6) / scale
