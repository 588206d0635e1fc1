"""A user's estimator as an ONNX graph, which can be saved and served without a pickle."""

import json
import warnings
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from reticent.arrays import Bytes, Floats, Ints, logit
from reticent.classifiers.base import Entry
from reticent.classifiers.custom import ESTIMATOR
from reticent.classifiers.estimator import (
    DIGITS,
    Field,
    FittedEstimator,
    Inputs,
    as_scores,
    describe,
)
from reticent.errors import ModelError, missing_extra
from reticent.uncertainty import Scores

_TOLERANCE = 1e-3  # in chance; single precision explains less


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
