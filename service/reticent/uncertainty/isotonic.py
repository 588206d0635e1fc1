"""Isotonic regression: the best rising fit to the scores (Pereira 2020, section 2.1.2)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.metrics.ranking import pool_ties
from reticent.uncertainty.base import Scores, shifted


def pool_violators(counts: Floats, positives: Floats) -> tuple[Floats, Ints]:
    """Return the rising fit at each distinct value, and the edges of its level blocks."""
    from scipy.optimize import isotonic_regression

    result = isotonic_regression(positives / counts, weights=counts)
    return result.x, result.blocks


@dataclass(frozen=True)
class Isotonic:
    """Level within a block of pooled scores, straight between blocks, level beyond the ends."""

    knots: Floats
    heights: Floats

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        distinct, counts, positives = pool_ties(scores.values, labels, weights)
        heights, edges = pool_violators(counts, positives)
        ends = np.union1d(edges[:-1], edges[1:] - 1)
        return cls(distinct[ends], heights[ends])

    @classmethod
    def fit_shifted(cls, scores: Scores, labels: Bools, weights: Floats, shift: float) -> Self:
        """No shift moves a block that is all of one class, though few of the other were sampled.

        So a patient of the undersampled class is added at the far end.
        """
        end, label = (scores.values.max(), False) if shift < 0 else (scores.values.min(), True)
        weight = 1 - np.exp(-abs(shift))  # nothing, if the classes were sampled alike
        padded = Scores(np.append(scores.values, end))
        steps = cls.fit(padded, np.append(labels, label), np.append(weights, weight))
        return cls(steps.knots, shifted(steps.heights, shift))

    def apply(self, scores: Scores) -> Floats:
        values = scores.values.clip(self.knots[0], self.knots[-1])
        left = self.knots.searchsorted(values, side="right") - 1
        right = np.minimum(left + 1, len(self.knots) - 1)
        # np.interp goes through a slope, which overflows between knots 1e-320 apart. The share of
        # the gap covered cannot.
        gap = self.knots[right] - self.knots[left]
        share = (values - self.knots[left]) / np.where(gap > 0, gap, 1.0)
        rise: Floats = share * (self.heights[right] - self.heights[left])
        return self.heights[left] + rise
