"""The risks at first and at later visits, and what a patient's history adds to them.

A first visit has no earlier one in the table, included or not, since that is what a model sees.
"""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import Estimate, Resampler, Statistic, area_of
from reticent.evaluation.measures.risks import (
    LEAST_OF_A_CLASS,
    calibration_slope,
    observed_over_expected,
    risks_of,
)
from reticent.training.group_measures import weights_within

FIRST, SECOND, THIRD, LATER, ALL = "first", "second", "third and later", "later", "all"


@dataclass(frozen=True)
class VisitRisks:
    expected: float
    observed: Estimate | None
    ratio: Estimate | None
    slope: Estimate | None = None
    auc: Estimate | None = None
    scaled_brier: Estimate | None = None


@dataclass(frozen=True)
class Gain:
    """The figures with history, less those of the same models and visits without it."""

    withheld: VisitRisks
    scaled_brier: Estimate | None
    auc: Estimate | None


@dataclass(frozen=True)
class VisitGroup:
    rows: int
    patients: int
    with_risk: int
    risks: VisitRisks | None = None
    gain: Gain | None = None
    note: str | None = None
    """Why some figures are absent."""


@dataclass(frozen=True)
class ByVisit:
    rule: str
    groups: dict[str, VisitGroup]
    models: int
    with_history: int
    """How many of the ``models`` gave other risks when the histories were withheld."""


def measure_visits(held_out: HeldOut, rule: str) -> ByVisit | None:
    """None unless some rows are later visits, and the rule gives risks."""
    cohort, folds = held_out.cohort, held_out.fold_results[rule]
    if cohort.histories is None or not (earlier := cohort.histories.counts).any():
        return None
    risks, withheld = risks_of(held_out, rule), risks_of(held_out.without_history(rule), rule)
    if np.isnan(risks).all():
        return None
    using = sum(not np.array_equal(risks[f.rows], withheld[f.rows], equal_nan=True) for f in folds)
    members = {FIRST: earlier == 0, SECOND: earlier == 1, THIRD: earlier > 1}
    if not members[THIRD].any():  # the second visits are then the later ones
        del members[SECOND]
    groups = {
        name: _measure(
            cohort.take(rows),
            risks[rows],
            withheld[rows] if using and name in (LATER, ALL) else None,
            held_out.seed,
        )
        for name, rows in (members | {LATER: earlier > 0, ALL: earlier >= 0}).items()
        if rows.any()
    }
    return ByVisit(rule, groups, len(folds), using)


def _measure(part: Cohort, risks: Floats, withheld: Floats | None, seed: int) -> VisitGroup:
    """A group's censoring weights are its own, since later visits are followed for less long."""
    labels, given = part.labels, ~np.isnan(risks)
    group = VisitGroup(len(labels), part.patient_count, int(given.sum()))
    if not given.any():
        return replace(group, note="No visit was given a risk.")
    weights = weights_within(part)
    if weights is None or not weights[given].any():
        return replace(group, note="Too few were followed to the horizon.")
    resampler = Resampler(part.patients, seed, weights, part.sampling)
    counted = given & (weights > 0)
    fewest = min(len(np.unique(part.patients[counted & (labels == label)])) for label in (0, 1))
    if fewest < LEAST_OF_A_CLASS:
        found = _in_the_large(risks, labels, given, resampler)
        return replace(group, risks=found, note="A class has too few patients.")
    group = replace(group, risks=_in_full(risks, labels, given, resampler))
    if withheld is None:
        return group
    both = given & ~np.isnan(withheld)  # a guard may object to a visit only without its history
    if not weights[both].any():
        return group

    def gain(ours: Statistic, theirs: Statistic) -> Estimate | None:
        return resampler.estimate(both, lambda counts: ours(counts) - theirs(counts))

    brier, auc = (
        gain(measure(risks[both], labels[both]), measure(withheld[both], labels[both]))
        for measure in (_scaled_brier, area_of)
    )
    return replace(group, gain=Gain(_in_full(withheld, labels, both, resampler), brier, auc))


def _in_the_large(risks: Floats, labels: Bools, rows: Bools, resampler: Resampler) -> VisitRisks:
    ratio = observed_over_expected(risks, labels, rows, resampler)
    return VisitRisks(resampler.average(risks, rows), resampler.share_of_class(labels, rows), ratio)


def _in_full(risks: Floats, labels: Bools, rows: Bools, resampler: Resampler) -> VisitRisks:
    return replace(
        _in_the_large(risks, labels, rows, resampler),
        slope=calibration_slope(risks, labels, rows, resampler),
        auc=resampler.auc(risks, labels, rows),
        scaled_brier=resampler.estimate(rows, _scaled_brier(risks[rows], labels[rows])),
    )


def _scaled_brier(risks: Floats, labels: Bools) -> Statistic:
    """One less the Brier score over that of giving every row the observed share."""
    terms = np.column_stack([np.square(risks - labels), labels, ~labels])

    def score(counts: Floats) -> Floats:
        errors, events, others = (counts @ terms).T
        return np.where(events * others > 0, 1 - errors / events - errors / others, np.nan)

    return score
