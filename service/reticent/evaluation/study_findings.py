"""The findings of a nested validation: of the study's own rule, and of all the rules compared."""

from dataclasses import dataclass, replace

from reticent.evaluation.designs.by_site import BySite
from reticent.evaluation.designs.by_time import ByTime
from reticent.evaluation.designs.holdout import OtherCohort, assess_other
from reticent.evaluation.designs.nested import Evaluation
from reticent.evaluation.findings import ONE_COHORT, Findings
from reticent.evaluation.measures.comparators import COMPARATORS, LOGISTIC
from reticent.evaluation.measures.pairs import Comparison, compare_methods
from reticent.evaluation.measures.performance import Performance, ZoneResults
from reticent.evaluation.measures.risks import check_sample_size, risks_of
from reticent.evaluation.verdicts.answers import (
    Verdict,
    calls_both,
    found_words,
    judge_cutoffs,
    judge_model,
    recommend,
    usual_results,
)
from reticent.evaluation.verdicts.risks import risk_findings
from reticent.evaluation.verdicts.visits import visit_cautions
from reticent.model.rules import RULES, parse_rule
from reticent.model.voting.model import TAKE_NO_WEIGHTS
from reticent.outcomes.sample_size import SampleSize
from reticent.study.schema import Study
from reticent.training.custom import custom_notices
from reticent.training.thresholds.cutoffs import stated_thresholds


@dataclass(frozen=True)
class StudyFindings(Findings):
    evaluation: Evaluation
    best: Verdict
    """The choice among all the rules, for the appendix. The ``verdict`` keeps to the study's."""
    comparisons: dict[tuple[str, float], Comparison | None]
    sample_size: SampleSize | None
    external: OtherCohort | None
    by_site: BySite | None
    by_time: ByTime | None

    @property
    def refuted(self) -> dict[str, list[str]]:
        """For each rule and regression, where a threshold was refuted."""
        found = {
            rule: self.refutations([result for result in self.results if result.rule == rule])
            for rule in filter(self.promises, self.held_out.fold_results)
        }
        return {rule: answers for rule, answers in found.items() if answers}

    @property
    def elsewhere(self) -> list[str]:
        found = [*self.by_site.summary, *self.by_site.cautions] if self.by_site else []
        if self.by_time:
            later = self.by_time.later
            remarks = [
                *later.remarks,
                *later.group_verdict.failures,
                *visit_cautions(later.by_visit),
            ]
            found += [
                *self.by_time.summary,
                *(f"In the later patients: {remark}" for remark in remarks),
            ]
        if self.external:
            remarks = [*self.external.headlines, *self.external.remarks]
            remarks += self.external.group_verdict.failures
            remarks += visit_cautions(self.external.by_visit)
            found += [f"On the other cohort: {remark}" for remark in remarks]
        return found

    @property
    def supported(self) -> bool:
        others = [self.external, self.by_time and self.by_time.later]
        at_sites = not (self.by_site and self.by_site.cautions)
        return super().supported and at_sites and all(other.supported for other in others if other)

    @property
    def limits(self) -> list[str]:
        found, size = [], self.sample_size
        if size and size.needed > self.cohort.patient_count:
            found.append(
                f"The cohort is smaller than the {size.needed:,} patients that a model of this "
                "size calls for."
            )
        if not (self.external or self.by_site):
            found.append(ONE_COHORT)
        return found


