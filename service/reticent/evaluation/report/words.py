"""The outcome, the classes and the model, in words that a reader of a paper would use."""

import numpy as np

from reticent.classifiers import REGISTRY
from reticent.cohort.cohort import Cohort
from reticent.evaluation.class_findings import AnyFindings, ClassFindings
from reticent.evaluation.findings import Findings
from reticent.model.rules import Rule
from reticent.study.schema import Study
from reticent.study.visits import Condition
from reticent.text import as_text, counted
from reticent.wording.group_figures import joined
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


def state_words(cohort: Cohort) -> dict[str, str]:
    """What each of the cohort's states is called."""
    outcome = cohort.outcome
    if not outcome.dates_events:
        names = zip(cohort.classes, outcome.names, strict=True)
        return {label: f"“{name}”" for label, name in names}
    competing = "Competing event"
    if labels := " or ".join(outcome.competing):
        coded = outcome.column and labels not in outcome.competing_name
        competing += f" ({outcome.column} = {labels})" if coded else f" ({labels})"
    return {
        "event": f"Outcome (“{outcome.event_name}”)",
        "competing": competing,
        "event-free": "Followed without an event",
        "censored": "Censored",
    }


def sampling_words(cohort: Cohort, study: Study) -> str:
    """How the patients stand for a population, if they do so unequally."""
    if cohort.sampling is None:
        return ""
    ways = [f"by the column “{study.sample_weight}”"] if study.sample_weight else []
    ways += [f"to a prevalence of {100 * study.prevalence:g}%"] if study.prevalence else []
    return (
        f"The sample is weighted {' and '.join(ways)}, so that it stands for the population. The "
        f"largest sampling weight is {cohort.sampling.max() / cohort.sampling.min():,.1f} times "
        "the smallest. Risks, accuracies and the shares answered are estimates for that "
        "population, while counts are of the sample."
    )


def shares_assumed(findings: ClassFindings) -> str:
    """How common several classes are taken to be."""
    cohort, model = findings.cohort, findings.model
    if model and (model.metadata.sampled or model.metadata.recalibration):
        fitted = "The chances assume that each class is as common as where the model was fitted"
        return f"{fitted}, once weighted for sampling." if model.metadata.sampled else f"{fitted}."
    sizes = np.bincount(cohort.labels, cohort.row_weights).tolist()
    sizes = [model.metadata.rows[name] for name in cohort.classes] if model else sizes
    shares = zip(cohort.outcome.names, sizes, strict=True)
    named = joined(f"{size / sum(sizes):.1%} are “{name}”" for name, size in shares)
    where = "training" if model else "the cohort"
    weighted = "" if model or cohort.sampling is None else " once its sampling weights are applied"
    return f"The chances assume that {named}, as in {where}{weighted}."


def criterion_words(name: str, condition: Condition) -> str:
    ends = (("at least", condition.min), ("at most", condition.max))
    limits = " and ".join(f"{words} {as_text(end)}" for words, end in ends if end is not None)
    return f"{name} is {limits or ' or '.join(condition.values) or 'recorded'}"
