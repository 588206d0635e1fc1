"""Logistic regression on a penalised cubic spline of each column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat

from reticent.arrays import Floats, Matrix, project, sigmoid
from reticent.classifiers.logistic import Penalised, logistic_regression
from reticent.metrics.multinomial import centred
from reticent.uncertainty import Scores

_DEGREE = 3
_MOST_CELLS = 20_000_000  # of the expanded rows that are fitted on: 160 MB


@dataclass(frozen=True)
class Curves:
    """A sum of one curve for each column. Each is level beyond the range seen in training."""

    lows: Floats
    steps: Floats
    """(d,) The distance between a column's knots, which start at ``lows``."""
    weights: Matrix
    """(d, knots + 1) Of the terms that ``_terms`` makes."""
    intercept: float

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        lows, steps, (weights,), (intercept,) = _as_powers(estimator)
        return cls(lows, steps, weights, float(intercept))

    def margins(self, rows: Floats) -> Floats:
        terms = _expanded(rows, self.lows, self.steps, self.weights.size)
        margins: Floats = np.vecdot(terms, self.weights.ravel()) + self.intercept
        return margins

    def score(self, rows: Floats) -> Scores:
        return Scores(sigmoid(self.margins(rows)))


@dataclass(frozen=True)
class ClassCurves:
    """As ``Curves``, with each class's weights in one row."""

    lows: Floats
    steps: Floats
    weights: Matrix
    intercept: Floats

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        lows, steps, weights, intercepts = _as_powers(estimator)
        return cls(lows, steps, weights.reshape(len(weights), -1), intercepts)

    def margins(self, rows: Floats) -> Floats:
        terms = _expanded(rows, self.lows, self.steps, self.weights.shape[1])
        return centred(project(terms, self.weights) + self.intercept)


def _as_powers(estimator: Any) -> tuple[Floats, Floats, Floats, Floats]:
    """Rewrite each class's B-splines as powers, which take a few array operations to evaluate."""
    splines, regression, knots = estimator[0].bsplines_, estimator[-1], estimator[0].n_knots
    lows, highs = np.array([spline.t[[_DEGREE, -_DEGREE - 1]] for spline in splines]).T
    steps = np.where(highs > lows, (highs - lows) / (knots - 1), 1.0)
    places = np.linspace(0, knots - 1, knots + 2)
    terms = estimator[0].transform(lows + places[:, None] * steps) * regression.coef_[:, None]
    heights = terms.reshape(len(terms), len(places), len(lows), -1).sum(axis=3)
    heights = np.where(highs == lows, heights[:, :1], heights)
    design = np.column_stack([np.ones(len(places)), _terms(places, knots)])
    solved = np.linalg.solve(design, heights)
    intercepts = regression.intercept_ + solved[:, 0].sum(axis=1)
    return lows, steps, solved[:, 1:].swapaxes(1, 2).copy(), intercepts


def _expanded(rows: Floats, lows: Floats, steps: Floats, width: int) -> Floats:
    knots = width // len(lows) - 1
    return _terms(np.minimum((rows - lows) / steps, knots - 1), knots).reshape(len(rows), width)


def _terms(places: Floats, knots: int) -> Floats:
    """Return t, t squared, and the cube of how far t is past each knot but the last."""
    past = np.maximum(places.ravel() - np.arange(knots - 1.0)[:, None], 0.0)
    squares, terms = past * past, np.empty((places.size, knots + 1))
    terms[:, 0], terms[:, 1] = past[0], squares[0]
    terms.T[2:] = squares * past
    return terms.reshape(*places.shape, knots + 1)


class Splines(Penalised):
    name, label, phrase = "splines", "Splines (logistic)", "spline regression"
    scorer = Curves
    class_scorer = ClassCurves
    weights_argument = "regression__sample_weight"

    C: PositiveFloat = 1.0
    n_knots: int = Field(default=4, ge=2, le=10)

    @classmethod
    def variants(cls, rows: int) -> list[dict[str, Any]]:
        return [{"C": cost} for cost in (0.3, 3.0)]

    def most_rows(self, width: int) -> int:
        return _MOST_CELLS // (width * (self.n_knots + 2))

    def estimator(self, rows: Floats, seed: int) -> Any:
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import SplineTransformer

        splines = SplineTransformer(n_knots=self.n_knots, degree=_DEGREE, extrapolation="constant")
        return Pipeline([("splines", splines), ("regression", logistic_regression(self.C))])
