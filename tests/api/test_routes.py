import asyncio
import json
import socket
from dataclasses import asdict

import httpx
import pytest
from pydantic import TypeAdapter

from reticent.api.app import create_app
from reticent.schemas.requests import ErrorResponse, PredictResponse
from reticent.serving.service import Service
from reticent.serving.settings import Settings
from tests.support import features_of, make_records, serving, without_id

SURE = {"age": 80, "mmse": 18, "tau": 4.6, "sex": "female"}
UNSURE = {"age": 71, "mmse": 23, "tau": None, "sex": "male"}


def post(server, *patients, **options):
    body = {"model": "clinic", "patients": [{"features": patient} for patient in patients]}
    return server.client.post("/predict", json=body | options)


def error(response, status):
    assert response.status_code == status
    return ErrorResponse.model_validate(response.json()).error


def test_an_answer_and_an_abstention(server):
    reply = post(server, SURE, UNSURE).json()
    TypeAdapter(PredictResponse).validate_python(reply)
    sure, unsure = reply.pop("predictions")
    assert reply == {
        "model": "clinic",
        "version": server.client.get("/models/clinic").json()["version"],
        "rule": "blend",
        "threshold": 0.9,
        "thresholds": {"stable": 0.9, "converter": 0.9},
        "horizon": None,
        "positive_class": "converter",
        "simulated": False,
        "guarantee": None,
        "warnings": [],
        "reused": [],
    }
    assert (sure["id"], sure["predicted_class"], sure["reason"]) == ("1", "converter", None)
    assert sure["uncertainty_estimate"] >= 0.9
    assert sure["source"]["method"] == "platt"
    assert 0.8 < sure["risk"]["low"] <= sure["risk"]["probability"] <= sure["risk"]["high"]
    assert (unsure["predicted_class"], unsure["reason"]) == ("unpredictable", "below_threshold")
    assert (unsure["uncertainty_estimate"], unsure["source"]) == (None, None)
    assert unsure["warnings"] == ["tau is missing and was imputed"]
    assert unsure["warning_codes"] == ["imputed"]


def test_a_full_batch_equals_the_python_interface(server, clinic):
    patients = [features_of(record) for record in make_records(10_000, seed=3)]
    served = post(server, *patients, threshold=0.8).json()["predictions"]
    expected = [asdict(p) for p in clinic.predict(patients, threshold=0.8)]
    assert list(map(without_id, served)) == expected
    assert len({prediction["prediction_id"] for prediction in served}) == 10_000


def test_details_hold_every_pair_and_agree_with_the_answer(server):
    (answer,) = post(server, SURE, model="paper", details=True).json()["predictions"]
    votes = answer["details"]
    assert len({(vote["classifier"], vote["method"]) for vote in votes}) == 36
    assert answer["uncertainty_estimate"] == max(vote["uncertainty_estimate"] for vote in votes)
    merged = [v["p1"] / (1 - v["p0"] + v["p1"]) for v in votes if v["method"] == "venn_abers"]
    assert answer["risk"]["probability"] == pytest.approx(sum(merged) / 6)
    for vote in (vote for vote in votes if vote["method"] == "cp_fp"):
        low, high = sorted(vote["p_values"].values())
        assert (vote["credibility"], vote["confidence"]) == pytest.approx((high, 1 - low))
        assert vote["region"] == [name for name, p in vote["p_values"].items() if p > 0.1]


def test_a_simulated_model_says_so_everywhere(server):
    reply = post(server, SURE, model="paper").json()
    assert reply["simulated"] is True
    assert "simulated patients" in reply["warnings"][0]
    assert server.client.get("/models/paper").json()["simulated"] is True
    listing = server.client.get("/models").json()["models"]
    assert {model["name"]: model["simulated"] for model in listing} == {
        "clinic": False,
        "paper": True,
    }


def test_a_model_describes_itself(server, clinic):
    model = server.client.get("/models/clinic").json()
    age = model["features"][0]
    assert (age["name"], age["min"], age["unit"], age["required"]) == ("age", 30, "years", True)
    assert len(model["pairs"]) == 3
    assert model["validation"] == [asdict(figures) for figures in clinic.validation]


@pytest.mark.parametrize(
    ("once", "again", "key"),
    [
        ('"age": 80', '"age": 61', "age"),
        ('"age": 80', '"\\u0061ge": 61', "age"),
        ('"model": "clinic"', '"model": "paper"', "model"),
        ('"age": 80', '"age" \t\r\n: 61', "age"),
        ('"id": "a"', '"id": "b"', "id"),
        ('"as_of": "2020-01-01"', '"as_of": "2021-01-01"', "as_of"),
        ('"tau": 2.5', '"tau": 3', "tau"),
        ('"stable": 0.95', '"stable": 0.9', "stable"),
    ],
)
def test_a_repeated_key_is_refused(server, once, again, key):
    history = [{"as_of": "2020-01-01", "features": {"tau": 2.5}}]
    patients = [{"id": "a", "features": SURE, "history": history}] * 2
    body = json.dumps({"model": "clinic", "threshold": {"stable": 0.95}, "patients": patients})
    assert server.client.post("/predict", content=body).status_code == 200
    response = server.client.post("/predict", content=body.replace(once, f"{once}, {again}", 1))
    (problem,) = error(response, 422).problems
    assert (problem.location, problem.message) == (key, "this key is given twice in one object")


