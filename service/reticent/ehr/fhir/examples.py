"""A made-up, eligible patient for any mapped model, dated from now so that it is never stale."""

from contextlib import suppress
from datetime import datetime, timedelta

from reticent.ehr.fhir.mapped import Mapped
from reticent.model.metadata import Fields
from reticent.model.trained import TrainedModel
from reticent.schemas.features import Column
from reticent.schemas.fhir import Json, pruned
from reticent.study.codes import TEXT, Code, Pattern
from reticent.study.durations import DAY, YEAR, seconds_in
from reticent.study.fhir import Origin, feature_value

PATIENT = "simulated-example"

_TEST_DATA = {"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}
_CLINICAL_STATUS = "http://terminology.hl7.org/CodeSystem/condition-clinical"
_SUBJECT = {"subject": {"reference": f"Patient/{PATIENT}"}}
_USUAL_AGE = 60


def example_resources(model: Mapped, now: datetime) -> list[Json]:
    """Return the Patient first."""
    features = _clear_case(model.saved.model)
    rules, age, gender, resources = model.mapping.eligibility, float(_USUAL_AGE), None, []
    for number, (column, origin) in enumerate(model.origins, start=1):
        if (value := features[column.name]) is None:
            continue
        if origin.is_age:
            age = float(value) if origin.patient == "exact_age" else int(float(value)) + 0.5
        elif origin.patient:
            gender = (code := _code_for(value, column, origin)) and code.code
        elif origin.listing:
            if _code_for(value, column, origin) == Code("", "present"):
                resources.append(_entry(origin, number, now))
        elif result := _result(value, column, origin):
            earlier = min(7 * DAY, seconds_in(model.max_age(origin)) / 10)
            when = (now - timedelta(seconds=earlier)).isoformat(timespec="seconds")
            fields = {"status": "final", "effectiveDateTime": when, **_SUBJECT, **result}
            resources.append(_resource("Observation", f"simulated-result-{number}", fields))
    for number, (name, patterns) in enumerate(rules.require.items(), start=1):
        code = Code(*Pattern.parse(patterns[0])[:2])
        active = _concept(Code(_CLINICAL_STATUS, "active"))
        fields = {"clinicalStatus": active, "code": _concept(code) | {"text": name}, **_SUBJECT}
        resources.append(_resource("Condition", f"simulated-condition-{number}", fields))
    age = min(max(age, (rules.min_age or 0) + 0.01), (rules.max_age or 200) + 0.5)
    born = str((now - timedelta(seconds=age * YEAR)).date())
    person = {"name": [{"text": "SIMULATED patient"}], "gender": gender, "birthDate": born}
    return [_resource("Patient", PATIENT, person), *resources]


def bundle_of(resources: list[Json], kind: str = "collection") -> Json:
    entries = [
        {"fullUrl": f"http://example.org/fhir/{r['resourceType']}/{r['id']}", "resource": r}
        for r in resources
    ]
    return dict(pruned({"resourceType": "Bundle", "type": kind, "entry": entries}))


def example_bundle(model: Mapped, now: datetime) -> Json:
    return bundle_of(example_resources(model, now))


def _clear_case(model: TrainedModel) -> Fields:
    """A reference patient who gets an answer, or else the typical positive one, made more so."""
    references = model.metadata.references
    if answered := [reference for reference in references if reference.reason is None]:
        return answered[0].features
    positive, negative = (reference.features for reference in references[:2])
    marked = dict(positive)
    for column in model.metadata.columns:
        ours, theirs = positive[column.name], negative[column.name]
        if isinstance(ours, int | float) and isinstance(theirs, int | float):
            with suppress(ValueError):  # out of range
                marked[column.name] = feature_value(column, round(2 * ours - theirs, 6))
    return marked


def _entry(origin: Origin, number: int, now: datetime) -> Json:
    system, code, _ = Pattern.parse(getattr(origin, origin.listing or "")[0])
    concept = {"text": code} if system == TEXT else _concept(Code(system, code))
    when = now.isoformat(timespec="seconds")
    kind, fields = "Condition", dict[str, object](code=concept, recordedDate=when)
    if origin.medications:
        fields = {"status": "active", "intent": "order", "medicationCodeableConcept": concept}
        kind, fields["authoredOn"] = "MedicationRequest", when
    elif origin.procedures:
        kind = "Procedure"
        fields = {"code": concept, "status": "completed", "performedDateTime": when}
    return _resource(kind, f"simulated-entry-{number}", fields | _SUBJECT)


def _resource(kind: str, name: str, fields: Json) -> Json:
    meta = {"security": [_TEST_DATA]}
    return dict(pruned({"resourceType": kind, "id": name, "meta": meta, **fields}))


def _concept(code: Code) -> Json:
    return {"coding": [code._asdict()]}


def _code_for(value: float | str, column: Column, origin: Origin) -> Code | None:
    meanings = origin.coded_values().items()
    return next((code for code, to in meanings if feature_value(column, to) == value), None)


def _result(value: float | str, column: Column, origin: Origin) -> Json | None:
    result: Json = {"code": _concept(Code.parse(origin.codes[0])) | {"text": column.description}}
    if origin.units:
        unit = min(origin.units, key=lambda name: origin.units[name] != 1)
        result["valueQuantity"] = {"value": float(value) / origin.units[unit], "unit": unit}
    elif (code := _code_for(value, column, origin)) is None:
        return None
    elif code.system:
        result["valueCodeableConcept"] = _concept(code)
    else:
        result["valueString"] = code.code
    if origin.panels:
        return {"code": _concept(Code.parse(origin.panels[0])), "component": [result]}
    return result
