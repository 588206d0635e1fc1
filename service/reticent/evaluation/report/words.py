"""The outcome, the classes and the model, in words that a reader of a paper would use."""

import re

from reticent.classifiers import REGISTRY
from reticent.evaluation.findings import Findings
from reticent.model.rules import Rule
from reticent.study.schema import Study
from reticent.study.visits import Condition
from reticent.text import as_text, counted, fold_value
from reticent.wording.numbers import span_of

_NAMES = {
    "dpe": "direct",
    "platt": "Platt",
    "venn_abers": "Venn-ABERS",
    "cp_fp": "conformal FP",
    "cp_pr": "conformal PR",
    "cp_region": "conformal region",
    "dcp": "distance",
    "below_threshold": "not sure enough",
    "conflict": "conflicting evidence",
    "class_withheld": "such answers failed validation",
    "missing_data": "too little data",
    "atypical_patient": "unlike the training patients",
}
_SAYS_NOTHING_ALONE = re.compile(r"[-+]?[\d.]+|yes|no|y|n|t|f|true|false|positive|negative", re.I)


def spelt_out(name: str) -> str:
    """A classifier, a method or a reason for no answer."""
    return REGISTRY[name].phrase if name in REGISTRY else _NAMES.get(name, name)


def class_names(findings: Findings) -> tuple[str, ...]:
    """A label such as 1 or "yes" is given with the outcome that it is a value of."""
    classes, target = findings.cohort.classes, findings.study.target
    bare = target and all(map(_SAYS_NOTHING_ALONE.fullmatch, classes))
    return tuple(f"{target} = {name}" for name in classes) if bare else classes


def outcome_words(findings: Findings, design: Study) -> str:
    """``design`` is the study that the model was trained by."""
    study, (_, positive) = findings.study, class_names(findings)
    within = f" within {span_of(study.years_ahead)}" if study.years_ahead else ""
    if visits := study.visits:
        onset = f" as {' or '.join(visits.onset)}" if visits.onset else ""
        source = f"the event recorded{onset} in the column “{visits.outcome_columns[0]}”"
    else:
        source = f"“{positive}”"
        source += f" in the column “{study.target}”" * bool(study.target and "=" not in positive)
    if design.fhir:
        return f"The risk of {design.fhir.outcome}{within}, which is {source}."
    return f"The risk of {source}{within}."


def class_meanings(findings: Findings, design: Study) -> list[str]:
    """Of the negative and of the positive class."""
    study, classes = findings.study, findings.cohort.classes
    span = span_of(study.years_ahead) if study.years_ahead else None
    within = f" within {span}" if span else ""
    meanings = [f"did not have the outcome{within}", f"had the outcome{within}"]
    if study.timed:
        competing = study.visits.competing if study.visits else study.competing
        meanings[0] = f"was followed for {span} without the outcome"
        if competing and not study.drops_censored:
            meanings[0] += f", or first had a competing event ({', '.join(competing)})"
    stated = {fold_value(k): v for k, v in design.fhir.classes.items()} if design.fhir else {}
    answers = (stated.get(fold_value(name)) for name in classes)
    return [
        f"The patient {meaning}." + f" As an answer, it reads “{answer}”." * bool(answer)
        for meaning, answer in zip(meanings, answers, strict=True)
    ]


def rule_words(rule: Rule) -> str:
    classifiers = [spelt_out(name) for name in rule.classifiers]
    named = " and ".join(filter(None, [", ".join(classifiers[:-1]), *classifiers[-1:]]))
    if rule.policy.decides_by == "risk":
        words = f"One risk, weighted together from calibrated classifiers such as {named}"
    elif len(rule.pairs) == 1:
        words = f"One classifier, {named}, with the {spelt_out(rule.pairs[0].method)} method"
    else:
        words = f"The surest of {counted(len(rule.pairs), 'estimate')} from {named}"
    proved = ", which answers only where that was proved on patients set aside"
    return f"{words}{proved * rule.policy.proof}. The tables call it “{rule.name}”."


def criterion_words(name: str, condition: Condition) -> str:
    ends = (("at least", condition.min), ("at most", condition.max))
    limits = " and ".join(f"{words} {as_text(end)}" for words, end in ends if end is not None)
    return f"{name} is {limits or ' or '.join(condition.values) or 'recorded'}"
