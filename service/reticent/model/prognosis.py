"""One model for several horizons, and for the risk of an event that competes with the outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.classifiers.cox import Hazards
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.guards import Guards, Spread
from reticent.model.predictor import (
    Blended,
    HorizonPredictor,
    Pair,
    RawPredictions,
    RiskCurves,
    Scale,
)

_LEAST_COMPETING = 10
_MOST_FACTOR = 1e3
_WHOLE = 1 - 1e-10  # so that the two risks, once rounded, never add up to more than 1


@dataclass(frozen=True)
class CompetingRisk:
    preprocessor: Preprocessor
    hazards: tuple[Hazards, ...]
    """One for each horizon."""

    def risks(self, values: Floats) -> Floats:
        """Return (n, horizons), with each gap at its conditional mean."""
        scaled = self.preprocessor.scale(values)
        rows = self.preprocessor.fill(scaled.rows, scaled.not_done)
        return np.column_stack([each.incidences(rows)[:, 1] for each in self.hazards])

    def recalibrated(self, cohort: Cohort) -> Self | None:
        """Scale each horizon's baseline hazard until the mean risk is the observed share.

        Return None if the site has too few competing events to go by, or does not record them.
        """
        seen = cohort.outcome.at(max(cohort.horizons)).competed(cohort.observed)
        if len(np.unique(cohort.patients[seen])) < _LEAST_COMPETING:
            return None
        parts = zip(self.hazards, cohort.by_horizon, strict=True)
        return replace(self, hazards=tuple(self._scaled(*part) for part in parts))

    def _scaled(self, hazards: Hazards, cohort: Cohort) -> Hazards:
        from scipy.optimize import minimize_scalar

        competed = cohort.outcome.competed(cohort.observed)
        # Half an event more, so that an early horizon without any does not get a risk of 0.
        observed = np.average(competed, weights=cohort.weights) + 0.5 / len(competed)

        def scaled(log_factor: float) -> Hazards:
            return replace(hazards, steps=hazards.steps * [[1.0], [np.exp(log_factor)]])

        def misfit(log_factor: float) -> float:
            risks = replace(self, hazards=(scaled(log_factor),)).risks(cohort.values)[:, 0]
            return float(np.average(risks, weights=cohort.weights) - observed) ** 2

        reach = np.log(_MOST_FACTOR)
        return scaled(minimize_scalar(misfit, bounds=(-reach, reach), method="bounded").x)


@dataclass(frozen=True)
class Prognosis:
    """A predictor for each horizon, of which the one at ``position`` decides."""

    horizons: tuple[float, ...]
    predictors: tuple[HorizonPredictor, ...]
    competing: CompetingRisk | None
    position: int = 0

    @property
    def current(self) -> HorizonPredictor:
        return self.predictors[self.position]

    @property
    def encoder(self) -> Encoder:
        return self.current.encoder

    @property
    def spread(self) -> Spread:
        return self.current.spread

    @property
    def guards(self) -> Guards:
        return self.current.guards

    @property
    def refits(self) -> bool:
        return any(predictor.refits for predictor in self.predictors)

    @property
    def indicated(self) -> Ints:
        """At any horizon, since every answer gives the risks at them all."""
        return np.unique(np.concatenate([predictor.indicated for predictor in self.predictors]))

    @property
    def typical(self) -> Floats:
        return self.current.typical

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        raws = [predictor.predict_raw(values, histories) for predictor in self.predictors]
        pairs = [predictor.risk_pairs for predictor in self.predictors]
        competing = self.competing.risks(values) if self.competing else None
        return make_monotone(raws, pairs, self.horizons, competing)[self.position]

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
        scale, scores = self.current.scores(values, histories, quickly=quickly)
        if quickly or scale != "risk":
            return scale, scores
        found = [predictor.scores(values, histories) for predictor in self.predictors]
        risks = np.column_stack([r if kind == "risk" else scores * np.nan for kind, r in found])
        order = np.argsort(self.horizons)
        return scale, _non_decreasing(risks[:, order])[:, order.argsort()[self.position]]

    def most_unusual(self, values: Floats, histories: Histories | None = None) -> Ints:
        return self.current.most_unusual(values, histories)

    def numbers(self, values: Floats) -> dict[str, Floats]:
        numbers = self.current.numbers(values)
        if self.competing:
            numbers["competing"] = self.competing.risks(values)[:, self.position]
        return numbers

    def highest_estimate(self) -> float:
        """A risk that is made monotone lies between its own and another horizon's."""
        return max(predictor.highest_estimate() for predictor in self.predictors)

    def parts(self) -> dict[str, Any]:
        groups = {horizon_prefix(n): each.parts() for n, each in enumerate(self.predictors)}
        if self.competing:
            hazards = {f"hazards-{n}": each for n, each in enumerate(self.competing.hazards)}
            groups["competing/"] = self.competing.preprocessor.parts() | hazards
        return {prefix + n: part for prefix, parts in groups.items() for n, part in parts.items()}

    def at(self, position: int) -> Self:
        return replace(self, position=position)

    def map(self, change: Callable[[HorizonPredictor, int], HorizonPredictor]) -> Self:
        return replace(self, predictors=tuple(change(p, n) for n, p in enumerate(self.predictors)))

    def recalibrate_competing(self, cohort: Cohort) -> Self | None:
        if self.competing is None:
            return self
        competing = self.competing.recalibrated(cohort)
        return replace(self, competing=competing) if competing else None


def horizon_prefix(position: int) -> str:
    """Of a horizon's saved parts. The default horizon's have none."""
    return f"horizon-{position}/" if position else ""


def make_monotone(
    raws: Sequence[RawPredictions],
    risk_pairs: Sequence[Sequence[Pair]],
    horizons: Sequence[float],
    competing: Floats | None = None,
) -> list[RawPredictions]:
    """Give each horizon's predictions the same curves, in which no risk falls over time."""
    order = np.argsort(horizons)
    curves = np.full((len(raws[0].atypical), len(raws), 4), np.nan)
    for place, position in enumerate(order.tolist()):
        curves[:, place, :3] = raws[position].risk(risk_pairs[position])
    curves[:, :, :3] = _non_decreasing(curves[:, :, :3])
    if competing is not None:  # whoever has the event by the last horizon had no other first
        room = _WHOLE - np.fmax.reduce(curves[:, :, 0], axis=1, keepdims=True)
        curves[:, :, 3] = rounded(np.minimum(_non_decreasing(competing[:, order]), room.clip(0)))
    found = []
    for raw, place in zip(raws, order.argsort().tolist(), strict=True):
        current, blended = curves[:, place], raw.blended
        if blended:
            blended = Blended.of_risk(current[:, :3], blended.pair_log_odds, blended.sources)
        found.append(replace(raw, blended=blended, curves=RiskCurves(curves, current)))
    return found


def _non_decreasing(risks: Floats) -> Floats:
    """Along the second axis, meet halfway wherever a later risk is below an earlier one."""
    highest_yet = np.fmax.accumulate(risks, axis=1)
    lowest_to_come = np.fmin.accumulate(risks[:, ::-1], axis=1)[:, ::-1]
    return np.where(np.isnan(risks), np.nan, rounded((highest_yet + lowest_to_come) / 2))
