"""One model for several horizons, and for the risk of an event that competes with the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.classifiers.cox import Hazards
from reticent.cohort.encoding import Encoder
from reticent.model.blend.model import Blend
from reticent.model.blend.preprocessing import Preprocessor
from reticent.model.guards import Guards, Spread
from reticent.model.policies import own_risk
from reticent.model.predictor import Predictor, RawPredictions, RiskCurves, Scale
from reticent.model.rules import Pair
from reticent.model.voting.model import Ensemble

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
        return np.column_stack([own.incidences(rows)[:, 1] for own in self.hazards])


@dataclass(frozen=True)
class Prognosis:
    """A predictor for each horizon, of which the one at ``position`` decides."""

    horizons: tuple[float, ...]
    predictors: tuple[Predictor, ...]
    competing: CompetingRisk | None
    position: int = 0

    @property
    def own(self) -> Predictor:
        return self.predictors[self.position]

    @property
    def encoder(self) -> Encoder:
        return self.own.encoder

    @property
    def spread(self) -> Spread:
        return self.own.spread

    @property
    def guards(self) -> Guards:
        return self.own.guards

    @property
    def refits(self) -> bool:
        return any(predictor.refits for predictor in self.predictors)

    @property
    def indicated(self) -> Ints:
        """At any horizon, since every answer gives the risks at them all."""
        return np.unique(np.concatenate([predictor.indicated for predictor in self.predictors]))

    @property
    def typical(self) -> Floats:
        return self.own.typical

    def predict_raw(self, values: Floats) -> RawPredictions:
        raws = [predictor.predict_raw(values) for predictor in self.predictors]
        pairs = [p.risk_pairs if isinstance(p, Ensemble) else () for p in self.predictors]
        competing = self.competing.risks(values) if self.competing else None
        return make_monotone(raws, pairs, self.horizons, competing)[self.position]

    def scores(self, values: Floats, *, quickly: bool = False) -> tuple[Scale, Floats]:
        scale, own = self.own.scores(values, quickly=quickly)
        if quickly or scale != "risk":
            return scale, own
        found = [predictor.scores(values) for predictor in self.predictors]
        risks = np.column_stack([r if kind == "risk" else own * np.nan for kind, r in found])
        order = np.argsort(self.horizons)
        return scale, _non_decreasing(risks[:, order])[:, order.argsort()[self.position]]

    def numbers(self, values: Floats) -> dict[str, Floats]:
        numbers = self.own.numbers(values)
        if self.competing:
            numbers["competing"] = self.competing.risks(values)[:, self.position]
        return numbers

    def highest_estimate(self) -> float:
        """A risk that is made monotone lies between its own and another horizon's."""
        return max(predictor.highest_estimate() for predictor in self.predictors)


def blend_of(predictor: Predictor) -> Blend | None:
    own = predictor.own if isinstance(predictor, Prognosis) else predictor
    return own if isinstance(own, Blend) else None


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
        curves[:, place, :3] = own_risk(raws[position], risk_pairs[position])
    curves[:, :, :3] = _non_decreasing(curves[:, :, :3])
    if competing is not None:  # whoever has the event by the last horizon had no other first
        room = _WHOLE - np.fmax.reduce(curves[:, :, 0], axis=1, keepdims=True)
        curves[:, :, 3] = rounded(np.minimum(_non_decreasing(competing[:, order]), room.clip(0)))
    found = []
    for raw, place in zip(raws, order.argsort().tolist(), strict=True):
        own = curves[:, place, :3]
        blended = raw.blended and replace(raw.blended, risk=own)
        found.append(replace(raw, blended=blended, curves=RiskCurves(curves, own)))
    return found


def _non_decreasing(risks: Floats) -> Floats:
    """Along the second axis, meet halfway wherever a later risk is below an earlier one."""
    highest_yet = np.fmax.accumulate(risks, axis=1)
    lowest_to_come = np.fmin.accumulate(risks[:, ::-1], axis=1)[:, ::-1]
    return np.where(np.isnan(risks), np.nan, rounded((highest_yet + lowest_to_come) / 2))
