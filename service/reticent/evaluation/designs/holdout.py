"""The model that ``train`` would make of some patients, tested at another place or time."""

from dataclasses import dataclass

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.errors import DataError, ReticentError, quoted
from reticent.evaluation.measures.baseline import Contrast, contrast_cohorts
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.differences import site_remarks
from reticent.evaluation.measures.performance import HeldOut, Performance, predict_fold
from reticent.evaluation.measures.risks import risks_of
from reticent.evaluation.verdicts.answers import Verdict, judge_fitted
from reticent.evaluation.verdicts.groups import Assessment
from reticent.evaluation.verdicts.risks import risk_findings
from reticent.model.rules import parse_rule
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult


def shared_prevalence(study: Study, part: str) -> list[str]:
    """Say what a prevalence that was stated for the whole cohort means for each of its parts."""
    if study.prevalence is None:
        return []
    return [
        f"The stated prevalence is that of all {part}s together, so a {part} that enrolled more "
        "cases for each control counts as having a higher one."
    ]


def require_trainable(training: Cohort) -> None:
    for name, count in training.class_patients.items():
        if count < LEAST_PATIENTS_PER_CLASS:
            raise DataError(
                f"Training takes {LEAST_PATIENTS_PER_CLASS} patients of each class, and only "
                f"{count} {quoted(name)} are left for it."
            )
    for view in training.by_horizon:
        view.require_follow_up(LEAST_PATIENTS_PER_CLASS)


def fit_and_predict(
    training: Cohort, study: Study, values: Floats, histories: Histories | None
) -> FoldResult | str:
    """Return the results for the rows of ``values``, whose outcomes are not here, or why not."""
    try:
        require_trainable(training)
        fit = fit_model(training, study, parse_rule(study.rule), Workers(jobs=1), validated=False)
    except ReticentError as error:
        return str(error)
    return predict_fold(fit.predictor, values, histories, fit.rule, fit.thresholds)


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
