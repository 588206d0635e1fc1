"""What can be published of a model: each feature's effect, and its equations."""

import numpy as np

from reticent.arrays import Floats
from reticent.classifiers import CLASSIFIERS
from reticent.classifiers.logistic import Regression
from reticent.errors import ModelError, listed, quoted
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor
from reticent.model.rules import Rule
from reticent.schemas.publication import Effect, Equation, Point
from reticent.text import fold

MOST_TERMS = 100
_POINTS = 25


def feature_effects(metadata: Metadata, predictor: Predictor) -> list[Effect]:
    """The feature with the largest first. Every other feature is as in the typical patient."""
    positions = np.unique(predictor.encoder.encoded_features).tolist()
    by_feature = [_effects_of(metadata, predictor, position) for position in positions]
    by_feature.sort(key=lambda effects: -max(effect.size for effect in effects))
    return [effect for effects in by_feature for effect in effects]


def _effects_of(metadata: Metadata, predictor: Predictor, position: int) -> list[Effect]:
    """One, or one for each of several classes."""
    column, grid = metadata.columns[position], _grid(metadata, predictor, position)
    patients, policy = np.tile(predictor.typical, (len(grid), 1)), metadata.rule.policy
    patients[:, position] = grid
    if policy.decides_by == "risk" and not policy.sets:
        scale, curves = "risk", [predictor.predict_raw(patients).risk().tolist()]
    else:
        scale, scores = predictor.scores(patients)
        by_class = scores.reshape(len(grid), -1).T.tolist()
        curves = [[(score, None, None) for score in curve] for curve in by_class]
    typical, *values = map(column.spelt, (predictor.encoder.fills[position], *grid))
    effects = []
    for name, curve in zip(metadata.classes if policy.sets else [None], curves, strict=True):
        points = tuple(Point(value, *risk) for value, risk in zip(values, curve, strict=True))
        effects.append(Effect(column.name, column.unit, typical, scale, points, name))  # type: ignore[arg-type]
    return effects


def _grid(metadata: Metadata, predictor: Predictor, position: int) -> Floats:
    column, encoder = metadata.columns[position], predictor.encoder
    encoded = encoder.sources == position
    if column.categories:  # those that training saw
        levels = encoder.levels[encoded & encoder.varies] if encoded.sum() > 1 else np.arange(2)
        return np.sort(levels[levels < len(column.categories)]).astype(np.float64)
    if metadata.ranges is not None:
        low, high = metadata.ranges[column.name]
    else:  # format 1 knows only the mean and the spread
        low, high = encoder.centres[encoded][0] + np.array([-2.0, 2.0]) * encoder.scales[encoded][0]
        seen = [reference.features[column.name] or 0 for reference in metadata.references]
        least = 0.0 if min(map(float, seen)) >= 0 else -np.inf
        low = max(low, least if column.min is None else column.min)
        high = min(high, np.inf if column.max is None else column.max)
    grid = np.linspace(low, high, _POINTS)
    return np.unique(grid.round() if column.whole else [float(f"{value:.6g}") for value in grid])


def regressions_of(rule: Rule) -> list[str]:
    """Those that a blend favours come first."""
    if rule.policy.sets:
        return []
    kinds = sorted(CLASSIFIERS.values(), key=lambda kind: -kind.prior)
    names = [kind.name for kind in kinds if issubclass(kind, Regression)]
    return [name for name in names if rule.policy.decides_by == "risk" or name in rule.classifiers]


def equation_of(metadata: Metadata, classifier: str | None) -> Equation:
    """By default the first that the model has."""
    found = {equation.classifier: equation for equation in metadata.equations}
    if not found:
        raise ModelError(f"This model has no equation: {_why_none(metadata)}.")
    if (name := fold(classifier or next(iter(found)))) not in found:
        raise ModelError(f"This model has equations for {listed(found)}, not {quoted(name)}.")
    return found[name]


def _why_none(metadata: Metadata) -> str:
    if metadata.rule.policy.sets:
        return "it has several classes. Train one against the rest with --positive"
    if not regressions_of(metadata.rule):
        return "its rule has no regression classifier. Train with the rule blend"
    if metadata.is_recalibrated:
        return "it was recalibrated. The version that it was made from has the cohort's"
    if metadata.ranges is None:
        return "it was trained before models kept one. Train it again"
    return f"it would have more than {MOST_TERMS} terms. Train on fewer features, or select them"
