"""Gaussian naive Bayes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from reticent.arrays import Floats, sigmoid
from reticent.classifiers.base import Classifier
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Gaussians:
    """Means and variances (2, d) of the negative and the positive class."""

    means: Floats
    variances: Floats
    log_odds: float
    """The prior log-odds, with the normalising terms of both classes folded in."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        # Smoothing is relative to the widest column, so it is zero when no column varies.
        variances = np.where(estimator.var_ > 0, estimator.var_, 1.0)
        constants = np.log(estimator.class_prior_) - np.log(variances).sum(axis=1) / 2
        return cls(estimator.theta_, variances, float(constants[1] - constants[0]))

    def score(self, rows: Floats) -> Scores:
        misfit = (np.square(rows[:, None, :] - self.means) / self.variances).sum(axis=2)
        return Scores(sigmoid(self.log_odds + (misfit[:, 0] - misfit[:, 1]) / 2))


class NaiveBayes(Classifier):
    scorer = Gaussians

    # With scikit-learn's 1e-9, one feature that happens to be constant within a class outweighs
    # all the others and makes every prediction certain. Weka, which the paper used, floors the
    # variance as well.
    var_smoothing: PositiveFloat = 0.1

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(var_smoothing=self.var_smoothing)
