"""A trained model, and the one function through which it predicts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from reticent.arrays import Floats, sigmoid
from reticent.cohort.values import PatientReader
from reticent.messages.validation import doubt_about, nothing_certified, out_of_reach
from reticent.model.blend.model import Blend
from reticent.model.blend.next_tests import rank_tests
from reticent.model.decision import (
    ANSWERED,
    ATYPICAL_PATIENT,
    BELOW_THRESHOLD,
    MISSING_DATA,
    REASONS,
    Decisions,
    decide,
)
from reticent.model.details import pair_details
from reticent.model.explanation import explain
from reticent.model.guarantee import state_guarantee
from reticent.model.metadata import Metadata
from reticent.model.predictor import Predictor, RawPredictions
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
        raw: RawPredictions | None = None,
    ) -> list[Prediction]:
        """Predict for patients (n, d), from a ``raw`` if that was cast in another process."""
        thresholds, raw = self.thresholds(threshold), raw or self.predict_raw(values)
        classes, decisions = self.metadata.classes, decide(raw, self.metadata.rule, thresholds)
        warnings = self._warnings(values, decisions, thresholds)
        by_pair = self._details(raw, thresholds) if details else []
        rows = zip(
            decisions.reason.tolist(),
            decisions.positive.tolist(),
            decisions.estimate.tolist(),
            decisions.source.tolist(),
            decisions.risk.tolist(),
            strict=True,
        )
        return [
            Prediction(
                id=ids[row],
                predicted_class=classes[positive] if reason == ANSWERED else UNPREDICTABLE,
                uncertainty_estimate=estimate if reason == ANSWERED else None,
                source=self._sources[source] if reason == ANSWERED else None,
                reason=REASONS[reason],
                risk=None if math.isnan(risk[0]) else Risk(*risk),
                warnings=warnings[row],
                details=[votes[row] for votes in by_pair] if details else None,
                explanation=self._explain(values[row], reason) if explain else None,
                next_tests=self._next_tests(values[row], reason, thresholds) if suggest else None,
            )
            for row, (reason, positive, estimate, source, risk) in enumerate(rows)
        ]

    @cached_property
    def doubts(self) -> Callable[[Thresholds], list[str | None]]:
        """Gives the warning for answers of the negative and of the positive class, if any."""
        metadata, proved = self.metadata, self.metadata.rule.certificate is not None

        @lru_cache(maxsize=64)
        def at(thresholds: Thresholds) -> list[str | None]:
            return [
                doubt_about(name, metadata.answers_at(thresholds, n), thresholds[n], proved=proved)
                for n, name in enumerate(metadata.classes)
            ]

        return at

    def __reduce__(self) -> tuple[type["TrainedModel"], tuple[object, ...]]:
        """Go to another process without what is cached."""
        return type(self), (self.metadata, self.predictor)

    def out_of_reach(self, thresholds: Thresholds) -> str | None:
        if self.metadata.rule.certificate:
            return nothing_certified(min(thresholds), self.metadata.highest_estimate)
        return out_of_reach(min(thresholds), self.metadata.highest_estimate)

    def guarantee(self, thresholds: Thresholds) -> Guarantee | None:
        """State what is proved of the answers, if the rule proves anything."""
        certificate = self.metadata.rule.certificate
        return (
            state_guarantee(certificate, self.metadata.classes, thresholds) if certificate else None
        )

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

    def _warnings(
        self, values: Floats, decisions: Decisions, thresholds: Thresholds
    ) -> list[list[str]]:
        reasons, guards = decisions.reason, self.predictor.guards
        warnings: list[list[str]] = [[] for _ in range(len(values))]
        missing = np.isnan(values) & (guards.counted | guards.required)
        for row in np.flatnonzero(missing.any(axis=1)):
            warnings[row] += self._gaps(missing[row].tolist(), reasons[row] == MISSING_DATA)
        if len(atypical := np.flatnonzero(reasons == ATYPICAL_PATIENT)):
            features = self.predictor.encoder.most_unusual(values[atypical])
            for row, feature in zip(atypical, features, strict=True):
                name = self.metadata.columns[feature].name
                warnings[row].append(f"{name} is the feature least like the training patients")
        if beyond := self.out_of_reach(thresholds):
            for row in np.flatnonzero(reasons == BELOW_THRESHOLD):
                warnings[row].append(beyond)
        for label, doubt in enumerate(self.doubts(thresholds)):
            if doubt is not None:
                for row in np.flatnonzero(decisions.answered & (decisions.positive == label)):
                    warnings[row].append(doubt)
        return warnings

    def _gaps(self, missing: list[bool], refused: bool) -> list[str]:
        columns = sorted(compress(self.metadata.columns, missing), key=lambda c: c.name.casefold())
        if not refused:
            return [f"{column.name} is missing and was imputed" for column in columns]
        gaps = [f"{column.name} is required and missing" for column in columns if column.required]
        most, names = self.predictor.guards.most_missing, ", ".join(c.name for c in columns)
        if len(columns) > most:
            gaps.append(f"too many features are missing ({len(columns)}; at most {most}): {names}")
        return gaps or [f"the known values say too little about the risk without: {names}"]
