"""Which rule and threshold the results support, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.measures.comparators import COMPARATORS, FORCED
from reticent.evaluation.measures.people import unit_of
from reticent.evaluation.measures.performance import Answers, HeldOut, Performance, ZoneResults
from reticent.model.rules import Rule
from reticent.schemas.thresholds import Thresholds
from reticent.text import counted
from reticent.training.thresholds.cutoffs import MEASURES, Targets

LEAST_ANSWERS = 20

_TRUSTED = ("blend", "calibrated", "certified")
_USUALLY_GUARDED = 0.05
_RULE_IN = "A rule-in answer means higher risk. It need not be the likelier outcome."
_IN_GROUPS = " A declared subgroup that needs stricter ones has them, and the figures include that."
_GUARDS = {
    "atypical_patient": "unlike the training patients",
    "missing_data": "with too much missing",
}


@dataclass(frozen=True)
class Verdict:
    featured: Performance
    """What is recommended or, if nothing is, the study's own rule and threshold."""
    supported: bool
    headline: str
    findings: list[str]
    cautions: list[str]
    targets: Targets = (None, None)
    """If it is of cut-offs, the sensitivity and the specificity that they were chosen for."""

    @property
    def by_targets(self) -> bool:
        return any(self.targets)


def reaches(result: Performance) -> bool:
    """Whether it answered enough to judge, and each class as accurately as the threshold says."""
    short = any(answers.falls_short(level) for answers, level in result.by_class)
    return result.overall.count >= LEAST_ANSWERS and not short


def choose(results: Sequence[Performance], rule: str, threshold: float) -> Performance | None:
    """Take the study's threshold if a rule reaches it, or else the one with the best evidence."""
    reaching = [result for result in results if reaches(result)]
    best = {
        level: found
        for level in sorted({result.levels.positive for result in reaching})
        if (found := _best([result for result in reaching if result.threshold == level], rule))
    }
    firmest = max(best.values(), key=lambda r: (min(_margin(r), 0), r.levels), default=None)
    return best.get(threshold, firmest)


def _best(reaching: Sequence[Performance], rule: str) -> Performance | None:
    """The best of many looks better than it is, so an outsider's threshold must be confirmed."""
    usual = [result for name in (rule, *_TRUSTED) for result in reaching if result.rule == name][:1]
    called = _called(usual[0]) if usual else set()
    rivals = [result for result in reaching if _margin(result) >= 0 and _called(result) >= called]
    return max([*usual, *rivals], key=lambda result: result.overall.count, default=None)


def _margin(result: Performance) -> float:
    lows = (answers.accuracy.low for answers in result.classes if answers.accuracy)
    return min(lows, default=0.0) - result.levels.positive


def recommend(results: Sequence[Performance], asked: Performance, cohort: Cohort) -> Verdict:
    """Judge the rules whose estimate claims to be a chance of being right."""
    chosen = choose(results, asked.rule, asked.levels.positive)
    if chosen is None:
        headline = "No threshold can be recommended: none was reached on enough patients."
        return _explain(asked, cohort, headline, supported=False)
    only = _only_class(chosen, cohort)
    scope = f", but only to answer {only}" if only else ""
    headline = f"Use the rule {chosen.rule} at threshold {chosen.threshold:g}{scope}."
    verdict = _explain(chosen, cohort, headline, supported=True)
    if (chosen.rule, chosen.threshold) != (asked.rule, asked.threshold):
        verdict.findings.append(
            f"The first choice, {asked.rule} at {asked.threshold:g}, {_fared(asked, cohort)}."
        )
    return verdict


def judge_model(result: Performance, cohort: Cohort, *, margins: bool) -> Verdict:
    """Say whether a saved model reached its threshold on other patients."""
    if margins:
        headline = "This model's threshold is a distance, and promises no accuracy."
    elif not all(cohort.class_rows.values()):
        headline = "The model cannot be judged on patients who are all of one class."
    else:
        headline = f"At {result.levels.words(cohort.classes)}, the model {_fared(result, cohort)}."
        return _explain(result, cohort, headline, supported=reaches(result))
    return Verdict(result, False, headline, _findings(result, cohort), turned_away(result, cohort))


