"""Charts that are partial or merged, or spell things as real ones do."""

import pytest
from fhir.resources.R4B.capabilitystatement import CapabilityStatement
from fhir.resources.R4B.operationoutcome import OperationOutcome

from reticent.ehr.fhir.resources.units import conversion
from tests.ehr.charts import (
    ICD10CM,
    ORIGINS,
    SNOMED,
    ago,
    bundle,
    call,
    concept,
    condition,
    finding,
    grounds,
    mmse,
    outcome,
    patient,
    person,
    read,
    resource,
    tau,
)
from tests.ehr.conformance import card_from

OLD = {"reference": "Patient/old"}
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"


def linked(kind="replaces"):
    return patient(link=[{"type": kind, "other": OLD}])


@pytest.mark.parametrize(
    "notice",
    [
        outcome("information", "suppressed"),
        outcome("warning", "forbidden"),
        outcome("warning", detail="59204"),
    ],
)
def test_withheld_data_is_incomplete_at_any_severity(model, ehr, notice):
    assert grounds(read(model, *person(), notice)) == ["incomplete_data"]
    reply = ehr.client.post("/cds-services/memory", json=call(*person(), conditions=bundle(notice)))
    assert (reply.status_code, "withheld" in reply.text) == (412, True)


def test_a_replaced_records_data_is_the_patients(model):
    newer, replaced = mmse(14, 5, subject=OLD), patient(id="old", active=False)
    for chart in ([linked(), mmse(29), newer], [replaced, linked(), mmse(29), newer]):
        assessed = read(model, *chart)
        assert (assessed.identity.id, finding(assessed, "mmse").value) == ("p1", 14)
        assert "replaces" not in str(assessed.cautions)
    assert grounds(read(model, linked(), mmse(), condition(subject=OLD))) == ["excluded_condition"]
    assert "of which nothing was sent" in str(read(model, linked(), mmse()).cautions)


def test_an_older_result_never_stands_in_for_one_in_a_record_that_may_be_the_patients(model):
    assert grounds(read(model, linked("seealso"), mmse(29), mmse(14, 5, subject=OLD))) == [
        "unusable_value"
    ]
    assert (
        finding(read(model, linked("seealso"), mmse(29), mmse(14, 90, subject=OLD)), "mmse").value
        == 29
    )


@pytest.mark.parametrize(
    ("reason", "declined"),
    [
        ("positive-infinity", True),
        ("negative-infinity", True),
        ("masked", True),
        ("not-performed", False),
    ],
)
def test_a_result_off_the_scale_is_unusable(model, reason, declined):
    newest = mmse(days=2, valueQuantity=None, dataAbsentReason=concept("urn:x", reason))
    assert grounds(read(model, patient(), mmse(29), newest)) == ["unusable_value"] * declined


@pytest.mark.parametrize(
    ("value", "unit", "listed", "expected"),
    [
        (21, "{Score}", {"{score}": 1}, 21),
        (21, "1", {"{score}": 1}, 21),
        (60, "{beats}/min", {"/min": 1}, 60),
        (4400, "pg/mL", {"ug/L": 1}, 4.4),
        (4.1, "min", {"s": 1}, 246),
        (98.6, "[degF]", {"Cel": 1}, 37),
        (100, "[lb_av]", {"kg": 1}, 45.359237),
        (250, "10*3/uL", {"10*9/L": 1}, 250),
        (2, "m[IU]/mL", {"[iU]/L": 1}, 2),
        (0.09, "mmol/L", {"mg/dL": 1, "umol/L": 0.0113}, 1.017),
        (5, "mmol/L", {"mg/dL": 1}, None),
        (48, "mmol/mol", {"%": 1}, None),
        (0.5, "1", {"%": 1}, None),
        (5, "meq/L", {"mmol/L": 1}, None),
        (5, "[IU]/L", {"/L": 1}, None),
        (50, "{percentile}", {"{score}": 1}, None),
        (21, "{test_score}", {"{score}": 1}, 21),
        (8, "{scaled_score}", {"{score}": 1}, None),
        (3, "{Log_copies}/mL", {"{copies}/mL": 1}, None),
        (500, "ng{DDU}/mL", {"ng{FEU}/mL": 1}, None),
        (0.5, "ug{FEU}/mL", {"ng{FEU}/mL": 1}, 500),
        (2, "{packs}/d", {"{cigarettes}/d": 1}, None),
        (2, "{packs}/d", {"/d": 1}, None),
        (2, "/d", {"{cigarettes}/d": 1}, None),
        (2, "{Pack}/d", {"{cigarettes}/d": 1, "{packs}/d": 20}, 40),
        (14, "{cigarette}/wk", {"{cigarettes}/d": 1}, 2),
        (60, "mL/min", {"mL/min/{1.73_m2}": 1}, None),
        (60, "mL/min/{1.73_m2}", {"mL/min": 1}, None),
        (60, "mL/min/{1.73m2}", {"mL/min/{1.73_m2}": 1}, 60),
        (1, "mL/s/{1.73_m2}", {"mL/min/{1.73_m2}": 1}, 60),
        (21, "{points}", {"{score}": 1}, 21),
        (30, "mg/g{creat}", {"mg/g": 1}, 30),
        (20, "dB[SPL]", {"Pa": 1}, None),
        (2000, "[Cal]", {"kcal": 1}, None),
        (5, "[CFU]/mL", {"[PFU]/mL": 1}, None),
        (5, "[CFU]/mL", {"[CFU]/L": 1}, 5000),
        (5, "1", {"{a}": 1, "{b}": 2}, None),
        (5, "10*99999999/L", {"/L": 1}, None),
        (5, "furlongs", {"m": 1}, None),
    ],
)
def test_units_are_converted_only_where_ucum_settles_it(value, unit, listed, expected):
    way = conversion(unit, listed, is_ucum=True)
    assert (way and way.of(value)) == pytest.approx(expected)


