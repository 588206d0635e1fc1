"""The check that a new version must pass to be served. See docs/guides/refreshing.md."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.cohort.cohort import Cohort
from reticent.metrics.ranking import auc
from reticent.model.decision import decide
from reticent.model.trained import TrainedModel
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import AnswerCounts, Figures
from reticent.training.thresholds.validation import summarise

LEAST_CHECKED = 30
LEAST_CHECKED_PER_CLASS = 3

_ACCURACY_MARGIN = 0.05
_BY_CHANCE = 0.1


@dataclass(frozen=True)
class CheckResult:
    """How one version did on the patients of the check."""

    forced_accuracy: float
    auc: float
    by_chance: float
    """The chance of so high an AUC from a model that knows nothing."""
    figures: Figures

    @classmethod
    def of(cls, model: TrainedModel, patients: Cohort, thresholds: Thresholds) -> Self:
        from scipy.stats import mannwhitneyu

        raw, rule, labels = model.predict_raw(patients.values), model.metadata.rule, patients.labels
        forced = decide(raw, rule.unproved(), 0.0)
        scores = np.where(forced.positive, 1, -1) * (2 + forced.estimate)
        ranks = mannwhitneyu(
            scores[labels], scores[~labels & patients.known], alternative="greater"
        )
        return cls(
            float(np.average(forced.positive == labels, weights=patients.weights)),
            auc(scores, labels, patients.weights) or 0.0,
            float(ranks.pvalue),
            summarise(patients, decide(raw, rule, thresholds), thresholds),
        )

    def refuted(self, label: str) -> bool:
        return self.figures.classes[label].refutes(self.figures.thresholds[label])


@dataclass(frozen=True)
class Check:
    patients: int
    current: CheckResult
    candidate: CheckResult
    failures: list[str]
    weighted: bool
    """Whether any were censored."""

    @property
    def summary(self) -> str:
        new, old = self.candidate, self.current
        common = new.figures.threshold
        level = "their own thresholds" if common is None else f"{common:g}"
        return (
            f"On {self.patients} recent patients, new against old: forced answers right "
            f"{new.forced_accuracy:.1%} against {old.forced_accuracy:.1%}; AUC {new.auc:.3f} "
            f"against {old.auc:.3f}; answers at {level} right {self._records}."
        )

    @property
    def _records(self) -> str:
        new, old = self.candidate.figures.overall, self.current.figures.overall
        if self.weighted:
            return f"in {_estimated(new)} against {_estimated(old)}"
        return f"{new.correct} times in {new.answered} against {old.correct} in {old.answered}"


def _estimated(answers: AnswerCounts) -> str:
    if answers.accuracy is None:
        return f"an unknown share of {answers.answered}"
    return f"an estimated {answers.accuracy:.1%} of {answers.answered}"


def check_successor(current: TrainedModel, candidate: TrainedModel, patients: Cohort) -> Check:
    """Compare the two on patients whom neither was fitted on, one row each."""
    # Cut-offs for a sensitivity or a specificity belong to the risks that they were chosen from.
    chosen = any(candidate.metadata.study.targets)
    old, new = (
        CheckResult.of(model, patients, (model if chosen else candidate).metadata.thresholds)
        for model in (current, candidate)
    )
    failures = []
    if not new.by_chance <= _BY_CHANCE:
        failures.append("it ranks patients no better than chance might")
    if round(old.forced_accuracy - new.forced_accuracy, 9) > _ACCURACY_MARGIN:
        failures.append(f"its forced answers are over {_ACCURACY_MARGIN:.0%} less often right")
    for label in patients.classes:
        ours, theirs = new.figures.classes[label], old.figures.classes[label]
        # The paper's rules never reach a threshold, so falling short alone cannot fail a version.
        if new.refuted(label) and (ours.accuracy or 0) < (theirs.accuracy or 1) - _ACCURACY_MARGIN:
            failures.append(f"its {label} answers are refuted, and worse than before")
    # Going quiet is the right response to a change that has made the old answers wrong.
    sound = not any(map(old.refuted, patients.classes))
    lost = old.figures.overall.correct - new.figures.overall.correct
    if sound and lost > max(old.figures.overall.correct / 2, len(patients.labels) / 10):
        failures.append("it gives fewer than half as many right answers")
    return Check(len(patients.labels), old, new, failures, patients.weights is not None)
