import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.ehr.charts import LOCAL, ago, bundle, call, condition, mmse, outcome, patient, person
from tests.ehr.conformance import assert_nothing_empty, card_from
from tests.support import eventually, run

MARKER = "zq-marker-7731"
PAGED = {"link": [{"relation": "next", "url": f"https://ehr.example.org/{MARKER}"}]}


def services(ehr):
    return {s["id"]: s for s in ehr.client.get("/cds-services").json()["services"]}


def without(key):
    body = call(*person())
    del body["prefetch"][key]
    return body


def test_discovery_asks_for_what_the_study_maps(ehr):
    found = services(ehr)
    assert_nothing_empty(found)
    assert (sorted(found), found["memory"]["hook"]) == (
        ["example", "mci", "memory", "words"],
        "patient-view",
    )
    codes = f"http://loinc.org|72106-8,{LOCAL}|mmse,{LOCAL}|tau,{LOCAL}|csf"
    assert found["memory"]["prefetch"] == {
        "patient": "Patient/{{context.patientId}}",
        "observations": "Observation?patient={{context.patientId}}&code="
        + f"{codes}&date=ge{ago(731.5)[:7]}-01&_count=200",
        "conditions": "Condition?patient={{context.patientId}}&_count=200",
    }


def test_a_model_published_while_serving_becomes_a_service(ehr, ehr_models):
    shutil.copytree(ehr_models / "memory", ehr_models / "später 2")
    try:
        eventually(lambda: "später 2" in services(ehr))
        assert "Likely to convert" in card_from(ehr, call(*person()), "später 2")["summary"]
    finally:
        run("retire", ehr_models / "später 2")
        eventually(lambda: "später 2" not in services(ehr))
        shutil.rmtree(ehr_models / "später 2")


def test_the_card_shows_its_grounds(ehr):
    card = card_from(ehr, call(patient(85), mmse(19), mmse(30, 2, status="entered-in-error")))
    record = ehr.client.get(f"/predictions/{card['uuid']}").json()
    result = record["result"]
    for expected in (
        "Likely to convert (at 4 years).",
        f"{int(1000 * result['uncertainty_estimate']) / 1000}, reaches the threshold of 0.90.",
        "Higher is surer",
        "Source pair: Ridge (logistic), Venn-ABERS.",
        f"- MMSE: 19 ({ago(30)[:10]}). Not used: 1 entered in error.",
        "- tau: not in the record.",
        f"raises the risk by {100 * result['explanation']['factors'][0]['effect']:.1f} percentage",
        f"memory, version {record['version']}",
    ):
        assert expected in card["detail"]
    context = record["context"]
    assert (context["route"], context["userId"]) == ("cds-hooks", "Practitioner/u1")
    assert context["hookInstance"] == call(patient())["hookInstance"]


def test_epics_quirks_are_tolerated(ehr):
    name, inside = "e" + "X.3-" * 22, "https://inside.example.org/api/FHIR/R4"
    who, *results = person(name=name)
    entries = [
        {
            "fullUrl": f"{inside}/Observation/{number}",
            "link": [{"relation": "self"}],
            "resource": r | {"subject": {"reference": f"{inside}/Patient/{name}"}, "id": name * 2},
        }
        for number, r in enumerate(results)
    ]
    empty = bundle({"resource": outcome("warning", detail="4101"), "search": {"mode": "outcome"}})
    body = call(who, entries[0], conditions=empty, Observations2=bundle(entries[1]))
    body["prefetch"]["user"] = outcome("error")
    body |= {
        "fhirServer": "https://ehr.example.org/api/FHIR/R4",
        "fhirAuthorization": {"access_token": MARKER},
        "extension": {"com.epic.cdshooks.request.bpa-trigger-action": "60"},
    }
    card = card_from(ehr, body)
    record = ehr.client.get(f"/predictions/{card['uuid']}")
    assert record.json()["features"] == {"age": 78, "mmse": 21, "tau": 4.4, "sex": "female"}
    assert "sent a warning" not in card["detail"]
    assert MARKER not in record.text
    assert card["source"]["topic"] == card_from(ehr, call(patient()))["source"]["topic"]


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (call(*person()) | {"prefetch": None}, "patient"),
        (without("observations"), "observations"),
        (without("conditions"), "conditions"),
        (call(*person(), patient=None), "patient"),
        (call(*person(), patient=patient(id=MARKER)), "patient"),
        (call(*person(), conditions=outcome("warning", detail=MARKER)), "conditions"),
        (call(*person(), conditions=bundle(outcome("error", detail=MARKER))), "conditions"),
        (call(*person(), conditions=bundle(mmse())), "conditions"),
        (call(*person(), conditions=MARKER), "conditions"),
        (call(*person(), observations=bundle(mmse(), **PAGED)), "observations"),
        (call(*person(), **{MARKER: bundle(condition(code="1"), **PAGED)}), "conditions"),
    ],
)
def test_a_prefetch_that_is_not_all_there_is_a_412_without_its_content(ehr, body, key):
    response = ehr.client.post("/cds-services/memory", json=body)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (412, "prefetch_incomplete")
    assert error["problems"][0]["location"] == f"prefetch.{key}"
    assert f"{key}: {error['problems'][0]['message']}" in ehr.log.read_text()
    assert MARKER not in response.text + ehr.log.read_text()


