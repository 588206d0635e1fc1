"""Direct probability estimates: the classifier's own word (Pereira 2020, section 2.1.1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.uncertainty.base import Scores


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
