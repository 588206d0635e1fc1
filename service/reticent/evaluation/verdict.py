"""Which rule and threshold the results support, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

from reticent.cohort.cohort import Cohort
from reticent.errors import quoted
from reticent.evaluation.performance import Answers, Performance

LEAST_ANSWERS = 20

_TRUSTED = ("calibrated", "certified")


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
        for level in sorted({result.threshold for result in kept})
        if (found := _best([result for result in kept if result.threshold == level], rule))
    }
    firmest = max(best.values(), key=lambda r: (min(_margin(r), 0), r.threshold), default=None)
    return best.get(threshold, firmest)


def _best(kept: Sequence[Performance], rule: str) -> Performance | None:
    """The best of many looks better than it is, so an outsider's intervals must clear the bar."""
    usual = [result for name in (rule, *_TRUSTED) for result in kept if result.rule == name][:1]
    called = _called(usual[0]) if usual else set()
    rivals = [result for result in kept if _margin(result) >= 0 and _called(result) >= called]
    return max([*usual, *rivals], key=lambda result: result.overall.count, default=None)


def _margin(result: Performance) -> float:
    return min(own.accuracy.low for own in result.classes if own.accuracy) - result.threshold


def recommend(results: Sequence[Performance], own: Performance, cohort: Cohort) -> Verdict:
    """Judge the rules whose estimate claims to be a chance of being right."""
    chosen = choose(results, own.rule, own.threshold)
    if chosen is None:
        headline = "No rule can be recommended: none kept a threshold on enough patients."
        return _explain(own, cohort, headline, supported=False)
    only = [cohort.classes[label] for label in _called(chosen)]
    scope = f", but only to answer {quoted(only[0])}" if len(only) == 1 else ""
    headline = f"Use the rule {chosen.rule} at threshold {chosen.threshold:g}{scope}."
    verdict = _explain(chosen, cohort, headline, supported=True)
    if (chosen.rule, chosen.threshold) != (own.rule, own.threshold):
        verdict.findings.append(
            f"The study names {own.rule} at {own.threshold:g}, which {_outcome(own, cohort)}."
        )
    return verdict


def judge_model(result: Performance, cohort: Cohort, *, margins: bool) -> Verdict:
    """Say whether a saved model kept its threshold on other patients."""
    if margins:
        headline = "This model's threshold is a distance, and promises no accuracy."
        return Verdict(result, False, headline, _findings(result, cohort), [])
    headline = f"At threshold {result.threshold:g}, the model {_outcome(result, cohort)}."
    return _explain(result, cohort, headline, supported=keeps(result))


def record(answers: Answers) -> str:
    accuracy = answers.accuracy
    assert accuracy is not None
    return (
        f"{answers.correct:,} times in {answers.count:,} ({accuracy.value:.1%}; "
        f"95% interval {accuracy.low:.1%} to {accuracy.high:.1%})"
    )


def _called(result: Performance) -> set[int]:
    return {label for label, answers in enumerate(result.classes) if answers.count}


def _outcome(result: Performance, cohort: Cohort) -> str:
    for standing, words in (("broken", "broke"), ("short", "fell short of")):
        failures = [
            f"{quoted(name)} answers ({answers.correct:,} of {answers.count:,} right)"
            for name, answers in zip(cohort.classes, result.classes, strict=True)
            if answers.standing(result.threshold) == standing
        ]
        if failures:
            return f"{words} the threshold for {' and '.join(failures)}"
    if not keeps(result):
        return f"gave too few answers to judge ({result.overall.count})"
    return f"kept the threshold while answering {result.overall.share.value:.0%}"


def _explain(result: Performance, cohort: Cohort, headline: str, *, supported: bool) -> Verdict:
    cautions = []
    for name, standing in zip(map(quoted, cohort.classes), result.standings, strict=True):
        words = {
            "silent": f"It never answered {name}, so it cannot be used to find such patients.",
            "met": f"The interval for {name} answers reaches below the threshold: the results "
            "agree with the threshold, but do not prove it.",
            "short": f"Its {name} answers fell short of the threshold, though chance could "
            "explain that.",
            "broken": f"Its {name} answers broke the threshold by more than chance explains.",
        }
        cautions += [words[standing]] if standing in words else []
    return Verdict(result, supported, headline, _findings(result, cohort), cautions)


def _findings(result: Performance, cohort: Cohort) -> list[str]:
    rows, (negative, positive) = len(cohort.labels), cohort.classes
    unit = "patients" if rows == cohort.patient_count else "visits"
    findings = [
        f"At {result.threshold:g}, {result.rule} answered {result.overall.count:,} of {rows:,} "
        f"{unit} ({result.overall.share.value:.0%}). The rest were unpredictable, which never "
        "means low risk."
    ]
    findings += [
        f"When it answered {quoted(name)}, it was right {record(answers)}. Of all {unit}, "
        f"{cohort.class_rows[name] / rows:.0%} were {quoted(name)}."
        for name, answers in zip(cohort.classes, result.classes, strict=True)
        if answers.count
    ]
    events, found = cohort.class_rows[positive], result.classes[1].correct
    missed = result.classes[0].count - result.classes[0].correct
    if events:
        findings.append(
            f"Of the {events:,} {quoted(positive)} {unit}, it found {found:,}, wrongly called "
            f"{missed:,} {quoted(negative)}, and left {events - found - missed:,} unanswered."
        )
    return findings
