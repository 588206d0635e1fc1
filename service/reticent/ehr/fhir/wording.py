"""An assessment in plain text, as both the card and the RiskAssessment tell it."""

from collections.abc import Iterator

from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.features.findings import Finding, amount, label_of
from reticent.ehr.fhir.headline import answer_words
from reticent.model.wording import competing_name, risk_words
from reticent.persistence.mappings import FROM_THE_STUDY
from reticent.schemas.predictions import HorizonRisk, Prediction
from reticent.wording.answers import (
    NOT_LOW_RISK,
    TESTS_SHOWN,
    no_test_settles,
)
from reticent.wording.notices.models import SIMULATED
from reticent.wording.numbers import percent, rounded_down, span_of

_MOST_FACTORS = 4
_REASONS = {
    "below_threshold": "the model is not sure enough either way",
    "conflict": "the model's classifiers disagree",
    "class_withheld": "such answers were wrong too often in validation, so none is given",
    "missing_data": "values that the model needs are missing",
    "atypical_patient": "these values are unlike those the model learnt from; check them",
}


def sections(assessment: Assessment) -> dict[str, list[str]]:
    """Return the lines under each heading that has any."""
    prediction, findings = assessment.prediction, assessment.findings
    absent = [f for f in findings if f.value is None]
    imputed = prediction is not None and prediction.reason != "missing_data"
    blends = assessment.model.saved.model.metadata.rule.policy.decides_by == "risk"
    handling = "allowed for in the risk" if blends else "taken as typical"
    found = {
        "Answer": _answer(assessment, prediction) if prediction else _declined(assessment),
        "Over time": _course(assessment),
        "Next test": _next_tests(assessment),
        "Warnings": _warnings(assessment),
        "Main factors": _factors(assessment),
        f"Missing, and {handling}" if imputed else "Missing": map(_missing, absent),
        "Values used" if imputed else "Values found": map(_used, assessment.used),
        "Model": _model(assessment),
    }
    return {title: lines for title, each in found.items() if (lines := list(each))}


def at_horizon(assessment: Assessment, risk: HorizonRisk) -> str:
    outcome = assessment.model.mapping.outcome
    return f"Risk of {outcome} within {span_of(risk.horizon)}: {percent(risk.probability)}."


def _course(assessment: Assessment) -> Iterator[str]:
    risks = (assessment.prediction and assessment.prediction.risks) or []
    for risk in risks:
        if risk.competing is not None:
            other = f"{competing_name(assessment.model.study)} first: {percent(risk.competing)}"
            yield f"{at_horizon(assessment, risk)} Of {other}."
        elif len(risks) > 1:
            yield at_horizon(assessment, risk)


def _declined(assessment: Assessment) -> Iterator[str]:
    for objection in assessment.objections:
        evidence = f" ({objection.evidence})" if objection.evidence else ""
        yield f"Not assessed: {objection.reason}{evidence}."
    if not any(objection.is_ineligibility for objection in assessment.objections):
        yield NOT_LOW_RISK


def _answer(assessment: Assessment, prediction: Prediction) -> Iterator[str]:
    model, thresholds, label = assessment.model, assessment.thresholds, prediction.predicted_class
    trained, metadata = model.saved.model, model.saved.model.metadata
    if prediction.reason:
        yield f"Unpredictable: {_REASONS[prediction.reason]}."
        yield f"{NOT_LOW_RISK} The model holds back by design; use clinical judgement."
    else:
        yield f"{answer_words(assessment, label)} (class {label})."
    if risk := prediction.risk:
        span = f"{percent(risk.low)} to {percent(risk.high)}"
        note = f"range across the model's pairs: {span}; not a confidence interval"
        if metadata.rule.policy.decides_by == "risk":
            note = f"90% range {span}, if the model's form is right"
        figure = risk_words(prediction, metadata.rule, thresholds)
        yield f"Risk of {model.question}: {figure} ({note})."
        if metadata.rule.policy.cutoffs and thresholds.against_the_odds:
            yield (
                f"Lower risk is up to {100 * (1 - thresholds.negative):.3g}%, and higher risk is "
                f"{100 * thresholds.positive:.3g}% or more."
            )
    if source := prediction.source:
        position = metadata.classes.index(label)
        meaning = "Higher is surer; it is not the risk."
        if metadata.rule.policy.cutoffs:
            meaning = "It is the chance that this answer is right."
        yield (
            f"How sure: estimate {rounded_down(prediction.uncertainty_estimate or 0)}, against "
            f"the threshold {thresholds[position]:g}. {meaning}"
        )
        if source.method == "dcp":
            yield "This estimate is a distance, not a chance."
        elif not (
            metadata.rule.policy.abstains_on_conflict or metadata.rule.policy.decides_by == "risk"
        ):
            yield "Under this model's rule, the estimate is not the chance of being right."
        yield f"Source pair: classifier {source.classifier}, method {source.method}."
        if (counts := metadata.answers_at(thresholds, position)).accuracy is not None:
            share = f"an estimated {percent(counts.accuracy)}"
            record = f"{share if metadata.is_weighted else counts.correct} of {counts.answered}"
            yield f"In validation, {record} such answers were right."
        if guarantee := trained.guarantee(thresholds):
            yield guarantee.statement


