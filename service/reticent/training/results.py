"""What fitting gives: a predictor, and what it said of patients whom it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reticent.arrays import Floats, Ints, join, take
from reticent.classifiers import Classifier
from reticent.classifiers.custom import ESTIMATOR, SCORE
from reticent.classifiers.estimator import describe
from reticent.cohort.cohort import Cohort
from reticent.model.decision import Decisions, decide
from reticent.model.predictor import Predictor, RawPredictions
from reticent.model.rules import Rule
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study, classifier_settings


@dataclass(frozen=True)
class FoldResult:
    """A model's votes on a fold that it knew nothing of, and the rule as that model chose it."""

    rows: Ints
    raw: RawPredictions
    rule: Rule
    thresholds: Thresholds | None = None
    """The model's own, where they differ by class."""
    values: Floats | None = None
    """Of the rows. A rule with cut-offs by group needs them."""

    def decide(self, threshold: float | Thresholds | None) -> Decisions:
        level = self.thresholds if threshold is None else threshold
        assert level is not None
        return decide(self.raw, self.rule, level, self.values)


def decide_all(
    fold_results: Sequence[FoldResult], threshold: float | Thresholds | None
) -> Decisions:
    """Decide every tested row, in the order of the cohort. None is each fold's own thresholds."""
    order = join([fold_result.rows for fold_result in fold_results]).argsort()
    return take(join([fold_result.decide(threshold) for fold_result in fold_results]), order)


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    rule: Rule
    """With the pairs that were chosen or kept, and the certificate."""
    thresholds: Thresholds
    settings: dict[str, dict[str, Any]]
    """What each classifier was fitted with, tuned settings included."""
    tested: Cohort
    fold_results: list[FoldResult]
    fitted_rows: int
    """How many rows the classifiers were offered."""
    shortfalls: tuple[Notice, ...] = ()
    without_history: Sequence[FoldResult] = ()
    """The same folds with every history withheld, if histories were tried."""
    final_risks: Floats | None = None
    """The predictor's own risks for the tested rows, if cut-offs were chosen."""


def settings_of(name: str, study: Study, members: Sequence[Classifier] = ()) -> dict[str, Any]:
    """What a classifier was fitted with. Where a blend's ``members`` differ, it lists them all."""
    if name == SCORE:
        return {"column": study.score}
    if name in study.custom_classifiers:
        return {"estimator": describe(study.estimator)} if name == ESTIMATOR else {}
    variants = [m for m in members if m.name == name] or [classifier_settings(study, name)]
    values = {key: [getattr(each, key) for each in variants] for key, _ in variants[0]}
    return {key: each if len(set(each)) > 1 else each[0] for key, each in values.items()}
