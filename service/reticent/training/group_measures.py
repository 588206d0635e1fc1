"""A model's promises, measured within each group. Training and every report use these measures."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.cohort import Cohort
from reticent.errors import HorizonError
from reticent.metrics.clustered import Measure, Share, Trials
from reticent.model.decision import Decisions

Kind = Literal["accuracy", "sensitivity", "specificity", "ratio", "slope", "coverage"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Results:
    """What was said of n rows, and what became of them."""

    labels: Ints
    weights: Floats
    """For censoring and for sampling."""
    sampling: Floats
    patients: Ints
    answered: Bools
    called: Ints
    possible: Bools
    """(n, K) The classes that were not ruled out. Of several, none is where a guard objects."""
    chances: Floats
    """(n, K) NaN where there are none."""

    @property
    def judged_labels(self) -> range:
        """The classes whose chances are judged. Of two, the first only mirrors the second."""
        count = self.possible.shape[1]
        return range(1, 2) if count == 2 else range(count)

    def trials(self, kind: Kind, label: int | None) -> tuple[Trials, Bools]:
        """Return what a measure counts, and in which rows. Without a ``label``, of all classes."""
        own, given = self.labels == label, np.asarray(self.possible.any(axis=1))
        said = self.answered if label is None else self.answered & (self.called == label)
        held = self.possible[np.arange(len(own)), self.labels]
        of_chances = own, ~np.isnan(self.chances[:, 0])
        hits, rows = {
            "accuracy": (self.called == self.labels, said),
            "sensitivity": (held, given & own),
            "specificity": (~said, given & ~own),
            "ratio": of_chances,
            "slope": of_chances,
            "coverage": (held, given),
        }[kind]
        rows = rows & (self.weights > 0)
        unseen = 1.0
        if kind in ("accuracy", "coverage") and rows.any():  # whose next row could be of any class
            means = np.bincount(self.labels, self.sampling) / np.bincount(self.labels).clip(1)
            unseen = max(float(means.max() / self.sampling[rows].mean()), 1.0)
        return Trials(hits[rows], self.weights[rows], self.patients[rows], unseen), rows

    def measure(self, kind: Kind, label: int | None = None) -> Measure | None:
        trials, rows = self.trials(kind, label)
        if kind == "ratio":
            return trials.ratio(self.chances[rows, label])
        return trials.slope(self.chances[rows, label]) if kind == "slope" else trials.share()

    @property
    def share(self) -> Share:
        """Answered, which needs no outcome."""
        found = Trials(self.answered, self.sampling, self.patients).share()
        assert found is not None
        return found


@dataclass(frozen=True)
class GroupResults:
    column: str
    name: str
    members: Bools
    everyone: Results
    own: Results
    left_out: float
    """The share that its weights leave out, for hardly ever being followed."""


def results_of(cohort: Cohort, decisions: Decisions, risks: Floats | None = None) -> Results:
    """Of two classes, other ``risks`` than the decisions' may be judged."""
    possible, chances, answered = decisions.possible, decisions.chances, decisions.answered
    if possible is None or chances is None:
        risks = decisions.risk[:, 0] if risks is None else risks
        possible = ~answered[:, None] | (decisions.called[:, None] == np.arange(2))
        chances = np.column_stack([1 - risks, risks])
    return Results(
        cohort.labels.astype(np.intp),
        cohort.row_weights,
        np.ones(len(answered)) if cohort.sampling is None else cohort.sampling,
        cohort.patients,
        answered,
        decisions.called,
        possible,
        chances,
    )


def split_results(
    cohort: Cohort, results: Results, column: str, groups: dict[str, Bools]
) -> list[GroupResults]:
    """Each group has censoring weights of its own, since the cohort's may know nothing of it."""
    groups = {name: rows for name, rows in groups.items() if rows.any()}
    left_out = dict.fromkeys(groups, 0.0)
    if not cohort.known.all():
        labels, weights = results.labels.copy(), results.weights.copy()
        for name, rows in groups.items():
            part = cohort.take(rows)  # which dates its own onsets
            found = weights_within(part)
            labels[rows], weights[rows] = part.labels, 0.0 if found is None else found
            left_out[name] = 1.0 if found is None else part.unfollowed
        results = replace(results, labels=labels, weights=weights)
    return [
        GroupResults(column, name, rows, results, take(results, rows), left_out[name])
        for name, rows in groups.items()
    ]


def by_group(
    cohort: Cohort, decisions: Decisions, risks: Floats | None = None
) -> list[GroupResults]:
    results = results_of(cohort, decisions, risks)
    return [
        group
        for column, groups in cohort.subgroups.items()
        for group in split_results(cohort, results, column, groups)
    ]


def weights_within(group: Cohort) -> Floats | None:
    """None if too few of the group were followed to the horizon."""
    if not group.is_followed:
        return None
    try:
        return group.row_weights
    except HorizonError:
        return None
