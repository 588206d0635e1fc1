"""What a model's fitted part must offer, and what it says of patients before any threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self, cast

import numpy as np

from reticent.arrays import Bools, Floats, Ints, rounded
from reticent.classifiers import Scorer
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.model.guards import Guards, Spread
from reticent.schemas.history import Trend
from reticent.study.schema import Study
from reticent.uncertainty import Votes

Scale = Literal["risk", "vote"]


class Pair(NamedTuple):
    classifier: str
    method: str

    def __str__(self) -> str:
        return f"{self.classifier}:{self.method}"


@dataclass(frozen=True)
class Blended:
    """What a blend makes of n patients."""

    chances: Floats
    """(n, K) Of each of the outcome's classes."""
    bounds: Floats
    """(n, 2) The low and the high end of the range of the risk, which is the last chance."""
    pair_log_odds: Floats
    """(n, pairs), or with several classes (n, K, pairs)."""
    sources: Ints
    """(n, K) The pair to name for an answer of each class."""
    p_values: Floats | None = None
    """(n, K) Only with several classes: conformal, within each."""

    @classmethod
    def of_risk(cls, risk: Floats, pair_log_odds: Floats, sources: Ints) -> Self:
        """For two classes, from (n, 3): the risk and its range."""
        chances = np.concatenate([rounded(1 - risk[:, :1]), risk[:, :1]], axis=1)
        return cls(chances, risk[:, 1:], pair_log_odds, sources)

    @property
    def risk(self) -> Floats:
        """(n, 3) With its range. Several classes have none, so theirs is NaN."""
        risk = self.chances[:, 1:] if self.chances.shape[1] == 2 else self.bounds[:, :1]
        return np.concatenate([risk, self.bounds], axis=1)


@dataclass(frozen=True)
class RiskCurves:
    """n patients' risks over time, which never fall."""

    risks: Floats
    """(n, horizons, 6) By rising horizon: the risk, its low and high, then the competing risk's."""
    current: Floats
    """(n, 6) The same at the horizon that is being decided."""

    @property
    def chances(self) -> Floats:
        """(n, 3) Of each state at that horizon: neither event, the event, and a competing one."""
        risk, competing = self.current[:, 0], self.current[:, 3]
        return np.column_stack([1 - risk - competing, risk, competing])


@dataclass(frozen=True)
class RawPredictions:
    """Holds either each pair's ``votes`` or one ``blended`` risk, and what the guards say."""

    votes: dict[Pair, Votes]
    lacks_data: Bools
    atypical: Bools
    blended: Blended | None = None
    curves: RiskCurves | None = None

    def risk(self, pairs: Sequence[Pair] = ()) -> Floats:
        """Return (n, 3): the risk and its range. Votes give one through ``pairs``, or else NaN."""
        if self.curves:
            return self.curves.current[:, :3]
        if self.blended:
            return self.blended.risk
        return _mean_risk([self.votes[pair] for pair in pairs], len(self.atypical))


def _mean_risk(votes: Sequence[Votes], patients: int) -> Floats:
    """The mean probability, between the lowest p0 and the highest p1, or else probability."""
    risk = np.full((patients, 3), np.nan)
    if votes:
        chances = np.array([vote.probability for vote in votes])
        bounded = votes[0].bounds is not None
        bounds = np.array([vote.bounds for vote in votes]) if bounded else chances[:, :, None]
        # Summed pair by pair: numpy's mean would add in another order for a batch of one.
        risk[:, 0] = rounded(sum(chances[1:], chances[0]) / len(votes))
        risk[:, 1] = bounds[:, :, 0].min(axis=0)
        risk[:, 2] = bounds[:, :, -1].max(axis=0)
    return risk


class HistoryStep(Protocol):
    @property
    def features(self) -> Ints: ...

    @property
    def look_back(self) -> float: ...

    def reads(self, histories: Histories) -> Bools:
        """Which of these it can use. The others are as good as unknown."""

    def trends(self, history: Histories) -> dict[int, Trend]: ...


class Predictor(Protocol):
    """For one horizon or several."""

    @property
    def current(self) -> "HorizonPredictor":
        """The one that decides."""

    @property
    def encoder(self) -> Encoder: ...

    @property
    def spread(self) -> Spread: ...

    @property
    def guards(self) -> Guards: ...

    @property
    def refits(self) -> bool:
        """Whether predicting means refitting, as in the transductive framework, which is slow."""

    @property
    def indicated(self) -> Ints:
        """The features for which a blank counts as a test that was not done."""

    @property
    def typical(self) -> Floats:
        """(d,) Each median and commonest category, but blank for a test that most did not have."""

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        """Assess patients (n, d). No patient's result depends on the others.

        Without ``histories``, every patient's is unknown.
        """

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
        """Return the one number for each patient that an explanation shares out.

        With several classes it is their chances, (n, K).
        """

    def most_unusual(self, values: Floats, histories: Histories | None = None) -> Ints:
        """Return the feature of each patient that is least typical, plus d if its history is."""

    def numbers(self, values: Floats) -> dict[str, Floats]:
        """Return intermediate results by name, to check that a loaded model is the saved one."""

    def highest_estimate(self) -> float:
        """Return the highest estimate that any patient could get."""

    def parts(self) -> dict[str, Any]:
        """Return what is saved, by the names that it has in users' files."""

    def at(self, position: int) -> "Predictor":
        """Return the one that decides for another of the study's horizons."""

    def map(self, change: Callable[["HorizonPredictor", int], "HorizonPredictor"]) -> "Predictor":
        """Replace each horizon's predictor, given its position."""

    def recalibrate_competing(self, cohort: Cohort) -> "Predictor | None":
        """Fit any competing event's risk to a site. Return None if that has too few such events."""


class HorizonPredictor(Predictor, Protocol):
    """For one horizon, or for an outcome that has none."""

    @property
    def scorers(self) -> Mapping[str, Scorer]:
        """By classifier."""

    @property
    def weights(self) -> Mapping[Pair, float]:
        """Empty unless the pairs are weighted into one risk."""

    @property
    def risk_pairs(self) -> tuple[Pair, ...]:
        """Those whose votes give its risk."""

    @property
    def summaries(self) -> HistoryStep | None:
        """What it reads of a history, if anything."""

    @property
    def without_history(self) -> "HorizonPredictor":
        """The part that serves a patient whose history is unknown."""

    def votes(self, raw: RawPredictions) -> Mapping[Pair, Votes]:
        """Return what each pair would say by itself."""

    def rank_tests(
        self,
        values: Floats,
        answered: Callable[[RawPredictions], Bools],
        history: Histories | None = None,
    ) -> list[tuple[int, float]]:
        """Return one patient's missing features, each with its chance of an answer, best first."""

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        """Fit the risks to another site's patients. No classifier is refitted."""

    def with_scorers(self, change: Callable[[Any], Any]) -> Self: ...


class SingleHorizon:
    """What a ``HorizonPredictor`` says when asked about horizons, or a history that it ignores."""

    @property
    def summaries(self) -> HistoryStep | None:
        return None

    @property
    def without_history(self: Any) -> HorizonPredictor:
        return cast(HorizonPredictor, self)

    def most_unusual(self: Any, values: Floats, histories: Histories | None = None) -> Ints:
        return np.asarray(self.encoder.most_unusual(values))

    @property
    def current(self) -> Self:
        return self

    def at(self, position: int) -> Self:
        return self

    def map(
        self: Any, change: Callable[[HorizonPredictor, int], HorizonPredictor]
    ) -> HorizonPredictor:
        return change(self, 0)

    def recalibrate_competing(self, cohort: Cohort) -> Self:
        return self
