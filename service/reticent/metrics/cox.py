"""Cox's proportional hazards, with Efron's treatment of tied times and a ridge penalty.

``sampling`` (n,) says how many of a population each row stands for, on any scale (Binder 1992).
"""

from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints

_MOST_STEPS, _MOST_ROUNDS = 50, 15
_FIRST_PENALTY = 10.0
# Effects of standardised columns: from a prior deviation of 1, down to one of nearly nothing.
_LEAST_PENALTY, _MOST_PENALTY = 1.0, 1e6


class _Likelihood(NamedTuple):
    loss: float
    gradient: Floats
    information: Floats


def by_information(sampling: Floats, residuals: Floats) -> Floats:
    """Scale weights so that a likelihood's curvature is the variance of its score.

    A penalty or a test then counts the rows for what they tell. ``residuals`` are the observed
    less the expected events. Kish's size would count 200 cases as 20, if controls weigh ten each.
    """
    squares = np.square(residuals) + 1e-12
    return sampling * float(sampling @ squares / (np.square(sampling) @ squares))


class _RiskSets:
    """The rows from the latest time to the earliest, so that a risk set is a running sum."""

    def __init__(self, years: Floats, happened: Bools, sampling: Floats | None) -> None:
        self.order = np.argsort(-years, kind="stable")
        falling = -years[self.order]
        self.events = np.flatnonzero(happened[self.order])
        self.times = -falling[self.events]
        self.lasts = falling.searchsorted(-self.times, side="right") - 1
        _, self.firsts, self.ties, sizes = np.unique(
            -self.times, return_index=True, return_inverse=True, return_counts=True
        )
        # Efron: the k-th of d tied events finds k / d of the tied patients gone.
        self.gone = (np.arange(len(self.events)) - self.firsts[self.ties]) / sizes[self.ties]
        self.counts, self.steps = np.ones(len(years)), np.ones(len(self.events))
        if sampling is not None:
            # Each of the tied events counts for their mean weight, as in R's survival.
            counts = sampling[self.order]
            self.steps = (np.bincount(self.ties, counts[self.events]) / sizes)[self.ties]
            expected = self._exposure(self.totals(counts[:, None])[:, 0])
            self.counts = by_information(counts, happened[self.order] - expected)
            self.steps *= self.counts.sum() / counts.sum()

    def totals(self, values: Floats) -> Floats:
        """Sum values (n, k) over each event's risk set."""
        tied = np.add.reduceat(values[self.events], self.firsts)[self.ties]
        return np.asarray(values.cumsum(axis=0)[self.lasts] - self.gone[:, None] * tied)

    def _exposure(self, sums: Floats) -> Floats:
        """The baseline hazard that each row lived through, given the ``totals`` of the ratios."""
        exposure = np.bincount(self.lasts, self.steps / sums, len(self.order))[::-1].cumsum()[::-1]
        exposure[self.events] -= np.bincount(self.ties, self.steps * self.gone / sums)[self.ties]
        return exposure

    def likelihood(self, design: Floats, weights: Floats) -> _Likelihood:
        """The negative log partial likelihood of a design that is in this order."""
        scores = design @ weights
        ratios = self.counts * np.exp(np.maximum(scores - scores.max(), -300))
        sums = self.totals(ratios[:, None])[:, 0]
        means = self.totals(design * ratios[:, None]) / sums[:, None]
        counts, spread = self.counts[self.events], means * np.sqrt(self.steps)[:, None]
        return _Likelihood(
            float(
                (self.steps * (np.log(sums) + scores.max()) - counts * scores[self.events]).sum()
            ),
            (means * self.steps[:, None]).sum(axis=0)
            - (design[self.events] * counts[:, None]).sum(axis=0),
            (design.T * (ratios * self._exposure(sums))) @ design - spread.T @ spread,
        )


