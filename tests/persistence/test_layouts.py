"""A part's fields are the names in users' files, so none may be renamed or reshaped unnoticed."""

from reticent.classifiers import REGISTRY
from reticent.cohort.encoding import Encoder
from reticent.model.blend.history import Shift
from reticent.model.blend.imputation import Imputer
from reticent.model.blend.indicators import Indicators
from reticent.model.blend.model import Limits, Weighting
from reticent.model.blend.preprocessing import Scaler
from reticent.model.blend.recalibration import Recalibration
from reticent.model.blend.summaries import Summaries
from reticent.model.guards import Guards, Spread
from reticent.model.parts import layout
from reticent.model.voting.refits import TrainingRows
from reticent.persistence.document import Document
from reticent.uncertainty import METHODS
from reticent.uncertainty.conformal import WithinClasses

# Each field with its number of dimensions.
STORED = {
    "Encoder": "fills:1 sources:1 levels:1 centres:1 scales:1 varies:1",
    "Spread": "axes:2 extra_precisions:1 precision:0",
    "Guards": "most_distant:1 most_novel:0 most_missing:0 counted:1 required:1",
    "TrainingRows": "rows:2 labels:1",
    "Gaussians": "means:2 variances:2 log_odds:0",
    "Hyperplane": "weights:1 intercept:0",
    "Curves": "lows:1 steps:1 weights:2 intercept:0",
    "Hazards": "weights:2 steps:2",
    "Trees": "roots:1 columns:1 cuts:1 children:1 values:None depth:0",
    "BoostedTrees": "roots:1 columns:1 cuts:1 children:1 values:None depth:0",
    "SupportVectors": "vectors:2 squared_lengths:1 coefficients:1 intercept:0 gamma:0 degree:0 "
    "coef0:0 norm:0",
    "Layers": "hidden_weights:2 hidden_biases:1 output_weights:1 output_bias:0",
    "ScoreCurve": "column:0 centre:0 scale:0 ends:1 weights:1 intercept:0",
    "OnnxGraph": "graph:1 fields:1 sources:1 centres:1 scales:1 gives_chances:0 output:0",
    "Conformal": "negative:1 positive:1",
    "VennAbers": "knots:1 p0:1 p1:1",
    "Isotonic": "knots:1 heights:1",
    "Platt": "centre:0 slope:0 intercept:0",
    "Direct": "widest:0",
    "Arctangent": "",
    "Scaler": "powers:1 centres:1 scales:1",
    "Imputer": "mean:1 precision:2 lows:1 highs:1 features:1 discrete:1 points:2 few_points:2",
    "Indicators": "features:1 shares:1 weights:2",
    "Weighting": "slopes:1 intercepts:None weights:1",
    "Recalibration": "slope:0 intercept:None covariance:2",
    "Summaries": "features:1 centres:1 scales:1 powers:1 categorical:1 carried:1 usual_gap:0 "
    "look_back:0",
    "Shift": "slope:0 intercept:0",
    "Hyperplanes": "weights:2 intercept:1",
    "ClassCurves": "lows:1 steps:1 weights:2 intercept:1",
    "ClassVectors": "vectors:2 squared_lengths:1 coefficients:2 intercept:1 gamma:0 degree:0 "
    "coef0:0",
    "ClassTrees": "roots:1 columns:1 cuts:1 children:1 values:None depth:0",
    "BoostedClassTrees": "roots:1 columns:1 cuts:1 children:1 values:None depth:0 classes:0",
    "WithinClasses": "strangeness:1 counts:1",
    "Limits": "surest:0 base_rate:0 per_distance:0 most_unknown:0",
}
STORED_AS_JSON = {
    "Step": "reason excluded rows patients",
    "Certificate": "patients thresholds cutoffs first_visits",
    "AnswerCounts": "answered correct share accuracy low high",
    "Rate": "count total value low high",
    "Zone": "share events",
    "Zones": "rule_out between rule_in sensitivity specificity",
    "Notice": "code message column severity",
    "Reference": "features predicted_class reason numbers",
    "HistoryUse": "features look_back time_of_day",
    "Sets": "size coverage classes",
    "Lineage": "parent basis check",
    "Incidence": "horizon event competing censored",
    "Term": "feature category coefficient step odds_ratio low high typical unit",
    "Comparison": "measure equation model loss low high",
    "Equation": "classifier positive_class horizon intercept terms comparisons",
}


def test_parts_keep_the_layouts_of_the_released_formats():
    kinds = [Encoder, Spread, Guards, TrainingRows, Scaler, Imputer, Indicators]
    kinds += [Weighting, Recalibration, Limits, Summaries, Shift, WithinClasses]
    kinds += [entry.scorer for entry in REGISTRY.values() if entry.name != "ordinal"]
    kinds += filter(None, (entry.class_scorer for entry in REGISTRY.values()))
    kinds += [method.calibrator for method in METHODS.values()]
    found = {
        kind.__name__: " ".join(f"{name}:{rank}" for name, (_, rank) in layout(kind).items())
        for kind in kinds
    }
    assert {name: found[name] for name in STORED} == STORED


def test_classes_that_are_stored_whole_keep_their_fields():
    schemas = Document.model_json_schema()["$defs"]
    assert {n: " ".join(schemas[n]["properties"]) for n in STORED_AS_JSON} == STORED_AS_JSON
