"""How rules did on one cohort, and within each of its subgroups, sites or periods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.measures.risks import (
    LEAST_OF_A_CLASS,
    calibration_slope,
    observed_over_expected,
    weights_within,
)
from reticent.evaluation.measures.visits import ByVisit, measure_visits
from reticent.evaluation.verdicts.answers import Verdict
from reticent.evaluation.verdicts.risks import RiskFindings, calibration_faults
from reticent.model.decision import Decisions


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
    cohort, part, note = held_out.cohort, held_out.cohort.take(rows), None
    answered, given = rows & decisions.answered, rows & ~np.isnan(risks)
    weights, (labels, known) = np.zeros(len(rows)), np.zeros((2, len(rows)), dtype=bool)
    labels[rows], known[rows] = part.labels, part.known  # it dates its own onsets
    if (found := weights_within(part)) is None:
        note, given = "Too few were followed to the horizon.", np.zeros_like(given)
    else:
        weights[rows] = found
    resampler = held_out.resampler.reweighted(weights)
    fewest, rarer = min(
        (len(np.unique(cohort.patients[given & known & (labels == label)])), class_name)
        for label, class_name in enumerate(cohort.classes)
    )
    ranked = fewest >= LEAST_OF_A_CLASS
    if not (ranked or note or np.isnan(risks).all()):
        note = f"{'Too few patients are' if fewest else 'No patient is'} {quoted(rarer)}."
        note = note if given.any() else "No patient was given a risk."
    return Group(
        column,
        name,
        rows=int(rows.sum()),
        positives=int(part.labels.sum()),
        answered=int(answered.sum()),
        with_risk=int((rows & ~np.isnan(risks)).sum()),
        share=resampler.share(answered, rows, weighted=False),
        accuracy=resampler.share(decisions.positive == labels, answered),
        auc=resampler.auc(risks, labels, given) if ranked else None,
        slope=calibration_slope(risks, labels, given, resampler) if ranked else None,
        ratio=observed_over_expected(risks, labels, given, resampler),
        prevalence=None if found is None else part.prevalence,
        left_out=1.0 if found is None else part.unfollowed,
        note=note,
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
    def subgroups(self) -> list[Group]:
        """The answers are those of the verdict's rule and threshold."""
        if self.verdict is None:
            return []
        featured = self.verdict.featured
        decisions = self.held_out.decide(featured.rule, featured.threshold)
        return [
            measure_group(column, name, self.held_out, decisions, self.risks.values, rows)
            for column, groups in self.cohort.subgroups.items()
            for name, rows in groups.items()
            if rows.any()
        ]

    @cached_property
    def by_visit(self) -> ByVisit | None:
        return measure_visits(self.held_out, self.risks.rule)

    @property
    def supported(self) -> bool:
        """Whether neither verdict speaks against the model."""
        risks = self.risks.verdict
        return bool(self.verdict and self.verdict.supported) and (not risks or risks.calibrated)
