"""A mapped study, and made-up charts for it."""

from datetime import UTC, datetime, timedelta

from reticent.ehr.fhir.assessment import read_chart
from reticent.ehr.fhir.resources.bundles import unpack
from reticent.ehr.fhir.resources.identity import Identity

LOINC, SNOMED, LOCAL = "http://loinc.org", "http://snomed.info/sct", "http://example.org/local"
ICD10CM = "http://hl7.org/fhir/sid/icd-10-cm"

FEATURES = {
    "age": {"min": 30, "max": 110, "unit": "years", "required": True},
    "mmse": {"min": 0, "max": 30, "missing": [-9], "description": "MMSE"},
    "tau": {"unit": "µg/L"},
    "sex": {},
}
ORIGINS = {
    "age": {"patient": "age"},
    "sex": {"patient": "gender"},
    "mmse": {"codes": ["loinc|72106-8", f"{LOCAL}|mmse"], "units": ["{score}", ""]},
    "tau": {
        "codes": f"{LOCAL}|tau",
        "panels": f"{LOCAL}|csf",
        "units": {"ug/L": 1, "ng/L": 0.001},
        "max_age": "2y",
    },
}
MAPPING = {
    "outcome": "dementia",
    "classes": {"converter": "Likely to convert", "stable": "Likely to stay stable"},
    "max_age": "1y",
    "features": ORIGINS,
    "eligibility": {
        "min_age": 50,
        "max_age": 100,
        "exclude": {
            "dementia": ["snomed|26929004", "icd10cm|F01..F03", "icd10cm|G30*", "text|dementia"]
        },
    },
}
STUDY = {"features": FEATURES, "horizon": 4, "fhir": MAPPING}


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat(timespec="seconds")


def concept(system, code, **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def resource(kind, fields):
    return {"resourceType": kind} | {k: v for k, v in fields.items() if v is not None}


def patient(age=78, **changes):
    born = ago(365.25 * age + 100)[:10]
    return resource("Patient", {"id": "p1", "gender": "female", "birthDate": born} | changes)


def mmse(value=21, days=30, **changes):
    fields = {
        "id": f"mmse-{days}-{value}",
        "status": "final",
        "code": concept(LOINC, "72106-8"),
        "subject": {"reference": "Patient/p1"},
        "effectiveDateTime": ago(days),
        "valueQuantity": {"value": value, "code": "{score}"},
    }
    return resource("Observation", fields | changes)


def tau(value=4.4, unit="ug/L", days=400, panel="csf", **changes):
    part = {"code": concept(LOCAL, "tau"), "valueQuantity": {"value": value, "unit": unit}}
    fields = {"id": "csf", "code": concept(LOCAL, panel), "valueQuantity": None}
    return mmse(days=days, **fields | {"component": [part]} | changes)


def condition(system=SNOMED, code="26929004", **changes):
    fields = {"id": "c1", "code": concept(system, code), "subject": {"reference": "Patient/p1"}}
    return resource("Condition", fields | changes)


def outcome(severity, code="processing", detail=None):
    issue = {"severity": severity, "code": code, "details": concept("urn:oid:1.2.3", detail)}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def bundle(*contents, **changes):
    entries = [{"resource": each} if "resourceType" in each else each for each in contents]
    return resource("Bundle", {"type": "searchset", "entry": entries or None} | changes)


def person(age=78, score=21, level=4.4, sex="female", name="p1"):
    """A Patient and their results. By default they are likely to convert."""
    subject = {"reference": f"Patient/{name}"}
    return [
        patient(age, id=name, gender=sex),
        mmse(score, subject=subject),
        tau(level, subject=subject),
    ]


def call(who, *observations, user="Practitioner/u1", **prefetch):
    return {
        "hook": "patient-view",
        "hookInstance": "d1577c69-dfbe-44ad-ba6d-3e05e953b2ea",
        "context": {"patientId": who["id"], "userId": user},
        "prefetch": {"patient": who, "observations": bundle(*observations), "conditions": None}
        | prefetch,
    }


def read(model, *contents, now=None, **changes):
    chart = unpack(bundle(*contents, **changes))
    return read_chart(model, chart, Identity(chart), now or datetime.now(UTC))


def finding(assessment, name):
    return next(found for found in assessment.findings if found.column.name == name)


def grounds(assessment):
    return [objection.ground for objection in assessment.objections]


def predicted(assessment):
    trained = assessment.model.saved.model
    values = trained.inputs.read([assessment.features])
    (prediction,) = trained.predict(values, ["p1"], assessment.thresholds, explain=True)
    return assessment.answered(prediction, values[0])
