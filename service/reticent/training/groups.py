"""What a model stores of its groups: their figures, and the verdict on them as notices."""

from collections.abc import Iterator

from reticent.cohort.cohort import Cohort
from reticent.metrics.clustered import Measure
from reticent.model.decision import Decisions
from reticent.model.metadata import Metadata
from reticent.schemas.group_figures import Figure, GroupFigures
from reticent.schemas.notices import Notice
from reticent.training.group_measures import GroupResults, Kind, by_group
from reticent.training.group_verdict import LEAST_PATIENTS, GroupVerdict, Promises, is_large_enough
from reticent.training.results import FitResult, decide_all
from reticent.wording.notices.validation import group_failed, groups_checked

_TAIL = 0.05


def measure_groups(cohort: Cohort, decisions: Decisions) -> tuple[GroupFigures, ...]:
    groups = by_group(cohort, decisions)
    return tuple(_stored(group, cohort.classes) for group in groups if is_large_enough(group.own))


def group_notices(metadata: Metadata, result: FitResult) -> Iterator[Notice]:
    cohort, thresholds = result.tested, result.thresholds
    promised = None if result.rule.measures_margins else thresholds
    verdict = GroupVerdict(
        by_group(cohort, decide_all(result.fold_results, thresholds)),
        Promises(cohort.classes, promised, metadata.study.targets),
    )
    yield from map(group_failed, verdict.failures)
    if remarks := verdict.remarks:
        yield groups_checked(remarks)


def _stored(group: GroupResults, classes: tuple[str, ...]) -> GroupFigures:
    own = group.own

    def by_class(kind: Kind) -> dict[str, Figure]:
        labels = range(len(classes)) if kind == "accuracy" else own.judged_labels
        return {
            classes[label]: _figure(found)
            for label in labels
            if (found := own.measure(kind, label)) and found.patients >= LEAST_PATIENTS
        }

    return GroupFigures(
        group.column,
        group.name,
        rows=len(own.labels),
        share=_figure(own.share),
        accuracy=by_class("accuracy"),
        sensitivity=by_class("sensitivity"),
        specificity=by_class("specificity"),
        observed_over_expected=by_class("ratio"),
        slope=by_class("slope"),
    )


def _figure(found: Measure) -> Figure:
    return Figure(*(round(each, 3) for each in (found.value, *found.interval(_TAIL))))
