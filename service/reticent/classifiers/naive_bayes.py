"""Gaussian naive Bayes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from reticent.arrays import Bools, Floats, Matrix, sigmoid
from reticent.classifiers.base import Classifier, Refitter
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Gaussians:
    """Means and variances (2, d) of the negative and the positive class."""

    means: Matrix
    variances: Matrix
    log_odds: float
    """The prior log-odds, with the normalising terms of both classes folded in."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        return cls.of(estimator.theta_, estimator.var_, estimator.class_count_)

    @classmethod
    def of(cls, means: Floats, variances: Floats, counts: Floats) -> Self:
        # Smoothing is relative to the widest column, so it is zero when no column varies.
        variances = np.where(variances > 0, variances, 1.0)
        constants = np.log(counts) - np.log(variances).sum(axis=1) / 2
        return cls(means, variances, float(constants[1] - constants[0]))

    def score(self, rows: Floats) -> Scores:
        misfit = (np.square(rows[:, None, :] - self.means) / self.variances).sum(axis=2)
        return Scores(sigmoid(self.log_odds + (misfit[:, 0] - misfit[:, 1]) / 2))


class NaiveBayes(Classifier):
    name, label, phrase = "nb", "Naive Bayes", "naive Bayes"
    scorer = Gaussians

    # With scikit-learn's 1e-9, one feature that happens to be constant within a class outweighs
    # all the others and makes every prediction certain. Weka, which the paper used, floors the
    # variance as well.
    var_smoothing: PositiveFloat = 0.1

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(var_smoothing=self.var_smoothing)

    def refitter(self, rows: Floats, labels: Bools, seed: int) -> Refitter:
        """A fit is only counts, sums and sums of squares by class, so add the patient to them."""

        def powers(values: Floats) -> Floats:
            return np.array([np.ones_like(values), values, np.square(values)])

        totals = np.stack([powers(rows[labels == y]).sum(axis=1) for y in (False, True)], axis=1)

        def refit(row: Floats) -> list[Scores]:
            joined, results = np.vstack([rows, row]), []
            for label in (0, 1):
                updated = totals.copy()
                updated[:, label] += powers(row)
                counts, sums, squares = updated
                overall = squares.sum(axis=0) / len(joined) - (sums.sum(axis=0) / len(joined)) ** 2
                means = sums / counts
                variances = squares / counts - means**2 + self.var_smoothing * overall.max()
                results.append(Gaussians.of(means, variances, counts[:, 0]).score(joined))
            return results

        return refit
