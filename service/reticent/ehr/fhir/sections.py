"""An assessment as the card and the RiskAssessment lay it out: one line, then sections.

The answer's words come from ``reticent.wording``. Only what is said of the chart is worded here.
"""

from collections.abc import Callable, Iterator

from reticent.ehr.fhir.assessment import UNSEEN_RECORD, Assessment
from reticent.ehr.fhir.features.findings import Finding
from reticent.persistence.mappings import FROM_THE_STUDY
from reticent.schemas.predictions import Listing, Wording
from reticent.wording.answers import NOT_LOW_RISK, AnswerWriter, findings
from reticent.wording.differential import ALL_POSSIBLE
from reticent.wording.names import amount, feature_label
from reticent.wording.notices.patients import DOUBTS

_MOST_FACTORS, _MOST_VISITS = 4, 10


def headline(assessment: Assessment, fit: Callable[[str], str] = str) -> str:
    """``fit`` may shorten the study's own words."""
    model, prediction = assessment.model, assessment.prediction
    prefix = "SIMULATED. " if model.study.simulated else ""
    if prediction is None:
        why = fit(assessment.objections[0].reason)
        return f"{prefix}{model.title(fit(model.mapping.outcome))} not assessed: {why}."
    doubted = prediction.reason == "class_withheld"
    if prediction.reason is None or (prediction.possible_classes and not doubted):
        doubted = (
            not DOUBTS.isdisjoint(prediction.warning_codes)
            or UNSEEN_RECORD in assessment.cautions
            or any(finding.flaw for finding in assessment.findings)
        )
    line = prefix + AnswerWriter(assessment.facts).one_line(prediction, fit)
    return f"{line} See warnings." if doubted else line


def sections(assessment: Assessment) -> dict[str, list[str]]:
    """Return the lines under each heading that has any."""
    prediction, wording = assessment.prediction, assessment.wording
    used = prediction is not None and prediction.reason != "missing_data"
    chances = wording.chances if wording else None
    found = {
        "Answer": _answer(assessment, wording) if wording else _declined(assessment),
        "Chances": (row.sentence for row in chances.rows) if chances else (),
        "Over time": _over_time(wording) if wording else (),
        "Next test": _next_tests(wording) if wording else (),
        "Warnings": _warnings(assessment),
        "Main factors": _factors(wording.factors) if wording and wording.factors else (),
        "Missing": (_missing(f) for f in assessment.findings if f.value is None),
        "Values used" if used else "Values found": map(_used, assessment.used),
        "Visits": _visits(assessment, wording) if wording and used else (),
        "Model": _model(assessment),
    }
    return {title: lines for title, each in found.items() if (lines := list(filter(None, each)))}


def _declined(assessment: Assessment) -> Iterator[str]:
    for objection in assessment.objections:
        yield f"Not assessed: {objection.with_evidence}."
    if not any(objection.is_ineligibility for objection in assessment.objections):
        yield ALL_POSSIBLE if assessment.facts.several else NOT_LOW_RISK


def _answer(assessment: Assessment, wording: Wording) -> list[str | None]:
    guarantee = assessment.model.saved.model.guarantee(assessment.thresholds)
    proved = guarantee.statement if guarantee else None
    return [*findings(wording), proved, wording.source, wording.advice]


def _over_time(wording: Wording) -> list[str | None]:
    rows = wording.over_time.rows if wording.over_time else []
    return [row.sentence for row in rows] if len(rows) > 1 or wording.competing else []


def _next_tests(wording: Wording) -> list[str | None]:
    return [*(f"{test}." for test in wording.next_tests), wording.next_tests_note]


def _factors(factors: Listing) -> list[str | None]:
    lines = [row.sentence for row in factors.rows[:_MOST_FACTORS]]
    return [*lines, factors.note] if lines else []


def _warnings(assessment: Assessment) -> Iterator[str]:
    yield from (notice.message for notice in assessment.model.saved.model.notices(suggest=False))
    if assessment.wording is None:
        return
    yield from assessment.wording.warnings
    for finding in assessment.findings:
        if finding.flaw:
            label = feature_label(finding.column)
            yield f"{label} has a result that was not used, and may be extreme."
    yield from assessment.cautions


def _used(finding: Finding) -> str:
    assert finding.value is not None
    about = "; ".join(filter(None, (finding.day, finding.remark)))
    value = f"{amount(finding.column, finding.value)} ({about})"
    return f"{feature_label(finding.column)}: {value}.{_passed_over(finding)}"


def _visits(assessment: Assessment, wording: Wording) -> Iterator[str | None]:
    yield wording.history
    visits = assessment.history.visits if assessment.history else ()
    for _, results in reversed(visits[-_MOST_VISITS:]):
        values = (
            f"{feature_label(result.column)} {amount(result.column, result.value)}"
            for result in results
            if result.value is not None
        )
        yield f"{results[0].day}: {'; '.join(values)}."
    if len(visits) > _MOST_VISITS:
        yield f"And {len(visits) - _MOST_VISITS} more, back to {visits[0].results[0].day}."


def _missing(finding: Finding) -> str:
    why = "no usable result" if finding.passed_over else "not in the record"
    if finding.flaw:
        why = f"the {f'result of {finding.day}' if finding.day else 'value'} {finding.flaw}"
    return f"{feature_label(finding.column)}: {why}.{_passed_over(finding)}"


def _passed_over(finding: Finding) -> str:
    return f" Not used: {', '.join(finding.passed_over)}." if finding.passed_over else ""


def _model(assessment: Assessment) -> Iterator[str]:
    saved, study = assessment.model.saved, assessment.model.study
    metadata, wording = saved.model.metadata, assessment.wording
    thresholds = wording.thresholds if wording else assessment.facts.names.thresholds
    yield (
        f"{saved.name}, version {saved.version}: rule {metadata.rule.name}, "
        f"threshold {thresholds}, trained on {metadata.patients:,} patients."
    )
    if wording and wording.prevalence:
        yield wording.prevalence
    if assessment.model.name != FROM_THE_STUDY:
        yield f"The chart was read by this site's mapping {assessment.model.name}."
    for title, words in (("Population", study.population), ("Intended use", study.intended_use)):
        if words:
            yield f"{title}: {words}"
