import json
import time
from datetime import date

import pytest
from fhir.resources.R4B.bundle import Bundle
from playwright.sync_api import expect

from reticent.wording.numbers import percent
from tests.ehr.charts import ago, bundle, call, condition, mmse, patient, person, tau
from tests.ehr.conformance import assert_nothing_empty, assessment_from, card_from, notes, tags
from tests.simulations.cohorts import DATA
from tests.support import needs_data


def by_json(ehr, model, age, score, level, sex="female"):
    features = {"age": age, "mmse": score, "tau": level, "sex": sex}
    body = {"model": model, "explain": True, "patients": [{"id": "p1", "features": features}]}
    return ehr.client.post("/predict", json=body).json()["predictions"][0]["prediction_id"]


def recorded(ehr, prediction_id):
    return ehr.client.get(f"/predictions/{prediction_id}").json()


@pytest.mark.parametrize(
    ("values", "label", "result"),
    [
        ((78, 21, 4.4), "converter", "answered"),
        ((62, 28, 2.5), "stable", "answered"),
        ((71, 24, 3.5), "unpredictable", "below_threshold"),
        ((78, 21, 90.0), "unpredictable", "atypical_patient"),
        ((78, None, None, None), "unpredictable", "missing_data"),
    ],
)
def test_one_patient_gets_one_answer_by_every_route(ehr, values, label, result):
    resource = assessment_from(ehr, bundle(*person(*values)))
    card = card_from(ehr, call(*person(*values)))
    ids = (by_json(ehr, "memory", *values), resource["id"], card["uuid"])
    plain, *others = (recorded(ehr, each) for each in ids)
    for other in others:
        assert (other["features"], other["result"]) == (plain["features"], plain["result"])
    assert (tags(resource, "class"), tags(resource, "result")) == ([label], [result])
    assert plain["result"]["predicted_class"] == label
    assert ("prediction" in resource) == (result == "answered")
    assert (card["indicator"] == "warning") == (label == "converter")
    for said in (notes(resource), card["summary"] + card["detail"]):
        assert ("Unpredictable" in said) == ("does not mean low risk" in said) == ("un" in label)
        if risk := plain["result"]["risk"]:
            assert f"within 4 years: {percent(risk['probability'])}." in said
            assert "Range across pairs" in said


def test_the_probability_is_the_risk_in_percent_with_its_window(ehr):
    resource = assessment_from(ehr, bundle(*person(66, 26, 3.0)), threshold=0.6)
    record, (prediction,) = recorded(ehr, resource["id"]), resource["prediction"]
    risk = record["result"]["risk"]["probability"]
    assert 0.01 < risk < 0.4 < record["result"]["uncertainty_estimate"]
    assert prediction["probabilityDecimal"] == pytest.approx(100 * risk, abs=1e-4)
    start, end = map(date.fromisoformat, prediction["whenPeriod"].values())
    assert (str(start), (end - start).days) == (resource["occurrenceDateTime"][:10], 1461)
    assert (record["threshold"], record["patient"]) == (0.6, "p1")
    assert resource["method"]["coding"][0]["version"] == record["version"]
    used = ["Observation/mmse-30-26", "Observation/csf"]
    assert [basis["reference"] for basis in resource["basis"]] == used
    assert record["context"]["route"] == "fhir"
    assert record["context"]["resources"]["mmse"] == {"reference": used[0], "date": ago(30)[:10]}


def test_a_model_without_a_risk_answers_in_words(ehr):
    resource = assessment_from(ehr, bundle(*person()), "words")
    assert "prediction" not in resource
    assert notes(resource).startswith("Likely to convert. Assessed for dementia within 4 years.")
    said = notes(resource) + card_from(ehr, call(*person()), "words")["detail"]
    assert "gives no risk as a percentage" in said
    assert all("In validation" in line for line in said.splitlines() if "%" in line)


def test_a_missing_value_is_imputed_and_named(ehr):
    resource = assessment_from(ehr, bundle(patient(), mmse(), tau(days=900)))
    assert recorded(ehr, resource["id"])["features"]["tau"] is None
    assert "tau is missing and was taken as typical." in notes(resource)
    assert "Missing**\n\n- tau: no usable result. Not used: 1 older than 2y." in notes(resource)


