"""The second stage of a prediction: each pair votes, and the guards have their say."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from reticent.arrays import Bools, Floats
from reticent.model.guards import Guards
from reticent.model.predictor import Pair, RawPredictions
from reticent.model.voting.classifiers import ClassifierOutputs
from reticent.model.voting.refits import REFITTED, Refits
from reticent.uncertainty import METHODS, Calibrator, Scores, Votes

CalibratorKey = tuple[str, type[Calibrator]]
"""A classifier and a kind of calibrator. The conformal methods all share one."""


def calibrator_keys(pairs: Iterable[Pair]) -> list[CalibratorKey]:
    return list(dict.fromkeys((pair.classifier, METHODS[pair.method].calibrator) for pair in pairs))


@dataclass(frozen=True)
class Calibration:
    """Everything learnt from held-out patients' measures."""

    pairs: tuple[Pair, ...]
    calibrators: dict[CalibratorKey, Calibrator]
    guards: Guards

    @classmethod
    def fit(
        cls,
        held_out: dict[str, Scores],
        labels: Bools,
        weights: Floats | None,
        pairs: tuple[Pair, ...],
        guards: Guards,
        *,
        mondrian: bool,
    ) -> Self:
        calibrators = {
            (classifier, kind): kind.fit(held_out[classifier], labels, weights, mondrian=mondrian)
            for classifier, kind in calibrator_keys(pairs)
        }
        return cls(pairs, calibrators, guards)

    def votes(
        self, scores: dict[str, Scores], refits: dict[str, Refits] | None
    ) -> dict[Pair, Votes]:
        """Cast every pair's vote. Transductive refits take the place of a calibrator's evidence."""
        evidence: dict[CalibratorKey, Floats] = {
            (name, kind): refits[name][kind]
            if refits and kind in REFITTED
            else calibrator.apply(scores[name])
            for (name, kind), calibrator in self.calibrators.items()
        }
        votes = {}
        for pair in self.pairs:
            method = METHODS[pair.method]
            votes[pair] = method.vote(
                evidence[pair.classifier, method.calibrator], scores[pair.classifier]
            )
        return votes

    def predict_raw(self, measures: ClassifierOutputs) -> RawPredictions:
        return RawPredictions(
            self.votes(measures.scores, measures.refits),
            self.guards.lacks_data(measures.guard_inputs.missing),
            self.guards.is_atypical(measures.guard_inputs),
        )
