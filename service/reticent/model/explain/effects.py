"""Each feature's effect on the risk of a typical patient."""

import numpy as np

from reticent.arrays import Floats
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor
from reticent.schemas.publication import Effect, Point

_POINTS = 25


def feature_effects(metadata: Metadata, predictor: Predictor) -> list[Effect]:
    """The largest first. Every other feature is as in the typical patient."""
    encoder, effects = predictor.encoder, []
    for position in np.unique(encoder.encoded_features).tolist():
        column, grid = metadata.columns[position], _grid(metadata, predictor, position)
        patients = np.tile(predictor.typical, (len(grid), 1))
        patients[:, position] = grid
        if metadata.rule.policy.decides_by == "risk":
            scale, found = "risk", predictor.predict_raw(patients).risk().tolist()
        else:
            scale, scores = predictor.scores(patients)
            found = [(score, None, None) for score in scores.tolist()]
        typical, *values = map(column.spelt, (encoder.fills[position], *grid))
        points = tuple(Point(value, *own) for value, own in zip(values, found, strict=True))
        effects.append(Effect(column.name, column.unit, typical, scale, points))  # type: ignore[arg-type]
    return sorted(effects, key=lambda effect: -np.ptp([point.risk for point in effect.points]))


def _grid(metadata: Metadata, predictor: Predictor, position: int) -> Floats:
    column, encoder = metadata.columns[position], predictor.encoder
    own = encoder.sources == position
    if column.categories:  # those that training saw
        levels = encoder.levels[own & encoder.varies] if own.sum() > 1 else np.arange(2)
        return np.sort(levels[levels < len(column.categories)]).astype(np.float64)
    if metadata.ranges is not None:
        low, high = metadata.ranges[column.name]
    else:  # format 1 knows only the mean and the spread
        low, high = encoder.centres[own][0] + np.array([-2.0, 2.0]) * encoder.scales[own][0]
        seen = [reference.features[column.name] or 0 for reference in metadata.references]
        least = 0.0 if min(map(float, seen)) >= 0 else -np.inf
        low = max(low, least if column.min is None else column.min)
        high = min(high, np.inf if column.max is None else column.max)
    grid = np.linspace(low, high, _POINTS)
    return np.unique(grid.round() if column.whole else [float(f"{value:.6g}") for value in grid])
