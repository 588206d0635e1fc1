"""Venn-ABERS predictors (Pereira 2020, section 2.1.4).

p0 and p1 are the isotonic fit at a new score when the new patient joins the calibration set as a
negative and as a positive. Both depend only on where the score falls among the calibration
scores, so they are tabulated once and looked up.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, rounded
from reticent.metrics.ranking import pool_ties
from reticent.uncertainty.base import Scores, Votes, shifted, vote_by_probability
from reticent.uncertainty.isotonic import pool_violators


def _fit_with_one_more_positive(counts: Floats, positives: Floats) -> Floats:
    """Return p1 (k + 1,) for a new score with 0 to k of the k distinct scores below it.

    An isotonic fit at a point is the largest, over starts to its left, of the smallest mean over
    ends to its right. The best end is always a block edge of the fit without the new patient, so
    only those few are tried. docs/explanation/methods.md has the argument.
    """
    seen = np.concatenate([[0.0], counts.cumsum()])
    hits = np.concatenate([[0.0], positives.cumsum()])
    smallest = np.ones(len(seen))
    for end in pool_violators(counts, positives)[1][1:]:
        means = (hits[end] - hits[:end] + 1) / (seen[end] - seen[:end] + 1)
        smallest[:end] = np.minimum(smallest[:end], means)
    return np.maximum.accumulate(smallest)


@dataclass(frozen=True)
class VennAbers:
    """The k distinct calibration scores, and p0 and p1 for the k + 1 places around them."""

    knots: Floats
    p0: Floats
    p1: Floats

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        knots, counts, positives = pool_ties(scores.values, labels, weights)
        # Adding a negative is adding a positive, with the classes and the order reversed.
        mirrored = _fit_with_one_more_positive(counts[::-1], (counts - positives)[::-1])
        return cls(knots, 1 - mirrored[::-1], _fit_with_one_more_positive(counts, positives))

    @classmethod
    def fit_shifted(cls, scores: Scores, labels: Bools, weights: Floats, shift: float) -> Self:
        """The new patient thus has the weight of the class that they are tried as."""
        table = cls.fit(scores, labels, weights)
        return cls(table.knots, shifted(table.p0, shift), shifted(table.p1, shift))

    def apply(self, scores: Scores) -> Floats:
        """Return p0 and p1, shape (n, 2)."""
        # A negative pools with the score at or below it, a positive with the one at or above.
        bounds = np.empty((len(scores.values), 2))
        bounds[:, 0] = self.p0[self.knots.searchsorted(scores.values, side="right")]
        bounds[:, 1] = self.p1[self.knots.searchsorted(scores.values, side="left")]
        return bounds


def vote_by_bounds(bounds: Floats, favoured: Bools) -> Votes:
    """Merge p0 and p1 into the probability with the least log-loss regret (equation 6)."""
    p0, p1 = bounds[:, 0], bounds[:, 1]
    return replace(vote_by_probability(p1 / (1 - p0 + p1), favoured), bounds=rounded(bounds))


def venn_abers_bound(scores: Scores, labels: Bools, weights: Floats | None = None) -> float:
    """The isotonic fit at a refit's last row: p0 if tried as a negative, p1 as a positive."""
    knots, counts, positives = pool_ties(scores.values, labels, weights)
    return float(pool_violators(counts, positives)[0][knots.searchsorted(scores.values[-1])])
