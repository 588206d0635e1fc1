"""What every report says, and the findings of a test of one trained model on other patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.population import population_of
from reticent.errors import quoted
from reticent.evaluation.measures.baseline import (
    Characteristic,
    Contrast,
    contrast_with_model,
    describe_cohort,
)
from reticent.evaluation.measures.comparators import RIDGE, cox_risks, cross_validated, ridge_risks
from reticent.evaluation.measures.differences import site_remarks
from reticent.evaluation.measures.people import unit_of
from reticent.evaluation.measures.performance import HeldOut, Performance, predict_fold
from reticent.evaluation.measures.risks import risks_of
from reticent.evaluation.measures.visits import ByVisit, measure_visits
from reticent.evaluation.verdicts.answers import Verdict, judge_fitted
from reticent.evaluation.verdicts.groups import Assessment
from reticent.evaluation.verdicts.risks import risk_findings, weighted_for
from reticent.evaluation.verdicts.visits import visit_cautions, visit_findings
from reticent.model.trained import TrainedModel
from reticent.schemas.groups import Population
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.wording.numbers import span_of, within
from reticent.wording.population import assumed

ENOUGH_OF_A_CLASS = 100
"""Patients; the usual floor for testing a model (Vergouwe 2005)."""
FEW_OF_A_CLASS = f"A class has fewer than {ENOUGH_OF_A_CLASS} patients, so the intervals are wide."
ONE_COHORT = "All patients come from one cohort. Performance at another site was not assessed."


@dataclass(frozen=True)
class Findings(Assessment):
    """What both kinds of report hold."""

    verdict: Verdict
    study: Study
    notices: tuple[Notice, ...]

    @property
    def design(self) -> Study:
        """The study that the model was trained by."""
        return self.study

    @property
    def population(self) -> Population | None:
        return population_of(self.cohort, self.study)

    @property
    def assumes(self) -> str:
        """The prevalence that the risks are for."""
        if self.population is None:
            return ""
        event = quoted(self.cohort.outcome.event_name) + within(self.study.years_ahead)
        return assumed(self.population, event)

    @cached_property
    def baseline(self) -> list[Characteristic]:
        return describe_cohort(self.cohort)

    def promises(self, rule: str) -> bool:
        """Whether a rule's threshold claims to be an accuracy."""
        return (
            rule not in self.held_out.fold_results or not self.held_out.rule(rule).measures_margins
        )

    @property
    def cautions(self) -> list[str]:
        """The verdict's, and what the subgroups, the visits and the other thresholds show."""
        others = [*visit_cautions(self.by_visit), *self._at_other_thresholds]
        return [*self.verdict.cautions, *self.group_lines, *others]

    @property
    def of_risks(self) -> list[str]:
        """What follows the headline on the risks."""
        verdict = self.risks.verdict
        return [*verdict.findings, *visit_findings(self.by_visit)] if verdict else []

    @property
    def elsewhere(self) -> list[str]:
        """How the models did at other sites and times."""
        return []

    @property
    def lines(self) -> list[str]:
        """The whole verdict, as the commands print it: first the risks, then the thresholds."""
        lines = [self.risks.verdict.headline, *self.of_risks] if self.risks.verdict else []
        lines += [self.verdict.headline, *self.verdict.findings]
        lines += [*self.elsewhere, *self.cautions, *self.limits, *filter(None, [self.assumes])]
        if years := self.study.years_ahead:
            lines.insert(1, f"Horizon: {span_of(years)}.")
        return lines

    @property
    def limits(self) -> list[str]:
        """What these patients cannot show, whatever the results."""
        return []

    def refutations(self, results: Sequence[Performance]) -> list[str]:
        """The answers of one rule that were less often right than chance can explain."""
        found = []
        for label, name in enumerate(self.cohort.classes):
            refuted = [
                (f"{level:g}", f"{answers.accuracy.value:.0%}")
                for answers, level in (result.by_class[label] for result in results)
                if answers.accuracy and answers.standing(level) == "refuted"
            ]
            if refuted:
                levels, rates = map(", ".join, zip(*refuted, strict=True))
                found.append(f"{quoted(name)} at {levels} (right {rates})")
        return found

    @property
    def _at_other_thresholds(self) -> list[str]:
        """A caller of the service may ask for any of them."""
        rule, threshold = self.verdict.featured.rule, self.verdict.featured.threshold
        others = [
            r for r in self.results if r.rule == rule and r.threshold not in (threshold, None)
        ]
        refuted = self.refutations(others) if self.promises(rule) else []
        return [f"Other thresholds were refuted: {'; '.join(refuted)}."] if refuted else []


