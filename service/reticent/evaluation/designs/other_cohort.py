"""How models did on patients of another place or time, beside those whom they learnt from."""

from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.evaluation.measures.baseline import Contrast, contrast_cohorts
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.differences import (
    absent_classes,
    feature_shifts,
    reversed_ranking,
)
from reticent.evaluation.measures.horizons import Further, competing_risks, further_horizons
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.measures.risks import RiskAssessment, assess_risks, risks_of
from reticent.evaluation.verdicts.groups import Group, measure_subgroups
from reticent.evaluation.verdicts.levels import judge_fitted, results_at
from reticent.evaluation.verdicts.risk_verdict import RiskVerdict, judge_risks
from reticent.evaluation.verdicts.verdict import Verdict
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult


@dataclass(frozen=True)
class OtherCohort:
    held_out: HeldOut
    results: list[Performance]
    verdict: Verdict | None
    risks: RiskAssessment | None
    risk_verdict: RiskVerdict | None
    further: Further
    zones: ZoneResults | None
    subgroups: list[Group]
    contrast: Contrast
    remarks: list[str]
    """How these patients differ, where that may be a fault in the data."""

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    @property
    def headlines(self) -> list[str]:
        verdicts = (self.risk_verdict, self.verdict)
        return [verdict.headline for verdict in verdicts if verdict]

    @property
    def holds(self) -> bool:
        risks = self.risk_verdict
        sound = risks is None or (risks.calibrated and risks.discriminates)
        return sound and bool(self.verdict and self.verdict.supported)


def assess_other(
    home: Cohort, held_out: HeldOut, results: list[Performance], verdict: Verdict | None, rule: str
) -> OtherCohort:
    """The risks are those of ``rule``, beside the regressions', and the answers the verdict's."""
    cohort = held_out.cohort
    given = {n: risks_of(held_out, n) for n in (rule, *COMPARATORS) if n in held_out.fold_results}
    risks = assess_risks(held_out, given, competing_risks(held_out, rule))
    further = further_horizons(held_out, rule, None)
    shifts = feature_shifts(Encoder.fit(home.values, home.columns), cohort)
    return OtherCohort(
        held_out,
        results,
        verdict,
        risks,
        judge_risks(risks, "A tuned ridge regression", further) if risks else None,
        further,
        held_out.zones(verdict.featured)
        if verdict and verdict.featured.threshold is None
        else None,
        measure_subgroups(held_out, verdict.featured, given[rule]) if verdict else [],
        contrast_cohorts(home, cohort),
        [*reversed_ranking(risks, cohort), *shifts, *absent_classes(cohort)],
    )


def assess_fitted(home: Cohort, cohort: Cohort, result: FoldResult, study: Study) -> OtherCohort:
    """Of one model, at its own thresholds."""
    rule, thresholds = result.rule, result.thresholds
    assert thresholds is not None
    held_out = HeldOut(cohort, {rule.name: [result]}, study.seed)
    verdict, _ = judge_fitted(held_out, rule, thresholds, study.targets)
    results = results_at(held_out, rule, thresholds)
    return assess_other(home, held_out, results, verdict, rule.name)
