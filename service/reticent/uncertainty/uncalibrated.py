"""Methods that take the classifier's own word.

They are direct probability estimates (Pereira 2020, section 2.1.1), and the confidence of dynamic
conformal prediction (Luo 2011, equation 16), which is not a probability.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, rounded
from reticent.uncertainty.base import Scores, Votes


@dataclass(frozen=True)
class Direct:
    """Passes probabilities on, and stretches an SVM's decision values over 0 to 1."""

    widest: float

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        return cls(float(np.abs(scores.values).max()) or 1.0)

    def apply(self, scores: Scores) -> Floats:
        if scores.norms is None:
            return scores.values
        return (0.5 + scores.values / (2 * self.widest)).clip(0.0, 1.0)


@dataclass(frozen=True)
class Arctangent:
    """Maps an SVM's distance from its boundary onto 0 to 1; the margin lands on 0.5."""

    @classmethod
    def fit(
        cls, scores: Scores, labels: Bools, weights: Floats | None = None, *, mondrian: bool = False
    ) -> Self:
        return cls()

    def apply(self, scores: Scores) -> Floats:
        return 2 / np.pi * np.arctan(np.abs(scores.values))


def vote_by_side(confidence: Floats, favoured: Bools) -> Votes:
    """Vote for the side of the boundary that the patient is on."""
    return Votes(favoured, rounded(confidence))
