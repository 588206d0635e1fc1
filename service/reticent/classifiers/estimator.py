"""A user's scikit-learn estimator, and its ONNX graph, which is saved in place of a pickle."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Bytes, Floats, Ints, even_draws, logit, sigmoid
from reticent.classifiers.base import Entry
from reticent.classifiers.custom import ESTIMATOR, decode
from reticent.errors import ModelError, StudyError, missing_extra
from reticent.uncertainty import Scores

DIGITS = 5
"""Chances are rounded, so that those which tie in scikit-learn still tie in ONNX."""
_ROWS_KEPT = 500
_TOLERANCE = 1e-3  # in chance; single precision explains less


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


@dataclass(frozen=True)
class OnnxGraph:
    graph: Bytes
    fields: Bytes
    """``Inputs.fields`` as JSON."""
    sources: Ints
    centres: Floats
    scales: Floats
    gives_chances: bool
    output: int
    """Which of its outputs for a patient is the positive class's."""

    @classmethod
    def of(cls, fitted: FittedEstimator) -> Self:
        """Convert an estimator and check that it scores the same, or say why it cannot be saved."""
        inputs = fitted.inputs
        fields = [[f.name, f.columns.tolist(), f.categories] for f in inputs.fields]
        layout = inputs.sources, inputs.centres, inputs.scales
        # Shuffled columns make patients whom it has not seen, and so cannot know by heart.
        known = fitted.examples
        rows = np.vstack([known, np.random.default_rng(0).permuted(known, axis=0)])
        try:
            converted, named = (
                np.frombuffer(content, np.uint8)
                for content in (_convert(fitted), json.dumps(fields).encode())
            )
            both = [  # an SVM's decision value comes first, and a chance last
                cls(converted, named, *layout, fitted.gives_chances, output) for output in (-1, 0)
            ]
            expected = fitted.score(rows).values
            gaps = [np.abs(graph.score(rows).values - expected).max() for graph in both]
        except ModelError:
            raise
        except Exception as error:  # the converters' errors share no base
            cause = " ".join(str(error).split()).partition(". ")[0].rstrip(".")[:300]
            raise _refusal(fitted, f"it cannot be converted to ONNX ({cause})") from error
        if (gap := min(gaps)) > _TOLERANCE:
            raise _refusal(fitted, f"in ONNX its chances differ by up to {gap:.2g}")
        return both[gaps.index(gap)]

    def margins(self, rows: Floats) -> Floats:
        return logit(self.score(rows).values, 10.0 ** (2 - DIGITS))

    def score(self, rows: Floats) -> Scores:
        """One row at a time, since a batch's size changes the last bits of a matrix product."""
        session, inputs = self._session, self._inputs
        given = [c[:, None] for c in inputs.columns(rows)] or [inputs.matrix(rows)]
        used = {each.name for each in session.get_inputs()}
        named = {f"x{n}": cells for n, cells in enumerate(given) if f"x{n}" in used}
        runs = (
            session.run(None, {name: cells[row : row + 1] for name, cells in named.items()})
            for row in range(len(rows))
        )
        outputs = (run[-1][0] for run in runs)  # an array, or a mapping by class
        listed = (list(out.values()) if isinstance(out, dict) else np.ravel(out) for out in outputs)
        return as_scores([out[self.output] for out in listed], chances=self.gives_chances)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Go to another process without the session."""
        return type(self), astuple(self)

    @cached_property
    def _inputs(self) -> Inputs:
        listed = json.loads(self.fields.tobytes())
        fields = (Field(name, np.array(columns), tuple(levels)) for name, columns, levels in listed)
        return Inputs(self.sources, self.centres, self.scales, tuple(fields))

    @cached_property
    def _session(self) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise ModelError(missing_extra("its estimator", "onnx")) from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its messages may quote a patient's values
        return onnxruntime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])


class CustomEstimator(Entry):
    name, label, phrase = ESTIMATOR, "The site's own model", "the study's own estimator"
    scorer = OnnxGraph
    prior = 4.0


def _convert(fitted: FittedEstimator) -> bytes:
    try:
        from skl2onnx import convert_sklearn
        from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    except ImportError:
        raise ModelError(missing_extra("Saving an estimator", "onnx")) from None
    types = [
        (field.name, (StringTensorType if field.categories else FloatTensorType)([None, 1]))
        for field in fitted.inputs.fields
    ] or [("x0", FloatTensorType([None, len(fitted.inputs.centres)]))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the result is checked instead
        model = convert_sklearn(fitted.estimator, "estimator", types)
    # The converter respells names that are no identifiers, so inputs go by their position.
    names = {each.name: f"x{n}" for n, each in enumerate(model.graph.input)}
    for each in model.graph.input:
        each.name = names[each.name]
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    return bytes(model.SerializeToString())


def _refusal(fitted: FittedEstimator, why: str) -> ModelError:
    return ModelError(
        f"{describe(fitted.estimator)} cannot be saved: {why}. A saved model is never a pickle. "
        "This one still works in memory; to serve it, give its output as a score column."
    )
