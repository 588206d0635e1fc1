"""How a rule did on patients whom its model never saw."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reticent.arrays import DECIMALS, Bools, Floats, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.inputs.histories import Histories
from reticent.evaluation.measures.resampling import Estimate, Resampler, Standing
from reticent.model.decision import REASONS, Decisions
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.training.results import FoldResult, decide_all

CURVE_THRESHOLDS = tuple(hundredths / 100 for hundredths in range(100))
_LEAST_ON_A_CURVE = 10


@dataclass(frozen=True)
class Answers:
    """Of one predicted class, or of all."""

    count: int
    correct: int | None
    """None under weights, where the accuracy is an estimate and no count."""
    share: Estimate
    accuracy: Estimate | None

    def standing(self, threshold: float) -> Standing | None:
        """None if there is no answer to judge."""
        return self.accuracy.against(threshold) if self.accuracy else None

    def falls_short(self, threshold: float) -> bool:
        """Whether the accuracy is below the threshold, by chance or not."""
        return self.accuracy is not None and round(self.accuracy.value, DECIMALS) < threshold


@dataclass(frozen=True)
class Performance:
    """One rule at one threshold. AUC, sensitivity and specificity are among the answered.

    Those three, ``found`` and ``missed`` exist only with two classes.
    """

    rule: str
    threshold: float | None
    """None stands for the model's own ``cutoffs``."""
    overall: Answers
    classes: tuple[Answers, ...]
    auc: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    unanswered: dict[str, int]
    cutoffs: Thresholds | None = None
    """Where each fold chose its own, their mean."""
    found: float = 0.0
    missed: float = 0.0
    """The shares of all positive rows that got the positive answer, and the negative one."""

    @property
    def levels(self) -> Thresholds:
        return self.cutoffs or Thresholds.of(self.threshold or 0.0, len(self.classes))

    @property
    def by_class(self) -> list[tuple[Answers, float]]:
        """Each class's answers, with its threshold."""
        return list(zip(self.classes, self.levels, strict=True))


@dataclass(frozen=True)
class ZoneFigures:
    name: str
    rows: int
    share: Estimate
    event_rate: Estimate | None


@dataclass(frozen=True)
class ZoneResults:
    """One rule's rule-out zone, the patients between, and its rule-in zone."""

    result: Performance
    zones: list[ZoneFigures]
    sensitivity: Estimate | None
    """Of all the positive patients, those not ruled out."""
    specificity: Estimate | None


@dataclass(frozen=True)
class _WithHistory(FoldResult):
    withheld: RawPredictions = field(kw_only=True)
    """What the same model says of the same rows when their histories are unknown."""


def predict_fold(
    predictor: Predictor,
    values: Floats,
    histories: Histories | None,
    rule: Rule,
    thresholds: Thresholds | None = None,
) -> FoldResult:
    """Predict rows with their histories, and a blend's without them too. They count from 0."""
    rows, raw = np.arange(len(values)), predictor.predict_raw(values, histories)
    if histories is None or rule.policy.decides_by == "votes":
        return FoldResult(rows, raw, rule, thresholds, values)
    return _WithHistory(rows, raw, rule, thresholds, values, withheld=predictor.predict_raw(values))


