"""How many patients a model answers in cross-validation, and how often it is right."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import join
from reticent.cohort.cohort import Cohort
from reticent.metrics.answers import count_answers
from reticent.model.decision import REASONS, Decisions
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import Figures
from reticent.training.results import FoldResult, decide_all


def validate(
    cohort: Cohort, fold_results: Sequence[FoldResult], levels: Iterable[Thresholds]
) -> tuple[Figures, ...]:
    """Between them, the folds test every row of the cohort once."""
    folds, last = _pooled(fold_results), None
    figures: list[Figures] = []
    for level in levels:
        decisions = decide_all(folds, level)
        answers = decisions.reason.tobytes(), decisions.called.tobytes()
        if answers == last:  # as at most levels under a half
            named = level.by_class(cohort.classes)
            figures.append(replace(figures[-1], threshold=level.common, thresholds=named))
        else:
            figures.append(summarise(cohort, decisions, level))
        last = answers
    return tuple(figures)


def _pooled(folds: Sequence[FoldResult]) -> Sequence[FoldResult]:
    """Folds that vote by the very same rule are decided as one, which is quicker."""
    if not folds or any(fold.rule is not folds[0].rule or fold.raw.blended for fold in folds):
        return folds
    rows, raw = join([fold.rows for fold in folds]), join([fold.raw for fold in folds])
    return [FoldResult(rows, raw, folds[0].rule, values=join([fold.values for fold in folds]))]


def common_levels(stated: Thresholds) -> list[Thresholds]:
    """Every hundredth from 0 to 1, and the model's own threshold if it has just one."""
    levels = {*(hundredths / 100 for hundredths in range(101)), stated.common or 0.0}
    return [Thresholds.of(level, len(stated)) for level in sorted(levels)]


def differing_levels(stated: Thresholds, rule: Rule) -> list[Thresholds]:
    """The model's own thresholds if they differ, then a blend's cut-offs at every hundredth."""
    cutoffs = range(101) if rule.policy.cutoffs else ()
    levels = [stated, *(Thresholds((100 - cutoff) / 100, cutoff / 100) for cutoff in cutoffs)]
    return [level for level in dict.fromkeys(levels) if level.common is None]


def lowest_refuted(validation: Iterable[Figures], name: str) -> float | None:
    """Return the lowest threshold that a blend's answers of this class clearly fell short of."""
    refuted = [
        figures.thresholds[name]
        for figures in validation
        # One threshold under a half gives the answers of a half, which is judged by itself.
        if figures.threshold is None or figures.threshold >= 0.5
        if figures.classes[name].refutes(figures.thresholds[name])
    ]
    return min(refuted, default=None)


def summarise(cohort: Cohort, decisions: Decisions, threshold: float | Thresholds) -> Figures:
    right, labels = decisions.called == cohort.labels, range(len(cohort.classes))
    thresholds = Thresholds.of(threshold, len(labels))
    reasons = np.bincount(decisions.reason, minlength=len(REASONS))
    overall, *by_class = (
        count_answers(
            decisions.answered & called, right, cohort.patients, cohort.weights, cohort.sampling
        )
        for called in (decisions.answered, *(decisions.called == label for label in labels))
    )
    return Figures(
        thresholds.common,
        overall,
        dict(zip(cohort.classes, by_class, strict=True)),
        {reason: int(count) for reason, count in zip(REASONS, reasons, strict=True) if reason},
        thresholds.by_class(cohort.classes),
    )
