"""How models did on patients of another place or time, beside those whom they learnt from."""

from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.evaluation.measures.baseline import Contrast, contrast_cohorts
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.differences import (
    site_remarks,
)
from reticent.evaluation.measures.performance import HeldOut, Performance
from reticent.evaluation.measures.risks import risks_of
from reticent.evaluation.verdicts.assessment import Assessment
from reticent.evaluation.verdicts.levels import judge_fitted
from reticent.evaluation.verdicts.risk_verdict import risk_findings
from reticent.evaluation.verdicts.verdict import Verdict
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult


@dataclass(frozen=True)
class OtherCohort(Assessment):
    contrast: Contrast
    remarks: list[str]
    """How these patients differ, where that may be a fault in the data."""

    @property
    def headlines(self) -> list[str]:
        verdicts = (self.risks.verdict, self.verdict)
        return [verdict.headline for verdict in verdicts if verdict]

    @property
    def supported(self) -> bool:
        return super().supported and (not self.risks.verdict or self.risks.verdict.discriminates)


def assess_other(
    home: Cohort, held_out: HeldOut, results: list[Performance], verdict: Verdict | None, rule: str
) -> OtherCohort:
    """The risks are those of ``rule``, beside the regressions', and the answers the verdict's."""
    cohort = held_out.cohort
    given = {n: risks_of(held_out, n) for n in (rule, *COMPARATORS) if n in held_out.fold_results}
    risks, zones = risk_findings(held_out, given), None
    if verdict and verdict.featured.threshold is None:
        zones = held_out.zones(verdict.featured)
    remarks = site_remarks(risks.assessment, Encoder.fit(home.values, home.columns), cohort)
    contrast = contrast_cohorts(home, cohort)
    return OtherCohort(held_out, results, verdict, zones, risks, contrast, remarks)


def assess_fitted(home: Cohort, cohort: Cohort, result: FoldResult, study: Study) -> OtherCohort:
    """Of one model, at its own thresholds."""
    rule, thresholds = result.rule, result.thresholds
    assert thresholds is not None
    held_out = HeldOut(cohort, {rule.name: [result]}, study.seed)
    results, verdict, _ = judge_fitted(held_out, rule, thresholds, study.targets)
    return assess_other(home, held_out, results, verdict, rule.name)
