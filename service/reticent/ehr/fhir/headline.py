"""An assessment in one line."""

from collections.abc import Callable

from reticent.ehr.fhir.assessment import Assessment

_NOT_LOW = "This does not mean low risk."
_OBSTACLES = {
    "missing_data": "too few current results",
    "atypical_patient": "too unlike the model's patients",
}


def percent(probability: float) -> str:
    """Never 0% or 100%, which would read as certain."""
    whole = round(100 * probability)
    return "under 1%" if whole < 1 else "over 99%" if whole > 99 else f"{whole}%"


def answer_words(assessment: Assessment, label: str) -> str:
    """A study's own words, such as "likely to progress", are untrue of a rule-in risk of 15%."""
    if assessment.thresholds.against_the_odds:
        positive = label == assessment.model.saved.model.metadata.classes[1]
        return "Higher risk" if positive else "Lower risk"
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
        return f"{prefix}Unpredictable: {obstacle} to assess {outcome}. {_NOT_LOW}"
    risk = prediction.risk and percent(prediction.risk.probability)
    if prediction.reason:
        figure = f" Risk: {risk}." if risk else ""
        return f"{prefix}Unpredictable: {question} is neither predicted nor ruled out.{figure}"
    answer = fit(answer_words(assessment, prediction.predicted_class))
    figure = f"Risk of {question}: {risk}." if risk else f"Assessed for {question}."
    doubts = model.saved.model.doubts(assessment.thresholds)
    doubted = any(doubt in prediction.warnings for doubt in doubts)
    flawed = any(finding.flaw for finding in assessment.findings)
    return f"{prefix}{answer}. {figure}{' See warnings.' * (doubted or flawed)}"
