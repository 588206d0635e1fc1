"""Everything that a report says, for a nested validation or for a saved model on other patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.notices import Notice
from reticent.cohort.screening import screen
from reticent.cohort.study import Study
from reticent.errors import quoted
from reticent.evaluation.baseline import Characteristic, describe_cohort
from reticent.evaluation.comparators import COMPARATORS, COX, FORCED, LOGISTIC
from reticent.evaluation.differences import feature_shifts, shared_rows
from reticent.evaluation.nested import Evaluation
from reticent.evaluation.performance import HeldOut, Performance, Subgroup
from reticent.evaluation.risks import RiskAssessment, assess_risks
from reticent.evaluation.sample_size import SampleSize, check_sample_size
from reticent.evaluation.significance import Comparison, compare_methods
from reticent.evaluation.verdict import Verdict, judge_model, recommend
from reticent.model.crossfit import Trial
from reticent.model.rules import RULES, parse_rule
from reticent.model.storage import SavedModel
from reticent.model.training import default_threshold

ENOUGH_OF_A_CLASS = 100
"""Patients; the usual floor for testing a model."""


@dataclass(frozen=True)
class Findings:
    """What both kinds of report hold."""

    study: Study
    held_out: HeldOut
    results: list[Performance]
    verdict: Verdict
    notices: tuple[Notice, ...]
    baseline: list[Characteristic]
    risks: RiskAssessment | None
    subgroups: list[Subgroup]

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    def promises(self, rule: str) -> bool:
        """Whether a rule's threshold claims to be an accuracy."""
        return rule not in self.held_out.trials or not self.held_out.rule(rule).measures_margins

    @property
    def cautions(self) -> list[str]:
        """The verdict's, and the subgroups in which the threshold fails by more than chance."""
        featured = self.verdict.featured
        return self.verdict.cautions + [
            f"Where {group.column} is {group.name}, {group.error.value:.0%} of its answers were "
            "wrong, which is more than the threshold and chance allow."
            for group in self.subgroups
            if self.promises(featured.rule)
            and group.error
            and group.error.low > 1 - featured.threshold
        ]

    @property
    def limits(self) -> list[str]:
        """What these patients cannot show, whatever the results."""
        return []

    @property
    def breaches(self) -> dict[str, list[str]]:
        """For each rule, the answers that were less often right than chance can explain."""
        found: dict[str, list[str]] = {}
        for rule in filter(self.promises, self.held_out.trials):
            own = [result for result in self.results if result.rule == rule]
            for label, name in enumerate(self.cohort.classes):
                if broken := [result for result in own if result.standings[label] == "broken"]:
                    levels = ", ".join(f"{result.threshold:g}" for result in broken)
                    rates = ", ".join(
                        f"{r.classes[label].correct / r.classes[label].count:.0%}" for r in broken
                    )
                    found.setdefault(rule, []).append(f"{quoted(name)} at {levels} (right {rates})")
        return found


@dataclass(frozen=True)
class StudyFindings(Findings):
    evaluation: Evaluation
    comparisons: dict[tuple[str, float], Comparison | None]
    sample_size: SampleSize | None
    external: list[Performance]

    @property
    def external_verdict(self) -> Verdict | None:
        """How the featured rule and threshold did in the other cohort."""
        featured, other = self.verdict.featured, self.evaluation.external
        if other is None or featured.rule not in other.trials:
            return None
        result = other.performance(featured.rule, featured.threshold)
        return judge_model(result, other.cohort, margins=False)

    @property
    def limits(self) -> list[str]:
        found, cohort, size = [], self.cohort, self.sample_size
        if size and size.needed > cohort.patient_count:
            found.append(
                f"The cohort is smaller than the {size.needed:,} patients that a model of this "
                "size calls for."
            )
        if self.evaluation.external is None:
            alone = (
                "All patients come from one cohort. Performance at another site was not assessed."
            )
            return [*found, alone]
        other, verdict = self.evaluation.external.cohort, self.external_verdict
        remarks = [
            *([verdict.headline] if verdict else []),
            *shared_rows(cohort, other),
            *feature_shifts(Encoder.fit(cohort.values, cohort.columns), other),
            *_absent_classes(other),
        ]
        return [*found, *(f"On the other cohort: {remark}" for remark in remarks)]


