"""An assessment in one line."""

from collections.abc import Callable

from reticent.ehr.fhir.assessment import UNSEEN_RECORD, Assessment
from reticent.model.wording import risk_words
from reticent.wording.answers import DOUBTS, NOT_LOW_RISK, zone_name

_OBSTACLES = {
    "missing_data": "too few current results",
    "atypical_patient": "too unlike the model's patients",
}


def answer_words(assessment: Assessment, label: str) -> str:
    if assessment.thresholds.against_the_odds:
        return zone_name(positive=label == assessment.model.saved.model.metadata.classes[1])
    return assessment.model.mapping.wording(label).rstrip(".")


def headline(assessment: Assessment, fit: Callable[[str], str] = str) -> str:
    """Only the study's own wording passes through ``fit``, so shortening loses no figure."""
    model, prediction = assessment.model, assessment.prediction
    prefix = "SIMULATED. " if model.study.simulated else ""
    outcome = fit(model.mapping.outcome)
    if prediction is None:
        return f"{prefix}Risk of {outcome} not assessed: {fit(assessment.objections[0].reason)}."
    question = f"{outcome} {model.window}"
    if obstacle := _OBSTACLES.get(prediction.reason or ""):
        return f"{prefix}Unpredictable: {obstacle} to assess {outcome}. {NOT_LOW_RISK}"
    risk = risk_words(prediction, model.saved.model.metadata.rule, assessment.thresholds)
    if prediction.reason:
        figure = f" Risk: {risk}." if risk else ""
        if prediction.reason == "class_withheld":  # its risk is the one that validation refuted
            figure = " See warnings."
        return f"{prefix}Unpredictable: {question} is neither predicted nor ruled out.{figure}"
    answer = fit(answer_words(assessment, prediction.predicted_class))
    figure = f"Risk of {question}: {risk}." if risk else f"Assessed for {question}."
    doubted = bool(DOUBTS.intersection(prediction.warning_codes))
    doubted |= UNSEEN_RECORD in assessment.cautions
    flawed = any(finding.flaw for finding in assessment.findings)
    return f"{prefix}{answer}. {figure}{' See warnings.' * (doubted or flawed)}"
