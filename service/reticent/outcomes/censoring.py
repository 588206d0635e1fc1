"""Letting the patients whose outcome is known stand for those whose follow-up ended early.

docs/explanation/follow-up.md has the method.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.metrics.cox import fit_cox_by_evidence
from reticent.metrics.survival import (
    CENSORED,
    COMPETING,
    EVENT,
    FollowUp,
    aalen_johansen,
    staying_uncensored,
    uncensored_until,
)

MANY_UNFOLLOWED = 0.05

_LEAST_FOLLOWED = 10
_LEAST_UNCENSORED = 0.03
_MOST_OVER_USUAL = 5.0
_MOST_ROWS = 20_000  # behind the model of censoring
_FURTHEST = 3.0  # standard deviations, so that one wild value does not make one wild weight

_STRAYS = (0.0, 0.003, 0.01)  # shares of the followed that may lie past the edge
_LEAST_EXPECTED = 15  # followed patients, for their absence to be no chance


class Design(NamedTuple):
    """What may foretell who is censored."""

    rows: Floats
    """(n, e) The encoded features."""
    blank: Bools
    """(n, m) Which tests were not done."""
    features: Ints
    """(e + m,) The feature that each of those columns is of."""


class Weighing(NamedTuple):
    weights: Floats
    """For censoring alone. Sampling weights multiply them."""
    unfollowed: float
    """The share of patients whose kind is hardly ever followed to the horizon."""
    feature: int
    """The column that says most about who is censored."""
    ratios: Floats
    """Each row's hazard ratio for censoring."""


def censoring_weights(
    follow_up: FollowUp, horizon: float, rows: Floats, blank: Bools | None = None
) -> Weighing:
    """Weigh each row by 1 over its chance of being known at the horizon, or by 0 if it is not.

    That chance comes from a Cox model of censoring on the encoded ``rows``, which shrinks to
    Kaplan-Meier where they tell nothing. ``blank`` (n, m) says which tests were not done, since
    those who are tested are often followed more closely.
    """
    beyond = _beyond_follow_up(follow_up, horizon, rows)
    rows, lost = rows.clip(-_FURTHEST, _FURTHEST), ~follow_up.known(horizon)
    until = np.minimum(follow_up.years, horizon)
    sample, width = slice(None, None, -(-len(rows) // _MOST_ROWS)), rows.shape[1]
    if blank is not None:
        rows = np.hstack([rows, 2 * (blank - blank.mean(axis=0))])
    groups = (np.arange(rows.shape[1]) >= width).astype(np.intp)  # each shrinks by itself
    sampling = take(follow_up.weights, sample)
    effects = fit_cox_by_evidence(rows[sample], until[sample], lost[sample], groups, sampling)
    ratios, end = np.exp(rows @ effects), np.array([horizon])
    chances, at_end = (uncensored_until(follow_up, t, ratios) ** ratios for t in (until, end))
    # Of a kind of patient that is seldom followed to the end, little but the early events is known.
    # Capping the survivors' weights alone would overstate their risk, so the whole kind fades out.
    floor = max(uncensored_until(follow_up, end).item() / _MOST_OVER_USUAL, 1e-6)
    kept = (2 * at_end / floor - 1).clip(0, 1) * ~beyond.any(axis=1)
    weights = np.divide(kept, chances, out=np.zeros(len(rows)), where=~lost & (kept > 0))
    telling = beyond.sum(axis=0) if beyond.any() else np.abs(effects)
    unfollowed = float(1 - np.average(kept, weights=follow_up.weights))
    return Weighing(weights, unfollowed, int(telling.argmax()), ratios)


def _beyond_follow_up(follow_up: FollowUp, horizon: float, rows: Floats) -> Bools:
    """(n, d) Where a row lies past the values at which patients were followed to the horizon.

    A study's closing date cuts off its late years of entry sharply, which a Cox model smooths over.
    """
    beyond, reached = np.zeros(rows.shape, dtype=bool), follow_up.years >= horizon
    usual = uncensored_until(follow_up, np.array([horizon])).item()
    if not reached.any():
        return beyond
    for strays, sign in product(_STRAYS, (-1, 1)):
        past = sign * rows > np.quantile(sign * rows[reached], 1 - strays, axis=0, method="higher")
        least = np.maximum(_LEAST_EXPECTED, 2 * _MOST_OVER_USUAL * past[reached].sum(axis=0))
        for column in np.flatnonzero(usual * past.sum(axis=0) >= least):
            # Nobody reaches the horizon where all have the event, too, and that is no gap.
            beyond_edge = take(follow_up, past[:, column])
            free = 1 - sum(
                aalen_johansen(beyond_edge, horizon, ending=e).item() for e in (EVENT, COMPETING)
            )
            if usual * free * _size_at_survivors_weight(beyond_edge, horizon) >= least[column]:
                beyond[:, column] |= past[:, column]
    return beyond


def _size_at_survivors_weight(follow_up: FollowUp, horizon: float) -> float:
    """How many rows there would be, had everyone been sampled like those with neither event."""
    weights = follow_up.row_weights
    survivors = (follow_up.endings == CENSORED) | (follow_up.years > horizon)
    return float(weights.sum() / weights[survivors].mean()) if survivors.any() else 0.0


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
