"""Two blends as one: for patients whose history is known, and for those whose history is not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, effective, join, logit, rounded, sigmoid, take
from reticent.classifiers import CLASSIFIERS, MarginScorer
from reticent.classifiers.cox import COX
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Earlier, Histories
from reticent.metrics.logistic import fit_logistic
from reticent.model.blend.model import Blend, pair_votes
from reticent.model.blend.summaries import Summaries
from reticent.model.guards import Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Blended, Pair, RawPredictions, Scale, SingleHorizon
from reticent.study.schema import Study
from reticent.uncertainty import Votes

PREFIX = "history/"
"""Of the saved parts that only a known history needs."""


@dataclass(frozen=True)
class Shift:
    """A line in the stage of a history, which is added to the log-odds."""

    slope: float
    intercept: float

    def apply(self, risks: Floats, stages: Floats) -> Floats:
        """A stage that is NaN moves nothing."""
        shifts = np.nan_to_num(self.slope * stages + self.intercept)
        return sigmoid(logit(risks, 1e-12) + shifts)


class _Route(NamedTuple):
    """Some patients, their blend, and the values that this takes."""

    rows: Ints
    blend: Blend
    values: Floats
    stages: Floats | None


@dataclass(frozen=True)
class HistoryBlend(SingleHorizon):
    """Each is calibrated by itself. To take an unknown history for a first visit would be wrong."""

    plain: Blend
    """Of the current values, at all visits. Its guard of distance holds with any history."""
    informed: Blend | None
    """Of the current values and their summaries, unless only a history's length tells anything."""
    step: Summaries
    shift: Shift

    refits = False
    risk_pairs = ()

    @classmethod
    def from_parts(cls, saved: SavedParts, metadata: Metadata) -> Self:
        inner = replace(saved, prefix=saved.prefix + PREFIX)
        return cls(
            Blend.from_parts(saved, metadata),
            Blend.from_parts(inner, metadata) if "encoder" in inner else None,
            inner.read(Summaries, "summaries"),
            inner.read(Shift, "shift"),
        )

    def parts(self) -> dict[str, Any]:
        inner = self.informed.parts() if self.informed else {}
        inner |= {"summaries": self.step, "shift": self.shift}
        return self.plain.parts() | {PREFIX + name: part for name, part in inner.items()}

    def with_scorers(self, change: Callable[[Any], Any]) -> Self:
        informed = self.informed and self.informed.with_scorers(change)
        return replace(self, plain=self.plain.with_scorers(change), informed=informed)

    @property
    def summaries(self) -> Summaries:
        return self.step

    @property
    def without_history(self) -> Blend:
        return self.plain

    @cached_property
    def scorers(self) -> dict[str, MarginScorer]:
        """Each blend has its own in this order too."""
        either = self.plain.scorers | self._known.scorers
        order = (*CLASSIFIERS, *CUSTOM_CLASSIFIERS, COX)
        return {name: either[name] for name in order if name in either}

    @property
    def weights(self) -> dict[Pair, float]:
        return self._known.weights

    @property
    def encoder(self) -> Encoder:
        return self.plain.encoder

    @property
    def spread(self) -> Spread:
        return self.plain.spread

    @property
    def guards(self) -> Guards:
        return self.plain.guards

    @cached_property
    def indicated(self) -> Ints:
        return np.union1d(self.plain.indicated, self._known.indicated)

    @property
    def typical(self) -> Floats:
        return self.plain.typical

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        routes, raws = self._routes(values, histories), []
        for route in routes:
            raw = self._shifted(route, route.blend.predict_raw(route.values))
            if route.blend is self.informed:
                raw = self._guarded(raw, values[route.rows])
            raws.append(self._with_every_pair(route.blend, raw))
        if len(raws) == 1:
            return raws[0]
        return take(join(raws), join([route.rows for route in routes]).argsort())

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
        risks = np.empty(len(values))
        for route in self._routes(values, histories):
            risks[route.rows] = self._risks(
                route, route.blend.scores(route.values, quickly=quickly)[1]
            )
        return "risk", risks

    def most_unusual(self, values: Floats, histories: Histories | None = None) -> Ints:
        found, width = self.plain.most_unusual(values), values.shape[1]
        inputs = np.append(np.arange(width), width + self.step.owners)
        for rows, blend, extended, _ in self._routes(values, histories):
            # A wild value makes its own mean and slope wild too, and is then the one to name.
            of_values = self.plain.is_atypical(values[rows])
            found[rows] = np.where(of_values, found[rows], inputs[blend.most_unusual(extended)])
        return found

    def numbers(self, values: Floats) -> dict[str, Floats]:
        """Each patient is given the one before as an earlier visit."""
        gap = np.array([self.step.usual_gap])
        earlier = [Earlier(gap, visit[None]) for visit in np.roll(values, 1, axis=0)]
        risks = self.scores(values, Histories.of_patients(values, earlier))[1]
        return self.plain.numbers(values) | {f"{PREFIX}risk": risks}

    def highest_estimate(self) -> float:
        return max(self.plain.highest_estimate(), self._known.highest_estimate())

    def votes(self, raw: RawPredictions) -> dict[Pair, Votes]:
        return pair_votes(self.scorers, raw)

    def rank_tests(
        self,
        values: Floats,
        answered: Callable[[RawPredictions], Bools],
        history: Histories | None = None,
    ) -> list[tuple[int, float]]:
        (route,) = self._routes(values[None], history)
        return route.blend.rank_tests(route.values[0], lambda r: answered(self._shifted(route, r)))

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        """The shift keeps its slope. Where a history is unknown, its summaries are gaps."""
        plain, extended = self.plain.recalibrated(cohort, study), self.step.extend_cohort(cohort)
        informed = self.informed and self.informed.recalibrated(extended, study)
        stages, shift = self.step.stages(extended.values), self.shift
        if (weights := cohort.row_weights * ~np.isnan(stages)).any():
            risks = (informed.scores(extended.values) if informed else plain.scores(cohort.values))[
                1
            ]
            (level,) = fit_logistic(
                np.ones((len(risks), 1)),
                cohort.labels.astype(np.float64),
                penalties=np.ones(1),
                offsets=logit(shift.apply(risks, stages)),
                counts=effective(weights),
            ).tolist()
            shift = replace(shift, intercept=shift.intercept + level)
        return replace(self, plain=plain, informed=informed, shift=shift)

    @property
    def _known(self) -> Blend:
        return self.informed or self.plain

    def _routes(self, values: Floats, histories: Histories | None) -> list[_Route]:
        extended = self.step.extend(values, histories)
        if not (known := ~np.isnan(extended[:, -1])).any():
            return [_Route(np.arange(len(values)), self.plain, values, None)]
        extended = extended[known]
        taken = extended if self.informed else values[known]
        routes = [_Route(np.flatnonzero(known), self._known, taken, self.step.stages(extended))]
        if not known.all():
            routes.append(_Route(np.flatnonzero(~known), self.plain, values[~known], None))
        return routes

    def _guarded(self, raw: RawPredictions, values: Floats) -> RawPredictions:
        """The current values alone decide whether too little is known: a summary is no gap."""
        lacks_data = raw.lacks_data.copy()
        if lacks_data.any():
            lacks_data[raw.lacks_data] = self.plain.predict_raw(values[lacks_data]).lacks_data
        atypical = raw.atypical | self.plain.is_atypical(values)
        return replace(raw, lacks_data=lacks_data, atypical=atypical)

    def _risks(self, route: _Route, risks: Floats) -> Floats:
        if route.stages is None:
            return risks
        surest = route.blend.limits.surest
        return rounded(self.shift.apply(risks, route.stages).clip(surest, 1 - surest))

    def _shifted(self, route: _Route, raw: RawPredictions) -> RawPredictions:
        assert raw.blended is not None
        if route.stages is None:
            return raw
        blended, risk = raw.blended, self._risks(route, raw.blended.chances[:, -1])
        low, high = rounded(self.shift.apply(blended.bounds, route.stages[:, None])).T
        ranged = np.column_stack([risk, np.minimum(low, risk), np.maximum(high, risk)])
        return replace(raw, blended=Blended.of_risk(ranged, blended.pair_log_odds, blended.sources))

    def _with_every_pair(self, blend: Blend, raw: RawPredictions) -> RawPredictions:
        """The two may have kept different classifiers. One that is not kept has even odds."""
        assert raw.blended is not None
        if len(blend.scorers) == len(self.scorers):
            return raw
        places = np.array([list(self.scorers).index(name) for name in blend.scorers])
        log_odds = np.zeros((len(raw.atypical), len(self.scorers)))
        log_odds[:, places] = raw.blended.pair_log_odds
        blended = replace(raw.blended, pair_log_odds=log_odds, sources=places[raw.blended.sources])
        return replace(raw, blended=blended)
