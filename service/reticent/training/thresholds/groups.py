"""Cut-offs within each declared group: Mondrian conformal prediction, by class and by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.subgroups import split_by
from reticent.model.decision import ATYPICAL_PATIENT, MISSING_DATA
from reticent.model.groups import GroupCutoffs, GroupLevels
from reticent.schemas.groups import MISSING, Grouping
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.text import fold
from reticent.training.results import FitResult, FoldResult, decide_all
from reticent.training.thresholds.cutoffs import (
    MEASURES,
    Targets,
    level_for,
    level_for_few,
    patients_needed,
)
from reticent.wording.notices import populations


def with_group_cutoffs(result: FitResult, risks: Sequence[Floats], targets: Targets) -> FitResult:
    """Meet the targets within each group too, on each set of ``risks`` that has enough of it."""
    cohort, pooled = result.tested, result.thresholds

    def level(rows: Bools, label: int) -> float:
        if (target := targets[label]) is None:
            return 0.0
        inside = [np.where(rows, each, np.nan) for each in risks]
        found = _level(inside, cohort, label, target)
        return found or level_for_few(inside[0], cohort, label, target, pooled[label])

    return _applying(result, pooled, [(level(rows, 0), level(rows, 1)) for rows in _groups(cohort)])


def with_group_sets(result: FitResult, sensitivity: float) -> FitResult:
    """Keep each of several classes possible for that share of its patients in each group."""
    cohort = result.tested
    if not cohort.promised_groupings:
        return result
    chances = decide_all(result.fold_results, 0.0).chances
    assert chances is not None
    contrasts = list(zip(chances.T, cohort.contrasts, strict=True))
    found = [
        tuple(_level([np.where(rows, c, np.nan)], view, 0, sensitivity) for c, view in contrasts)
        for rows in _groups(cohort)
    ]
    return _applying(result, Thresholds.of(0.0, len(contrasts)), found)


def _level(risks: Sequence[Floats], cohort: Cohort, label: int, target: float) -> float:
    return max(level_for(each, cohort, label, target) or 0.0 for each in risks)


def _feature(cohort: Cohort, grouping: Grouping) -> int:
    return [column.name for column in cohort.columns].index(grouping.column)


def _groups(cohort: Cohort) -> Iterator[Bools]:
    for grouping in cohort.promised_groupings:
        yield from grouping.members(cohort.values[:, _feature(cohort, grouping)]).T


def _applying(
    result: FitResult, pooled: Thresholds, levels: Sequence[tuple[float, ...]]
) -> FitResult:
    """``levels`` are in the order of ``_groups``."""
    cohort, each = result.tested, iter(levels)
    features = tuple(
        GroupLevels(_feature(cohort, grouping), grouping, tuple(next(each) for _ in grouping.names))
        for grouping in cohort.promised_groupings
    )
    groups = GroupCutoffs(tuple(pooled), features) if features else None

    def deciding_so(folds: Sequence[FoldResult]) -> list[FoldResult]:
        return [
            replace(fold, rule=replace(fold.rule, groups=groups), values=cohort.values[fold.rows])
            for fold in folds
        ]

    return replace(
        result,
        rule=replace(result.rule, groups=groups),
        fold_results=deciding_so(result.fold_results),
        without_history=deciding_so(result.without_history),
    )


def unpromised_groups(result: FitResult, study: Study) -> Iterator[Notice]:
    """Name the declared groups in which a target cannot be promised."""
    cohort = result.tested
    if not (any(study.targets) and study.subgroups):
        return
    columns = {fold(column.name) for column in cohort.columns}
    if others := [name for name in study.subgroups if fold(name) not in columns]:
        yield populations.group_not_a_feature(others)
    groups = split_by(cohort.promised_groupings, cohort.columns, cohort.values)
    counted = (cohort.row_weights > 0) & ~np.isin(
        decide_all(result.fold_results, 0.0).reason, (MISSING_DATA, ATYPICAL_PATIENT)
    )
    for label, name in enumerate(cohort.classes):
        measure = 0 if result.rule.policy.sets else 1 - label
        if (target := study.targets[measure]) is None:
            continue
        needed, of_class = patients_needed(target), counted & (cohort.labels == label)
        small = [
            f"{column} is {group}"
            for column, members in groups.items()
            for group, rows in members.items()
            if group != MISSING and len(np.unique(cohort.patients[rows & of_class])) < needed
        ]
        if small:
            yield populations.group_too_small(small, MEASURES[measure], needed, name)