@dataclass(frozen=True)
class HeldOut:
    """A cohort, and for each rule the folds that between them test each of its rows once."""

    cohort: Cohort
    fold_results: dict[str, list[FoldResult]]
    seed: int
    suggests_cutoffs: bool = False
    """Whether the folds' own cut-offs were not asked for. Their groups' then go with them alone."""

    @cached_property
    def resampler(self) -> Resampler:
        cohort = self.cohort
        return Resampler(cohort.patients, self.seed, cohort.weights, cohort.sampling)

    def rule(self, name: str) -> Rule:
        return self.fold_results[name][0].rule

    def decide(self, rule: str, threshold: float | None) -> Decisions:
        folds = self.fold_results[rule]
        if self.suggests_cutoffs and threshold is not None:
            folds = [replace(fold, rule=replace(fold.rule, groups=None)) for fold in folds]
        return decide_all(folds, threshold)

    def take(self, rows: Bools) -> "HeldOut":
        """The results of some rows, each of which was tested."""
        places = rows.cumsum() - 1

        def part(fold: FoldResult) -> FoldResult:
            kept = rows[fold.rows]
            return FoldResult(
                places[fold.rows[kept]],
                take(fold.raw, kept),
                fold.rule,
                fold.thresholds,
                take(fold.values, kept),
            )

        parts = {
            rule: [part(fold) for fold in folds if rows[fold.rows].any()]
            for rule, folds in self.fold_results.items()
        }
        return replace(self, cohort=self.cohort.take(rows), fold_results=parts)

    def without_history(self, rule: str) -> "HeldOut":
        """What a rule's models say of the same rows when every history is withheld."""
        folds = [
            replace(fold, raw=fold.withheld) if isinstance(fold, _WithHistory) else fold
            for fold in self.fold_results[rule]
        ]
        return replace(self, fold_results={rule: folds})

    def performance(self, rule: str, threshold: float | None) -> Performance:
        decisions, labels = self.decide(rule, threshold), self.cohort.labels
        answered, right = decisions.answered, decisions.called == labels
        reasons = np.bincount(decisions.reason, minlength=len(REASONS)).tolist()
        resampler, by_class = self.resampler, []
        for label in range(len(self.cohort.classes)):
            rows = answered & (decisions.called == label)
            accuracy = resampler.share_of_class(labels == label, rows)
            by_class.append(self._answers(rows, right, accuracy))
        result = Performance(
            rule,
            threshold,
            self._answers(answered, right, resampler.share(right, answered)),
            tuple(by_class),
            None,
            None,
            None,
            {reason: count for reason, count in zip(REASONS, reasons, strict=True) if reason},
            self.cutoffs(rule) if threshold is None else None,
        )
        if len(by_class) > 2:
            return result
        positive, events = decisions.positive, resampler.weights * labels
        signed = np.where(positive, decisions.estimate, -decisions.estimate)
        events /= events.sum() or 1.0
        return replace(
            result,
            auc=resampler.auc(signed, labels, answered),
            sensitivity=resampler.share(right, answered & labels, among=labels),
            specificity=resampler.share(right, answered & ~labels, among=~labels),
            found=float(events[answered & positive].sum()),
            missed=float(events[answered & ~positive].sum()),
        )

    def cutoffs(self, rule: str) -> Thresholds | None:
        """The mean of the folds' own thresholds, if each has them."""
        folds = self.fold_results.get(rule, [])
        chosen = [fold.thresholds for fold in folds if fold.thresholds]
        if not chosen or len(chosen) < len(folds):
            return None
        if len(set(chosen)) == 1:
            return chosen[0]
        return Thresholds(*np.mean(chosen, axis=0).round(3).tolist())

    def zones(self, result: Performance) -> ZoneResults:
        decisions, labels = self.decide(result.rule, result.threshold), self.cohort.labels
        answered, resampler = decisions.answered, self.resampler
        out, into = answered & ~decisions.positive, answered & decisions.positive
        zones = [
            ZoneFigures(
                name, int(rows.sum()), self._share(rows), resampler.share_of_class(labels, rows)
            )
            for name, rows in (("Rule-out", out), ("Between", ~answered), ("Rule-in", into))
        ]
        sensitivity = resampler.share(~out, labels, among=labels)
        specificity = resampler.share(~into, ~labels, among=~labels)
        return ZoneResults(result, zones, sensitivity, specificity)

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """By rule, share and accuracy (3, thresholds, 2) of all, negative and positive answers."""
        return {rule: self._curve(rule) for rule in self.fold_results}

    def _curve(self, rule: str) -> Floats:
        points = []
        for threshold in CURVE_THRESHOLDS:
            decisions = self.decide(rule, threshold)
            kinds = [np.ones_like(decisions.positive), ~decisions.positive, decisions.positive]
            answered = decisions.answered & np.array(kinds)
            shares = np.average(answered, axis=1, weights=self.cohort.sampling)
            weights = self.resampler.weights
            enough = (answered & (weights > 0)).sum(axis=1)
            correct = (answered & (decisions.positive == self.cohort.labels)) @ weights
            accuracy = correct / np.where(enough >= _LEAST_ON_A_CURVE, answered @ weights, np.nan)
            points.append([shares, accuracy])
        return np.array(points).transpose(2, 0, 1)

    def _answers(self, answered: Bools, right: Bools, accuracy: Estimate | None) -> Answers:
        correct = int(right[answered].sum()) if self.cohort.weights is None else None
        return Answers(int(answered.sum()), correct, self._share(answered), accuracy)

    def _share(self, rows: Bools) -> Estimate:
        """It needs no outcome, so censoring does not weigh in it."""
        share = self.resampler.reweighted(self.resampler.sampling).share(rows, np.ones_like(rows))
        assert share is not None
        return share
