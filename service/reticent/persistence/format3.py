"""Format 3: the one writer, and its reader."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from reticent.classifiers import CLASSIFIERS, MarginScorer, Scorer
from reticent.classifiers.cox import COX, Hazards
from reticent.classifiers.logistic import Hyperplane
from reticent.classifiers.onnx import OnnxGraph
from reticent.classifiers.own import EQUATION, ESTIMATOR, OWN_CLASSIFIERS, SCORE, ScoreCurve
from reticent.cohort.encoding import Encoder
from reticent.model.blend.imputation import Imputer
from reticent.model.blend.indicators import Indicators
from reticent.model.blend.model import Blend, Limits, Weighting
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.blend.recalibration import Recalibration
from reticent.model.blend.scaling import Scaler, Unscaled
from reticent.model.guards import Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor
from reticent.model.prognosis import CompetingRisk, Prognosis
from reticent.model.voting.calibration import Calibration, CalibratorKey, calibrator_keys
from reticent.model.voting.classifiers import FittedClassifiers
from reticent.model.voting.model import Ensemble
from reticent.model.voting.refits import TrainingRows, Transduction
from reticent.persistence.document import Document
from reticent.persistence.layouts import CALIBRATORS, Arrays, read_part, write_part

_SCORERS: dict[str, type[Scorer]] = {n: kind.scorer for n, kind in CLASSIFIERS.items()}
_SCORERS |= {COX: Hazards, SCORE: ScoreCurve, EQUATION: Hyperplane, ESTIMATOR: OnnxGraph}
_PREPROCESSOR: dict[str, type] = {
    "encoder": Encoder,
    "scaler": Scaler,
    "imputer": Imputer,
    "spread": Spread,
}


def write_metadata(metadata: Metadata) -> bytes:
    return Document.of(metadata).model_dump_json(indent=1).encode()


def write_predictor(predictor: Predictor) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, part in _parts(predictor):
        arrays |= {name: part} if isinstance(part, np.ndarray) else write_part(name, part)
    return arrays


def _parts(predictor: Predictor) -> Iterator[tuple[str, Any]]:
    if isinstance(predictor, Prognosis):
        for position, own in enumerate(predictor.predictors):
            yield from ((_prefix(position) + name, part) for name, part in _parts(own))
        if competing := predictor.competing:
            for name in (*_PREPROCESSOR, "indicators"):
                yield f"competing/{name}", getattr(competing.preprocessor, name)
            yield from ((f"competing/hazards-{n}", own) for n, own in enumerate(competing.hazards))
        return
    yield "encoder", predictor.encoder
    yield "spread", predictor.spread
    yield "guards", predictor.guards
    if isinstance(predictor, Blend):
        yield "scaler", predictor.preprocessor.scaler
        yield "imputer", predictor.preprocessor.imputer
        yield "indicators", predictor.preprocessor.indicators
        yield "weighting", predictor.weighting
        yield "recalibration", predictor.recalibration
        yield "limits", predictor.limits
        for name, part in predictor.scorers.items():
            yield f"classifiers/{name}", part.scorer if isinstance(part, Unscaled) else part
        return
    assert isinstance(predictor, Ensemble)
    if predictor.fit.transduction:
        yield "training", predictor.fit.transduction.training
        if (weights := predictor.fit.transduction.weights) is not None:
            yield "training/weights", weights
    yield from ((f"classifiers/{name}", part) for name, part in predictor.fit.scorers.items())
    yield from ((_name(key), part) for key, part in predictor.calibration.calibrators.items())


def read_metadata(content: bytes) -> Metadata:
    return Document.model_validate_json(content).build()


def read_predictor(metadata: Metadata, arrays: Arrays) -> Predictor:
    predictors = tuple(
        _read_one(own, _under(_prefix(position), arrays))
        for position, own in enumerate((metadata, *metadata.others))
    )
    competing = None
    if under := _under("competing/", arrays):
        hazards = (read_part(Hazards, f"hazards-{n}", under) for n in range(len(predictors)))
        competing = CompetingRisk(_read_preprocessor(under), tuple(hazards))
    if competing is None and len(predictors) == 1:
        return predictors[0]
    return Prognosis(metadata.study.horizons, predictors, competing)


def _read_preprocessor(arrays: Arrays) -> Preprocessor:
    parts: list[Any] = [read_part(kind, name, arrays) for name, kind in _PREPROCESSOR.items()]
    if "indicators/features" in arrays:  # which format 2 lacks
        parts.append(read_part(Indicators, "indicators", arrays))
    return Preprocessor(*parts)


def _prefix(position: int) -> str:
    """The default horizon's arrays have none."""
    return f"horizon-{position}/" if position else ""


def _under(prefix: str, arrays: Arrays) -> Arrays:
    if not prefix:
        return arrays
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _read_one(metadata: Metadata, arrays: Arrays) -> Predictor:
    rule, guards = metadata.rule, read_part(Guards, "guards", arrays)
    scorers = {
        name: read_part(_SCORERS[name], f"classifiers/{name}", arrays) for name in rule.classifiers
    }
    if rule.blends:
        preprocessor = _read_preprocessor(arrays)
        scaler, members = preprocessor.scaler, cast(dict[str, MarginScorer], scorers)
        return Blend(
            preprocessor,
            {n: Unscaled(scaler, m) if n in OWN_CLASSIFIERS else m for n, m in members.items()},
            read_part(Weighting, "weighting", arrays),
            read_part(Recalibration, "recalibration", arrays),
            read_part(Limits, "limits", arrays),
            guards,
        )
    encoder, spread = read_part(Encoder, "encoder", arrays), read_part(Spread, "spread", arrays)
    calibrators = {
        key: read_part(key[1], _name(key), arrays) for key in calibrator_keys(rule.pairs)
    }
    return Ensemble(
        FittedClassifiers(encoder, spread, scorers, _transduction(metadata, arrays)),
        Calibration(rule.pairs, calibrators, guards),
        rule.risk_pairs,
    )


def _transduction(metadata: Metadata, arrays: Arrays) -> Transduction | None:
    if "training/rows" not in arrays:
        return None
    training = read_part(TrainingRows, "training", arrays)
    # The settings of the day it was trained, whatever the defaults have since become.
    study = metadata.study.model_copy(update={"classifiers": metadata.classifiers})
    weights = arrays.get("training/weights")
    return Transduction.of(training.rows, training.labels, study, metadata.rule, weights)


def _name(key: CalibratorKey) -> str:
    classifier, kind = key
    return f"calibrators/{classifier}/{CALIBRATORS[kind]}"