def judge_cutoffs(
    found: ZoneResults, held_out: HeldOut, targets: Targets, *, saved: bool
) -> Verdict:
    """Judge two cut-offs by the sensitivity and the specificity that they were chosen for."""
    result, rates = found.result, (found.sensitivity, found.specificity)
    cohort, folds = held_out.cohort, held_out.fold_results[result.rule]
    if not (found.sensitivity and found.specificity):
        return judge_model(result, cohort, margins=False)
    missed = [
        f"{name} {target:g}"
        for name, rate, target in zip(MEASURES, rates, targets, strict=True)
        if rate and target and rate.against(target) == "refuted"
    ]
    if missed:
        headline = f"These patients refute the cut-offs' {' and '.join(missed)}."
    elif saved:
        headline = "These patients do not refute the model's cut-offs."
    else:
        aims = (f"{name} {aim:g}" for name, aim in zip(MEASURES, targets, strict=True) if aim)
        headline = f"Use the rule {result.rule} with two cut-offs, for {' and '.join(aims)}."
    findings = [
        f"The cut-offs {'are' if saved else 'came out near'} a risk of "
        f"{1 - result.levels.negative:.1%} to rule out and "
        f"{result.levels.positive:.1%} to rule in."
        + (_IN_GROUPS if any(fold.rule.groups for fold in folds) else ""),
        *(
            f"{name.capitalize()} was {rate.value:.1%} (95% interval {rate.low:.1%} to "
            f"{rate.high:.1%})" + (f", against a target of {100 * target:g}%." if target else ".")
            for name, rate, target in zip(MEASURES, rates, targets, strict=True)
            if rate
        ),
        " ".join(
            f"{zone.name}: {zone.share.value:.0%} of the {unit_of(cohort)}, of which "
            f"{zone.event_rate.value:.1%} were {quoted(cohort.outcome.positive)}."
            for zone in found.zones
            if zone.event_rate
        ),
    ]
    cautions = [*turned_away(result, cohort), _RULE_IN]
    return Verdict(result, not missed, headline, findings, cautions, targets=targets)


def calls_both(result: Performance) -> bool:
    """Whether it gives enough answers of each class to be of use for both."""
    return all(answers.count >= LEAST_ANSWERS / 2 for answers in result.classes)


def record(answers: Answers) -> str:
    accuracy = answers.accuracy
    assert accuracy is not None
    share = f"{accuracy.value:.1%}"
    interval = f"95% interval {accuracy.low:.1%} to {accuracy.high:.1%}"
    if answers.correct is None:
        return f"an estimated {share} of the time ({counted(answers.count, 'answer')}; {interval})"
    return f"{counted(answers.correct, 'time')} in {answers.count:,} ({share}; {interval})"


def found_words(result: Performance, cohort: Cohort) -> str:
    """How many of the positive rows got that answer."""
    positive = cohort.outcome.positive
    if cohort.weights is not None:
        return f"an estimated {result.found:.0%} of the {quoted(positive)} rows"
    events = cohort.class_rows[positive]
    return f"{result.classes[1].correct:,} of the {events:,} {quoted(positive)} rows"


def _tally(answers: Answers) -> str:
    assert answers.accuracy is not None
    if answers.correct is None:
        return f"an estimated {answers.accuracy.value:.1%} of {answers.count:,}"
    return f"{answers.correct:,} of {answers.count:,}"


def _called(result: Performance) -> set[int]:
    return {label for label, answers in enumerate(result.classes) if answers.accuracy}


def _only_class(result: Performance, cohort: Cohort) -> str | None:
    called = _called(result)
    return quoted(cohort.classes[called.pop()]) if len(called) == 1 else None


