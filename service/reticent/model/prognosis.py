"""One model for several horizons, and for the risk of an event that competes with the outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.model.competing import CompetingRisk
from reticent.model.guards import Guards, Spread
from reticent.model.predictor import (
    Blended,
    HorizonPredictor,
    Pair,
    RawPredictions,
    RiskCurves,
    Scale,
)

_WHOLE = 1 - 1e-10  # so that the two risks, once rounded, never add up to more than 1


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
        competing = partial(self.competing.risks, values) if self.competing else None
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
            no_event = np.zeros((len(values), len(self.horizons), 3))
            numbers["competing"] = self.competing.risks(values, no_event)[:, self.position, 0]
        return numbers

    def highest_estimate(self) -> float:
        """A risk that is made monotone lies between its own and another horizon's."""
        return max(predictor.highest_estimate() for predictor in self.predictors)

    def parts(self) -> dict[str, Any]:
        groups = {horizon_prefix(n): each.parts() for n, each in enumerate(self.predictors)}
        if self.competing:
            groups["competing/"] = self.competing.parts()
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
    competing: Callable[[Floats], Floats] | None = None,
) -> list[RawPredictions]:
    """Give each horizon's predictions the same curves, in which no risk falls over time.

    ``competing`` is given the event's risks (n, horizons, 3), and returns a competing event's.
    """
    order = np.argsort(horizons)
    curves = np.full((len(raws[0].atypical), len(raws), 6), np.nan)
    for place, position in enumerate(order.tolist()):
        curves[:, place, :3] = raws[position].risk(risk_pairs[position])
    curves[:, :, :3] = _non_decreasing(curves[:, :, :3])
    if competing:
        rising = _non_decreasing(competing(curves[:, order.argsort(), :3])[:, order])
        # Whoever has the event by the last horizon had no other first. The high end has the room
        # that the event's low end leaves.
        room = _WHOLE - np.fmax.reduce(curves[:, :, [0, 0, 1]], axis=1, keepdims=True)
        curves[:, :, 3:] = rounded(np.minimum(rising, room.clip(0)))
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
