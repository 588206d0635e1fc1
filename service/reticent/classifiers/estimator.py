"""A user's scikit-learn estimator, which scores by itself until it is saved as ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, even_draws, logit, sigmoid
from reticent.classifiers.custom import decode
from reticent.errors import StudyError
from reticent.uncertainty import Scores

DIGITS = 5
"""Chances are rounded, so that those which tie in scikit-learn still tie in ONNX."""
_ROWS_KEPT = 500


class Field(NamedTuple):
    """One feature, as an estimator that picks its columns gets it."""

    name: str
    columns: Ints
    categories: tuple[str, ...]
    """One for each column, and for a feature with two categories then the other."""


@dataclass(frozen=True)
class Inputs:
    """Turns encoded rows into what an estimator is given."""

    sources: Ints
    """The encoded column behind each of the estimator's."""
    centres: Floats
    scales: Floats
    """Zero where a column is constant, and so has no source."""
    fields: tuple[Field, ...]
    """Empty for a plain matrix, in which a category is a column of ones and zeros."""

    def matrix(self, rows: Floats) -> Any:
        """In single precision, which is all that ONNX has for most estimators."""
        values = decode(rows[:, self.sources], self.centres, self.scales)
        return values.clip(-1e30, 1e30).astype(np.float32)

    def columns(self, rows: Floats) -> list[Any]:
        matrix = self.matrix(rows)
        return [_cells(field, matrix[:, field.columns]) for field in self.fields]

    def of(self, rows: Floats) -> Any:
        if not self.fields:
            return self.matrix(rows).astype(np.float64)
        import pandas as pd

        named = zip(self.fields, self.columns(rows), strict=True)
        return pd.DataFrame({f.name: c if f.categories else c.astype(np.float64) for f, c in named})


def _cells(field: Field, block: Floats) -> Any:
    if not field.categories:
        return block[:, 0]
    shares = np.column_stack([block, 1 - block.sum(axis=1)])[:, : len(field.categories)]
    return np.array(field.categories, dtype=object)[shares.argmax(axis=1)]


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    inputs: Inputs
    examples: Floats
    """Some training rows, to check a conversion on. They are never saved."""

    @classmethod
    def fit(
        cls,
        estimator: Any,
        inputs: Inputs,
        rows: Floats,
        labels: Bools,
        weights: Floats | None,
        seed: int,
    ) -> Self:
        """Fit a copy. One that takes no weights gets rows in proportion to theirs."""
        from sklearn import clone, config_context
        from sklearn.utils.validation import has_fit_parameter

        copy, named = clone(estimator), {}
        unseeded = (
            n for n, v in copy.get_params().items() if n.endswith("random_state") and v is None
        )
        copy.set_params(**dict.fromkeys(unseeded, seed))
        if weights is not None:
            if has_fit_parameter(copy, "sample_weight"):
                drawn, named = np.flatnonzero(weights), {"sample_weight": weights[weights > 0]}
            else:
                drawn = even_draws(weights, int(np.count_nonzero(weights)))
            rows, labels = rows[drawn], labels[drawn]
        try:
            with config_context(assume_finite=False, skip_parameter_validation=False):
                copy.fit(inputs.of(rows), labels.astype(np.int64), **named)
        except Exception as error:  # whatever the user's code raises
            raise StudyError(f"{describe(copy)} could not be fitted: {error}") from error
        return cls(copy, inputs, rows[:: len(rows) // _ROWS_KEPT + 1])

    @property
    def gives_chances(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def margins(self, rows: Floats) -> Floats:
        return logit(self.score(rows).values, 10.0 ** (2 - DIGITS))

    def score(self, rows: Floats) -> Scores:
        if not len(rows):
            return Scores(np.empty(0))
        given = self.inputs.of(rows)
        if self.gives_chances:
            return as_scores(self.estimator.predict_proba(given)[:, 1], chances=True)
        return as_scores(self.estimator.decision_function(given), chances=False)


def as_scores(output: Sequence[float] | Floats, *, chances: bool) -> Scores:
    values = np.asarray(output, dtype=np.float64)
    if np.isnan(values).any():
        raise StudyError("The estimator gave a patient NaN for a score.")
    return Scores((values if chances else sigmoid(values)).clip(0, 1).round(DIGITS))


def describe(estimator: Any) -> str:
    return " ".join(repr(estimator).split())


def picks_columns(estimator: Any) -> bool:
    """Whether it holds a ColumnTransformer, and so expects the table's own columns."""
    from sklearn.compose import ColumnTransformer

    return any(isinstance(part, ColumnTransformer) for part in estimator.get_params().values())