def test_an_exclusion_counts_under_any_key(ehr):
    card = card_from(ehr, call(*person(), problems=bundle(condition())))
    assert card["summary"] == "Risk of dementia not assessed: the record already lists dementia."
    assert "uuid" not in card


@pytest.mark.parametrize("user", ["Patient/p1", "https://ehr.example.org/RelatedPerson/2"])
def test_patients_and_relatives_get_no_card(ehr, user):
    response = ehr.client.post("/cds-services/memory", json=call(*person(), user=user))
    assert response.json() == {"cards": []}


def test_feedback_is_kept_once_and_erased_with_the_patient(ehr):
    card = card_from(ehr, call(*person(name="erased")))
    reason = {"reason": card["overrideReasons"][0], "userComment": "<b>Delirium</b>"}
    said = {"outcome": "overridden", "outcomeTimestamp": "2024-05-03T09:00:00Z"}

    def send(model="memory", **fields):
        body = {"feedback": [{"card": card["uuid"]} | said | fields]}
        return ehr.client.post(f"/cds-services/{model}/feedback", json=body).json()

    for fields in (
        {"overrideReason": reason},
        {"overrideReasons": reason},
        {"overrideReasons": [reason]},
    ):
        assert send(**fields) == {"recorded": 1, "unknown": 0}
    assert send("words") == {"recorded": 0, "unknown": 1}
    (stored,) = ehr.client.get(f"/predictions/{card['uuid']}").json()["feedback"]
    assert stored["content"] == said | {"overrideReasons": [reason]}
    assert ehr.client.delete("/predictions?patient=erased").json()["erased"] == 1
    assert send() == {"recorded": 0, "unknown": 1}
    with closing(sqlite3.connect(ehr.log.parent / "records/records.db")) as records:
        assert "Delirium" not in "".join(records.iterdump())


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/fhir/memory", {"resourceType": MARKER, "entry": MARKER}),
        ("/fhir/memory", bundle(patient(id=MARKER), patient(id=MARKER * 2))),
        ("/fhir/memory", bundle(patient(id=MARKER * 30))),
        ("/cds-services/memory", call(*person(name=MARKER)) | {"hook": MARKER}),
        ("/cds-services/memory", call(*person()) | {"context": {"patientId": [MARKER]}}),
        ("/cds-services/memory/feedback", {"feedback": [{"card": MARKER, "outcome": MARKER}]}),
        ("/cds-services/memory/feedback", {"feedback": [{"outcomeTimestamp": MARKER}]}),
    ],
)
def test_no_value_reaches_an_error_a_log_or_a_metric(ehr, path, body):
    card_from(ehr, call(*person(name=MARKER)))
    response = ehr.client.post(path, json=body)
    assert response.status_code == 422
    assert MARKER not in response.text + ehr.log.read_text() + ehr.client.get("/metrics").text
