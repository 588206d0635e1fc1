"""Two blends as one: for patients whose history is known, and for those whose history is not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from reticent.arrays import Bools, Floats, Ints, join, take
from reticent.classifiers import CLASSIFIERS, MarginScorer
from reticent.classifiers.cox import COX
from reticent.classifiers.custom import CUSTOM_CLASSIFIERS
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Earlier, Histories
from reticent.model.blend.model import Blend, pair_votes
from reticent.model.blend.summaries import Summaries
from reticent.model.guards import Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Pair, RawPredictions, Scale, SingleHorizon
from reticent.study.schema import Study
from reticent.uncertainty import Votes

PREFIX = "history/"
"""Of the saved parts that only a known history needs."""


@dataclass(frozen=True)
class HistoryBlend(SingleHorizon):
    """Each is calibrated by itself. To take an unknown history for a first visit would be wrong."""

    plain: Blend
    """Of the current values, at all visits."""
    informed: Blend
    """Of the current values and their summaries. The other's guard of distance holds for it too."""
    step: Summaries

    refits = False
    risk_pairs = ()

    @classmethod
    def from_parts(cls, saved: SavedParts, metadata: Metadata) -> Self:
        inner = replace(saved, prefix=saved.prefix + PREFIX)
        plain, informed = (Blend.from_parts(each, metadata) for each in (saved, inner))
        return cls(plain, informed, inner.read(Summaries, "summaries"))

    def parts(self) -> dict[str, Any]:
        inner = self.informed.parts() | {"summaries": self.step}
        return self.plain.parts() | {PREFIX + name: part for name, part in inner.items()}

    def with_scorers(self, change: Callable[[Any], Any]) -> Self:
        plain, informed = (each.with_scorers(change) for each in (self.plain, self.informed))
        return replace(self, plain=plain, informed=informed)

    @property
    def summaries(self) -> Summaries:
        return self.step

    @property
    def without_history(self) -> Blend:
        return self.plain

    @cached_property
    def scorers(self) -> dict[str, MarginScorer]:
        """Each blend has its own in this order too."""
        either = self.plain.scorers | self.informed.scorers
        order = (*CLASSIFIERS, *CUSTOM_CLASSIFIERS, COX)
        return {name: either[name] for name in order if name in either}

    @property
    def weights(self) -> dict[Pair, float]:
        return self.informed.weights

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
        return np.union1d(self.plain.indicated, self.informed.indicated)

    @property
    def typical(self) -> Floats:
        return self.plain.typical

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        raws, order = [], []
        for rows, blend, extended in self._routes(values, histories):
            raw = self._with_every_pair(blend, blend.predict_raw(extended))
            if blend is self.informed:
                raw = replace(raw, atypical=raw.atypical | self.plain.is_atypical(values[rows]))
            raws.append(raw)
            order.append(rows)
        return raws[0] if len(raws) == 1 else take(join(raws), join(order).argsort())

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
        risks = np.empty(len(values))
        for rows, blend, extended in self._routes(values, histories):
            risks[rows] = blend.scores(extended, quickly=quickly)[1]
        return "risk", risks

    def most_unusual(self, values: Floats, histories: Histories | None = None) -> Ints:
        found, width = np.empty(len(values), dtype=np.intp), values.shape[1]
        inputs = np.append(np.arange(width), width + self.step.owners)
        for rows, blend, extended in self._routes(values, histories):
            # A wild value makes its own mean and slope wild too, and is then the one to name.
            of_values = self.plain.is_atypical(values[rows])
            plain = self.plain.most_unusual(values[rows])
            found[rows] = np.where(of_values, plain, inputs[blend.most_unusual(extended)])
        return found

    def numbers(self, values: Floats) -> dict[str, Floats]:
        """Each patient is given the one before as an earlier visit."""
        gap = np.array([self.step.usual_gap])
        earlier = [Earlier(gap, visit[None]) for visit in np.roll(values, 1, axis=0)]
        extended = self.step.extend(values, Histories.of_patients(values, earlier))
        informed = {PREFIX + name: each for name, each in self.informed.numbers(extended).items()}
        return self.plain.numbers(values) | informed

    def highest_estimate(self) -> float:
        return max(self.plain.highest_estimate(), self.informed.highest_estimate())

    def votes(self, raw: RawPredictions) -> dict[Pair, Votes]:
        return pair_votes(self.scorers, raw)

    def rank_tests(
        self,
        values: Floats,
        answered: Callable[[RawPredictions], Bools],
        history: Histories | None = None,
    ) -> list[tuple[int, float]]:
        ((_, blend, extended),) = self._routes(values[None], history)
        return blend.rank_tests(extended[0], answered)

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        """Where the site's histories are unknown, the summaries are gaps like any other."""
        informed = self.informed.recalibrated(self.step.extend_cohort(cohort), study)
        return replace(self, plain=self.plain.recalibrated(cohort, study), informed=informed)

    def _routes(
        self, values: Floats, histories: Histories | None
    ) -> list[tuple[Ints, Blend, Floats]]:
        """Return each group of rows with its blend, and with the values that this takes."""
        if histories is None or not (known := histories.known).any():
            return [(np.arange(len(values)), self.plain, values)]
        extended = self.step.extend(values[known], histories[known])
        routes = [(np.flatnonzero(known), self.informed, extended)]
        if not known.all():
            routes.append((np.flatnonzero(~known), self.plain, values[~known]))
        return routes

    def _with_every_pair(self, blend: Blend, raw: RawPredictions) -> RawPredictions:
        """The two may have kept different classifiers. One that is not kept has even odds."""
        assert raw.blended is not None
        places = np.array([list(self.scorers).index(name) for name in blend.scorers])
        log_odds = np.zeros((len(raw.atypical), len(self.scorers)))
        log_odds[:, places] = raw.blended.pair_log_odds
        blended = replace(raw.blended, pair_log_odds=log_odds, sources=places[raw.blended.sources])
        return replace(raw, blended=blended)
