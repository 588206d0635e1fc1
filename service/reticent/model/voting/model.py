"""The papers' kind of model: pairs that each vote, of which the surest answers.

First the classifiers score the patients. Then each pair votes, and the guards have their say.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic.alias_generators import to_snake

from reticent.arrays import Bools, Floats, Ints, effective, join, rounded
from reticent.classifiers import REGISTRY, Scorer
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.errors import StudyError
from reticent.model.guards import GuardInputs, Guards, Spread
from reticent.model.metadata import Metadata
from reticent.model.parts import SavedParts
from reticent.model.predictor import Pair, RawPredictions, Scale, SingleHorizon
from reticent.model.rules import parse_rule
from reticent.model.voting.refits import REFITTED, Refits, TrainingRows, Transduction
from reticent.study.schema import Study
from reticent.uncertainty import METHODS, Calibrator, Method, Scores, Shiftable, Votes

_FAR_FROM_BOUNDARY = 1e15
_WEIGHTS = "training/weights"
TAKE_NO_WEIGHTS = ("r1", "r2", "r3")

CalibratorKey = tuple[str, type[Calibrator]]
"""A classifier and a kind of calibrator. The conformal methods all share one."""
Settings = Mapping[str, Mapping[str, Any]]
"""By classifier."""

_BLOCK_ROWS = 1024  # scored at once, which bounds the memory that scoring takes


@dataclass(frozen=True)
class ClassifierOutputs:
    """Each classifier's scores for n patients, and what the guards look at."""

    scores: dict[str, Scores]
    guard_inputs: GuardInputs
    refits: dict[str, Refits] | None = None


@dataclass(frozen=True)
class FittedClassifiers:
    """Everything learnt from one set of training rows."""

    encoder: Encoder
    spread: Spread
    scorers: dict[str, Scorer]
    transduction: Transduction | None = None
    tuned: Settings = field(default_factory=dict)
    """What tuning chose. A saved model has it in its metadata instead."""

    def measure(self, values: Floats, *, refit: bool = True) -> ClassifierOutputs:
        """Score patients (n, d) with each classifier once, however many pairs use it.

        Calibration rows need no transductive ``refit``.
        """
        if len(values) > _BLOCK_ROWS:
            starts = range(0, len(values), _BLOCK_ROWS)
            return join(
                [self.measure(values[start : start + _BLOCK_ROWS], refit=refit) for start in starts]
            )
        rows, novel = self.encoder.encode(values)
        raw = {name: scorer.score(rows) for name, scorer in self.scorers.items()}
        scores = {name: Scores(rounded(s.values), s.norms) for name, s in raw.items()}
        guard_inputs = GuardInputs(self.spread.distances(rows), novel, np.isnan(values))
        refits = self.transduction.refit(rows) if refit and self.transduction else None
        return ClassifierOutputs(scores, guard_inputs, refits)


def check_sampling(cohort: Cohort, study: Study) -> None:
    """Refuse the ways of voting whose estimates would not be the population's."""
    if cohort.sampling is None:
        return
    if study.framework == "transductive":
        raise StudyError(
            "The transductive framework takes no sampling weights and no prevalence, since its "
            "refits count every patient once. Use cross."
        )
    if (name := parse_rule(study.rule).name) in TAKE_NO_WEIGHTS:
        raise StudyError(
            f"The rule {name} takes no sampling weights and no prevalence: its boldest pairs stay "
            "sure of a class that was oversampled. Use blend, calibrated or r4."
        )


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
        cohort: Cohort,
        pairs: tuple[Pair, ...],
        guards: Guards,
        *,
        mondrian: bool,
    ) -> Self:
        sampled, shift = cohort.as_sampled()

        def fit(kind: type[Calibrator], scores: Scores) -> Calibrator:
            if shift is not None and issubclass(kind, Shiftable):
                weights = effective(sampled.row_weights)
                return kind.fit_shifted(scores, cohort.labels, weights, float(shift))
            return kind.fit(scores, cohort.labels, cohort.effective_weights, mondrian=mondrian)

        calibrators = {key: fit(key[1], held_out[key[0]]) for key in calibrator_keys(pairs)}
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
        favoured = {name: each.positive for name, each in scores.items()}
        votes: dict[Pair, Votes] = {}
        for method, pairs in self._by_method.items():
            cast = method.votes(
                [evidence[pair.classifier, method.calibrator] for pair in pairs],
                [favoured[pair.classifier] for pair in pairs],
            )
            votes.update(zip(pairs, cast, strict=True))
        return {pair: votes[pair] for pair in self.pairs}

    @cached_property
    def _by_method(self) -> dict[Method, list[Pair]]:
        names = dict.fromkeys(pair.method for pair in self.pairs)
        return {METHODS[name]: [p for p in self.pairs if p.method == name] for name in names}

    def predict_raw(self, measures: ClassifierOutputs) -> RawPredictions:
        return RawPredictions(
            self.votes(measures.scores, measures.refits),
            self.guards.lacks_data(measures.guard_inputs.missing),
            self.guards.is_atypical(measures.guard_inputs),
        )


@dataclass(frozen=True)
class Ensemble(SingleHorizon):
    fit: FittedClassifiers
    calibration: Calibration
    risk_pairs: tuple[Pair, ...]

    @classmethod
    def from_parts(cls, saved: SavedParts, metadata: Metadata) -> Self:
        rule, transduction = metadata.rule, None
        scorers = saved.scorers(rule.classifiers)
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

    def predict_raw(self, values: Floats, histories: Histories | None = None) -> RawPredictions:
        return self.calibration.predict_raw(self.fit.measure(values))

    def scores(
        self, values: Floats, histories: Histories | None = None, *, quickly: bool = False
    ) -> tuple[Scale, Floats]:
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
        self,
        values: Floats,
        answered: Callable[[RawPredictions], Bools],
        history: Histories | None = None,
    ) -> list[tuple[int, float]]:
        """It takes a gap as typical, and so has no view of what a test might find."""
        return []

    def recalibrated(self, cohort: Cohort, study: Study) -> Self:
        check_sampling(cohort, study)
        old, scores = self.calibration, self.fit.measure(cohort.values).scores
        new = old.fit(scores, cohort, old.pairs, old.guards, mondrian=study.mondrian)
        return replace(self, calibration=new)


def _name(key: CalibratorKey) -> str:
    classifier, kind = key
    return f"calibrators/{classifier}/{to_snake(kind.__name__)}"