@dataclass(frozen=True)
class ModelFindings(Findings):
    model: TrainedModel
    name: str | None
    version: str | None
    """A model that was never saved has neither."""
    every_visit: Cohort | str | None
    """For a model of first visits, these patients' later ones too, or why they cannot be read."""

    @property
    def design(self) -> Study:
        return self.model.metadata.study

    @property
    def population(self) -> Population | None:
        return self.model.metadata.population

    @property
    def assumes(self) -> str:
        weighted = f", weighted for {kind}," if (kind := weighted_for(self.cohort)) else ""
        here = f"Among these {unit_of(self.cohort)}{weighted} it was {self.cohort.prevalence:.1%}."
        if stated := self.study.prevalence:
            here = f"For these {unit_of(self.cohort)}, {100 * stated:g}% was stated, not observed."
        return super().assumes and f"{super().assumes} {here}"

    @cached_property
    def by_visit(self) -> ByVisit | None:
        held_out = self.held_out
        if isinstance(self.every_visit, Cohort):
            held_out = _predicted(self.model, self.every_visit, None, held_out.seed)
        return measure_visits(held_out, self.risks.rule)

    @cached_property
    def contrast(self) -> Contrast:
        return contrast_with_model(self.model, self.cohort)

    @property
    def limits(self) -> list[str]:
        found = site_remarks(self.risks.assessment, self.model.predictor.encoder, self.cohort)
        if isinstance(self.every_visit, str):
            found.append(f"Later visits were not assessed. {self.every_visit}")
        if self.model.metadata.history and self.cohort.histories is None:
            found.append(
                "The model uses earlier visits, but this table was not read as dated visits. The "
                "figures are those of a patient whose history is unknown."
            )
        if 0 < min(self.cohort.class_patients.values()) < ENOUGH_OF_A_CLASS:
            found.append(FEW_OF_A_CLASS)
        return found


def model_findings(
    model: TrainedModel,
    cohort: Cohort,
    study: Study,
    thresholds: Thresholds,
    name: str | None = None,
    version: str | None = None,
    every_visit: Cohort | str | None = None,
) -> ModelFindings:
    """Test a model as it is. Nothing is refitted or recalibrated."""
    metadata, rule = model.metadata, model.metadata.rule
    held_out = _predicted(model, cohort, thresholds, study.seed)
    targets = metadata.study.targets if thresholds == metadata.thresholds else (None, None)
    results, verdict, zones = judge_fitted(held_out, rule, thresholds, targets)
    given, cox = {rule.name: risks_of(held_out, rule.name)}, None
    if rule.risk_pairs and min(cohort.class_patients.values()) >= LEAST_PATIENTS_PER_CLASS:
        given[RIDGE] = cross_validated(partial(ridge_risks, seed=study.seed), cohort, study.seed)
        if cohort.outcome.dates_events:
            cox = cross_validated(cox_risks, cohort, study.seed)
            given[COX] = cox[:, 0]
    rival = "A tuned ridge regression, cross-validated on these patients,"
    risks = risk_findings(held_out, given, rival=rival, cox=cox)
    assessed = held_out, results, verdict, zones, risks
    return ModelFindings(*assessed, study, cohort.notices, model, name, version, every_visit)


def _predicted(
    model: TrainedModel, cohort: Cohort, thresholds: Thresholds | None, seed: int
) -> HeldOut:
    rule = model.metadata.rule
    result = predict_fold(model.predictor, cohort.values, cohort.histories, rule, thresholds)
    return HeldOut(cohort, {rule.name: [result]}, seed)
