"""The thresholds at which rules are reported, and at which one fitted model is judged."""

from collections.abc import Sequence

from reticent.evaluation.measures.comparators import COMPARATORS, FORCED
from reticent.evaluation.measures.performance import HeldOut, Performance, ZoneResults
from reticent.evaluation.verdicts.verdict import Verdict, judge_cutoffs, judge_model
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.training.thresholds.cutoffs import Targets


def usual_results(held_out: HeldOut, threshold: float, *, margins: bool) -> list[Performance]:
    """Each rule at its usual thresholds, and at ``threshold`` if that is on the rule's scale."""

    def levels(name: str) -> Sequence[float]:
        rule = held_out.rule(name)
        asked = [threshold] if rule.measures_margins == margins else []
        return sorted({*rule.usual_thresholds, *asked, *([FORCED] if name in COMPARATORS else [])})

    return [
        held_out.performance(name, level)
        for name in held_out.fold_results
        for level in levels(name)
    ]


def judge_fitted(
    held_out: HeldOut, rule: Rule, thresholds: Thresholds, targets: Targets
) -> tuple[list[Performance], Verdict, ZoneResults | None]:
    """Measure one model at its usual thresholds, and judge it at its own.

    ``targets`` are what those were chosen for, if anything.
    """
    common, cohort, margins = thresholds.common, held_out.cohort, rule.measures_margins
    level = rule.default_threshold if common is None else common
    results = usual_results(held_out, level, margins=margins)
    featured = held_out.performance(rule.name, common)
    if common is None:
        results.append(featured)
    zones = held_out.zones(featured) if common is None or any(targets) else None
    if zones and any(targets):
        return results, judge_cutoffs(zones, cohort, targets, saved=True), zones
    return results, judge_model(featured, cohort, margins=margins), zones