def _next_tests(assessment: Assessment) -> Iterator[str]:
    tests = assessment.prediction and assessment.prediction.next_tests
    if not tests:
        return
    columns = {finding.column.name: finding.column for finding in assessment.findings}
    useful = [test for test in tests[:TESTS_SHOWN] if test.chance_of_answer]
    for test in useful:
        chance = percent(test.chance_of_answer)
        yield f"{label_of(columns[test.feature])}: {chance} chance of an answer once it is known."
    if not useful:
        yield no_test_settles([label_of(columns[test.feature]) for test in tests[:TESTS_SHOWN]])


def _warnings(assessment: Assessment) -> Iterator[str]:
    model, prediction = assessment.model, assessment.prediction
    if model.study.simulated:
        yield SIMULATED.message
    if overstates := model.saved.model.metadata.overstates:
        yield overstates.message
    if prediction is None:
        return
    for code, warning in zip(prediction.warning_codes, prediction.warnings, strict=True):
        if code != "imputed":  # which have a section of their own
            yield warning
    metadata = model.saved.model.metadata
    if prediction.source and prediction.risk and metadata.rule.policy.decides_by == "votes":
        positive = prediction.predicted_class == metadata.classes[1]
        if prediction.risk.opposes(positive=positive):
            yield "The risk favours the other class than the answer does."
    if prediction.reason == "below_threshold":
        given = [metadata.answers_at(assessment.thresholds, label).answered for label in (0, 1)]
        if silent := [
            name for name, count in zip(metadata.classes, given, strict=True) if not count
        ]:
            yield f"In validation, no answer at this threshold was {' or '.join(silent)}."
    for finding in assessment.findings:
        if finding.flaw:
            yield f"{label_of(finding.column)} has a result that was not used, and may be extreme."
    yield from assessment.cautions


def _factors(assessment: Assessment) -> Iterator[str]:
    explanation = assessment.prediction and assessment.prediction.explanation
    if not explanation or not explanation.factors:
        return
    columns = {finding.column.name: finding.column for finding in assessment.findings}
    for factor in explanation.factors[:_MOST_FACTORS]:
        column = columns[factor.feature]
        if explanation.scale == "risk":
            effect = (
                f"{factor.direction} the risk by {100 * abs(factor.effect):.1f} percentage points"
            )
        else:
            way = "towards" if factor.effect > 0 else "against"
            effect = f"weighs {way} {assessment.model.mapping.outcome}"
        values = f"{amount(column, factor.value)} (typical: {amount(column, factor.typical)})"
        yield f"{label_of(column)}: {values} {effect}."
    yield f"{explanation.method}. {explanation.limits}"


def _used(finding: Finding) -> str:
    assert finding.value is not None
    about = "; ".join(filter(None, (finding.day, finding.remark)))
    value = f"{amount(finding.column, finding.value)} ({about})"
    return f"{label_of(finding.column)}: {value}.{_passed_over(finding)}"


def _missing(finding: Finding) -> str:
    why = "no usable result" if finding.passed_over else "not in the record"
    if finding.flaw:
        why = f"the {f'result of {finding.day}' if finding.day else 'value'} {finding.flaw}"
    return f"{label_of(finding.column)}: {why}.{_passed_over(finding)}"


def _passed_over(finding: Finding) -> str:
    return f" Not used: {', '.join(finding.passed_over)}." if finding.passed_over else ""


def _model(assessment: Assessment) -> Iterator[str]:
    saved, study = assessment.model.saved, assessment.model.study
    metadata = saved.model.metadata
    yield (
        f"{saved.name}, version {saved.version}: rule {metadata.rule.name}, "
        f"{assessment.thresholds.words(metadata.classes)}, "
        f"trained on {metadata.patients:,} patients."
    )
    if assessment.model.name != FROM_THE_STUDY:
        yield f"The chart was read by this site's mapping {assessment.model.name}."
    for title, words in (("Population", study.population), ("Intended use", study.intended_use)):
        if words:
            yield f"{title}: {words}"
