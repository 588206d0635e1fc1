"""How rules did on one cohort, and within each of its subgroups, sites or periods."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.measures.resampling import TAIL, Estimate
from reticent.evaluation.measures.risks import LEAST_OF_A_CLASS
from reticent.evaluation.measures.visits import ByVisit, measure_visits
from reticent.evaluation.verdicts.answers import Verdict
from reticent.evaluation.verdicts.risks import RiskFindings, calibration_faults
from reticent.metrics.clustered import Measure
from reticent.model.decision import Decisions
from reticent.training.group_measures import GroupResults, Kind, by_group, results_of, split_results
from reticent.training.group_verdict import GroupVerdict, Promises, Standing


def estimate_of(found: Measure | None) -> Estimate | None:
    return Estimate(found.value, *found.interval(TAIL)) if found else None


@dataclass(frozen=True)
class Subgroup:
    """One subgroup's measures at a report's interval level, and how each promise stands."""

    results: GroupResults
    standings: dict[tuple[Kind, int | None], Standing] = field(default_factory=dict)

    @property
    def share(self) -> Estimate | None:
        return estimate_of(self.results.own.share)

    def estimate(self, kind: Kind, label: int | None = None) -> Estimate | None:
        return estimate_of(self.results.own.measure(kind, label))


def subgroups_of(verdict: GroupVerdict) -> list[Subgroup]:
    return [Subgroup(group, verdict.standings_in(group)) for group in verdict.groups]


@dataclass(frozen=True)
class Group:
    column: str
    name: str
    rows: int
    positives: int | None = None
    """Those who are known to be."""
    answered: int | None = None
    with_risk: int | None = None
    share: Estimate | None = None
    accuracy: Estimate | None = None
    auc: Estimate | None = None
    slope: Estimate | None = None
    ratio: Estimate | None = None
    """Observed over expected."""
    prevalence: float | None = None
    """The share of positives, which allows for censoring."""
    left_out: float = 0.0
    """The share that the weights leave out, for hardly ever being followed."""
    note: str | None = None
    """Why some figures are absent."""
    judged: Subgroup | None = None
    """Its other measures. A site that was not assessed has none."""

    @property
    def error(self) -> Estimate | None:
        right = self.accuracy
        return right and Estimate(1 - right.value, 1 - right.high, 1 - right.low)

    @property
    def faults(self) -> list[str]:
        """What is wrong with the risks, by more than chance explains."""
        return calibration_faults(self.slope, self.ratio)


def measure_group(
    column: str, name: str, held_out: HeldOut, decisions: Decisions, risks: Floats, rows: Bools
) -> Group:
    """``risks`` are NaN where there is none."""
    results = results_of(held_out.cohort, decisions, risks)
    (group,) = split_results(held_out.cohort, results, column, {name: rows})
    return _describe(Subgroup(group), held_out)


def _describe(judged: Subgroup, held_out: HeldOut) -> Group:
    group, note = judged.results, None
    everyone, own = group.everyone, group.own
    risks, labels, followed = everyone.chances[:, 1], everyone.labels == 1, own.weights.any()
    given = group.members & ~np.isnan(risks)
    counted = given & (everyone.weights > 0)
    fewest, rarer = min(
        (len(np.unique(everyone.patients[counted & (labels == label)])), class_name)
        for label, class_name in enumerate(held_out.cohort.classes)
    )
    ranked = fewest >= LEAST_OF_A_CLASS
    if not followed:
        note = "Too few were followed to the horizon."
    elif not (ranked or np.isnan(risks).all()):
        note = f"{'Too few patients are' if fewest else 'No patient is'} {quoted(rarer)}."
        note = note if given.any() else "No patient was given a risk."
    resampler = held_out.resampler.reweighted(everyone.weights)
    return Group(
        group.column,
        group.name,
        rows=len(own.labels),
        positives=int(own.labels.sum()),
        answered=int(own.answered.sum()),
        with_risk=int(given.sum()),
        share=judged.share,
        accuracy=judged.estimate("accuracy"),
        auc=resampler.auc(risks, labels, given) if ranked else None,
        slope=judged.estimate("slope", 1),
        ratio=judged.estimate("ratio", 1),
        prevalence=float(np.average(own.labels, weights=own.weights)) if followed else None,
        left_out=group.left_out,
        note=note,
        judged=judged,
    )


@dataclass(frozen=True)
class Assessment:
    held_out: HeldOut
    results: list[Performance]
    verdict: Verdict | None
    zones: ZoneResults | None
    """Of a threshold for each class."""
    risks: RiskFindings

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    @cached_property
    def group_verdict(self) -> GroupVerdict:
        """The answers are those of the verdict's rule and threshold."""
        classes = self.cohort.classes
        if self.verdict is None:
            return GroupVerdict([], Promises(classes, None))
        featured = self.verdict.featured
        decisions = self.held_out.decide(featured.rule, featured.threshold)
        levels = None if self.held_out.rule(featured.rule).measures_margins else featured.levels
        promises = Promises(classes, levels, self.verdict.targets)
        return GroupVerdict(by_group(self.cohort, decisions, self.risks.values), promises)

    @cached_property
    def subgroups(self) -> list[Group]:
        return [_describe(each, self.held_out) for each in subgroups_of(self.group_verdict)]

    @property
    def group_lines(self) -> list[str]:
        """The verdict on the subgroups. The groups that are failed come first."""
        return self.group_verdict.lines

    @cached_property
    def by_visit(self) -> ByVisit | None:
        return measure_visits(self.held_out, self.risks.rule)

    @property
    def supported(self) -> bool:
        """Whether neither verdict speaks against the model."""
        risks = self.risks.verdict
        return bool(self.verdict and self.verdict.supported) and (not risks or risks.calibrated)