def test_a_code_is_converted_and_free_text_is_not(model):
    def level(**quantity):
        part = tau()["component"][0] | {"valueQuantity": {"value": 4400, **quantity}}
        return finding(read(model, patient(), tau(component=[part])), "tau")

    assert (level(code="pg/mL").value, level(code="pg/mL").remark) == (
        4.4,
        "converted from 4400 pg/mL",
    )
    assert level(unit="pg/mL").flaw
    assert level(code="pg/mL", system="urn:local").flaw
    assert level(code="pg/mL", unit="ug/L").flaw == "has a unit that contradicts its code"


@pytest.mark.parametrize(
    ("words", "excluded"),
    [
        ("Mild cognitive impairment without dementia", False),
        ("Screening for dementia", False),
        ("Cognitive impairment, no dementia", False),
        ("No evidence of  Dementia", False),
        ("Dementia screening", False),
        ("Dementia screening (procedure)", False),
        ("Dementia risk assessment", False),
        ("No known history of dementia", False),
        ("Memory loss with a family history of dementia", False),
        ("Dementia with a family history of stroke", True),
        ("Dementia ruled out", False),
        ("Dementia without behavioral disturbance", True),
        ("Suspected dementia", True),
        ("Cannot rule out dementia", True),
        ("Dementia not ruled out", True),
        ("No depression; dementia", True),
        ("Screening for dementia: has dementia", True),
    ],
)
def test_words_that_deny_a_diagnosis_do_not_exclude(model, words, excluded):
    listed = condition() | {"code": concept(ICD10CM, "G31.84") | {"text": words}}
    assert grounds(read(model, *person(), listed)) == ["excluded_condition"] * excluded


def test_implicit_rules_are_heeded(model):
    rules = {"implicitRules": "urn:local"}
    assert finding(read(model, patient(), mmse(**rules)), "mmse").value is None
    assert grounds(read(model, patient(**rules), mmse())) == ["inactive_record"]
    assert grounds(read(model, *person(), **rules)) == ["incomplete_data"]


def diabetes(**changes):
    return condition(ICD10CM, "E11.9", **changes)


def in_words(words):
    return condition() | {"code": {"text": words}}


def order(code="6809", status="active", **changes):
    fields = {"status": status, "subject": {"reference": "Patient/p1"}, "id": "m"}
    fields["medicationCodeableConcept"] = code and concept(RXNORM, code)
    return resource("MedicationRequest", fields | changes)


def operation(days, status="completed"):
    fields = {"status": status, "performedDateTime": days and ago(days)}
    return condition(SNOMED, "232717009") | resource("Procedure", fields)


HAS, TAKES = {"conditions": "icd10cm|E11*"}, {"medications": "rxnorm|6809"}
HAD = {"procedures": "snomed|232717009", "max_age": "1y"}
MEDICINE = {"resourceType": "Medication", "id": "x", "code": concept(RXNORM, "6809")}
BY_REFERENCE = order(None, medicationReference={"reference": "Medication/x"})
SEARCHED = bundle(
    link=[{"relation": "self", "url": "https://ehr.example.org/Condition?patient=p1"}]
)
NARROWED = bundle(link=[{"relation": "self", "url": "Condition?patient=p1&code=G30"}])
SAID = {"conditions": "text|diabetes"}


