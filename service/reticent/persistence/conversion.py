"""Replacing a user's estimator by its ONNX graph, so that the model can be saved."""

from dataclasses import replace
from typing import Any

from reticent.classifiers.estimator import FittedEstimator
from reticent.classifiers.onnx import OnnxGraph
from reticent.model.blend.model import Blend
from reticent.model.blend.scaling import Unscaled
from reticent.model.predictor import Predictor
from reticent.model.prognosis import Prognosis
from reticent.model.references import observe
from reticent.model.trained import TrainedModel
from reticent.model.voting.model import Ensemble


def converted(model: TrainedModel) -> TrainedModel:
    """Its reference patients are scored anew, since the last digits change."""
    if not model.has_estimator:
        return model
    predictor, described = _predictor(model.predictor), []
    for own in TrainedModel(model.metadata, predictor).by_horizon:
        references = observe(own, [each.features for each in own.metadata.references])
        described.append(own.metadata.model_copy(update={"references": references}))
    return TrainedModel(described[0].model_copy(update={"others": tuple(described[1:])}), predictor)


def _predictor(own: Predictor) -> Predictor:
    if isinstance(own, Prognosis):
        return replace(own, predictors=tuple(map(_predictor, own.predictors)))
    if isinstance(own, Blend):
        return replace(own, scorers={name: _scorer(each) for name, each in own.scorers.items()})
    assert isinstance(own, Ensemble)
    scorers = {name: _scorer(each) for name, each in own.fit.scorers.items()}
    return replace(own, fit=replace(own.fit, scorers=scorers))


def _scorer(scorer: Any) -> Any:
    if isinstance(scorer, Unscaled):
        return replace(scorer, scorer=_scorer(scorer.scorer))
    return OnnxGraph.of(scorer) if isinstance(scorer, FittedEstimator) else scorer