def fit_cox(
    design: Floats,
    years: Floats,
    happened: Bools,
    penalties: Floats,
    sampling: Floats | None = None,
) -> Floats:
    """Return log hazard ratios (d,). Each adds half its square times its penalty to the loss."""
    weights = np.zeros(design.shape[1])
    if not happened.any():
        return weights
    sets = _RiskSets(years, happened, sampling)
    return _newton(sets, design[sets.order], penalties, weights)[0]


def fit_cox_by_evidence(
    design: Floats, years: Floats, happened: Bools, groups: Ints, sampling: Floats | None = None
) -> Floats:
    """As ``fit_cox``, with the penalty for each group of columns that makes the data likeliest.

    That is MacKay's (1992) update of the evidence. A group with no effect shrinks to nothing.
    """
    weights = np.zeros(design.shape[1])
    if not happened.any():
        return weights
    sets = _RiskSets(years, happened, sampling)
    penalties = np.full(groups.max() + 1, _FIRST_PENALTY)
    ordered = design[sets.order]
    for _ in range(_MOST_ROUNDS):
        weights, at_best = _newton(sets, ordered, penalties[groups], weights)
        before, penalties = penalties, _likeliest_penalties(at_best, weights, penalties, groups)
        if np.abs(np.log(penalties / before)).max() < 0.1:
            break
    return _newton(sets, ordered, penalties[groups], weights)[0]


def _likeliest_penalties(
    at: _Likelihood, weights: Floats, penalties: Floats, groups: Ints
) -> Floats:
    """Iterate on the likelihood's quadratic form, which needs no further pass over the rows."""
    pull = at.information @ weights - at.gradient
    for _ in range(_MOST_ROUNDS):
        covariance = np.linalg.inv(at.information + np.diag(penalties[groups]))
        determined = np.bincount(groups, 1 - penalties[groups] * covariance.diagonal())
        sizes = np.bincount(groups, np.square(covariance @ pull))
        before = penalties
        penalties = (determined / np.maximum(sizes, 1e-12)).clip(_LEAST_PENALTY, _MOST_PENALTY)
        if np.abs(np.log(penalties / before)).max() < 0.02:
            break
    return penalties


def _newton(
    sets: _RiskSets, design: Floats, penalties: Floats, weights: Floats
) -> tuple[Floats, _Likelihood]:
    def loss(found: _Likelihood, at: Floats) -> float:
        return found.loss + float(penalties @ np.square(at)) / 2

    found = sets.likelihood(design, weights)
    for _ in range(_MOST_STEPS):
        gradient = found.gradient + penalties * weights
        step = np.linalg.solve(found.information + np.diag(penalties + 1e-12), gradient)
        if gradient @ step < 1e-8:
            break
        # A full step can overshoot far from the optimum; halving it ends at no step at worst.
        while loss(tried := sets.likelihood(design, weights - step), weights - step) > loss(
            found, weights
        ):
            step = step / 2
        weights, found = weights - step, tried
    return weights, found


def likelihood_ratio(
    scores: Floats, years: Floats, happened: Bools, sampling: Floats | None = None
) -> float:
    """Return twice the log partial likelihood that these log hazard ratios gain over none."""
    if not happened.any():
        return 0.0
    sets = _RiskSets(years, happened, sampling)
    without, given = (sets.likelihood(scores[sets.order, None], np.array([w])) for w in (0.0, 1.0))
    return 2 * (without.loss - given.loss)


def baseline_hazard(
    scores: Floats, years: Floats, happened: Bools, times: Floats, sampling: Floats | None = None
) -> Floats:
    """Return the cumulative hazard up to each of these times, of a patient whose score is 0."""
    if not happened.any():
        return np.zeros(len(times))
    sets = _RiskSets(years, happened, sampling)
    steps = sets.steps / sets.totals((sets.counts * np.exp(scores[sets.order]))[:, None])[:, 0]
    reached = sets.times[::-1].searchsorted(times, side="right")
    return np.append(0.0, steps[::-1].cumsum())[reached]
