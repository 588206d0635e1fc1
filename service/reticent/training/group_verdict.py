"""Which groups a model fails by more than chance, and where there are too few to tell.

docs/explanation/groups.md gives the reasons, and benchmarks/groups.py the error rates.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import NormalDist
from typing import Literal

import numpy as np

from reticent.arrays import logit, sigmoid
from reticent.errors import quoted
from reticent.metrics.clustered import Measure, Ratio
from reticent.schemas.thresholds import Thresholds
from reticent.text import counted
from reticent.training.group_measures import GroupResults, Kind, Results
from reticent.training.thresholds.cutoffs import Targets
from reticent.wording import group_figures as words

LEAST_PATIENTS = 5
"""Of fewer nothing is judged, and nothing stored."""

_FALSE_ALARMS = 0.1  # which Bonferroni's rule shares among all the tests of all the groups
_TAIL = 0.025  # of a test on its own
# Factors on the odds, or on the slope. No fitted model is exactly right in every group, so its
# risks are tested against a margin. A gross fault is what enough patients would have ruled out.
_SMALL_SHORTFALL, _MARGIN, _GROSS = 1.2, 1.2, 2.5
_SMALL_GAP = 0.1  # between observed and expected, as a share of the whole's rarer side
_UNEVEN = 0.2

Standing = Literal["failed", "shared", "doubtful", "too few", "kept"]
"""A ``shared`` fault is also the whole's. A ``doubtful`` one would count if tested alone."""

_Range = tuple[float, float]


@dataclass(frozen=True)
class Promises:
    classes: tuple[str, ...]
    thresholds: Thresholds | None
    """None if they are distances, which promise no accuracy."""
    targets: Targets = (None, None)


@dataclass(frozen=True)
class Check:
    """One promise in one group."""

    group: GroupResults
    kind: Kind
    label: int | None
    promised: float

    @cached_property
    def measure(self) -> Measure | None:
        found = self.group.own.measure(self.kind, self.label)
        return found if found and found.patients >= LEAST_PATIENTS else None

    @property
    def sides(self) -> int:
        """How many tests it makes. Only risks can be off either way."""
        return 2 if self.kind in ("ratio", "slope") else 1

    def standing(self, tail: float) -> Standing:
        if (found := self.measure) is None:
            return "too few"
        if side := self._fault(found, tail):
            return "shared" if self._is_shared(side, tail) else "failed"
        if self._fault(found, _TAIL):
            return "doubtful"
        (low, high), (least, most) = found.interval(2 * _TAIL), self._within(found, _GROSS)
        return "kept" if least <= low and high <= most else "too few"

    def _fault(self, found: Measure, tail: float) -> int:
        """Return the side on which it is off, by more than chance and by enough to matter."""
        if self.sides == 1:
            matters = found.value < self._within(found, _SMALL_SHORTFALL)[0]
            return _side(found.interval(tail), (self.promised, math.inf)) if matters else 0
        if isinstance(found, Ratio):
            trials = self.group.everyone.trials(self.kind, self.label)[0]
            whole = trials.mean(trials.hits.astype(np.float64))
            if abs(found.observed.value - found.expected) < _SMALL_GAP * min(whole, 1 - whole):
                return 0
        return _side(found.interval(tail), self._within(found, _MARGIN))

    def _within(self, found: Measure, factor: float) -> _Range:
        """The values that are off by less than a ``factor``."""
        if self.sides == 1:
            return self.promised / (self.promised + factor * (1 - self.promised)), math.inf
        if not isinstance(found, Ratio):
            return 1 / factor, factor
        trials, rows = self.group.own.trials(self.kind, self.label)
        odds, shift = logit(self.group.own.chances[rows, self.label]), math.log(factor)
        low, high = (trials.mean(sigmoid(odds + each)) for each in (-shift, shift))
        return low / found.expected, high / found.expected

    def _is_shared(self, side: int, tail: float) -> bool:
        """Whether all the patients together have the fault, and these no more than the rest."""
        everyone, kind, label = self.group.everyone, self.kind, self.label

        def side_of_whole(kind: Kind) -> int:
            whole = everyone.measure(kind, label)
            return _side(whole.interval(_TAIL), (self.promised, self.promised)) if whole else 0

        # A wrong slope makes the risks too high in a low-risk group, or too low.
        if side_of_whole(kind) != side and not (kind == "ratio" and side_of_whole("slope")):
            return False
        trials, rows = everyone.trials(kind, label)
        inside = self.group.members[rows].astype(np.float64)
        if self.sides == 1:
            score = trials.score(inside)
        else:
            odds = logit(everyone.chances[rows, label])
            terms = (inside, odds) if kind == "ratio" else (inside * odds, inside, odds)
            score = trials.score(*terms)
        return side * score < NormalDist().inv_cdf(1 - tail)


def _side(interval: _Range, allowed: _Range) -> int:
    return -1 if interval[1] < allowed[0] else 1 if interval[0] > allowed[1] else 0


def _checks(group: GroupResults, promises: Promises) -> Iterator[Check]:
    own, (sensitivity, specificity) = group.own, promises.targets
    for label in own.judged_labels:
        if sensitivity:
            yield Check(group, "sensitivity", label, sensitivity)
        if specificity:
            yield Check(group, "specificity", label, specificity)
    if thresholds := promises.thresholds:
        for label in np.unique(own.called[own.answered]).tolist():
            yield Check(group, "accuracy", label, thresholds[label])
        if len(thresholds) > 2:
            yield Check(group, "coverage", None, float(np.take(thresholds, own.called).mean()))
    if not np.isnan(group.everyone.chances).all():
        for label in own.judged_labels:
            yield Check(group, "ratio", label, 1.0)
            yield Check(group, "slope", label, 1.0)


