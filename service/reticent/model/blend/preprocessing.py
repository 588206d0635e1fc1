"""From a patient's values to the rows that a blend's classifiers see."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.cohort.encoding import Encoder
from reticent.model.blend.imputation import Imputer
from reticent.model.blend.scaling import Scaler
from reticent.model.guards import GuardInputs, Spread


class Scaled(NamedTuple):
    rows: Floats
    """(n, k) NaN where a value is missing."""
    deviations: Floats
    """(n,) The largest in any one column, before the transform and the clipping hid it."""
    novel: Ints


@dataclass(frozen=True)
class Preprocessor:
    encoder: Encoder
    scaler: Scaler
    imputer: Imputer
    spread: Spread

    @classmethod
    def fit(cls, encoder: Encoder, values: Floats, seed: int) -> tuple[Self, Floats]:
        """Also return the training rows, with each gap at its conditional mean."""
        encoded = _with_gaps(encoder, values, encoder.encode(values)[0])
        scaler = Scaler.fit(encoded)
        rows = scaler.apply(encoded)
        imputer = Imputer.fit(rows, encoder.encoded_features, seed)
        rows = imputer.fill(rows)
        return cls(encoder, scaler, imputer, Spread.fit(rows)), rows

    def scale(self, values: Floats) -> Scaled:
        encoded, novel = self.encoder.encode(values)
        rows = self.scaler.apply(_with_gaps(self.encoder, values, encoded))
        return Scaled(rows, np.abs(encoded).max(axis=1), novel)

    def guard_inputs(self, values: Floats, scaled: Scaled, means: Floats) -> GuardInputs:
        """With gaps at their conditional ``means``, only the known values can look odd."""
        distances = self.spread.distances(means)
        distances[:, 1] = scaled.deviations
        return GuardInputs(distances, scaled.novel, np.isnan(values))


def _with_gaps(encoder: Encoder, values: Floats, encoded: Floats) -> Floats:
    if not encoder.varies.any():  # the one column is then a constant, and stands for no feature
        return encoded
    return np.where(np.isnan(values).take(encoder.encoded_features, axis=1), np.nan, encoded)