def study_findings(
    evaluation: Evaluation,
    study: Study,
    by_site: BySite | None = None,
    by_time: ByTime | None = None,
) -> StudyFindings:
    held_out, cohort = evaluation.held_out, evaluation.held_out.cohort
    asked = parse_rule(study.rule)
    stated = stated_thresholds(cohort, study, asked).common
    threshold = asked.default_threshold if stated is None else stated
    results = usual_results(held_out, threshold, margins=asked.measures_margins)
    name = asked.name
    if asked.measures_margins:  # which promises no accuracy, so the default rule is judged instead
        threshold = RULES["blend"].default_threshold
    if asked.measures_margins or name not in held_out.fold_results:
        name = next(rule for rule in ("blend", "calibrated") if rule in held_out.fold_results)
    with_risks = [name, "blend", "calibrated"]
    with_risks = [
        n for n in with_risks if n in held_out.fold_results and held_out.rule(n).risk_pairs
    ]
    compared = [with_risks[0], *(n for n in COMPARATORS if n in held_out.fold_results)]
    given = {rule: risks_of(held_out, rule) for rule in compared}
    risks = risk_findings(held_out, given, over_time="blend", cox=evaluation.cox)
    by_class = next((rule for rule in (name, "blend") if held_out.cutoffs(rule)), None)
    zones = held_out.zones(held_out.performance(by_class, None)) if by_class else None
    if zones and zones.result.rule == name and (stated is None or any(study.targets)):
        verdict = judge_model(zones.result, cohort, margins=False)
        if any(study.targets):
            verdict = judge_cutoffs(zones, held_out, study.targets, saved=False)
        best = verdict
    else:
        first = held_out.performance(name, threshold)
        own = [result for result in results if result.rule == name]
        verdict = _recommend(evaluation, own, first, zones if by_class == name else None)
        if verdict.by_targets:
            verdict.findings.append(
                "To train with cut-offs, state those two targets in the study. Name subgroups "
                "there too, for the targets to hold within each."
            )
        best = _recommend(evaluation, results, first, zones)
    if risks.verdict and not risks.verdict.discriminates:
        headline = "No rule can be recommended: the features do not tell the classes apart."
        verdict, best = (replace(v, supported=False, headline=headline) for v in (verdict, best))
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
            *cohort.censoring_notices,
            *custom_notices(study, cohort),
            *(
                replace(notice, message=f"On the other cohort: {notice.message}")
                for notice in (external.cohort.notices if external else ())
            ),
            *(by_site.notices if by_site else ()),
            *(by_time.notices if by_time else ()),
        ),
        risks=risks,
        zones=zones,
        evaluation=evaluation,
        best=best,
        comparisons=compare_methods(evaluation.pairs),
        sample_size=check_sample_size(cohort, risks.values) if risks.assessment else None,
        external=_external(evaluation, featured, threshold, compared[0]),
        by_site=by_site,
        by_time=by_time,
    )


def _external(
    evaluation: Evaluation, featured: Performance, threshold: float, with_risks: str
) -> OtherCohort | None:
    """How the featured rule and threshold did in the other cohort, and every other rule."""
    if (other := evaluation.external) is None:
        return None
    verdict, by_class = None, featured.threshold is None
    if featured.rule in other.fold_results and (not by_class or other.cutoffs(featured.rule)):
        result = other.performance(featured.rule, featured.threshold)
        verdict = judge_model(result, other.cohort, margins=False)
        if by_class and featured.rule == "blend" and any(evaluation.targets):
            zones = other.zones(result)
            verdict = judge_cutoffs(zones, other, evaluation.targets, saved=True)
    results = usual_results(other, threshold, margins=False)
    results += [verdict.featured] if verdict and by_class else []
    rule = with_risks if with_risks in other.fold_results else "calibrated"
    return assess_other(evaluation.held_out.cohort, other, results, verdict, rule)


def _recommend(
    evaluation: Evaluation,
    results: list[Performance],
    asked: Performance,
    zones: ZoneResults | None,
) -> Verdict:
    """One threshold if that serves both classes, and otherwise the blend's two cut-offs."""
    held_out, cohort = evaluation.held_out, evaluation.held_out.cohort
    # Another rule may answer more than a blend, but only by answering against its own risk.
    candidates = [
        result
        for result in results
        if result.rule not in COMPARATORS
        and (cohort.sampling is None or result.rule not in TAKE_NO_WEIGHTS)
        and not held_out.rule(result.rule).measures_margins
        and held_out.rule(result.rule).policy.decides_by
        in ("risk", held_out.rule(asked.rule).policy.decides_by)
    ]
    verdict = recommend(candidates, asked, cohort)
    if zones and not (verdict.supported and calls_both(verdict.featured)):
        cutoffs = judge_cutoffs(zones, held_out, evaluation.targets, saved=False)
        if cutoffs.supported:
            cutoffs.findings.append(
                f"One threshold would not serve both classes: at {asked.threshold:g}, {asked.rule} "
                f"found {found_words(asked, cohort)} and answered "
                f"{asked.overall.share.value:.0%} of all."
            )
            return cutoffs
    plain = held_out.performance(LOGISTIC, verdict.featured.threshold).overall
    if plain.accuracy:
        verdict.findings.append(
            f"For comparison, plain logistic regression answered {plain.share.value:.0%} at "
            f"{verdict.featured.threshold:g}, and was right in {plain.accuracy.value:.1%} of those."
        )
    return verdict