@dataclass(frozen=True)
class GroupVerdict:
    groups: Sequence[GroupResults]
    promises: Promises

    @cached_property
    def standings(self) -> list[tuple[Check, Standing]]:
        checks = [check for group in self.groups for check in _checks(group, self.promises)]
        tests = sum(check.sides for check in checks if check.measure)
        tail = min(_TAIL, _FALSE_ALARMS / max(tests, 1))
        return [(check, check.standing(tail)) for check in checks]

    def standings_in(self, group: GroupResults) -> dict[tuple[Kind, int | None], Standing]:
        return {(c.kind, c.label): standing for c, standing in self.standings if c.group is group}

    @property
    def failures(self) -> list[str]:
        """A sentence for each group that is failed."""
        return [
            f"Where {where}, the model fails by more than chance: "
            f"{'; '.join(map(self._clause, checks))}."
            for where, checks in groupby(self._that_are("failed"), lambda c: _where(c.group))
        ]

    @property
    def remarks(self) -> list[str]:
        """What else the groups show, and what they cannot."""
        found = []
        if shared := dict.fromkeys(map(self._topic, self._that_are("shared"))):
            found.append(
                f"All the patients together have a fault in {words.joined(shared)}, so a group is "
                "named for that only if it fares worse than the rest."
            )
        elif self._that_are("kept") and not self._that_are("failed"):
            columns = words.joined(dict.fromkeys(group.column for group in self.groups), "or")
            found.append(f"No group by {columns} is shown to be failed by more than chance.")
        return [*found, *self._too_few(), *self._uneven()]

    @property
    def lines(self) -> list[str]:
        return [*self.failures, *self.remarks]

    def _that_are(self, *standings: Standing) -> list[Check]:
        return [check for check, standing in self.standings if standing in standings]

    def _topic(self, check: Check) -> str:
        classes = self.promises.classes
        if check.kind != "accuracy" or check.label is None:
            of_a_class = len(classes) > 2 and check.label is not None
            return f"some class's {words.MEASURES[check.kind]}" if of_a_class else _the(check.kind)
        if len(classes) > 2:
            return "the accuracy of some answers"
        return f"the accuracy of {quoted(classes[check.label])} answers"

    def _clause(self, check: Check) -> str:
        found, classes = check.measure, self.promises.classes
        assert found is not None
        name = "" if check.label is None else quoted(classes[check.label])
        of_class = f" for {name}" if len(classes) > 2 else ""
        risks = f"the chances{of_class}" if of_class else "the risks"
        if isinstance(found, Ratio):
            return (
                f"{risks} were too {'high' if found.value < 1 else 'low'} "
                f"({found.expected:.1%} expected and {found.observed.value:.1%} observed)"
            )
        if check.kind == "slope":
            how = "were too extreme" if found.value < 1 else "were too cautious"
            if found.value <= 0:
                how = "did not rise with the outcome"
            return f"{risks} {how} (slope {found.value:z.2f})"
        value = f"{found.value:.1%}"
        against = f"({counted(found.patients, 'patient')}), against {100 * check.promised:.3g}%"
        if check.kind == "accuracy":
            return f"{name} answers were right {value} of the time {against}"
        if check.kind == "coverage":
            return f"the possible classes held the truth {value} of the time {against}"
        return f"the {check.kind}{of_class} was {value} {against}"

    def _too_few(self) -> Iterator[str]:
        """A tiny group is counted and not named, since its name could point at a patient."""
        named = [_where(group) for group in self.groups if is_large_enough(group.own)]
        places: dict[str, dict[str, None]] = {}
        for check in self._that_are("too few", "doubtful"):
            if (where := _where(check.group)) in named:
                places.setdefault(self._topic(check), {})[where] = None
        topics: dict[str, list[str]] = {}
        for topic, found in places.items():
            everywhere = len(found) == len(named) > 1
            place = "every group" if everywhere else words.first_few(list(found))
            topics.setdefault(place, []).append(topic)
        parts = [f"{words.joined(found)} ({place})" for place, found in topics.items()]
        if tiny := len(self.groups) - len(named):
            parts.append(
                f"anything in {counted(tiny, 'group')} of fewer than {LEAST_PATIENTS} patients"
            )
        if parts:
            yield f"There are too few to tell about {', or '.join(parts)}."

    def _uneven(self) -> Iterator[str]:
        found, tail = [], _TAIL / max(len(self.groups), 1)
        for _, groups in groupby(self.groups, lambda group: group.column):
            shares = [(g.own.share, _where(g)) for g in groups if is_large_enough(g.own)]
            if not shares:
                continue
            most, where_most = min(shares, key=lambda each: each[0].interval(tail)[1])
            least, where_least = max(shares, key=lambda each: each[0].interval(tail)[0])
            apart = most.interval(tail)[1] < least.interval(tail)[0]
            if apart and least.value - most.value >= _UNEVEN:
                found.append(
                    f"{1 - most.value:.0%} where {where_most}, but {1 - least.value:.0%} where "
                    f"{where_least}"
                )
        if found:
            yield (
                f'"Unpredictable" falls unevenly: on {"; on ".join(found)}. That breaks no '
                "promise, but the model helps some groups less often."
            )


def is_large_enough(results: Results) -> bool:
    return len(np.unique(results.patients)) >= LEAST_PATIENTS


def _where(group: GroupResults) -> str:
    return f"{group.column} is {group.name}"


def _the(kind: Kind) -> str:
    return f"the {words.MEASURES[kind]}"
