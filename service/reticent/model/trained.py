"""A trained model, and the one function through which it predicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reticent.arrays import Floats, sigmoid
from reticent.cohort.patients import TableReader
from reticent.cohort.values import PatientReader
from reticent.messages import notice
from reticent.model.blend.model import Blend
from reticent.model.blend.next_tests import rank_tests
from reticent.model.decision import (
    ANSWERED,
    ATYPICAL_PATIENT,
    MISSING_DATA,
    REASONS,
    decide,
)
from reticent.model.details import pair_details
from reticent.model.explanation import explain
from reticent.model.guarantee import state_guarantee
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.warnings import Warner
from reticent.model.wording import AnswerWriter
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import (
    UNPREDICTABLE,
    Explanation,
    Guarantee,
    NextTest,
    PairDetail,
    Prediction,
    Risk,
    Source,
)
from reticent.schemas.thresholds import Threshold, Thresholds, read_thresholds
from reticent.uncertainty import Scores
from reticent.uncertainty.base import vote_by_probability


@dataclass(frozen=True)
class TrainedModel:
    metadata: Metadata
    predictor: Predictor

    @cached_property
    def reader(self) -> PatientReader:
        return PatientReader(self.metadata.columns)

    @cached_property
    def tables(self) -> TableReader:
        metadata = self.metadata
        return TableReader(
            metadata.columns, metadata.other_columns, metadata.unused, metadata.study.id
        )

    def predict_raw(self, values: Floats) -> RawPredictions:
        return self.predictor.predict_raw(values)

    def thresholds(self, given: Threshold | Thresholds | None) -> Thresholds:
        """Read a caller's threshold. What it leaves out is the model's own."""
        if isinstance(given, Thresholds):
            return given
        return read_thresholds(given, self.metadata.classes, self.metadata.thresholds)

    def predict(
        self,
        values: Floats,
        ids: Sequence[str],
        threshold: Threshold | Thresholds | None = None,
        *,
        details: bool = False,
        explain: bool = False,
        suggest: bool = False,
        words: bool = False,
        raw: RawPredictions | None = None,
    ) -> list[Prediction]:
        """Predict for patients (n, d), from ``raw`` if another process made that."""
        thresholds, raw = self.thresholds(threshold), raw or self.predict_raw(values)
        classes, decisions = self.metadata.classes, decide(raw, self.metadata.rule, thresholds)
        warnings = self._warner.warnings(values, decisions, thresholds)
        by_pair = self._details(raw, thresholds) if details or words else []
        rows = zip(
            decisions.reason.tolist(),
            decisions.positive.tolist(),
            decisions.estimate.tolist(),
            decisions.source.tolist(),
            decisions.risk.tolist(),
            strict=True,
        )
        predictions = [
            Prediction(
                id=ids[row],
                predicted_class=classes[positive] if reason == ANSWERED else UNPREDICTABLE,
                uncertainty_estimate=estimate if reason == ANSWERED else None,
                source=self._sources[source] if reason == ANSWERED else None,
                reason=REASONS[reason],
                risk=None if math.isnan(risk[0]) else Risk(*risk),
                warnings=[warning.message for warning in warnings[row]],
                warning_codes=[warning.code for warning in warnings[row]],
                details=[votes[row] for votes in by_pair] if by_pair else None,
                explanation=self._explain(values[row], reason) if explain else None,
                next_tests=self._next_tests(values[row], reason, thresholds) if suggest else None,
            )
            for row, (reason, positive, estimate, source, risk) in enumerate(rows)
        ]
        if not words:
            return predictions
        writer = AnswerWriter(self.metadata, thresholds)
        return [
            replace(p, wording=writer.write(p, own), details=p.details if details else None)
            for p, own in zip(predictions, warnings, strict=True)
        ]

    def notices(self, thresholds: Thresholds | None = None, *, suggest: bool) -> list[Notice]:
        """Return the warnings that hold for every patient of a request."""
        found = [
            notice.SIMULATED if self.metadata.study.simulated else None,
            thresholds and self._warner.out_of_reach(thresholds),
            notice.NO_NEXT_TESTS if suggest and not self.metadata.rule.blends else None,
        ]
        return list(filter(None, found))

    def __reduce__(self) -> tuple[type["TrainedModel"], tuple[object, ...]]:
        """Go to another process without what is cached."""
        return type(self), (self.metadata, self.predictor)

    def guarantee(self, thresholds: Thresholds) -> Guarantee | None:
        """State what is proved of the answers, if the rule proves anything."""
        certificate = self.metadata.rule.certificate
        return (
            state_guarantee(certificate, self.metadata.classes, thresholds) if certificate else None
        )

    @cached_property
    def _warner(self) -> Warner:
        return Warner(self.metadata, self.predictor)

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(*pair) for pair in self.metadata.rule.pairs]

    def _explain(self, values: Floats, reason: int) -> Explanation | None:
        if reason in (MISSING_DATA, ATYPICAL_PATIENT):
            return None
        return explain(self.metadata, self.predictor, values)

    def _next_tests(
        self, values: Floats, reason: int, thresholds: Thresholds
    ) -> list[NextTest] | None:
        if not isinstance(self.predictor, Blend):
            return None
        if reason in (ANSWERED, ATYPICAL_PATIENT) or not np.isnan(values).any():
            return []
        tests = rank_tests(
            self.predictor, values, lambda b: decide(b, self.metadata.rule, thresholds).answered
        )
        return [NextTest(self.metadata.columns[feature].name, chance) for feature, chance in tests]

    def _details(self, raw: RawPredictions, thresholds: Thresholds) -> list[list[PairDetail]]:
        rule, found = self.metadata.rule, []
        for position, pair in enumerate(rule.pairs):
            if raw.blended and isinstance(self.predictor, Blend):
                chances = sigmoid(raw.blended.pair_log_odds[:, position])
                votes = vote_by_probability(chances, Scores(chances))
                weight = float(self.predictor.weighting.weights[position])
            else:
                votes, weight = raw.votes[pair], None
            level = thresholds.for_answers(votes.positive)
            reached = votes.reaches(level)
            if rule.certificate:
                reached = rule.certificate.met(votes.positive, votes.estimate) >= level
            found.append(pair_details(pair, votes, reached, self.metadata.classes, level, weight))
        return found