def _fared(result: Performance, cohort: Cohort) -> str:
    short = {
        f"{quoted(name)} answers ({_tally(answers)} right)": answers.standing(level)
        for name, (answers, level) in zip(cohort.classes, result.by_class, strict=True)
        if answers.falls_short(level)
    }
    if refuted := [words for words, standing in short.items() if standing == "refuted"]:
        return f"was refuted for {' and '.join(refuted)}"
    if short:
        return f"fell short of the threshold for {' and '.join(short)}"
    if not reaches(result):
        return f"gave too few answers to judge ({result.overall.count})"
    only = _only_class(result, cohort)
    scope = f", but only ever answered {only}" if only else ""
    return f"reached the threshold while answering {result.overall.share.value:.0%}{scope}"


def _explain(result: Performance, cohort: Cohort, headline: str, *, supported: bool) -> Verdict:
    cautions = turned_away(result, cohort)
    for name, (answers, level) in zip(map(quoted, cohort.classes), result.by_class, strict=True):
        standing = answers.standing(level)
        if not answers.count:
            cautions.append(
                f"It never answered {name}, so it cannot be used to find such patients."
            )
        elif standing is None:
            cautions.append(
                f"None of its {name} answers has an outcome that counts, to check them by."
            )
        elif standing == "refuted":
            cautions.append(
                f"For {name} answers the threshold is refuted: they fell short of it by more than "
                "chance explains."
            )
        elif standing == "inconclusive":
            how = "fell short of" if answers.falls_short(level) else "reached"
            cautions.append(
                f"For {name} answers the result is inconclusive: they {how} the threshold, but "
                "chance could explain that."
            )
    return Verdict(result, supported, headline, _findings(result, cohort), cautions)


def turned_away(result: Performance, cohort: Cohort) -> list[str]:
    counts = {reason: result.unanswered[reason] for reason in _GUARDS}
    share = sum(counts.values()) / len(cohort.labels)
    if share <= _USUALLY_GUARDED:
        return []
    parts = [f"{n:,} {_GUARDS[reason]}" for reason, n in counts.items() if n]
    whom = f"{share:.0%}" if cohort.sampling is None else f"{share:.0%} of the sample"
    return [f"Guards turned away {whom}, whatever the threshold: {' and '.join(parts)}."]


def _findings(result: Performance, cohort: Cohort) -> list[str]:
    rows, (negative, positive) = len(cohort.labels), cohort.classes
    unit = unit_of(cohort)
    shares = 1 - cohort.prevalence, cohort.prevalence
    level = "these thresholds" if result.threshold is None else f"{result.threshold:g}"
    weighted = "" if cohort.sampling is None else " once weighted to the population"
    findings = [
        f"At {level}, {result.rule} answered {result.overall.count:,} of {rows:,} "
        f"{unit} ({result.overall.share.value:.0%}{weighted}). The rest were unpredictable, "
        "which never means low risk."
    ]
    findings += [
        f"When it answered {quoted(name)}, it was right {record(answers)}. Of all {unit}, "
        f"{share:.0%} were {quoted(name)}."
        for name, answers, share in zip(cohort.classes, result.classes, shares, strict=True)
        if answers.accuracy
    ]
    if not (events := cohort.class_rows[positive]):
        return findings
    parts = result.found, result.missed, 1 - result.found - result.missed
    if cohort.weights is None:
        whole = f"Of the {events:,} {quoted(positive)} {unit}, it found"
        found, missed, left = (f"{round(part * events):,}" for part in parts)
    else:
        whole = f"Of the {quoted(positive)} {unit}, it found an estimated"
        found, missed, left = (f"{part:z.0%}" for part in parts)
    findings.append(
        f"{whole} {found}, wrongly called {missed} {quoted(negative)}, and left {left} unanswered."
    )
    return findings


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
        return results, judge_cutoffs(zones, held_out, targets, saved=True), zones
    return results, judge_model(featured, cohort, margins=margins), zones
