"""A trained model, and the one function through which it predicts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reticent.arrays import Floats, Ints, take
from reticent.classifiers.custom import ESTIMATOR
from reticent.cohort.inputs.histories import Coverage, Histories
from reticent.cohort.inputs.inputs import Inputs
from reticent.errors import HorizonError
from reticent.model.decision import (
    ANSWERED,
    ATYPICAL_PATIENT,
    MISSING_DATA,
    REASONS,
    Decisions,
    decide,
)
from reticent.model.explain.details import details_of
from reticent.model.explain.explanation import explain
from reticent.model.explain.publication import feature_effects
from reticent.model.groups import cutoffs_of
from reticent.model.metadata import Metadata
from reticent.model.predictions import Numbers, Predictions
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.warnings import Warner
from reticent.model.wording import facts_of
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import (
    UNPREDICTABLE,
    Cutoffs,
    Explanation,
    Guarantee,
    NextTest,
    PairDetail,
    Prediction,
    Source,
    Wording,
)
from reticent.schemas.publication import Effect
from reticent.schemas.thresholds import Threshold, Thresholds, read_thresholds
from reticent.text import as_text
from reticent.wording.answers import AnswerWriter
from reticent.wording.facts import Facts
from reticent.wording.notices import model_notices
from reticent.wording.notices.patients import HISTORY_UNKNOWN
from reticent.wording.trends import with_trends

_SAME_HORIZON = 1e-4  # so that a month may be written 0.08333
_RISKS_PER_HORIZON = 6  # the event's and a competing event's, each with its range


@dataclass(frozen=True)
class TrainedModel:
    metadata: Metadata
    predictor: Predictor

    @cached_property
    def inputs(self) -> Inputs:
        metadata = self.metadata
        return Inputs(metadata.columns, metadata.other_columns, metadata.unused, metadata.study)

    def at(self, horizon: float | None) -> "TrainedModel":
        """The model that answers for one of its horizons, by default its own."""
        known = self.metadata.study.horizons
        if horizon is None:
            return self
        for years, model in zip(known, self.by_horizon, strict=False):
            if math.isclose(years, horizon, rel_tol=_SAME_HORIZON):
                return model
        has = f"its horizons in years are {', '.join(map(as_text, sorted(known)))}"
        raise HorizonError(f"The model has no such horizon: {has if known else 'it has none'}.")

    @property
    def has_estimator(self) -> bool:
        """Whether any horizon kept the user's own scikit-learn estimator."""
        return any(ESTIMATOR in each.metadata.rule.classifiers for each in self.by_horizon)

    @cached_property
    def by_horizon(self) -> list["TrainedModel"]:
        """Itself first."""
        shared = {"lineage": self.metadata.lineage}
        others = (m.model_copy(update=shared) for m in self.metadata.others)
        return [self, *(TrainedModel(m, self.predictor.at(n)) for n, m in enumerate(others, 1))]

    @cached_property
    def effects(self) -> list[Effect]:
        return feature_effects(self.metadata, self.predictor)

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        return self.predictor.predict_raw(values, histories)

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
        histories: Histories | None = None,
        details: bool = False,
        explain: bool = False,
        suggest: bool = False,
        words: bool = False,
        raw: RawPredictions | None = None,
    ) -> Predictions:
        """Predict for patients (n, d), from ``raw`` if that was made elsewhere."""
        thresholds, raw = self.thresholds(threshold), raw or self.predict_raw(values, histories)
        decisions = decide(raw, self.metadata.rule, thresholds, values)
        states = raw.curves.chances if raw.curves else None
        coverage = self._coverage(values, histories)
        warnings, codes = self._warner.warnings(
            values, histories, coverage, decisions, thresholds, states
        )
        reasons, absent = decisions.reason.tolist(), [None] * len(values)
        chances, possible = self._sets(decisions)
        made = Predictions(
            id=ids,
            predicted_class=_answers(
                reasons, decisions.called, UNPREDICTABLE, self.metadata.classes
            ),
            uncertainty_estimate=_answers(reasons, decisions.estimate),
            source=_answers(reasons, decisions.source, None, self._sources),
            reason=[REASONS[reason] for reason in reasons],
            risk=[None if math.isnan(risk[0]) else risk for risk in decisions.risk.tolist()],
            warnings=warnings,
            warning_codes=codes,
            horizon=[self.metadata.study.years_ahead] * len(values),
            risks=self._curves(raw, decisions.risk),
            visits_used=coverage.visits.tolist() if coverage else absent,
            probabilities=chances,
            possible_classes=possible,
            cutoffs=self.cutoffs(values, thresholds),
            details=absent,
            explanation=absent,
            next_tests=absent,
            wording=absent,
        )
        if explain:
            made.explanation = [self._explain(*p) for p in _each(values, histories, reasons)]
        if suggest:
            patients = _each(values, histories, reasons)
            made.next_tests = [self._next_tests(*p, thresholds) for p in patients]
        if not (details or words):
            return made
        votes = details_of(self.metadata, self.predictor, raw, thresholds, values, histories)
        if details:
            made.details = votes
        if words:
            facts, worded = (
                facts_of(self.metadata, thresholds),
                zip(made, values, votes, strict=True),
            )
            made.wording = [self.word(each, patient, facts, cast) for each, patient, cast in worded]
        return made

    def cutoffs(self, values: Floats, thresholds: Thresholds) -> Sequence[Cutoffs | None]:
        """Return those that apply to each patient, if a sensitivity or a specificity set them."""
        rule = self.metadata.rule
        if not self.metadata.has_cutoffs:
            return [None] * len(values)
        if rule.groups:
            return rule.groups.applied(values, thresholds)
        return [cutoffs_of(thresholds)] * len(values)

    def word(
        self,
        prediction: Prediction,
        values: Floats,
        facts: Facts,
        votes: Sequence[PairDetail] | None,
    ) -> Wording:
        """Put into words a prediction, fresh or recorded, of the patient with these values (d,)."""
        warnings = self._warner.of_a_prediction(prediction, values)
        if HISTORY_UNKNOWN in warnings:
            blind = facts_of(self.metadata.without_history(), facts.thresholds)
            facts = replace(facts, validation=blind.validation)
        (fields,) = self.inputs.to_records(values[None])
        used = {name: value for name, value in fields.items() if name not in self.metadata.unused}
        return AnswerWriter(facts).write(prediction, warnings, votes or (), used)

    def notices(self, thresholds: Thresholds | None = None, *, suggest: bool) -> list[Notice]:
        """Return the warnings that hold for a request, and with ``thresholds`` for a table."""
        no_tests = suggest and not self.metadata.rule.policy.next_tests
        found = [
            model_notices.SIMULATED if self.metadata.study.simulated else None,
            self.metadata.overstates,
            *(self._warner.of_a_table(thresholds) if thresholds else ()),
            model_notices.NO_NEXT_TESTS if no_tests else None,
        ]
        return list(filter(None, found))

    def __reduce__(self) -> tuple[type["TrainedModel"], tuple[object, ...]]:
        """Go to another process without what is cached."""
        return type(self), (self.metadata, self.predictor)

    def guarantee(self, thresholds: Thresholds) -> Guarantee | None:
        """State what is proved of the answers, if the rule proves anything."""
        metadata, levels = self.metadata, thresholds.by_class(self.metadata.classes)
        names, void = self._facts.names.calls, metadata.overstates is not None
        return metadata.rule.policy.guarantee(levels, names, metadata.study.years_ahead, void=void)

    @cached_property
    def _warner(self) -> Warner:
        return Warner(self.metadata, self.predictor)

    @cached_property
    def _facts(self) -> Facts:
        return facts_of(self.metadata, self.metadata.thresholds)

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(*pair) for pair in self.metadata.rule.pairs]

    def _curves(self, raw: RawPredictions, risk: Floats) -> Sequence[Sequence[Numbers] | None]:
        """For each horizon that has a risk, the fields of a ``HorizonRisk``."""
        if not (horizons := sorted(self.metadata.study.horizons)):
            return [None] * len(risk)
        known = raw.curves.risks if raw.curves else risk[:, None]
        cells = np.full((len(risk), len(horizons), 1 + _RISKS_PER_HORIZON), None)
        cells[:, :, 0] = horizons
        np.copyto(cells[:, :, 1 : 1 + known.shape[2]], known, where=~np.isnan(known))
        return [
            None if lacking else [numbers for numbers in curve if numbers[1] is not None]
            for curve, lacking in zip(cells.tolist(), np.isnan(risk[:, 0]).tolist(), strict=True)
        ]

    def _coverage(self, values: Floats, histories: Histories | None) -> Coverage | None:
        if (use := self.metadata.history) is None:
            return None
        if histories is None:
            unknown = np.zeros((len(values), len(use.features)), dtype=bool)
            return Coverage(unknown[:, 0], np.ones(len(values), dtype=np.intp), unknown)
        return histories.coverage(self._followed, use.look_back)

    @cached_property
    def _followed(self) -> Ints:
        names, use = [column.name for column in self.metadata.columns], self.metadata.history
        return np.array(list(map(names.index, use.features if use else ())), dtype=np.intp)

    def _sets(
        self, decisions: Decisions
    ) -> tuple[Sequence[dict[str, float] | None], Sequence[list[str] | None]]:
        """Each patient's chances by class, and their possible classes, likeliest first."""
        if decisions.chances is None or decisions.possible is None:
            return [None] * len(decisions.reason), [None] * len(decisions.reason)
        classes, orders = self.metadata.classes, np.argsort(-decisions.chances, kind="stable")
        possible = [
            [classes[label] for label in order if kept[label]] or None
            for order, kept in zip(orders.tolist(), decisions.possible.tolist(), strict=True)
        ]
        chances = [
            dict(zip(classes, row, strict=True)) if given else None
            for row, given in zip(decisions.chances.tolist(), possible, strict=True)
        ]
        return chances, possible

    def _explain(
        self, values: Floats, history: Histories | None, reason: int
    ) -> Explanation | None:
        if reason in (MISSING_DATA, ATYPICAL_PATIENT):
            return None
        return with_trends(self._facts, explain(self.metadata, self.predictor, values, history))

    def _next_tests(
        self, values: Floats, history: Histories | None, reason: int, thresholds: Thresholds
    ) -> list[NextTest] | None:
        if not self.metadata.rule.policy.next_tests:
            return None
        if reason in (ANSWERED, ATYPICAL_PATIENT) or not np.isnan(values).any():
            return []
        rule = self.metadata.rule
        tests = self.predictor.current.rank_tests(
            values, lambda raw: decide(raw, rule, thresholds, values[None]).answered, history
        )
        return [NextTest(self.metadata.columns[feature].name, chance) for feature, chance in tests]


def _answers(
    reasons: list[int], column: Floats | Ints, otherwise: Any = None, names: Sequence[Any] = ()
) -> list[Any]:
    """Keep the cells of the patients who are answered. With ``names``, they are positions in it."""
    cells = map(names.__getitem__, column.tolist()) if names else column.tolist()
    return [
        c if reason == ANSWERED else otherwise for c, reason in zip(cells, reasons, strict=True)
    ]


def _each(
    values: Floats, histories: Histories | None, reasons: list[int]
) -> Iterator[tuple[Floats, Histories | None, int]]:
    for row, reason in enumerate(reasons):
        yield values[row], take(histories, slice(row, row + 1)), reason
