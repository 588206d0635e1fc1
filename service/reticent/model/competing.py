"""The risk of a competing event: its chance among those without the event, times their share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from reticent.arrays import Floats, effective, logit, sigmoid
from reticent.classifiers.cox import Hazards
from reticent.cohort.cohort import Cohort
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.parts import SavedParts

_LEAST_AT_A_SITE = 10
_SLOPE_PRECISION = 25.0  # a prior of 1 ± 0.2, which holds where competing events are few
_SIDES: Floats = np.array([0.0, -1.645, 1.645])
_TINY = 1e-12


@dataclass(frozen=True)
class CompetingRisk:
    preprocessor: Preprocessor
    hazards: tuple[Hazards, ...]
    """One for each horizon, in the study's order."""
    calibrations: tuple[Recalibration, ...]
    """Likewise, of ``log_odds``. Format 2 has none, and gives Cox's own incidence."""
    per_distance: Floats | None
    """(horizons,) The variance of ``log_odds`` between refits, for each unit of ``remoteness``.

    Format 2 made no refits, and so has no range.
    """

    @classmethod
    def from_parts(cls, saved: SavedParts, horizons: int) -> Self:
        names = [f"calibration-{n}" for n in range(horizons)]
        return cls(
            Preprocessor.from_parts(saved),
            tuple(saved.read(Hazards, f"hazards-{n}") for n in range(horizons)),
            tuple(saved.read(Recalibration, name) for name in names if name in saved),
            saved.array("per_distance"),
        )

    def parts(self) -> dict[str, Any]:
        parts = self.preprocessor.parts()
        parts |= {f"hazards-{n}": each for n, each in enumerate(self.hazards)}
        parts |= {f"calibration-{n}": each for n, each in enumerate(self.calibrations)}
        if self.per_distance is not None:
            parts["per_distance"] = self.per_distance
        return parts

    def risks(self, values: Floats, event: Floats) -> Floats:
        """Return (n, horizons, 3): the risk and its range, given the same of the ``event``."""
        rows = self._rows(values)
        if not self.calibrations:
            cox = np.column_stack([each.incidences(rows)[:, 1] for each in self.hazards])
            return _without_range(cox)
        lines = list(zip(self.calibrations, log_odds(self.hazards, rows).T, strict=True))
        centres = np.column_stack([line.apply(scores) for line, scores in lines])
        spared = np.maximum(1 - event[:, :, [0, 2, 1]], _TINY)
        if self.per_distance is None:
            return _without_range(sigmoid(centres) * spared[:, :, 0])
        variances = np.column_stack([line.variance(scores) for line, scores in lines])
        variances += remoteness(self.preprocessor, rows)[:, None] * self.per_distance
        reach = np.sqrt(np.maximum(variances, 1e-6))
        return _product(sigmoid(centres[:, :, None] + reach[:, :, None] * _SIDES), spared)

    def recalibrated(self, cohort: Cohort) -> Self | None:
        """Return None if the site has too few competing events to go by, or records none."""
        seen = cohort.outcome.at(max(cohort.horizons)).competed(cohort.observed)
        if len(np.unique(cohort.patients[seen])) < _LEAST_AT_A_SITE:
            return None
        scores = log_odds(self.hazards, self._rows(cohort.values))
        return replace(self, calibrations=calibrate(scores, cohort))

    def _rows(self, values: Floats) -> Floats:
        """With each gap at its conditional mean."""
        scaled = self.preprocessor.scale(values)
        return self.preprocessor.fill(scaled.rows, scaled.not_done)


def log_odds(hazards: tuple[Hazards, ...], rows: Floats) -> Floats:
    """Return (n, horizons): Cox's log-odds of a competing event, among those without the event."""
    incidences = np.stack([each.incidences(rows) for each in hazards], axis=1)
    return logit(incidences[:, :, 1] / np.maximum(1 - incidences[:, :, 0], _TINY), 1e-4)


def remoteness(preprocessor: Preprocessor, rows: Floats) -> Floats:
    """Return (n,): 1 for the average patient, and more for one of whom a fit knows less."""
    measured = rows[:, : len(preprocessor.scaler.powers)]
    return 1 + np.square(preprocessor.spread.mahalanobis(measured))


def calibrate(scores: Floats, cohort: Cohort) -> tuple[Recalibration, ...]:
    """Fit a line at each horizon to ``log_odds`` from hazards that never saw these patients."""
    lines = []
    for view, column in zip(cohort.by_horizon, scores.T, strict=True):
        rows = (view.row_weights > 0) & ~view.labels
        competed, count = view.outcome.competed(view.observed)[rows], int(rows.sum())
        draws = Draws(column[rows], np.ones(count, np.intp), np.ones(count))
        weights = effective(view.row_weights[rows])
        line = Recalibration.fit(draws, competed, view.patients[rows], weights, _SLOPE_PRECISION)
        # Without events the sandwich estimate sees no error at all. This doubt fades as they come.
        doubt = np.diag([0.0, 1 / (1 + competed.sum()) ** 2])
        lines.append(replace(line, covariance=line.covariance + doubt))
    return tuple(lines)


def _without_range(risks: Floats) -> Floats:
    return np.asarray(risks[..., None] * np.array([1.0, np.nan, np.nan]))


def _product(first: Floats, second: Floats) -> Floats:
    """Multiply estimates with their ranges (..., 3), adding their relative errors as variances."""
    errors = np.hypot(np.log(first / first[..., :1]), np.log(second / second[..., :1]))
    return np.asarray(first[..., :1] * second[..., :1] * np.exp(errors * np.sign(_SIDES)))
