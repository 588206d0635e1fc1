"""A blend of three classes or more, which differs only in what it makes of its draws."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.cohort.cohort import Cohort
from reticent.metrics.multinomial import chances_of
from reticent.model.blend.imputation import Completed
from reticent.model.blend.model import Assessed, Blend
from reticent.model.blend.recalibration import Draws
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Blended, Pair, RawPredictions
from reticent.study.schema import Study
from reticent.uncertainty import Votes
from reticent.uncertainty.conformal import WithinClasses


@dataclass(frozen=True)
class ClassBlend(Blend):
    """Its log-odds are K centred scores, and its ``scores`` the chances (n, K)."""

    conformal: WithinClasses

    @classmethod
    def from_parts(cls, saved: SavedParts, metadata: Metadata) -> Self:
        blend = Blend.from_parts(saved, metadata)
        return cls(**vars(blend), conformal=saved.read(WithinClasses, "conformal"))

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"conformal": self.conformal}

    def assess(self, completed: Completed) -> Assessed:
        scores, pairs = self.log_odds(completed.draws)
        draws = Draws(scores, completed.counts, completed.weights)
        spread = draws.mean(np.square(scores)) - np.square(draws.mean(scores))
        unknown = np.maximum(spread.mean(axis=1), 0.0)
        of_values = self._of_values(completed, scores) if len(self.indicated) else unknown
        chances = bounded(draws.mean(chances_of(scores)), self.limits.surest)
        if self.shift is None:
            return Assessed(chances, draws.mean(pairs), unknown, of_values)
        moved = in_population(chances, self.shift, self.limits.surest)
        return Assessed(moved, draws.mean(pairs) + self.shift[:, None], unknown, of_values)

    def blended(self, assessed: Assessed, squared_distances: Floats | None) -> Blended:
        """A class's source is the pair whose weight times its score for that class is highest."""
        chances, pairs = assessed.risk, assessed.pair_log_odds
        sources: Ints = (pairs * self.weighting.weights).argmax(axis=2)
        no_range = np.full((len(chances), 2), np.nan)
        return Blended(chances, no_range, pairs, sources, self.conformal.p_values(chances))

    def numbers(self, values: Floats) -> dict[str, Floats]:
        blended = self.predict_raw(values).blended
        assert blended is not None
        assert blended.p_values is not None
        both = {"chance": blended.chances, "p_value": blended.p_values}
        return {f"{name}-{n}": c for name, each in both.items() for n, c in enumerate(each.T)}

    def votes(self, raw: RawPredictions) -> dict[Pair, Votes]:
        """Each has the p-values of the whole blend."""
        assert raw.blended is not None
        chances = rounded(chances_of(np.moveaxis(raw.blended.pair_log_odds, 2, 0)))
        return {
            pair: Votes(each.argmax(axis=1), each.max(axis=1), p_values=raw.blended.p_values)
            for pair, each in zip(self.weights, chances, strict=True)
        }

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        """Patients are ranked among the site's own from then on."""
        blend = super().recalibrated(cohort, study)
        chances = blend.scores(cohort.values)[1]
        ranked = WithinClasses.fit(chances, cohort.labels, cohort.patients, cohort.sampling)
        return replace(blend, conformal=ranked)


def in_population(chances: Floats, shift: Floats, surest: float) -> Floats:
    return bounded(chances_of(np.log(chances) + shift), surest)


def bounded(chances: Floats, surest: float) -> Floats:
    """Give the other classes at least ``surest`` between them, at the likeliest one's cost."""
    raised = rounded(np.maximum(chances, surest / (chances.shape[1] - 1)))
    likeliest = np.arange(len(chances)), chances.argmax(axis=1)
    raised[likeliest] += 1 - raised.sum(axis=1)
    return rounded(raised)
