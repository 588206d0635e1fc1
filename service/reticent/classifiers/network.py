"""A neural network with one hidden layer of logistic units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from reticent.arrays import Floats, Matrix, project, sigmoid
from reticent.classifiers.base import Classifier
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Layers:
    hidden_weights: Matrix
    hidden_biases: Floats
    output_weights: Floats
    output_bias: float

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        (hidden, output), (hidden_biases, output_bias) = estimator.coefs_, estimator.intercepts_
        return cls(hidden.T.copy(), hidden_biases, output[:, 0].copy(), float(output_bias[0]))

    def score(self, rows: Floats) -> Scores:
        hidden = sigmoid(project(rows, self.hidden_weights) + self.hidden_biases)
        return Scores(sigmoid(np.vecdot(hidden, self.output_weights) + self.output_bias))


class Network(Classifier):
    name, label, phrase = "nn", "Neural network", "neural network"
    scorer = Layers

    hidden_units: int | None = Field(default=None, ge=1, le=2000)
    """By default (columns + 2) / 2, as in the paper's Table 1."""
    alpha: NonNegativeFloat = 1e-4
    max_iter: PositiveInt = 200

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.neural_network import MLPClassifier

        return MLPClassifier(
            hidden_layer_sizes=(self.hidden_units or (rows.shape[1] + 2) // 2,),
            activation="logistic",
            solver="lbfgs",
            alpha=self.alpha,
            max_iter=self.max_iter,
            random_state=seed,
        )
