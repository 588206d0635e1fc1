"""The accuracy alarm's bets within groups. docs/explanation/alarms.md has the argument."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.metrics.martingales import RunningCapital, miss_bets, thinned
from reticent.monitoring.alarms import LOG_LIMIT, ON_GROUPS, GroupEvidence
from reticent.schemas.groups import Grouping
from reticent.schemas.monitoring import FailedGroup, GroupMeasure
from reticent.wording.notices.operations import failed_group

_Fault = tuple[GroupMeasure, str | None]


class GroupPromise(NamedTuple):
    """That something holds within each group of n patients, with at least some chance."""

    measure: GroupMeasure
    label: str | None
    """The name of the class that it is about, if only one."""
    made: Bools
    kept: Bools
    levels: Floats
    """(n,), or (groupings, n) if they depend on which of a patient's groups is meant."""


def bet_within_groups(
    promises: Sequence[GroupPromise],
    groupings: Sequence[Grouping],
    memberships: Ints,
    weights: Floats,
) -> GroupEvidence:
    """The columns share the false alarms equally, then their groups, and then the promises.

    The evidence is the largest capital times its share, which is a union bound. So a group that is
    named has reached the limit alone, and the cost hardly grows with the number of groups.
    """
    evidence, known = np.full(len(weights), -np.inf), weights > 0
    faults: dict[tuple[str, str], dict[_Fault, float]] = defaultdict(dict)
    for measure, label, made, kept, levels in promises:
        rows = np.flatnonzero(made & known)
        levels = np.broadcast_to(levels, memberships.T.shape)
        for grouping, groups, level in zip(groupings, memberships[rows].T, levels, strict=True):
            share = ON_GROUPS / len(groupings) / len(grouping.names) / len(promises)
            for number, name in enumerate(grouping.names):
                if not len(inside := rows[groups == number]):
                    continue
                payoffs = miss_bets(~kept[inside], level[inside])
                if np.ptp(stakes := weights[inside]):
                    payoffs = thinned(payoffs, stakes / stakes.max())
                path = RunningCapital().extend(payoffs) + math.log(share)
                evidence[inside] = np.maximum(evidence[inside], path)
                if (peak := path.max()) >= LOG_LIMIT:
                    found = faults[grouping.column, name]
                    found[measure, label] = max(peak, found.get((measure, label), 0.0))
    worst = sorted(faults.items(), key=lambda item: -max(item[1].values()))
    return GroupEvidence(evidence, tuple(_failed(*group, found) for group, found in worst))


def _failed(column: str, name: str, peaks: dict[_Fault, float]) -> FailedGroup:
    labels: dict[GroupMeasure, list[str]] = {}
    for measure, label in sorted(peaks, key=lambda fault: -peaks[fault]):
        labels.setdefault(measure, []).extend([] if label is None else [label])
    return failed_group(column, name, labels)
