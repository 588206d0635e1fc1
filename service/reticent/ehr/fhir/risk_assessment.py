"""An assessment as a FHIR R4 RiskAssessment."""

from datetime import timedelta

from reticent.ehr.fhir.assessment import Assessment
from reticent.ehr.fhir.markup import escaped, one_line, plain, section
from reticent.ehr.fhir.sections import headline, sections
from reticent.schemas.fhir import Json, pruned
from reticent.study.durations import YEAR
from reticent.wording.names import feature_label

_SYSTEM = "urn:reticent:"


def risk_assessment(assessment: Assessment) -> Json:
    model, saved = assessment.model, assessment.model.saved
    notes = [escaped(headline(assessment)), *(section(*s) for s in sections(assessment).items())]
    origin = " (SIMULATED patients)" if model.study.simulated else ""
    resource = {
        "resourceType": "RiskAssessment",
        "id": assessment.id,
        "meta": {"tag": _tags(assessment)},
        "identifier": _identifiers(assessment),
        "status": "final",
        "method": {
            "coding": [_coding("model", saved.name) | {"version": saved.version}],
            "text": plain(f"Reticent model {saved.name}, version {saved.version}{origin}"),
        },
        "code": {"text": plain(model.title(model.question))},
        "subject": {"reference": assessment.identity.patient.reference},
        "occurrenceDateTime": assessment.time.isoformat(timespec="seconds"),
        "basis": _basis(assessment),
        "prediction": [*_risks(assessment), *_chances(assessment)],
        "note": [{"text": note} for note in notes],
    }
    return dict(pruned(resource))


def _coding(system: str, code: str) -> Json:
    return {"system": _SYSTEM + system, "code": one_line(code)}


def _identifiers(assessment: Assessment) -> list[Json]:
    """A server that stores the resource gives it an ``id`` of its own, and keeps these."""
    return [{"system": _SYSTEM + "prediction", "value": assessment.id}] if assessment.id else []


def _tags(assessment: Assessment) -> list[Json]:
    """FHIR has no status for an abstention, and no element for a class."""
    if prediction := assessment.prediction:
        tags = [
            _coding("result", prediction.reason or "answered"),
            _coding("class", prediction.predicted_class),
        ]
    else:
        grounds = dict.fromkeys(objection.ground for objection in assessment.objections)
        tags = [_coding("result", "declined"), *(_coding("declined", g) for g in grounds)]
    if assessment.model.study.simulated:
        tags.append(_coding("cohort", "simulated"))
    return tags


def _basis(assessment: Assessment) -> list[Json]:
    if assessment.objections:
        return [{"reference": objection.reference} for objection in assessment.objections]
    current = [(f.reference, feature_label(f.column)) for f in assessment.used]
    visits = assessment.history.visits if assessment.history else ()
    earlier = [
        (result.reference, f"{label}, visit {number} of {len(visits) + 1} ({result.day})")
        for number, visit in enumerate(visits, start=1)
        for result in visit.results
        if (result.reference, label := feature_label(result.column)) not in current
    ]
    return [
        {"reference": name, "display": plain(words)} for name, words in current + earlier if name
    ]


def _risks(assessment: Assessment) -> list[Json]:
    """Only for an answer with a risk: validators refuse a prediction without a probability.

    The horizon that was answered comes first, for the readers who take only one.
    """
    prediction, wording = assessment.prediction, assessment.wording
    if not (prediction and wording and prediction.risk) or prediction.reason:
        return []
    chance, rows = prediction.risk.probability, wording.over_time.rows if wording.over_time else []
    others = [
        _prediction(assessment, risk.horizon, risk.probability, f"{row.sentence}")
        for risk, row in zip(prediction.risks or (), rows, strict=True)
        if risk.horizon != prediction.horizon
    ]
    return [_prediction(assessment, prediction.horizon, chance, headline(assessment)), *others]


def _chances(assessment: Assessment) -> list[Json]:
    """One for each of several classes, likeliest first, whether or not one alone is possible."""
    prediction, wording = assessment.prediction, assessment.wording
    if not (prediction and prediction.probabilities and wording and wording.chances):
        return []
    years, found = assessment.model.study.years_ahead, []
    ranked = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    for (label, chance), row in zip(ranked, wording.chances.rows, strict=True):
        name, _, standing = row.cells
        code = "possible" if label in (prediction.possible_classes or ()) else "less-likely"
        of_class = {
            "outcome": {"coding": [_coding("class", label)], "text": plain(name)},
            "qualitativeRisk": {"coding": [_coding("standing", code)], "text": standing},
        }
        found.append(_prediction(assessment, years, chance, f"{row.sentence}") | of_class)
    return found


def _prediction(assessment: Assessment, years: float | None, chance: float, words: str) -> Json:
    end = assessment.time + timedelta(seconds=(years or 0) * YEAR)
    return {
        "outcome": {"text": plain(assessment.model.mapping.outcome)},
        "probabilityDecimal": round(100 * chance, 4),
        "whenPeriod": {"start": str(assessment.time.date()), "end": str(end.date())},
        "rationale": plain(f"{words} probabilityDecimal is this risk in percent."),
    }
