"""Imputing, one-hot encoding and scaling, learnt from training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.schemas.features import UNSEEN, Column
from reticent.text import fold, fold_value

# Absurd values must end as atypical patients, not as overflow in a square or a kernel.
_LARGEST_VALUE = 1e100
_LARGEST_DEVIATION = 1e6
_NUMERIC = -1
_BEYOND_ANY_LIMIT = 10**6


@dataclass(frozen=True)
class Encoder:
    """Turns d features into k columns: a number as it is, a category as indicators."""

    fills: Floats
    """(d,) What stands in for a missing value: the median, or the commonest category."""
    sources: Ints
    """(k,) The feature behind each column."""
    levels: Ints
    """(k,) The category that a column indicates, or -1 for a number."""
    centres: Floats
    scales: Floats
    varies: Bools
    """(k,) Whether training saw more than one value. Classifiers get only those columns."""

    @classmethod
    def fit(cls, values: Floats, columns: Sequence[Column], kept: Bools | None = None) -> Self:
        """Learn to encode the ``kept`` features, by default all of them."""
        # Columns go in order of name, so that the order in a file changes no seeded fit.
        order = sorted(range(len(columns)), key=lambda position: fold(columns[position].name))
        order = [position for position in order if kept is None or kept[position]]
        layout = [(position, level) for position in order for level in _levels(columns[position])]
        sources, levels = np.array(layout, dtype=np.intp).T.copy()
        fills = np.array([_fill(values[:, i], column) for i, column in enumerate(columns)])
        ordered = np.sort(_expand(values, fills, sources, levels), axis=0)
        steps = np.diff(ordered, axis=0)
        smallest_step = steps.min(axis=0, where=steps > 0, initial=np.inf)
        varies = np.isfinite(smallest_step)
        # By its standard deviation alone, a rare yes/no feature would put its few patients twenty
        # units from everyone else. The floor makes that step two, as for an even split.
        scales = np.where(varies, np.maximum(ordered.std(axis=0), smallest_step / 2), 1.0)
        centres = np.where(varies, ordered.mean(axis=0), ordered[0])
        return cls(fills, sources, levels, centres, np.maximum(scales, 1 / _LARGEST_VALUE), varies)

    @property
    def used(self) -> Bools:
        """(d,) The features that are encoded."""
        return np.isin(np.arange(len(self.fills)), self.sources)

    @cached_property
    def encoded_features(self) -> Ints:
        """The feature behind each column that ``encode`` returns."""
        return self.sources[self.varies] if self.varies.any() else self.sources[:1]

    def encode(self, values: Floats) -> tuple[Floats, Ints]:
        """Return the rows for classifiers, and how many of each patient's values are novel.

        A value is novel if it is a category that training never saw, or differs from what was
        constant in training. No classifier can have learnt what it means.
        """
        deviations = self._deviations(values)
        novel = ((deviations != 0) & ~self.varies).sum(axis=1)
        if np.count_nonzero(values == UNSEEN):
            novel[self._unseen(values).any(axis=1)] = _BEYOND_ANY_LIMIT
        rows = (deviations / self.scales).compress(self.varies, axis=1)
        if not rows.shape[1]:
            rows = np.zeros((len(values), 1))
        return rows.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION), novel

    def most_unusual(self, values: Floats) -> Ints:
        """Return, for each patient, the feature that is novel or else furthest from its mean."""
        distances = np.abs(self._deviations(values)) / self.scales
        distances[(distances > 0) & ~self.varies] = np.finfo(float).max
        distances[self._unseen(values)] = np.inf
        features: Ints = self.sources[distances.argmax(axis=1)]
        return features

    def _unseen(self, values: Floats) -> Bools:
        return np.asarray((values.take(self.sources, axis=1) == UNSEEN) & (self.levels != _NUMERIC))

    def _deviations(self, values: Floats) -> Floats:
        return _expand(values, self.fills, self.sources, self.levels) - self.centres


def _levels(column: Column) -> list[int]:
    if column.type == "numeric":
        return [_NUMERIC]
    names = column.categories
    levels = sorted(range(len(names)), key=lambda level: fold_value(names[level]))
    return levels[1:] if len(levels) == 2 else levels


def _fill(values: Floats, column: Column) -> float:
    known = values[~np.isnan(values)].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    if not len(known):
        return 0.0
    if column.type == "numeric":
        return float(np.median(known))
    return float(np.bincount(known[known != UNSEEN].astype(np.intp), minlength=1).argmax())


def _expand(values: Floats, fills: Floats, sources: Ints, levels: Ints) -> Floats:
    filled = np.where(np.isnan(values), fills, values).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    columns = filled.take(sources, axis=1)
    return np.where(levels == _NUMERIC, columns, columns == levels)
