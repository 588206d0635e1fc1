"""Logistic regression, nearly unpenalised (the paper's) and with an L2 penalty."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from reticent.arrays import Floats, sigmoid
from reticent.classifiers.base import Classifier
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Hyperplane:
    weights: Floats
    intercept: float

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        return cls(estimator.coef_[0], float(estimator.intercept_[0]))

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(np.vecdot(rows, self.weights) + self.intercept))


class Logistic(Classifier):
    scorer = Hyperplane

    C: PositiveFloat = 1e4

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=self.C, max_iter=1000)


class Ridge(Logistic):
    C: PositiveFloat = 0.3
