"""Guards against patients whom no estimate can be trusted for.

A linear model or an SVM grows surer the further a patient lies from its data, so distance is
tested apart from the pairs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, Matrix, project, rounded, side_by_side
from reticent.schemas.features import Column

_MOST_AXES = 50
_SHRINKAGE = 0.1  # added to each variance, so that near-duplicate features do not dominate
_LEVEL = 0.005  # of each of the two distance tests
_SMALL_SAMPLE_MARGIN = 1.25


@dataclass(frozen=True)
class Spread:
    """The shape of the encoded training rows: their main axes, and one variance for the rest."""

    axes: Matrix
    """(k, d) Unit vectors."""
    extra_precisions: Floats
    """(k,) The inverse variance along each axis, less ``precision``."""
    precision: float

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        count, width = rows.shape
        _, lengths, axes = np.linalg.svd(rows, full_matrices=False)
        variances = np.square(lengths) / count
        kept = min(_MOST_AXES, len(variances))
        rest = float(variances[kept:].sum()) / max(width - kept, 1)
        precision = 1 / (rest + _SHRINKAGE)
        return cls(axes[:kept].copy(), 1 / (variances[:kept] + _SHRINKAGE) - precision, precision)

    def distances(self, rows: Floats) -> Floats:
        """Return (n, 2): the Mahalanobis distance, and the largest deviation in one column.

        The first finds odd combinations. The second finds one wild value, such as a wrong unit,
        which a hundred ordinary features would hide from the first.
        """
        return side_by_side(self.mahalanobis(rows), rounded(np.abs(rows).max(axis=1)))

    def mahalanobis(self, rows: Floats) -> Floats:
        along = np.vecdot(np.square(project(rows, self.axes)), self.extra_precisions)
        return rounded(np.sqrt(np.maximum(self.precision * np.vecdot(rows, rows) + along, 0.0)))


@dataclass(frozen=True)
class GuardInputs:
    """What the guards look at, for n patients."""

    distances: Floats
    novel: Ints
    missing: Bools
    """(n, d)"""


@dataclass(frozen=True)
class Guards:
    """Limits set by patients who were held out of the fit that measured them."""

    most_distant: Floats
    most_novel: int
    most_missing: int
    counted: Bools
    """(d,) The features whose gaps count: those that the classifiers use."""
    required: Bools

    @classmethod
    def fit(cls, held_out: GuardInputs, columns: Sequence[Column], used: Bools) -> Self:
        gaps, width = (held_out.missing & used).sum(axis=1), int(used.sum())
        usual_missing = int(np.quantile(gaps, 0.99, method="higher"))
        return cls(
            most_distant=_outlier_limits(held_out.distances),
            most_novel=int(np.quantile(held_out.novel, 1 - _LEVEL, method="lower")),
            most_missing=min(usual_missing + max(1, width // 10), width - 1),
            counted=used,
            required=np.array([column.required for column in columns]),
        )

    def lacks_data(self, missing: Bools) -> Bools:
        if not np.count_nonzero(missing):
            return np.full(len(missing), self.most_missing < 0)
        too_many = (missing & self.counted).sum(axis=1) > self.most_missing
        return np.asarray(too_many | (missing & self.required).any(axis=1))

    def is_atypical(self, patients: GuardInputs) -> Bools:
        too_far = (patients.distances > self.most_distant).any(axis=1)
        return np.asarray(too_far | (patients.novel > self.most_novel))


def _outlier_limits(distances: Floats) -> Floats:
    """Return the distances beyond which a conformal p-value is at most the level."""
    ordered = np.sort(distances, axis=0)
    rank = math.floor(_LEVEL * (len(ordered) + 1) + 1e-9)
    # With under 199 patients no p-value is that small. Flagging nobody would leave small cohorts
    # unguarded, so the limit is then a margin beyond the furthest patient.
    return np.asarray(ordered[-rank] if rank else _SMALL_SAMPLE_MARGIN * ordered[-1])
