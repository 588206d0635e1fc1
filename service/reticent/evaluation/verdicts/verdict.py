"""Which rule and threshold the results support, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.measures.performance import Answers, Performance, ZoneResults
from reticent.text import counted
from reticent.training.thresholds.cutoffs import MEASURES, Targets, as_flags

LEAST_ANSWERS = 20

_TRUSTED = ("blend", "calibrated", "certified")
_USUALLY_GUARDED = 0.05
_RULE_IN = "A rule-in answer means higher risk. It need not be the likelier outcome."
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


def keeps(result: Performance) -> bool:
    """Whether it answered enough to judge, and each class as accurately as the threshold says."""
    fails = {"short", "broken"}.intersection(result.standings)
    return result.overall.count >= LEAST_ANSWERS and not fails


def choose(results: Sequence[Performance], rule: str, threshold: float) -> Performance | None:
    """Take the study's threshold if a rule keeps it, or else the one with the firmest evidence."""
    kept = [result for result in results if keeps(result)]
    best = {
        level: found
        for level in sorted({result.levels.positive for result in kept})
        if (found := _best([result for result in kept if result.threshold == level], rule))
    }
    firmest = max(best.values(), key=lambda r: (min(_margin(r), 0), r.levels), default=None)
    return best.get(threshold, firmest)


def _best(kept: Sequence[Performance], rule: str) -> Performance | None:
    """The best of many looks better than it is, so an outsider's intervals must clear the bar."""
    usual = [result for name in (rule, *_TRUSTED) for result in kept if result.rule == name][:1]
    called = _called(usual[0]) if usual else set()
    rivals = [result for result in kept if _margin(result) >= 0 and _called(result) >= called]
    return max([*usual, *rivals], key=lambda result: result.overall.count, default=None)


def _margin(result: Performance) -> float:
    lows = (own.accuracy.low for own in result.classes if own.accuracy)
    return min(lows, default=0.0) - result.levels.positive


def recommend(results: Sequence[Performance], own: Performance, cohort: Cohort) -> Verdict:
    """Judge the rules whose estimate claims to be a chance of being right."""
    chosen = choose(results, own.rule, own.levels.positive)
    if chosen is None:
        headline = "No threshold can be recommended: none was kept on enough patients."
        return _explain(own, cohort, headline, supported=False)
    only = _only_class(chosen, cohort)
    scope = f", but only to answer {only}" if only else ""
    headline = f"Use the rule {chosen.rule} at threshold {chosen.threshold:g}{scope}."
    verdict = _explain(chosen, cohort, headline, supported=True)
    if (chosen.rule, chosen.threshold) != (own.rule, own.threshold):
        verdict.findings.append(
            f"The first choice, {own.rule} at {own.threshold:g}, {_outcome(own, cohort)}."
        )
    return verdict


def judge_model(result: Performance, cohort: Cohort, *, margins: bool) -> Verdict:
    """Say whether a saved model kept its threshold on other patients."""
    if margins:
        headline = "This model's threshold is a distance, and promises no accuracy."
        return Verdict(
            result, False, headline, _findings(result, cohort), _turned_away(result, cohort)
        )
    if not all(cohort.class_rows.values()):
        headline = "The model cannot be judged on patients who are all of one class."
        return Verdict(
            result, False, headline, _findings(result, cohort), _turned_away(result, cohort)
        )
    headline = f"At {result.levels.words(cohort.classes)}, the model {_outcome(result, cohort)}."
    return _explain(result, cohort, headline, supported=keeps(result))


