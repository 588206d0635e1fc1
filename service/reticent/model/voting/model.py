"""The papers' kind of model: pairs that each vote, of which the surest answers."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats, Ints, rounded
from reticent.classifiers import REGISTRY
from reticent.cohort.encoding import Encoder
from reticent.model.guards import Guards, Spread
from reticent.model.predictor import RawPredictions, Scale
from reticent.model.rules import Pair
from reticent.model.voting.calibration import Calibration
from reticent.model.voting.classifiers import FittedClassifiers
from reticent.uncertainty import Scores

_FAR_FROM_BOUNDARY = 1e15


@dataclass(frozen=True)
class Ensemble:
    fit: FittedClassifiers
    calibration: Calibration
    risk_pairs: tuple[Pair, ...]

    @property
    def encoder(self) -> Encoder:
        return self.fit.encoder

    @property
    def spread(self) -> Spread:
        return self.fit.spread

    @property
    def guards(self) -> Guards:
        return self.calibration.guards

    @property
    def refits(self) -> bool:
        return self.fit.transduction is not None

    @property
    def indicated(self) -> Ints:
        return np.empty(0, dtype=np.intp)

    @property
    def typical(self) -> Floats:
        return self.encoder.fills

    def predict_raw(self, values: Floats) -> RawPredictions:
        return self.calibration.predict_raw(self.fit.measure(values))

    def scores(self, values: Floats, *, quickly: bool = False) -> tuple[Scale, Floats]:
        """Without transductive refits, which would take minutes: the calibration stands in."""
        votes = self.calibration.votes(self.fit.measure(values, refit=False).scores, None)
        if self.risk_pairs:
            risks = np.array([votes[pair].probability for pair in self.risk_pairs])
            return "risk", rounded(risks.mean(axis=0))
        return "vote", rounded(np.mean([own.signed_estimate for own in votes.values()], axis=0))

    def numbers(self, values: Floats) -> dict[str, Floats]:
        measures = self.fit.measure(values)
        votes = self.calibration.predict_raw(measures).votes
        numbers = {name: scores.values for name, scores in measures.scores.items()}
        return numbers | {str(pair): own.signed_estimate for pair, own in votes.items()}

    def highest_estimate(self) -> float:
        """Score at both extremes."""
        certain = Scores(np.array([0.0, 1.0]))
        distant = Scores(np.array([-_FAR_FROM_BOUNDARY, _FAR_FROM_BOUNDARY]), np.ones(2))
        extremes = {n: distant if REGISTRY[n].is_svm else certain for n in self.fit.scorers}
        refits = self.fit.transduction.extremes() if self.fit.transduction else None
        votes = self.calibration.votes(extremes, refits)
        return max(float(own.estimate.max()) for own in votes.values())
