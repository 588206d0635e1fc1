"""The confidence of dynamic conformal prediction (Luo 2011, equation 16). Not a probability."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, rounded
from reticent.uncertainty.base import Scores, Votes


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


def vote_by_side(confidence: Floats, scores: Scores) -> Votes:
    """Vote for the side of the boundary that the patient is on."""
    return Votes(scores.positive, rounded(confidence))