@pytest.mark.parametrize(
    ("origin", "entries", "expected"),
    [
        (HAS, [diabetes()], 1),
        (HAS, [condition(ICD10CM, "I10")], 0),
        (HAS, [SEARCHED], 0),
        (HAS, [], None),
        (HAS, [diabetes(subject=OLD)], None),
        (HAS, [condition(ICD10CM, "I10"), condition("urn:local", "7")], None),
        (HAS, [diabetes(verificationStatus=concept("urn:x", "differential"))], None),
        (HAS, [diabetes(verificationStatus=concept("urn:x", "refuted"))], 0),
        (HAS, [diabetes(clinicalStatus=concept("urn:x", "resolved"))], 0),
        (HAS | {"ever": True}, [diabetes(clinicalStatus=concept("urn:x", "resolved"))], 1),
        (HAS, [diabetes(clinicalStatus=concept("urn:x", "unknown"))], None),
        (HAS, [diabetes(clinicalStatus={"text": "Active"})], None),
        (HAS, [diabetes(abatementDateTime=ago(9))], 0),
        (HAS, [diabetes(abatementDateTime=ago(-9))], None),
        (HAS, [NARROWED], None),
        (SAID, [in_words("Type 2 diabetes")], 1),
        (SAID, [in_words("Non-insulin-dependent diabetes")], 1),
        (SAID, [in_words("Screening for diabetes")], 0),
        (SAID, [in_words("Screening for type 2 diabetes")], None),
        (SAID, [in_words("Obesity without type 2 diabetes")], None),
        (SAID, [in_words("Prediabetes")], None),
        (SAID, [in_words("Pre-diabetes")], None),
        (SAID, [in_words("Suspected type 2 diabetes")], None),
        (SAID, [in_words("Diabetes in mother")], None),
        (TAKES, [order()], 1),
        (TAKES, [order(effectivePeriod={"end": ago(9)})], None),
        (TAKES | {"ever": True}, [order(effectivePeriod={"end": ago(9)})], 1),
        (TAKES, [order("1191"), order(status="stopped"), order(doNotPerform=True)], 0),
        (TAKES, [order(status="on-hold")], None),
        (TAKES, [BY_REFERENCE, MEDICINE], 1),
        (TAKES, [BY_REFERENCE], None),
        (TAKES, [diabetes()], None),
        (HAD, [operation(30)], 1),
        (HAD, [operation(500), operation(30, "not-done")], 0),
        (HAD, [operation(None)], None),
    ],
)
def test_absence_is_told_apart_from_unknown(remapped, origin, entries, expected):
    model = remapped(features=ORIGINS | {"tau": origin})
    assert finding(read(model, patient(), *entries), "tau").value == expected


def test_errors_are_fhir_only_for_those_who_ask(ehr):
    fhir = "application/fhir+json"
    plain = ehr.client.post("/fhir/memory", json=bundle(), headers={"Content-Type": fhir})
    assert plain.json()["error"]["code"] == "invalid_request"
    for path, status, kind in (("memory", 422, "invalid"), ("none", 404, "not-found")):
        reply = ehr.client.post(f"/fhir/{path}", json=bundle(), headers={"Accept": fhir})
        assert (reply.status_code, reply.headers["content-type"]) == (status, fhir)
        assert OperationOutcome.model_validate(reply.json()).issue[0].code == kind
    statement = ehr.client.get("/fhir/metadata")
    assert CapabilityStatement.model_validate(statement.json()).fhirVersion == "4.0.1"
    assert "memory" not in statement.text


def test_an_unchanged_chart_keeps_its_card_and_its_one_record(ehr):
    def card(instance, score=21, user="Practitioner/u1"):
        body = call(*person(score=score, name="seen"), user=user) | {"hookInstance": instance}
        return card_from(ehr, body)

    first = card("a")
    assert card("a") == card("b", user="Practitioner/u2") == first
    (link,) = first["links"]
    assert link["url"] == f"http://127.0.0.1:{ehr.port}/?model=memory#history/{first['uuid']}"
    assert card("a", score=12)["uuid"] != first["uuid"]
    assert card("a") == first
    looks = ehr.client.get("/accesses?patient=seen").json()["accesses"]
    assert [(e["action"], e["detail"]["userId"][-2:]) for e in looks] == [
        ("predict", "u1"),
        ("read", "u2"),
        ("predict", "u1"),
    ]
    ehr.client.delete("/predictions?patient=seen")
    second = card("a")["uuid"]
    assert second != first["uuid"]
    ehr.client.post(f"/predictions/{second}/withdraw", json={"reason": "Wrong chart"})
    third = card("a")["uuid"]
    assert second != third == card("a")["uuid"] == card("c")["uuid"]


