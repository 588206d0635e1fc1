"""The outcome, the classes and the model, in words that a reader of a paper would use."""

from reticent.classifiers import REGISTRY
from reticent.evaluation.class_findings import AnyFindings
from reticent.evaluation.findings import Findings
from reticent.evaluation.verdicts.classes import joined
from reticent.model.rules import Rule
from reticent.study.visits import Condition
from reticent.text import as_text, counted
from reticent.wording.names import METHODS, REASONS
from reticent.wording.numbers import within


def spelt_out(name: str) -> str:
    """A classifier, a method or a reason for no answer."""
    return REGISTRY[name].phrase if name in REGISTRY else (METHODS | REASONS).get(name, name)


def outcome_words(findings: AnyFindings) -> str:
    study, outcome = findings.study, findings.cohort.outcome
    positive, when = outcome.event_name, within(study.years_ahead)
    if outcome.positive_class is None:
        return f"The chance of each class in the column “{study.target}”{when}."
    if visits := study.visits:
        onset = f" as {' or '.join(visits.onset)}" if visits.onset else ""
        source = f"the event recorded{onset} in the column “{visits.outcome_columns[0]}”"
    else:
        source = f"“{positive}”"
        if study.target and "=" not in positive:
            source += f" in the column “{study.target}”"
    if mapping := findings.design.fhir:
        return f"The risk of {mapping.outcome}{when}, which is {source}."
    return f"The risk of {source}{when}."


def class_meanings(findings: Findings) -> list[str]:
    """Of the negative and of the positive class."""
    outcome, mapping = findings.cohort.outcome, findings.design.fhir
    meanings = [outcome.other_meaning, f"had the outcome{within(outcome.horizon)}"]
    sentences = [f"The patient {meaning}." for meaning in meanings]
    for label, answer in (mapping.statements(outcome.classes) if mapping else {}).items():
        sentences[outcome.classes.index(label)] += f" As an answer, it reads “{answer}”."
    return sentences


def rule_words(rule: Rule) -> str:
    named = joined(map(spelt_out, rule.classifiers))
    if rule.policy.decides_by == "risk":
        what = "A chance of each class" if rule.policy.sets else "One risk"
        words = f"{what}, weighted together from calibrated classifiers such as {named}"
    elif len(rule.pairs) == 1:
        words = f"One classifier, {named}, with the {spelt_out(rule.pairs[0].method)} method"
    else:
        words = f"The surest of {counted(len(rule.pairs), 'estimate')} from {named}"
    if rule.policy.proof:
        words += ", which answers only where that was proved on patients set aside"
    return f"{words}. The tables call it “{rule.name}”."


def criterion_words(name: str, condition: Condition) -> str:
    ends = (("at least", condition.min), ("at most", condition.max))
    limits = " and ".join(f"{words} {as_text(end)}" for words, end in ends if end is not None)
    return f"{name} is {limits or ' or '.join(condition.values) or 'recorded'}"
