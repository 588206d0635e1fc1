"""The groups that monitoring tells apart. They come from the model, so no record moves them."""

import math
from statistics import NormalDist

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.subgroups import age_and_sex, grouping_of
from reticent.model.trained import TrainedModel
from reticent.schemas.groups import Grouping
from reticent.text import fold

NO_GROUP = -1
_FEW_STEPS = 4
_BELL = np.array([NormalDist().inv_cdf(share / 100) for share in range(1, 100)])


def groupings_of(model: TrainedModel) -> tuple[Grouping, ...]:
    """A model that stores none gets its study's subgroups, or else age and sex."""
    metadata = model.metadata
    if metadata.groupings:
        return metadata.groupings
    names = [column.name for column in metadata.columns]
    positions = {fold(name): position for position, name in enumerate(names)}
    wanted = dict.fromkeys(map(fold, metadata.study.subgroups or age_and_sex(names)))
    found = (positions[name] for name in wanted if name in positions)
    return tuple(grouping_of(metadata.columns[each], _like_training(model, each)) for each in found)


def _like_training(model: TrainedModel, position: int) -> Floats:
    """Make up a feature's training values from the little that the model remembers of them."""
    column, encoder = model.metadata.columns[position], model.predictor.encoder
    if column.categories:
        return np.arange(len(column.categories), dtype=np.float64)
    median, encoded = float(encoder.fills[position]), encoder.sources == position
    low, high = (model.metadata.ranges or {}).get(column.name, (-math.inf, math.inf))
    if not encoded.any():  # selection dropped it
        scale = (high - low) / 4 if 0 < high - low < math.inf else max(abs(median) / 8, 1.0)
    elif (scale := encoder.scales[encoded].item()) == 0.5:  # as for any two codes one apart
        lower = math.floor(encoder.centres[encoded].item())
        return np.array([lower, lower + 1.0])
    if low.is_integer() and high.is_integer() and high - low <= _FEW_STEPS:
        return np.arange(low, high + 1)
    decimals = -math.floor(math.log10(scale / 2))
    return np.asarray((median + scale * _BELL).round(decimals).clip(low, high))


def memberships(model: TrainedModel, values: Floats) -> Ints:
    """Return (n, groupings): the position of each patient's group in each, or ``NO_GROUP``."""
    groupings, names = groupings_of(model), [column.name for column in model.metadata.columns]
    found = np.empty((len(values), len(groupings)), dtype=np.intp)
    for number, grouping in enumerate(groupings):
        inside = grouping.members(values[:, names.index(grouping.column)])
        found[:, number] = np.where(inside.any(axis=1), inside.argmax(axis=1), NO_GROUP)
    return found


def unrecorded_subgroups(model: TrainedModel) -> list[str]:
    """Those that the study declares, but no request carries."""
    features = {fold(column.name) for column in model.metadata.columns}
    return [name for name in model.metadata.study.subgroups if fold(name) not in features]