def test_a_declined_patient_gets_the_reason_and_no_record(ehr):
    who = patient(id="declined")
    resource = assessment_from(ehr, bundle(who, condition(subject=None)))
    assert not {"id", "prediction"} & set(resource)
    assert "a diagnosis of dementia may be this patient's" in notes(resource)
    assert ehr.client.get("/predictions?patient=declined").json()["predictions"] == []


@needs_data
@pytest.mark.parametrize("model", ["mci", "example"])
@pytest.mark.parametrize("name", ["alive-one-mmse", "alive-two-mmse", "deceased-early-onset"])
def test_synthea_patients_are_declined_for_the_right_reasons(ehr, model, name):
    content = json.loads((DATA / "fhir" / f"{name}.json").read_bytes())
    resource = assessment_from(ehr, content, model)
    expected = ["deceased"] * name.startswith("deceased") + ["excluded_condition"]
    assert tags(resource, "declined") == expected + ["required_condition"] * (model == "example")
    assert "Alzheimer's disease" in notes(resource)
    assert "prediction" not in resource


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("nothing", bundle(patient()), 404, "unknown_model"),
        ("bare", bundle(patient()), 404, "unmapped_model"),
        ("memory?threshold=nan", bundle(patient()), 422, "invalid_request"),
        ("memory", patient(), 422, "invalid_request"),
        ("memory", bundle(mmse()), 422, "invalid_request"),
        ("memory", bundle(patient(id=None)), 422, "invalid_request"),
        ("memory", bundle(patient(id="a\0b")), 422, "invalid_request"),
        ("memory", bundle(patient(), patient(id="p2")), 422, "invalid_request"),
        ("memory", bundle(patient(), patient(deceasedBoolean=True)), 422, "invalid_request"),
    ],
)
def test_errors_keep_their_shape(ehr, path, body, status, code):
    response = ehr.client.post(f"/fhir/{path}", json=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


@pytest.mark.parametrize("model", ["mci", "example", "memory"])
def test_the_examples_are_valid_current_and_eligible(ehr, model):
    example = ehr.client.get(f"/fhir/{model}/example").json()
    Bundle.model_validate(example)
    assert_nothing_empty(example)
    resource = assessment_from(ehr, example, model)
    assert tags(resource, "result") == ["answered"]
    assert None not in recorded(ehr, resource["id"])["features"].values()
    card = card_from(ehr, ehr.client.get(f"/cds-services/{model}/example").json(), model)
    assert resource["note"][0]["text"] == card["summary"]
    simulated = model != "memory"
    assert (
        card["summary"].startswith("SIMULATED") == ("simulated pat" in card["detail"]) == simulated
    )


def test_every_example_on_the_docs_page_executes(ehr, page):
    page.goto(f"http://127.0.0.1:{ehr.port}/docs")
    for operation, expected in {
        "assess_bundle": "probabilityDecimal",
        "show_example_bundle": "SIMULATED",
        "call_service": "overrideReasons",
        "give_feedback": "recorded",
    }.items():
        block = page.locator(f".opblock[id$='-{operation}']")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Execute").click()
        response = block.locator(".live-responses-table tbody")
        expect(response.locator(".response-col_status")).to_have_text("200", timeout=30_000)
        expect(response).to_contain_text(expected)


def test_a_stored_assessment_still_names_its_prediction(ehr):
    (identifier,) = assessment_from(ehr, bundle(*person()))["identifier"]
    assert identifier["system"] == "urn:reticent:prediction"
    assert recorded(ehr, identifier["value"])["patient"] == "p1"
    assert "identifier" not in assessment_from(ehr, bundle(*person(), condition()))


def test_a_retry_with_its_key_gets_the_first_reply_and_no_second_record(ehr):
    body = bundle(*person(name="retried"))

    def post(key, sent=body, model="memory"):
        headers = {"Idempotency-Key": key, "Accept": "application/fhir+json"}
        return ehr.client.post(f"/fhir/{model}", json=sent, headers=headers)

    first = post("one").raise_for_status().json()
    time.sleep(1)  # into the next occurrenceDateTime
    assert post("one").json() == first
    for reused in (post("one", bundle(*person(score=28))), post("one", model="words")):
        assert (reused.status_code, reused.json()["issue"][0]["code"]) == (409, "conflict")
    second = post("two").json()
    page = ehr.client.get("/predictions", params={"patient": "retried"}).json()["predictions"]
    assert [each["prediction_id"] for each in page] == [first["id"], second["id"]]