def test_ids_stay_text_and_case_is_forgiven(server):
    shouted = {"AGE": 80, "Mmse": 18, "tau": 4.6, "sex": " FEMALE"}
    patients = [{"id": "007", "features": SURE}, {"id": 7, "features": shouted}]
    first, second = post(server, patients=patients).json()["predictions"]
    assert (first.pop("id"), second.pop("id")) == ("007", "7")
    assert without_id(first) == without_id(second)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("bmi", 1, "the model has no such feature"),
        ("AGE", 70, "this feature is given twice"),
        ("age", "70", "expected a number, or null if it is missing"),
        ("age", [70], "expected a number, or null if it is missing"),
        ("mmse", 31, "expected a number from 0 to 30"),
        ("sex", {}, "expected a category, or null if it is missing"),
    ],
)
def test_a_bad_field_is_named_with_its_patient(server, field, value, message):
    found = error(post(server, SURE, SURE | {field: value}), 422)
    location = f"patients[1].features.{field}"
    assert found.message == f"{location}: {message}."
    assert [problem.model_dump() for problem in found.problems] == [
        {"location": location, "patient": 1, "field": field, "message": message}
    ]


@pytest.mark.parametrize(
    ("options", "location"),
    [
        ({"threshold": 1.1}, "threshold"),
        ({"threshold": True}, "threshold"),
        ({"treshold": 0.99}, "treshold"),
        ({"patients": []}, "patients"),
        ({"patients": [{"id": "a"}]}, "patients[0].features"),
        ({"model": None}, "model"),
    ],
)
def test_a_bad_request_is_named(server, options, location):
    assert error(post(server, SURE, **options), 422).problems[0].location == location


def test_every_other_error_has_the_same_shape(server):
    client, as_json = server.client, {"content-type": "application/json"}
    assert error(post(server, SURE, model="x"), 404).code == "unknown_model"
    assert error(client.get("/models/x"), 404).code == "unknown_model"
    assert error(client.get("/nowhere"), 404).code == "not_found"
    assert error(client.get("/predict"), 405).code == "method_not_allowed"
    assert error(client.post("/predict", data={"a": 1}), 415).code == "not_json"
    for content in (b"", b"\xff", b"[" * 100_000, b'{"model": "\\ud800"}'):
        assert error(client.post("/predict", content=content, headers=as_json), 422).problems
    assert error(post(server, *[{}] * 10_001), 413).code == "too_many_patients"
    assert error(post(server, *[{}] * 2_778, model="paper", details=True), 413).message == (
        "With details from this model, a request may hold 2,777 patients at most."
    )


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.slow
def test_a_refused_model_does_not_stop_the_others(tmp_path, clinic):
    clinic.save(tmp_path / "models/good")
    (clinic.save(tmp_path / "models/bad") / "arrays.npz").write_bytes(b"")
    limits = {"RETICENT_MAX_BODY_BYTES": "500"}
    with serving(tmp_path, "serve", "--workers", 2, environment=limits) as server:
        assert server.client.get("/health/ready").json() == {
            "status": "ready",
            "models": 1,
            "refused": 1,
        }
        assert post(server, SURE, model=None).json()["model"] == "good"
        assert error(post(server, SURE, model="bad"), 503).message.startswith(
            "Model 'bad' is refused"
        )
        assert [entry["name"] for entry in server.client.get("/models").json()["refused"]] == [
            "bad"
        ]
        chunks = (b" " * 100 for _ in range(6))
        assert error(server.client.post("/predict", content=chunks), 413).code == "body_too_large"
    assert "Model 'bad' is refused" in server.log.read_text()
    assert f"http://127.0.0.1:{server.port}" in server.log.read_text()


def test_without_models_the_service_is_live_but_not_ready(tmp_path):
    with serving(tmp_path, "serve", environment={"RETICENT_MODELS": str(tmp_path)}) as server:
        assert server.client.get("/health/live").json() == {"status": "live"}
        assert error(server.client.get("/health/ready"), 503).code == "not_ready"
        assert error(post(server, SURE), 503).code == "not_ready"
        assert server.client.get("/openapi.json").status_code == 200


def test_a_fault_is_a_500_whose_message_is_not_logged(monkeypatch, caplog, tmp_path):
    def fail(self, request, caller):
        raise ValueError(request.patients[0].id)

    async def call():
        app = create_app(Settings(models=tmp_path, records=str(tmp_path / "records.db")))
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        async with app.router.lifespan_context(app), client:
            return await client.post(
                "/predict", json={"patients": [{"id": "SECRET", "features": {}}]}
            )

    monkeypatch.setattr(Service, "accept", fail)
    assert error(asyncio.run(call()), 500).code == "internal_error"
    assert "Unexpected ValueError" in caplog.text
    assert "SECRET" not in caplog.text


def test_every_documented_example_succeeds_and_every_reference_resolves(server):
    text = server.client.get("/openapi.json").text
    document = json.loads(text)
    body = document["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    assert list(body["examples"]) == ["clinic", "paper"]
    for example in body["examples"].values():
        assert server.client.post("/predict", json=example["value"]).status_code == 200
    referenced = {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]}
    assert referenced <= set(document["components"]["schemas"])
    assert "HTTPValidationError" not in referenced
