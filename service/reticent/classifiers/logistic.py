"""Logistic regression, nearly unpenalised (the paper's), with an L2 penalty and with an L1 one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from reticent.arrays import Bools, Floats, Labels, Matrix, project, sigmoid
from reticent.classifiers.base import Classifier, Refitter, Scorer
from reticent.metrics.logistic import fit_logistic
from reticent.metrics.multinomial import centred
from reticent.uncertainty import Scores


@dataclass(frozen=True)
class Hyperplane:
    weights: Floats
    intercept: float

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        return cls(estimator.coef_[0], float(estimator.intercept_[0]))

    def margins(self, rows: Floats) -> Floats:
        margins: Floats = np.vecdot(rows, self.weights) + self.intercept
        return margins

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.margins(rows)))


@dataclass(frozen=True)
class Hyperplanes:
    weights: Matrix
    intercept: Floats

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        return cls(estimator.coef_, estimator.intercept_)

    def margins(self, rows: Floats) -> Floats:
        return centred(project(rows, self.weights) + self.intercept)


def logistic_regression(cost: float, *, lasso: bool = False, seed: int = 0) -> Any:
    """Build the estimator whose penalty is 1 / ``cost``, as the installed scikit-learn spells it.

    From 1.10 on, ``alpha`` takes the place of ``C`` and Newton's method that of liblinear.
    """
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(l1_ratio=float(lasso), max_iter=1000, random_state=seed)
    if hasattr(estimator, "alpha"):
        return estimator.set_params(alpha=1 / cost)
    return estimator.set_params(C=cost, solver="liblinear" if lasso else "lbfgs")


class Penalised(Classifier):
    C: PositiveFloat

    def for_share(self, share: float) -> Self:
        """The penalty shrinks in proportion.

        Otherwise the final fit, with more rows against the same penalty, would give wider scores
        than those that calibrated it, and be too sure.
        """
        return self.model_copy(update={"C": self.C / share})


class Regression(Penalised):
    """One coefficient for each column, so it can be published as an equation."""

    scorer = Hyperplane
    class_scorer = Hyperplanes

    @property
    def precision(self) -> float:
        """Of the penalty, read as a normal prior."""
        return 1 / self.C


class Logistic(Regression):
    name, label, phrase = "lr", "Logistic regression", "logistic regression"

    C: PositiveFloat = 1e4

    def estimator(self, rows: Floats, seed: int) -> Any:
        return logistic_regression(self.C)

    def fit(self, rows: Floats, labels: Labels, seed: int, weights: Floats | None = None) -> Scorer:
        """A column that is constant among the weighted rows would share the intercept at random."""
        if weights is not None and weights.any():
            rows = rows * (np.ptp(rows[weights > 0], axis=0) > 0)
        return super().fit(rows, labels, seed, weights)

    def refitter(self, rows: Floats, labels: Bools, seed: int) -> Refitter:
        """One more patient moves the optimum little, so a few Newton steps from it arrive."""
        design = np.column_stack([rows, np.ones(len(rows))])
        penalties = np.append(np.full(rows.shape[1], 1 / self.C), 0.0)
        targets = labels.astype(np.float64)
        optimum = fit_logistic(design, targets, penalties=penalties)

        def refit(row: Floats) -> list[Scores]:
            joined = np.vstack([design, np.append(row, 1.0)])
            fits = (
                fit_logistic(joined, np.append(targets, label), penalties=penalties, start=optimum)
                for label in (0.0, 1.0)
            )
            return [Scores(sigmoid(np.vecdot(joined, weights))) for weights in fits]

        return refit


class Ridge(Logistic):
    name, label, phrase = "ridge", "Ridge (logistic)", "ridge regression"
    prior = 2.0

    C: PositiveFloat = 0.3

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        return [{"C": cost} for cost in (0.01, 0.05, 0.3, 2.0)]


class Lasso(Regression):
    name, label, phrase = "lasso", "Lasso (logistic)", "lasso regression"
    prior = 2.0

    C: PositiveFloat = 0.2

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        return [{}]

    @property
    def precision(self) -> float:
        """That of a normal prior with the variance of the lasso's."""
        return 1 / (2 * self.C**2)

    def estimator(self, rows: Floats, seed: int) -> Any:
        estimator = logistic_regression(self.C, lasso=True, seed=seed)
        if estimator.solver == "liblinear":  # which penalises an intercept whose column is small
            estimator.set_params(intercept_scaling=10.0)
        return estimator

    def for_classes(self, estimator: Any, classes: int) -> Any:
        """Liblinear knows two classes only."""
        if estimator.solver == "liblinear":
            estimator.set_params(solver="saga", intercept_scaling=1, tol=2e-3, max_iter=60)
        return estimator