def judge_cutoffs(found: ZoneResults, cohort: Cohort, targets: Targets, *, saved: bool) -> Verdict:
    """Judge two cut-offs by the sensitivity and the specificity that they were chosen for."""
    result, rates = found.result, (found.sensitivity, found.specificity)
    if not (found.sensitivity and found.specificity):
        return judge_model(result, cohort, margins=False)
    missed = [
        f"{name} {target:g}"
        for name, rate, target in zip(MEASURES, rates, targets, strict=True)
        if rate and target and rate.high < target
    ]
    if missed:
        headline = f"The cut-offs miss {' and '.join(missed)} by more than chance explains."
    elif saved:
        headline = "The model's cut-offs hold, as far as these patients can show."
    else:
        headline = f"Use the rule {result.rule} with two cut-offs: train with {as_flags(targets)}."
    findings = [
        f"The cut-offs {'are' if saved else 'came out near'} a risk of "
        f"{1 - result.levels.negative:.1%} to rule out and "
        f"{result.levels.positive:.1%} to rule in.",
        *(
            f"{name.capitalize()} was {rate.value:.1%} (95% interval {rate.low:.1%} to "
            f"{rate.high:.1%})" + (f", against a target of {100 * target:g}%." if target else ".")
            for name, rate, target in zip(MEASURES, rates, targets, strict=True)
            if rate
        ),
        *(
            f"{zone.name}: {zone.share.value:.0%} of the rows, of which "
            f"{zone.event_rate.value:.1%} were {quoted(cohort.outcome.positive)}."
            for zone in found.zones
            if zone.event_rate
        ),
    ]
    cautions = [*_turned_away(result, cohort), _RULE_IN]
    return Verdict(result, not missed, headline, findings, cautions)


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


def _outcome(result: Performance, cohort: Cohort) -> str:
    for standing, words in (("broken", "broke"), ("short", "fell short of")):
        failures = [
            f"{quoted(name)} answers ({_tally(answers)} right)"
            for name, answers, own in zip(
                cohort.classes, result.classes, result.standings, strict=True
            )
            if own == standing
        ]
        if failures:
            return f"{words} the threshold for {' and '.join(failures)}"
    if not keeps(result):
        return f"gave too few answers to judge ({result.overall.count})"
    only = _only_class(result, cohort)
    scope = f", but only ever answered {only}" if only else ""
    return f"kept the threshold while answering {result.overall.share.value:.0%}{scope}"


def _explain(result: Performance, cohort: Cohort, headline: str, *, supported: bool) -> Verdict:
    cautions = []
    names = map(quoted, cohort.classes)
    for name, answers, standing in zip(names, result.classes, result.standings, strict=True):
        silent = f"It never answered {name}, so it cannot be used to find such patients."
        if answers.count:
            silent = f"None of its {name} answers has an outcome that counts, to check them by."
        words = {
            "silent": silent,
            "met": f"The interval for {name} answers reaches below the threshold: the results "
            "agree with the threshold, but do not prove it.",
            "short": f"Its {name} answers fell short of the threshold, though chance could "
            "explain that.",
            "broken": f"Its {name} answers broke the threshold by more than chance explains.",
        }
        cautions += [words[standing]] if standing in words else []
    cautions = _turned_away(result, cohort) + cautions
    return Verdict(result, supported, headline, _findings(result, cohort), cautions)


def _turned_away(result: Performance, cohort: Cohort) -> list[str]:
    counts = {reason: result.unanswered[reason] for reason in _GUARDS}
    share = sum(counts.values()) / len(cohort.labels)
    if share <= _USUALLY_GUARDED:
        return []
    parts = [f"{n:,} {_GUARDS[reason]}" for reason, n in counts.items() if n]
    return [f"Guards turned away {share:.0%}, whatever the threshold: {' and '.join(parts)}."]


def _findings(result: Performance, cohort: Cohort) -> list[str]:
    rows, (negative, positive) = len(cohort.labels), cohort.classes
    unit = "patients" if rows == cohort.patient_count else "visits"
    shares = 1 - cohort.prevalence, cohort.prevalence
    level = "these thresholds" if result.threshold is None else f"{result.threshold:g}"
    findings = [
        f"At {level}, {result.rule} answered {result.overall.count:,} of {rows:,} "
        f"{unit} ({result.overall.share.value:.0%}). The rest were unpredictable, which never "
        "means low risk."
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