@dataclass(frozen=True)
class SiteFindings(Findings):
    saved: SavedModel

    @property
    def limits(self) -> list[str]:
        cohort = self.cohort
        few = [f"A class has fewer than {ENOUGH_OF_A_CLASS} patients, so the intervals are wide."]
        enough = min(cohort.class_patients.values()) >= ENOUGH_OF_A_CLASS
        return [
            *feature_shifts(self.saved.model.fit.encoder, cohort),
            *(_absent_classes(cohort) or ([] if enough else few)),
            "A model cannot tell whether it was trained on these patients. If it was, the figures "
            "flatter it.",
        ]


def _absent_classes(cohort: Cohort) -> list[str]:
    return [
        f"No patient is {quoted(name)}, so that answer can only be wrong and the other only right."
        for name, rows in cohort.class_rows.items()
        if not rows
    ]


def study_findings(evaluation: Evaluation, study: Study) -> StudyFindings:
    held_out, cohort = evaluation.held_out, evaluation.held_out.cohort
    asked = own = parse_rule(study.rule)
    threshold = default_threshold(study, own)
    results = _results(held_out, threshold, margins=own.measures_margins)
    if own.measures_margins:  # which promises no accuracy, so the default rule is judged instead
        own, threshold = RULES["calibrated"], RULES["calibrated"].default_threshold
    candidates = [
        result
        for result in results
        if result.rule not in COMPARATORS and not held_out.rule(result.rule).measures_margins
    ]
    name = own.name if own.name in held_out.trials else "calibrated"
    verdict = recommend(candidates, held_out.performance(name, threshold), cohort)
    if name != asked.name:
        why = evaluation.skipped.get(asked.name, "Its threshold promises no accuracy.")
        verdict.findings.append(f"The rule {asked.name} was not judged. {why}")
    featured = verdict.featured
    plain = held_out.performance(LOGISTIC, featured.threshold).overall
    if plain.accuracy:
        verdict.findings.append(
            f"For comparison, plain logistic regression answered {plain.share.value:.0%} at "
            f"{featured.threshold:g}, and was right in {plain.accuracy.value:.1%} of those."
        )
    gives_risks = any(pair.method == "venn_abers" for pair in held_out.rule(featured.rule).pairs)
    with_risks = featured.rule if gives_risks else "calibrated"
    risks = assess_risks(held_out, [with_risks, *(n for n in COMPARATORS if n in held_out.trials)])
    external, no_cox = evaluation.external, evaluation.skipped.get(COX)
    return StudyFindings(
        study=study,
        held_out=held_out,
        results=results,
        verdict=verdict,
        notices=(
            *cohort.notices,
            *screen(cohort),
            *(external.cohort.notices if external else ()),
            *([Notice("cox_skipped", no_cox)] if no_cox and study.visits else ()),
        ),
        baseline=describe_cohort(cohort, study.seed),
        risks=risks,
        subgroups=held_out.subgroups(featured.rule, featured.threshold),
        evaluation=evaluation,
        comparisons=compare_methods(evaluation.pairs),
        sample_size=check_sample_size(cohort, next(iter(risks.models.values())).risks, risks.labels)
        if risks
        else None,
        external=_results(external, threshold, margins=False) if external else [],
    )


def site_findings(
    saved: SavedModel, cohort: Cohort, study: Study, threshold: float
) -> SiteFindings:
    """Test a model as it was saved. Nothing is refitted or recalibrated."""
    rule, rows = saved.model.facts.rule, np.arange(len(cohort.labels))
    trial = Trial(rows, saved.model.ballot(cohort.values), rule)
    held_out = HeldOut(cohort, {rule.name: [trial]}, study.seed)
    results = _results(held_out, threshold, margins=rule.measures_margins)
    featured = next(result for result in results if result.threshold == threshold)
    return SiteFindings(
        study=study,
        held_out=held_out,
        results=results,
        verdict=judge_model(featured, cohort, margins=rule.measures_margins),
        notices=cohort.notices,
        baseline=describe_cohort(cohort, study.seed),
        risks=assess_risks(held_out, [rule.name]),
        subgroups=held_out.subgroups(rule.name, threshold),
        saved=saved,
    )


def _results(held_out: HeldOut, threshold: float, *, margins: bool) -> list[Performance]:
    """Each rule at its usual thresholds, and at ``threshold`` if that is on the rule's scale."""

    def levels(name: str) -> Sequence[float]:
        rule = held_out.rule(name)
        own = [threshold] if rule.measures_margins == margins else []
        return sorted({*rule.usual_thresholds, *own, *([FORCED] if name in COMPARATORS else [])})

    return [held_out.performance(name, level) for name in held_out.trials for level in levels(name)]
