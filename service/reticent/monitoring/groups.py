"""The monitoring report's figures for each of a model's groups."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.metrics.answers import as_rate, count_answers, exact_interval
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.monitoring.accuracy import Judged
from reticent.monitoring.groupings import NO_GROUP, groupings_of, memberships
from reticent.schemas.monitoring import FailedGroup, MonitoredGroup, Ratio
from reticent.schemas.validation import Rate

FEWEST = 10
"""Patients behind a figure. With fewer it would say little, and come close to naming them."""
_TAIL = 0.05


@dataclass(frozen=True)
class GroupOutcomes:
    """What a group's counted outcomes say. The fields are as in ``MonitoredGroup``."""

    outcomes: int
    too_few: bool
    accuracy: dict[str, Rate | None]
    not_excluded: list[Rate | None]
    """By true class: the patients for whom no answer, or list of classes, left it out."""
    observed_over_expected: dict[str, Ratio | None]


class GroupCounts:
    """Patients by group and by answer, which need no outcome."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._groupings = model, groupings_of(model)
        answers = len(model.metadata.classes) + 1  # the last is none
        self._counts = [np.zeros((len(each.names), answers), np.intp) for each in self._groupings]

    def add(self, values: Floats, labels: Ints) -> None:
        for counts, groups in zip(self._counts, memberships(self._model, values).T, strict=True):
            placed = groups != NO_GROUP
            np.add.at(counts, (groups[placed], labels[placed]), 1)

    def report(
        self, outcomes: Sequence[Sequence[GroupOutcomes]], failed: Collection[FailedGroup]
    ) -> Iterator[MonitoredGroup]:
        named, metadata = {(each.column, each.name) for each in failed}, self._model.metadata
        for grouping, *tables in zip(self._groupings, self._counts, outcomes, strict=True):
            for name, counts, found in zip(grouping.names, *tables, strict=True):
                if counts.any() or found.outcomes:
                    is_failed = (grouping.column, name) in named
                    yield _group(metadata, grouping.column, name, counts, found, failed=is_failed)


def _group(
    metadata: Metadata, column: str, name: str, counts: Ints, found: GroupOutcomes, *, failed: bool
) -> MonitoredGroup:
    classes, patients, answered = metadata.classes, int(counts.sum()), int(counts[:-1].sum())
    share, several = None, metadata.rule.policy.sets
    if patients >= FEWEST:
        low, high = exact_interval(answered / patients, patients, _TAIL)
        share = Rate(answered, patients, answered / patients, round(low, 6), round(high, 6))
    return MonitoredGroup(
        column=column,
        name=name,
        patients=patients,
        answered=dict(zip(classes, counts[:-1].tolist(), strict=True)) if share else {},
        share_answered=share,
        outcomes=found.outcomes,
        state="failed" if failed else "too_few" if found.too_few else "no_alarm",
        accuracy=found.accuracy,
        sensitivity=None if several else found.not_excluded[1],
        specificity=None if several else found.not_excluded[0],
        stayed_possible=dict(zip(classes, found.not_excluded, strict=True)) if several else {},
        observed_over_expected=found.observed_over_expected,
    )


def group_outcomes(model: TrainedModel, judged: Judged) -> list[list[GroupOutcomes]]:
    """By grouping, then by group."""
    has_risks = not np.isnan(judged.chances).all()
    return [
        [
            _outcomes(model.metadata, take(judged, np.flatnonzero(groups == n)), risks=has_risks)
            for n in range(len(grouping.names))
        ]
        for grouping, groups in zip(groupings_of(model), judged.memberships.T, strict=True)
    ]


def _outcomes(metadata: Metadata, group: Judged, *, risks: bool) -> GroupOutcomes:
    classes, positive = list(enumerate(metadata.classes)), metadata.outcome.positive_class
    known, right = group.weights > 0, group.right
    given, held = known, right | ~group.answered
    if group.possible is not None:
        given = known & group.possible.any(axis=1)
        held = group.possible[np.arange(len(known)), group.labels]
    sizes = np.bincount(group.labels[known], minlength=1)
    return GroupOutcomes(
        len(known),
        bool(sizes.sum() - sizes.max() < FEWEST),
        {name: _rate(group, right, group.answered & (group.called == k)) for k, name in classes},
        [_rate(group, held, given & (group.labels == k)) for k, _ in classes],
        {name: _ratio(group, k) for k, name in classes if risks and positive in (name, None)},
    )


def _rate(group: Judged, hits: Bools, among: Bools) -> Rate | None:
    weights = group.weights[among]
    if np.count_nonzero(weights) < FEWEST:
        return None
    each = np.arange(len(weights))
    return as_rate(count_answers(np.ones(len(each), dtype=bool), hits[among], each, weights))


def _ratio(group: Judged, label: int) -> Ratio | None:
    """The same weights for censoring are on both sides."""
    chances = group.chances[:, label]
    given = ~np.isnan(chances)
    if (observed := _rate(group, group.labels == label, given)) is None:
        return None
    if not (expected := float(np.average(chances[given], weights=group.weights[given]))):
        return None
    shares = observed.value, observed.low, observed.high
    return Ratio(*((share or 0.0) / expected for share in shares))
