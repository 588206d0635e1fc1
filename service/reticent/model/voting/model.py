"""The papers' kind of model: pairs that each vote, of which the surest answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic.alias_generators import to_snake

from reticent.arrays import Bools, Floats, Ints, rounded
from reticent.classifiers import REGISTRY, Scorer
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.model.guards import Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Pair, RawPredictions, Scale, SingleHorizon
from reticent.model.voting.calibration import Calibration, CalibratorKey, calibrator_keys
from reticent.model.voting.classifiers import FittedClassifiers
from reticent.model.voting.refits import TrainingRows, Transduction
from reticent.study.schema import Study
from reticent.uncertainty import Scores, Votes

_FAR_FROM_BOUNDARY = 1e15
_WEIGHTS = "training/weights"


@dataclass(frozen=True)
class Ensemble(SingleHorizon):
    fit: FittedClassifiers
    calibration: Calibration
    risk_pairs: tuple[Pair, ...]

    @classmethod
    def from_parts(cls, saved: SavedParts, scorers: dict[str, Any], metadata: Metadata) -> Self:
        rule, transduction = metadata.rule, None
        if "training" in saved:
            training, weights = saved.read(TrainingRows, "training"), saved.array(_WEIGHTS)
            # The settings of the day it was trained, whatever the defaults have since become.
            study = metadata.study.model_copy(update={"classifiers": metadata.classifiers})
            transduction = Transduction.of(training.rows, training.labels, study, rule, weights)
        encoder, spread = saved.read(Encoder, "encoder"), saved.read(Spread, "spread")
        calibrators = {key: saved.read(key[1], _name(key)) for key in calibrator_keys(rule.pairs)}
        return cls(
            FittedClassifiers(encoder, spread, scorers, transduction),
            Calibration(rule.pairs, calibrators, saved.read(Guards, "guards")),
            rule.risk_pairs,
        )

    def parts(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("encoder", "spread", "guards")}
        if transduction := self.fit.transduction:
            parts["training"] = transduction.training
            if transduction.weights is not None:
                parts[_WEIGHTS] = transduction.weights
        parts |= {f"classifiers/{name}": scorer for name, scorer in self.scorers.items()}
        return parts | {_name(key): each for key, each in self.calibration.calibrators.items()}

    def with_scorers(self, change: Callable[[Any], Any]) -> Self:
        scorers = {name: change(scorer) for name, scorer in self.scorers.items()}
        return replace(self, fit=replace(self.fit, scorers=scorers))

    @property
    def scorers(self) -> dict[str, Scorer]:
        return self.fit.scorers

    @property
    def weights(self) -> dict[Pair, float]:
        return {}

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
        return "vote", rounded(np.mean([vote.signed_estimate for vote in votes.values()], axis=0))

    def numbers(self, values: Floats) -> dict[str, Floats]:
        measures = self.fit.measure(values)
        votes = self.calibration.predict_raw(measures).votes
        numbers = {name: scores.values for name, scores in measures.scores.items()}
        return numbers | {str(pair): vote.signed_estimate for pair, vote in votes.items()}

    def highest_estimate(self) -> float:
        """Score at both extremes."""
        certain = Scores(np.array([0.0, 1.0]))
        distant = Scores(np.array([-_FAR_FROM_BOUNDARY, _FAR_FROM_BOUNDARY]), np.ones(2))
        extremes = {n: distant if REGISTRY[n].is_svm else certain for n in self.fit.scorers}
        refits = self.fit.transduction.extremes() if self.fit.transduction else None
        votes = self.calibration.votes(extremes, refits)
        return max(float(vote.estimate.max()) for vote in votes.values())

    def votes(self, raw: RawPredictions) -> dict[Pair, Votes]:
        return raw.votes

    def rank_tests(
        self, values: Floats, answered: Callable[[RawPredictions], Bools]
    ) -> list[tuple[int, float]]:
        """It takes a gap as typical, and so has no view of what a test might find."""
        return []

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        old, scores = self.calibration, self.fit.measure(cohort.values).scores
        labels, weights = cohort.labels, cohort.effective_weights
        new = old.fit(scores, labels, weights, old.pairs, old.guards, mondrian=study.mondrian)
        return replace(self, calibration=new)


def _name(key: CalibratorKey) -> str:
    classifier, kind = key
    return f"calibrators/{classifier}/{to_snake(kind.__name__)}"
