"""Telling a column of sampling weights from a measurement, such as the body's weight."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.columns import names
from reticent.schemas.features import Column

_MANY = 10  # patients who share a value
_MOST_STRATA = 20
_HEAVIEST_NEWBORN = 7_000  # in grams, and more than anyone weighs in another unit


def sign_of_weights(
    column: Column, values: Floats, patients: Ints, classes: Sequence[Bools]
) -> str | None:
    """Say why a column looks like sampling weights, if it does. ``classes`` are their members."""
    by_name = names.is_sampling_weight(column.name)
    if column.type != "numeric" or not (by_name or names.may_be_sampling_weight(column.name)):
        return None
    given = values > 0
    weights, levels = values[given], np.unique(values[given])
    if len(levels) < 2:
        return None
    if by_name:
        return "it is named as they are"
    if (values < 0).any():
        return None
    for members in classes:
        rows = members & given
        if len(np.unique(patients[rows])) >= _MANY and not np.ptp(values[rows]):
            return "all the patients of one class have the same value"
    most = min(_MOST_STRATA, len(np.unique(patients[given])) / _MANY)
    if len(levels) <= most and not _is_on_a_scale(levels):
        return f"it has only {len(levels)} different values"
    # Very small babies also average 1 kg, but then none of them weighs 3.
    if abs(weights.mean() - 1) < 0.01 and levels[-1] > 3:
        return "its values average 1"
    if np.quantile(weights, 0.75) > _HEAVIEST_NEWBORN and (weights % 1 > 0).mean() > 0.5:
        return "its values are too large for a body's weight"
    return None


def _is_on_a_scale(levels: Floats) -> bool:
    """Whether sorted values go in steps, as codes do, or weights to the nearest 5 kg."""
    step = np.diff(levels).min()
    if len(levels) == 2:
        return bool(step == 1)
    # The longer a scale, the more of its steps may be unused.
    return bool(np.ptp(levels) / step < len(levels) * (3 if len(levels) >= 5 else 1))
