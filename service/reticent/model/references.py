"""Predictions for made-up patients, which are stored with a model and replayed when it loads."""

import math
from collections.abc import Sequence

from reticent.model.metadata import Fields, Reference
from reticent.model.trained import TrainedModel

_TOLERANCE = 1e-7
# ONNX works in single precision, whose last bits differ between processors. One step in a chance's
# fifth digit can move its log-odds by 0.01.
_TOLERANCE_WITH_ESTIMATOR = 0.02


def observe(model: TrainedModel, patients: Sequence[Fields]) -> tuple[Reference, ...]:
    values = model.inputs.read(patients)
    numbers = model.predictor.numbers(values)
    return tuple(
        Reference(
            features=patients[row],
            predicted_class=prediction.predicted_class,
            reason=prediction.reason,
            numbers={name: float(column[row]) for name, column in numbers.items()},
        )
        for row, prediction in enumerate(model.predict(values, [""] * len(values)))
    )


def replays(model: TrainedModel) -> bool:
    """Whether this code, on this machine, still gives the reference patients their answers."""
    return all(map(_replays, model.by_horizon))


def _replays(model: TrainedModel) -> bool:
    stored = model.metadata.references
    again = observe(model, [reference.features for reference in stored])
    tolerance = _TOLERANCE_WITH_ESTIMATOR if model.has_estimator else _TOLERANCE
    return bool(stored) and all(
        (then.predicted_class, then.reason) == (now.predicted_class, now.reason)
        and all(
            math.isclose(number, now.numbers[name], rel_tol=_TOLERANCE, abs_tol=tolerance)
            for name, number in then.numbers.items()
        )
        for then, now in zip(stored, again, strict=True)
    )
