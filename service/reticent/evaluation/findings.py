"""Everything that a report says, for a nested validation or for a saved model on other patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.horizons import censoring_notices
from reticent.cohort.outcome.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.screening import screen
from reticent.errors import quoted
from reticent.evaluation.baseline import Characteristic, describe_cohort
from reticent.evaluation.comparators import (
    COMPARATORS,
    FORCED,
    LOGISTIC,
    RIDGE,
    cox_risks,
    cross_validated,
    ridge_risks,
)
from reticent.evaluation.differences import feature_shifts, shared_rows
from reticent.evaluation.horizons import Further, competing_risks, further_horizons
from reticent.evaluation.nested import Evaluation
from reticent.evaluation.performance import HeldOut, Performance, Subgroup, ZoneResults
from reticent.evaluation.risk_verdict import RiskVerdict, judge_risks
from reticent.evaluation.risks import RiskAssessment, assess_risks, risks_of
from reticent.evaluation.sample_size import SampleSize, check_sample_size
from reticent.evaluation.significance import Comparison, compare_methods
from reticent.evaluation.verdict import Verdict, calls_both, judge_cutoffs, judge_model, recommend
from reticent.model.rules import RULES, parse_rule
from reticent.persistence.storage import SavedModel
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult
from reticent.training.cutoffs import stated_thresholds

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
    risk_verdict: RiskVerdict | None
    zones: ZoneResults | None
    """Of a threshold for each class."""
    subgroups: list[Subgroup]
    further: Further

    @property
    def summary(self) -> list[str]:
        """What the risks are worth comes first, and then which thresholds to use."""
        risk = (
            [self.risk_verdict.headline, *self.risk_verdict.findings] if self.risk_verdict else []
        )
        return [*risk, self.verdict.headline, *self.verdict.findings]

    @property
    def cohort(self) -> Cohort:
        return self.held_out.cohort

    def promises(self, rule: str) -> bool:
        """Whether a rule's threshold claims to be an accuracy."""
        return (
            rule not in self.held_out.fold_results or not self.held_out.rule(rule).measures_margins
        )

    @property
    def cautions(self) -> list[str]:
        """The verdict's, and the subgroups in which the threshold fails by more than chance."""
        featured = self.verdict.featured
        return self.verdict.cautions + [
            f"Where {group.column} is {group.name}, {group.error.value:.0%} of its answers were "
            "wrong, which is more than the threshold and chance allow."
            for group in self.subgroups
            if self.promises(featured.rule)
            and featured.threshold is not None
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
        for rule in filter(self.promises, self.held_out.fold_results):
            own = [result for result in self.results if result.rule == rule]
            for label, name in enumerate(self.cohort.classes):
                if broken := [result for result in own if result.standings[label] == "broken"]:
                    levels = ", ".join(f"{result.levels[label]:g}" for result in broken)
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
        if other is None or featured.rule not in other.fold_results:
            return None
        if featured.threshold is None and not other.cutoffs(featured.rule):
            return None
        result = other.performance(featured.rule, featured.threshold)
        if featured.threshold is None and featured.rule == "blend" and any(self.evaluation.targets):
            return judge_cutoffs(
                other.zones(result), other.cohort, self.evaluation.targets, saved=True
            )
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
            *feature_shifts(self.saved.model.predictor.encoder, cohort),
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
    asked = parse_rule(study.rule)
    stated = stated_thresholds(cohort, study, asked).common
    threshold = asked.default_threshold if stated is None else stated
    results = _results(held_out, threshold, margins=asked.measures_margins)
    name = asked.name
    if asked.measures_margins:  # which promises no accuracy, so the default rule is judged instead
        threshold = RULES["blend"].default_threshold
    if asked.measures_margins or name not in held_out.fold_results:
        name = next(rule for rule in ("blend", "calibrated") if rule in held_out.fold_results)
    with_risks = [name, "blend", "calibrated"]
    with_risks = [
        n for n in with_risks if n in held_out.fold_results and held_out.rule(n).risk_pairs
    ]
    compared = [with_risks[0], *(n for n in (RIDGE, LOGISTIC, COX) if n in held_out.fold_results)]
    given = {rule: risks_of(held_out, rule) for rule in compared}
    risks = assess_risks(held_out, given, competing_risks(held_out, compared[0]))
    further = further_horizons(held_out, "blend", evaluation.cox)
    risk_verdict = judge_risks(risks, "A tuned ridge regression", further) if risks else None
    by_class = next((rule for rule in (name, "blend") if held_out.cutoffs(rule)), None)
    zones = held_out.zones(held_out.performance(by_class, None)) if by_class else None
    if zones and zones.result.rule == name and (stated is None or any(study.targets)):
        verdict = judge_model(zones.result, cohort, margins=False)
        if any(study.targets):
            verdict = judge_cutoffs(zones, cohort, study.targets, saved=False)
    else:
        verdict = _recommend(evaluation, results, held_out.performance(name, threshold), zones)
    if risk_verdict and not risk_verdict.discriminates:
        headline = "No rule can be recommended: the features do not tell the classes apart."
        verdict = replace(verdict, supported=False, headline=headline)
    if name != asked.name:
        why = evaluation.skipped.get(asked.name, "Its threshold promises no accuracy.")
        verdict.findings.append(f"The rule {asked.name} was not judged. {why}")
    featured = verdict.featured
    results += [zones.result] if zones else []
    external = evaluation.external
    return StudyFindings(
        study=study,
        held_out=held_out,
        results=results,
        verdict=verdict,
        notices=(
            *cohort.notices,
            *censoring_notices(cohort),
            *screen(cohort),
            *(external.cohort.notices if external else ()),
        ),
        baseline=describe_cohort(cohort, study.seed),
        risks=risks,
        risk_verdict=risk_verdict,
        zones=zones,
        subgroups=held_out.subgroups(featured.rule, featured.threshold),
        further=further,
        evaluation=evaluation,
        comparisons=compare_methods(evaluation.pairs),
        sample_size=check_sample_size(
            cohort, next(iter(risks.models.values())).risks, risks.labels, risks.weights
        )
        if risks
        else None,
        external=_results(external, threshold, margins=False) if external else [],
    )


def _recommend(
    evaluation: Evaluation, results: list[Performance], own: Performance, zones: ZoneResults | None
) -> Verdict:
    """One threshold if that serves both classes, and otherwise the blend's two cut-offs."""
    held_out, cohort = evaluation.held_out, evaluation.held_out.cohort
    # Another rule may answer more than a blend, but only by answering against its own risk.
    candidates = [
        result
        for result in results
        if result.rule not in COMPARATORS
        and not held_out.rule(result.rule).measures_margins
        and (held_out.rule(result.rule).blends or not held_out.rule(own.rule).blends)
    ]
    verdict = recommend(candidates, own, cohort)
    if zones and not (verdict.supported and calls_both(verdict.featured)):
        cutoffs = judge_cutoffs(zones, cohort, evaluation.targets, saved=False)
        if cutoffs.supported:
            found, events = own.classes[1].correct, round(cohort.prevalence * len(cohort.labels))
            cutoffs.findings.append(
                f"One threshold would not serve both classes: at {own.threshold:g}, {own.rule} "
                f"found {found:,} of the {events:,} {quoted(cohort.classes[1])} rows and answered "
                f"{own.overall.share.value:.0%} of all."
            )
            return cutoffs
    plain = held_out.performance(LOGISTIC, verdict.featured.threshold).overall
    if plain.accuracy:
        verdict.findings.append(
            f"For comparison, plain logistic regression answered {plain.share.value:.0%} at "
            f"{verdict.featured.threshold:g}, and was right in {plain.accuracy.value:.1%} of those."
        )
    return verdict


def site_findings(
    saved: SavedModel, cohort: Cohort, study: Study, thresholds: Thresholds
) -> SiteFindings:
    """Test a model as it was saved. Nothing is refitted or recalibrated."""
    metadata, rule = saved.model.metadata, saved.model.metadata.rule
    fold_result = FoldResult(
        np.arange(len(cohort.labels)), saved.model.predict_raw(cohort.values), rule, thresholds
    )
    held_out = HeldOut(cohort, {rule.name: [fold_result]}, study.seed)
    common, margins = thresholds.common, rule.measures_margins
    results = _results(
        held_out, rule.default_threshold if common is None else common, margins=margins
    )
    featured, zones = held_out.performance(rule.name, common), None
    verdict = judge_model(featured, cohort, margins=margins)
    chosen = any(metadata.study.targets) and thresholds == metadata.thresholds
    if common is None or chosen:
        zones = held_out.zones(featured)
        results += [featured] * (common is None)
        if chosen:
            verdict = judge_cutoffs(zones, cohort, metadata.study.targets, saved=True)
    given, cox = {rule.name: risks_of(held_out, rule.name)}, None
    if rule.risk_pairs and min(cohort.class_patients.values()) >= LEAST_PATIENTS_PER_CLASS:
        given[RIDGE] = cross_validated(partial(ridge_risks, seed=study.seed), cohort, study.seed)
        if cohort.follow_up:
            cox = cross_validated(cox_risks, cohort, study.seed)
            given[COX] = cox[:, 0]
    risks = assess_risks(held_out, given, competing_risks(held_out, rule.name))
    further = further_horizons(held_out, rule.name, cox)
    rival = "A tuned ridge regression, cross-validated on these patients,"
    return SiteFindings(
        study=study,
        held_out=held_out,
        results=results,
        verdict=verdict,
        notices=cohort.notices,
        baseline=describe_cohort(cohort, study.seed),
        risks=risks,
        risk_verdict=judge_risks(risks, rival, further) if risks else None,
        zones=zones,
        subgroups=held_out.subgroups(rule.name, common),
        further=further,
        saved=saved,
    )


def _results(held_out: HeldOut, threshold: float, *, margins: bool) -> list[Performance]:
    """Each rule at its usual thresholds, and at ``threshold`` if that is on the rule's scale."""

    def levels(name: str) -> Sequence[float]:
        rule = held_out.rule(name)
        own = [threshold] if rule.measures_margins == margins else []
        return sorted({*rule.usual_thresholds, *own, *([FORCED] if name in COMPARATORS else [])})

    return [
        held_out.performance(name, level)
        for name in held_out.fold_results
        for level in levels(name)
    ]
