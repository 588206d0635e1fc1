"""What a model's fitted part must offer, whether it is a blend or an ensemble of voting pairs."""

from typing import Literal, Protocol

from reticent.arrays import Floats
from reticent.cohort.encoding import Encoder
from reticent.model.ballot import Ballot
from reticent.model.guards import Guards, Spread
from reticent.model.refits import Transduction

Scale = Literal["risk", "vote"]


class Predictor(Protocol):
    @property
    def encoder(self) -> Encoder: ...

    @property
    def spread(self) -> Spread: ...

    @property
    def guards(self) -> Guards: ...

    @property
    def transduction(self) -> Transduction | None:
        """Present if predicting means refitting, which is slow."""

    def ballot(self, values: Floats) -> Ballot:
        """Assess patients (n, d). No patient's result depends on the others."""

    def leanings(self, values: Floats, *, quickly: bool = False) -> tuple[Scale, Floats]:
        """Return the one number for each patient that an explanation shares out."""

    def numbers(self, values: Floats) -> dict[str, Floats]:
        """Return intermediate results by name, to check that a loaded model is the saved one."""

    def highest_estimate(self) -> float:
        """Return the highest estimate that any patient could get."""
