"""A model's promises, measured within each group."""

from collections.abc import Iterator

from reticent.cohort.cohort import Cohort
from reticent.model.decision import Decisions
from reticent.model.metadata import Metadata
from reticent.schemas.group_figures import GroupFigures
from reticent.schemas.notices import Notice
from reticent.training.results import FitResult


def measure_groups(cohort: Cohort, decisions: Decisions) -> tuple[GroupFigures, ...]:
    return tuple(
        GroupFigures(column, name, int(rows.sum()))
        for column, groups in cohort.subgroups.items()
        for name, rows in groups.items()
    )


def group_notices(metadata: Metadata, result: FitResult) -> Iterator[Notice]:
    yield from ()
