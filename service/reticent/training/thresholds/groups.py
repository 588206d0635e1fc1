"""Cut-offs within each declared group: Mondrian conformal prediction, by class and by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.model.groups import GroupCutoffs, GroupLevels
from reticent.schemas.groups import MISSING, Grouping
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.text import fold
from reticent.training.results import FitResult, FoldResult, decide_all
from reticent.training.thresholds.cutoffs import MEASURES, Targets, level_for, patients_needed
from reticent.wording.notices import populations


def with_group_cutoffs(result: FitResult, risks: Sequence[Floats], targets: Targets) -> FitResult:
    """Meet the targets within each group too, on each set of ``risks`` that has enough of it."""

    def levels(rows: Bools) -> tuple[float, ...]:
        inside = [np.where(rows, each, np.nan) for each in risks]
        return tuple(_level(inside, result.tested, *each) for each in enumerate(targets))

    return _applying(result, result.thresholds, [levels(rows) for rows in _groups(result.tested)])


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


def _level(risks: Sequence[Floats], cohort: Cohort, label: int, target: float | None) -> float:
    return max(level_for(each, cohort, label, target) or 0.0 for each in risks) if target else 0.0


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
    """Name the declared groups that have no cut-off of their own."""
    if not any(study.targets):
        return
    cohort, features = result.tested, result.rule.groups.features if result.rule.groups else ()
    columns = {fold(column.name) for column in cohort.columns}
    if others := [name for name in study.subgroups if fold(name) not in columns]:
        yield populations.group_not_a_feature(others)
    several = result.rule.policy.sets
    for label, name in enumerate(cohort.classes if several else cohort.classes[::-1]):
        measure = 0 if several else label
        small = [
            f"{each.grouping.column} is {group}"
            for each in features
            for group, levels in zip(each.grouping.names, each.levels, strict=True)
            if not levels[label] and group != MISSING
        ]
        if small and (target := study.targets[measure]):
            needed = patients_needed(target)
            yield populations.group_too_small(small, MEASURES[measure], needed, name)
