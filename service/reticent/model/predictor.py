"""What a model's fitted part must offer, and what it says of patients before any threshold."""

from dataclasses import dataclass
from typing import Literal, Protocol

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.encoding import Encoder
from reticent.model.guards import Guards, Spread
from reticent.model.rules import Pair
from reticent.uncertainty import Votes


@dataclass(frozen=True)
class Blended:
    """What a blend makes of n patients."""

    risk: Floats
    """(n, 3) The risk, and the low and the high end of its range."""
    pair_log_odds: Floats
    """(n, pairs)"""
    sources: Ints
    """(n, 2) The pair to name for a negative and for a positive answer."""


@dataclass(frozen=True)
class RiskCurves:
    """n patients' risks over time, which never fall."""

    risks: Floats
    """(n, horizons, 4) By rising horizon: the risk, its low and high, and the competing risk."""
    own: Floats
    """(n, 3) The risk and its range at the horizon that is being decided."""


@dataclass(frozen=True)
class RawPredictions:
    """Holds either each pair's ``votes`` or one ``blended`` risk, and what the guards say."""

    votes: dict[Pair, Votes]
    lacks_data: Bools
    atypical: Bools
    blended: Blended | None = None
    curves: RiskCurves | None = None


Scale = Literal["risk", "vote"]


class Predictor(Protocol):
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

    def predict_raw(self, values: Floats) -> RawPredictions:
        """Assess patients (n, d). No patient's result depends on the others."""

    def scores(self, values: Floats, *, quickly: bool = False) -> tuple[Scale, Floats]:
        """Return the one number for each patient that an explanation shares out."""

    def numbers(self, values: Floats) -> dict[str, Floats]:
        """Return intermediate results by name, to check that a loaded model is the saved one."""

    def highest_estimate(self) -> float:
        """Return the highest estimate that any patient could get."""
