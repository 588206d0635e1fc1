"""The schema of arrays.npz in formats 2 and 3: each fitted part's arrays, types and shapes.

An array is stored as ``PART/NAME``. The names are listed in the order that the part's class takes
them, so a field can be renamed in the code without a change to users' files.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

import numpy as np

from reticent.classifiers.cox import Hazards
from reticent.classifiers.logistic import Hyperplane
from reticent.classifiers.naive_bayes import Gaussians
from reticent.classifiers.network import Layers
from reticent.classifiers.onnx import OnnxGraph
from reticent.classifiers.own import ScoreCurve
from reticent.classifiers.splines import Curves
from reticent.classifiers.svm import SupportVectors
from reticent.classifiers.trees import BoostedTrees, Trees
from reticent.cohort.encoding import Encoder
from reticent.model.blend.imputation import Imputer
from reticent.model.blend.indicators import Indicators
from reticent.model.blend.model import Limits, Weighting
from reticent.model.blend.recalibration import Recalibration
from reticent.model.blend.scaling import Scaler
from reticent.model.guards import Guards, Spread
from reticent.model.voting.refits import TrainingRows
from reticent.uncertainty.conformal import Conformal
from reticent.uncertainty.dcp import Arctangent
from reticent.uncertainty.direct import Direct
from reticent.uncertainty.isotonic import Isotonic
from reticent.uncertainty.platt import Platt
from reticent.uncertainty.venn_abers import VennAbers

Arrays = Mapping[str, Any]
Part = TypeVar("Part")


class _Array(NamedTuple):
    dtype: type
    dimensions: int


_NUMBER, _VECTOR, _MATRIX = (_Array(np.float64, dimensions) for dimensions in range(3))
_COUNT, _POSITIONS, _FLAGS = _Array(np.int64, 0), _Array(np.int64, 1), _Array(np.bool_, 1)
_BYTES = _Array(np.uint8, 1)

_NODES = {
    "roots": _POSITIONS,
    "columns": _POSITIONS,
    "cuts": _VECTOR,
    "children": _POSITIONS,
    "values": _VECTOR,
    "depth": _COUNT,
}
_LAYOUTS: dict[type, dict[str, _Array]] = {
    Encoder: {
        "fills": _VECTOR,
        "sources": _POSITIONS,
        "levels": _POSITIONS,
        "centres": _VECTOR,
        "scales": _VECTOR,
        "varies": _FLAGS,
    },
    Spread: {"axes": _MATRIX, "extra_precisions": _VECTOR, "precision": _NUMBER},
    Guards: {
        "most_distant": _VECTOR,
        "most_novel": _COUNT,
        "most_missing": _COUNT,
        "counted": _FLAGS,
        "required": _FLAGS,
    },
    TrainingRows: {"rows": _MATRIX, "labels": _FLAGS},
    # Classifiers
    Gaussians: {"means": _MATRIX, "variances": _MATRIX, "log_odds": _NUMBER},
    Hyperplane: {"weights": _VECTOR, "intercept": _NUMBER},
    Curves: {"lows": _VECTOR, "steps": _VECTOR, "weights": _MATRIX, "intercept": _NUMBER},
    Hazards: {"weights": _MATRIX, "steps": _MATRIX},
    Trees: _NODES,
    BoostedTrees: _NODES,
    SupportVectors: {
        "vectors": _MATRIX,
        "squared_lengths": _VECTOR,
        "coefficients": _VECTOR,
        "intercept": _NUMBER,
        "gamma": _NUMBER,
        "degree": _COUNT,
        "coef0": _NUMBER,
        "norm": _NUMBER,
    },
    Layers: {
        "hidden_weights": _MATRIX,
        "hidden_biases": _VECTOR,
        "output_weights": _VECTOR,
        "output_bias": _NUMBER,
    },
    ScoreCurve: {
        "column": _COUNT,
        "centre": _NUMBER,
        "scale": _NUMBER,
        "ends": _VECTOR,
        "weights": _VECTOR,
        "intercept": _NUMBER,
    },
    OnnxGraph: {
        "graph": _BYTES,
        "fields": _BYTES,
        "sources": _POSITIONS,
        "centres": _VECTOR,
        "scales": _VECTOR,
        "gives_chances": _Array(np.bool_, 0),
        "output": _COUNT,
    },
    # Calibrators
    Conformal: {"negative": _VECTOR, "positive": _VECTOR},
    VennAbers: {"knots": _VECTOR, "p0": _VECTOR, "p1": _VECTOR},
    Isotonic: {"knots": _VECTOR, "heights": _VECTOR},
    Platt: {"centre": _NUMBER, "slope": _NUMBER, "intercept": _NUMBER},
    Direct: {"widest": _NUMBER},
    Arctangent: {},
    # The blend
    Scaler: {"powers": _VECTOR, "centres": _VECTOR, "scales": _VECTOR},
    Imputer: {
        "mean": _VECTOR,
        "precision": _MATRIX,
        "lows": _VECTOR,
        "highs": _VECTOR,
        "features": _POSITIONS,
        "discrete": _FLAGS,
        "points": _MATRIX,
        "few_points": _MATRIX,
    },
    Indicators: {"features": _POSITIONS, "shares": _VECTOR, "weights": _MATRIX},
    Weighting: {"slopes": _VECTOR, "intercepts": _VECTOR, "weights": _VECTOR},
    Recalibration: {"slope": _NUMBER, "intercept": _NUMBER, "covariance": _MATRIX},
    Limits: {
        "surest": _NUMBER,
        "base_rate": _NUMBER,
        "per_distance": _NUMBER,
        "most_unknown": _NUMBER,
    },
}
CALIBRATORS: dict[type, str] = {
    Conformal: "conformal",
    VennAbers: "venn_abers",
    Isotonic: "isotonic",
    Platt: "platt",
    Direct: "direct",
    Arctangent: "arctangent",
}


def write_part(name: str, part: Any) -> dict[str, Any]:
    layout = _LAYOUTS[type(part)]
    return {
        f"{name}/{key}": np.asarray(getattr(part, field.name), dtype=array.dtype)
        for (key, array), field in zip(layout.items(), fields(part), strict=True)
    }


def read_part(kind: type[Part], name: str, arrays: Arrays) -> Part:
    """Build a part, or raise ``KeyError`` or ``ValueError``. A file never chooses the class."""
    values = []
    for key, expected in _LAYOUTS[kind].items():
        array = arrays[f"{name}/{key}"]
        if array.ndim != expected.dimensions or not np.can_cast(array.dtype, expected.dtype):
            raise ValueError(f"{name}/{key} has the wrong type or shape")
        array = array.astype(expected.dtype, copy=False)
        values.append(array if array.ndim else array.item())
    return kind(*values)
