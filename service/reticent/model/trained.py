"""A trained model, and the one function through which it predicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from reticent.arrays import DECIMALS, Floats
from reticent.cohort.outcome import UNPREDICTABLE
from reticent.cohort.values import PatientReader
from reticent.errors import ReticentError
from reticent.model.advice import doubt_about, out_of_reach
from reticent.model.calibration import Ballot, Calibration
from reticent.model.certified import Guarantee, nothing_certified, state_guarantee
from reticent.model.decision import (
    ANSWERED,
    ATYPICAL_PATIENT,
    BELOW_THRESHOLD,
    MISSING_DATA,
    REASONS,
    Decisions,
    decide,
)
from reticent.model.explanation import Explanation, explain
from reticent.model.facts import Facts
from reticent.model.fit import Fit
from reticent.model.prediction import PairDetail, Prediction, Risk, Source, pair_details
from reticent.model.rules import Pair
from reticent.model.validation import figures_at


@dataclass(frozen=True)
class TrainedModel:
    facts: Facts
    fit: Fit
    calibration: Calibration

    @cached_property
    def reader(self) -> PatientReader:
        return PatientReader(self.facts.columns)

    def ballot(self, values: Floats) -> Ballot:
        return self.calibration.ballot(self.fit.measure(values))

    def threshold_or_default(self, threshold: float | None) -> float:
        if threshold is None:
            return self.facts.threshold
        if not 0 <= threshold <= 1:
            raise ReticentError(f"The threshold must be from 0 to 1, not {threshold}.")
        # As estimates are, so that a threshold computed as 1 - 0.3 is the threshold 0.7.
        return round(float(threshold), DECIMALS)

    def predict(
        self,
        values: Floats,
        ids: Sequence[str],
        threshold: float | None = None,
        *,
        details: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """Predict for patients (n, d), read by ``reader`` or from a table."""
        threshold = self.threshold_or_default(threshold)
        return self.answer(
            self.ballot(values), values, ids, threshold, details=details, explain=explain
        )

    def answer(
        self,
        ballot: Ballot,
        values: Floats,
        ids: Sequence[str],
        threshold: float | None = None,
        *,
        details: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """The quick part of ``predict``, for a caller who had the ballot cast elsewhere."""
        threshold = self.threshold_or_default(threshold)
        classes, rule = self.facts.classes, self.facts.rule
        decisions = decide(ballot, rule, threshold)
        warnings = self._warnings(values, decisions, threshold)
        by_pair = [self._details(pair, ballot, threshold) for pair in rule.pairs if details]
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
            )
            for row, (reason, positive, estimate, source, risk) in enumerate(rows)
        ]

    def doubts(self, threshold: float) -> list[str | None]:
        """Return the warning for answers of the negative and of the positive class, if any."""
        figures = figures_at(self.facts.validation, threshold)
        proved = self.facts.rule.certificate is not None
        return [
            doubt_about(name, figures.classes[name], threshold, proved=proved)
            for name in self.facts.classes
        ]

    def out_of_reach(self, threshold: float) -> str | None:
        if self.facts.rule.certificate:
            return nothing_certified(threshold, self.facts.highest_estimate)
        return out_of_reach(threshold, self.facts.highest_estimate)

    def guarantee(self, threshold: float) -> Guarantee | None:
        """State what is proved of the answers at a threshold, if the rule proves anything."""
        certificate = self.facts.rule.certificate
        return state_guarantee(certificate, self.facts.classes, threshold) if certificate else None

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(*pair) for pair in self.facts.rule.pairs]

    def _explain(self, values: Floats, reason: int) -> Explanation | None:
        if reason in (MISSING_DATA, ATYPICAL_PATIENT):
            return None
        return explain(self.facts, self.fit, self.calibration, values)

    def _details(self, pair: Pair, ballot: Ballot, threshold: float) -> list[PairDetail]:
        votes, certificate = ballot.votes[pair], self.facts.rule.certificate
        details = pair_details(pair, votes, self.facts.classes, threshold)
        if certificate is None:
            return details
        reached = certificate.met(votes.positive, votes.estimate) >= threshold
        return [
            replace(detail, reaches_threshold=reaches)
            for detail, reaches in zip(details, reached.tolist(), strict=True)
        ]

    def _warnings(self, values: Floats, decisions: Decisions, threshold: float) -> list[list[str]]:
        reasons = decisions.reason
        warnings: list[list[str]] = [[] for _ in range(len(values))]
        guards = self.calibration.guards
        missing = np.isnan(values) & (guards.counted | guards.required)
        for row in np.flatnonzero(missing.any(axis=1)):
            warnings[row] += self._gaps(missing[row].tolist(), reasons[row] == MISSING_DATA)
        if len(atypical := np.flatnonzero(reasons == ATYPICAL_PATIENT)):
            features = self.fit.encoder.most_unusual(values[atypical])
            for row, feature in zip(atypical, features, strict=True):
                name = self.facts.columns[feature].name
                warnings[row].append(f"{name} is the feature least like the training patients")
        if beyond := self.out_of_reach(threshold):
            for row in np.flatnonzero(reasons == BELOW_THRESHOLD):
                warnings[row].append(beyond)
        for label, doubt in enumerate(self.doubts(threshold)):
            if doubt is not None:
                for row in np.flatnonzero(decisions.answered & (decisions.positive == label)):
                    warnings[row].append(doubt)
        return warnings

    def _gaps(self, missing: list[bool], refused: bool) -> list[str]:
        columns = sorted(compress(self.facts.columns, missing), key=lambda c: c.name.casefold())
        if not refused:
            return [f"{column.name} is missing and was imputed" for column in columns]
        gaps = [f"{column.name} is required and missing" for column in columns if column.required]
        most = self.calibration.guards.most_missing
        if len(columns) > most:
            names = ", ".join(column.name for column in columns)
            gaps.append(f"too many features are missing ({len(columns)}; at most {most}): {names}")
        return gaps