def test_the_document_suits_generated_clients(ehr):
    document = ehr.client.get("/openapi.json").json()
    kinds = document["paths"]["/predict/table"]["post"]["responses"]["200"]["content"]
    assert next(iter(kinds)) == "text/csv"
    for name in ("PredictRequest", "Patient", "Outcome", "CardFeedback"):
        assert not any(
            "default" in p for p in document["components"]["schemas"][name]["properties"].values()
        )


def absent(reason):
    url = "http://hl7.org/fhir/StructureDefinition/data-absent-reason"
    return {"extension": [{"url": url, "valueCode": reason}]}


REDACTED = {"security": [{"code": "REDACTED"}]}


@pytest.mark.parametrize(
    "entry",
    [
        condition() | {"code": absent("masked")},
        condition("http://terminology.hl7.org/CodeSystem/v3-NullFlavor", "MSK"),
        {"resourceType": "Observation", "meta": REDACTED},
        {
            "resource": bundle(),
            "response": {"status": "200", "outcome": outcome("warning", "suppressed")},
        },
    ],
)
def test_an_entry_that_hides_what_it_is_about_is_withheld_data(model, entry):
    assert grounds(read(model, *person(), entry)) == ["incomplete_data"]


def test_nothing_is_withheld_by_masking_what_was_entered_in_error(model):
    void = condition(verificationStatus=concept("urn:x", "entered-in-error"))
    masked = [each | {"code": absent("masked")} for each in (void, mmse(status="entered-in-error"))]
    assert grounds(read(model, *person(), *masked)) == []


def test_a_withheld_search_counts_under_any_key(ehr):
    hidden = bundle(outcome("warning", "suppressed"), link=SEARCHED["link"])
    reply = ehr.client.post("/cds-services/memory", json=call(*person(), diagnoses=hidden))
    assert (reply.status_code, "prefetch.conditions" in reply.text) == (412, True)


@pytest.mark.parametrize(
    ("fields", "flaw"),
    [
        ({"valueQuantity": absent("masked")}, "was withheld"),
        ({"valueQuantity": {"_value": absent("positive-infinity")}}, "is off the scale"),
        ({"_valueInteger": absent("masked")}, "was withheld"),
        ({"dataAbsentReason": concept("urn:x", "PINF")}, "is off the scale"),
        ({"meta": REDACTED}, "was withheld"),
        ({"valueQuantity": absent("not-performed")}, None),
    ],
)
def test_a_hidden_value_is_unusable_however_it_is_spelt(model, fields, flaw):
    newest = mmse(days=2, **{"valueQuantity": None} | fields)
    assert finding(read(model, patient(), mmse(29), newest), "mmse").flaw == flaw


@pytest.mark.parametrize(
    "other",
    [
        {"reference": "https://elsewhere.example.org/Patient/old"},
        {"reference": "RelatedPerson/old"},
        {"identifier": {"system": "urn:mrn", "value": "7"}},
    ],
)
def test_a_link_to_a_record_elsewhere_claims_nobody_here(model, other):
    who = patient(link=[{"type": "replaces", "other": other}])
    entry = {"fullUrl": "https://ehr.example.org/Patient/p1", "resource": who}
    namesake = read(model, entry, mmse(29), mmse(14, 5, subject=OLD))
    assert finding(namesake, "mmse").value != 14
    assert "of which nothing was sent" in str(namesake.cautions)
    own = read(model, entry, mmse(29), mmse(14, 5, subject=other))
    assert (finding(own, "mmse").value, "replaces" in str(own.cautions)) == (14, False)


def test_a_merge_that_only_the_old_record_tells_of_counts_too(model):
    old = patient(id="old", link=[{"type": "replaced-by", "other": {"reference": "Patient/p1"}}])
    assessed = read(model, old, patient(), mmse(29), mmse(14, 5, subject=OLD))
    assert (assessed.identity.id, finding(assessed, "mmse").value) == ("p1", 14)


def test_an_unseen_record_puts_a_warning_in_the_summary(ehr):
    for who, warned in ((patient(), False), (linked(), True)):
        summary = card_from(ehr, call(who, mmse(), tau()))["summary"]
        assert summary.endswith("See warnings.") == warned
