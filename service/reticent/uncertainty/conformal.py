"""Conformal predictors, and three ways to read them (Pereira 2020, section 2.1.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Labels, effective, even_draws, rounded, take
from reticent.uncertainty.base import Scores, Votes

_SIGNS: Floats = np.array([-1.0, 1.0])
_LEAST_PROBABILITY = 1e-300  # a pure leaf gives 0, whose logarithm is not finite


def nonconformity(scores: Scores) -> Floats:
    """Return how strange each patient would be as a negative and as a positive, shape (n, 2).

    It is -log p for a classifier that gives probabilities. For an SVM it is minus the paper's
    conformity (equation 5), the signed distance to the class's margin: (y f(x) - 1) / |w|.
    """
    if scores.norms is not None:
        return (1 - _SIGNS * scores.values[:, None]) / scores.norms[:, None]
    chances = rounded(np.array([1 - scores.values, scores.values]).T)
    return -np.log(np.maximum(chances, _LEAST_PROBABILITY))


def _ranked(strangeness: Floats, weights: Floats | None) -> Floats:
    """Sort the scores. Weighted ones become as many even quantiles as they are worth patients."""
    order = strangeness.argsort()
    if weights is not None and weights.any():
        order = order[even_draws(weights[order], round(effective(weights).sum()))]
    return strangeness[order]


@dataclass(frozen=True)
class Conformal:
    """The sorted nonconformity scores that each class is ranked against."""

    negative: Floats
    positive: Floats

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        """With ``mondrian``, rank each class against its own patients only."""
        both = nonconformity(scores)
        strangeness = np.where(labels, both[:, 1], both[:, 0])
        if mondrian:
            return cls(
                *(_ranked(strangeness[rows], take(weights, rows)) for rows in (~labels, labels))
            )
        ranked = _ranked(strangeness, weights)
        return cls(ranked, ranked)

    def apply(self, scores: Scores) -> Floats:
        """Return p-values (n, 2) that count ties and the new patient (equation 2)."""
        return _p_values(nonconformity(scores), (self.negative, self.positive))


@dataclass(frozen=True)
class WithinClasses:
    """Ranks a patient among each of K classes' own, by its chance (Luo, section II)."""

    strangeness: Floats
    """Class by class, and sorted within each."""
    counts: Ints

    @classmethod
    def fit(
        cls, chances: Floats, labels: Labels, patients: Ints, weights: Floats | None = None
    ) -> Self:
        """From held-out chances (n, K). A patient counts once in a class: visits are alike."""
        count = chances.shape[1]
        rows = np.unique(patients * count + labels, return_index=True)[1]
        labels, strangeness = labels[rows], rounded(1 - chances[rows, labels[rows]])
        ranked = [
            _ranked(strangeness[labels == label], take(weights, rows[labels == label]))
            for label in range(count)
        ]
        return cls(np.concatenate(ranked), np.array([len(each) for each in ranked]))

    def p_values(self, chances: Floats) -> Floats:
        return _p_values(
            rounded(1 - chances), np.split(self.strangeness, self.counts.cumsum()[:-1])
        )


def _p_values(strangeness: Floats, by_class: Sequence[Floats]) -> Floats:
    p_values = np.empty_like(strangeness)
    for label, known in enumerate(by_class):
        as_strange = len(known) - known.searchsorted(strangeness[:, label], side="left")
        p_values[:, label] = (as_strange + 1) / (len(known) + 1)
    return p_values


def credibility(p_values: Floats) -> Floats:
    """The largest p-value: how well the patient fits the best class."""
    return np.asarray(p_values.max(axis=1))


def confidence(p_values: Floats) -> Floats:
    """One less the second largest p-value: how firmly the other classes are ruled out."""
    return np.asarray(1 - np.sort(p_values, axis=1)[:, -2])


def region(p_values: Floats, threshold: Floats | float) -> Bools:
    """Which classes (n, K) have p > 1 - threshold. A p-value on the boundary is outside."""
    return rounded(1 - p_values) < threshold


def _vote(
    p_values: Floats, favoured: Bools, estimate: Floats, floor: Floats | None = None
) -> Votes:
    lead = p_values[:, 1] - p_values[:, 0]
    positive = np.where(lead == 0, favoured, lead > 0)
    return Votes(positive, rounded(estimate), p_values=p_values, floor=floor)


def vote_forced(p_values: Floats, favoured: Bools) -> Votes:
    """``cp_fp``: credibility, moved onto the 0.5 to 1 scale of the other methods."""
    return _vote(p_values, favoured, (1 + credibility(p_values)) / 2)


def vote_confident(p_values: Floats, favoured: Bools) -> Votes:
    """``cp_pr``: as ``cp_fp``, but never above the confidence."""
    forced = (1 + credibility(p_values)) / 2
    return _vote(p_values, favoured, np.minimum(confidence(p_values), forced))


def vote_by_region(p_values: Floats, favoured: Bools) -> Votes:
    """``cp_region``: the confidence, at thresholds where the region holds exactly one class."""
    return _vote(p_values, favoured, confidence(p_values), rounded(1 - credibility(p_values)))


def p_value(
    scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool
) -> float:
    """The share of patients, the new one included, who are at least as strange as the new one.

    The scores are a transductive refit's, whose last row is the new patient with the label that is
    being tried. Any censoring weights apply to the ranks, not to the refit.
    """
    both = nonconformity(scores)
    strangeness = np.where(labels, both[:, 1], both[:, 0])
    peers = labels == labels[-1] if mondrian else slice(None)
    return float(np.average(strangeness[peers] >= strangeness[-1], weights=take(weights, peers)))
