"""The routes behind the page's worklist, look-up, outcomes and alarms."""

import json
import shutil
from datetime import timedelta

import pytest

from reticent.api.negotiation import preferred
from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from reticent.serving import review
from reticent.text import with_unit
from tests.support import (
    OPERATOR,
    as_csv,
    ask,
    bearer,
    in_process,
    newcomers,
    parse_csv,
    rare_records,
    record,
    run,
    train,
)


@pytest.fixture
def folder(tmp_path, clinic):
    clinic.save(tmp_path / "models/clinic")
    return tmp_path / "models/clinic"


def test_a_retried_upload_gets_its_first_answers_even_from_a_version_since_replaced(
    tmp_path, folder
):
    table, key = as_csv(newcomers(5, 1)), {"Idempotency-Key": "k"}
    with in_process(tmp_path) as client:
        first = client.post("/predict/table", content=table, headers=key)
        train(newcomers(60, 2)).save(folder)
        client.app.state.service.registry.reload()
        again = client.post("/predict/table", content=table, headers=key)
        assert (again.text, again.headers["reticent-version"]) == (
            first.text,
            first.headers["reticent-version"],
        )
        other = client.post("/predict/table?threshold=0.8", content=table, headers=key)
        assert other.json()["error"]["code"] == "key_reused"
        assert len(client.get("/predictions").json()["predictions"]) == 5


def test_a_large_batch_that_is_retried_is_recorded_once(tmp_path, folder):
    body = {"patients": [{"features": {"age": 70, "mmse": 20}}] * 1001}
    with in_process(tmp_path) as client:
        replies = [
            client.post("/predict", json=body, headers={"Idempotency-Key": "k"}) for _ in "12"
        ]
        assert replies[0].json() == replies[1].json()
        assert len(parse_csv(client.get("/predictions.csv").text)) == 1001


def test_a_table_is_told_of_a_class_that_the_model_never_calls(tmp_path):
    train(rare_records(300)).save(tmp_path / "models/rare")
    with in_process(tmp_path) as client:
        reply = client.post(
            "/predict/table",
            content=as_csv(rare_records(10, 1)),
            headers={"Accept": "application/json"},
        ).json()
    assert reply["answered"]["converter"] == 0
    (told,) = (w for w in reply["warnings"] if w["code"] == "class_never_called")
    assert "never answers converter" in told["message"]


def test_a_review_is_the_first_answer_and_is_for_its_caller_or_a_reader(
    tmp_path, folder, monkeypatch
):
    with Store(tmp_path / "records.db") as store:
        rights = {"own": "predict", "other": "predict", "reader": "records"}
        keys = {name: bearer(create_key(store, name, [r], OPERATOR)) for name, r in rights.items()}
    body = dict.fromkeys(("words", "explain", "details", "suggest"), True)
    body |= {"threshold": 0.8, "patients": [{"id": "p", "features": {"age": 71, "mmse": 24}}]}
    with in_process(tmp_path) as client:
        first = client.post("/predict", json=body, headers=keys["own"]).json()
        path = f"/predictions/{first['predictions'][0]['prediction_id']}/review"

        def statuses():
            return [client.get(path, headers=key).status_code for key in keys.values()]

        assert client.get(path, headers=keys["own"]).json()["reply"] == first
        assert statuses() == [200, 404, 200]
        monkeypatch.setattr(review, "REVIEWABLE_FOR", timedelta(0))
        assert statuses() == [404, 404, 200]
        train(newcomers(60, 2)).save(folder)
        shutil.rmtree(folder / first["version"])
        client.app.state.service.registry.reload()
        assert client.get(path, headers=keys["reader"]).json()["reply"] is None
    looks = run(
        "records", "accesses", "--patient", "p", "--records", tmp_path / "records.db"
    ).stdout
    assert [entry["action"] for entry in json.loads(looks)["accesses"]] == [
        "predict",
        *["read"] * 5,
    ]


def test_the_open_document_shows_nothing_of_a_model_without_a_key(tmp_path, models):
    with Store(tmp_path / "records.db") as store:
        key = create_key(store, "a", [Permission.PREDICT], OPERATOR, models=["paper"])
    with in_process(tmp_path, models=models) as client:
        for headers in ({}, bearer("rtc_wrong")):
            text = client.get("/openapi.json", headers=headers).text + client.get("/docs").text
            assert not any(word in text for word in ('"clinic"', '"paper"', "mmse", "example-1"))
        examples = client.get("/openapi.json", headers=bearer(key)).json()["paths"]["/predict"]
        examples = examples["post"]["requestBody"]["content"]["application/json"]["examples"]
        assert list(examples) == ["paper"]
        assert client.post(
            "/predict", json=examples["paper"]["value"], headers=bearer(key)
        ).is_success
    assert (
        "0 predictions"
        in run("monitor", models / "paper", "--records", tmp_path / "records.db").stdout
    )


def test_the_commands_list_what_is_due_and_keep_an_alarm_until_it_is_acknowledged(
    tmp_path, folder, clinic
):
    records = "--records", tmp_path / "records.db"
    with Store(tmp_path / "records.db") as store:
        record(store, load_model(folder), [p | {"age": 99} for p in newcomers(150, 1)])
        record(store, load_model(folder), newcomers(2, 2), report=False)
    due = run(
        "records", "export", "--due", "--model", "clinic", "--models", folder.parent, *records
    )
    assert [row["patient"] for row in parse_csv(due.stdout)] == ["2-000", "2-001"]
    assert "--model" in run("records", "list", "--due", *records, status=1).stderr
    clinic.save(folder)
    assert (
        "Not acknowledged: the drift alarm of version 0001"
        in run("monitor", folder, *records).stdout
    )
    assert (
        "no such alarm" in run("acknowledge", folder, "--alarm", "drift", *records, status=1).stderr
    )
    run("acknowledge", folder, "--alarm", "drift", "--version", 1, "--note", "Known.", *records)
    assert "Not acknowledged: the drift" not in run("monitor", folder, *records).stdout
    with in_process(tmp_path) as client:
        alarms = client.get("/models/clinic/alarms").json()["alarms"]
        assert [a["note"] for a in alarms if a["alarm"] == "drift"] == ["Known."]
        assert ask(client).is_success


def test_calibration_in_service_is_that_of_the_recorded_risks(tmp_path, folder):
    with Store(tmp_path / "records.db") as store:
        patients = newcomers(45, 1)
        entries = record(store, load_model(folder), patients)
    risks = [json.loads(entry.result)["risk"]["probability"] for entry in entries]
    top = sorted(zip(risks, (p["outcome"] == "converter" for p in patients), strict=True))[30:]
    report = json.loads(
        run("monitor", folder, "--json", "--records", tmp_path / "records.db").stdout
    )
    (*_, highest), (period,), (day,) = (
        report[name] for name in ("calibration", "periods", "volume")
    )
    assert highest["risk"] == pytest.approx(sum(risk for risk, _ in top) / 15)
    assert highest["observed"]["count"] == sum(event for _, event in top)
    assert (period["risk"], period["observed"]["value"]) == pytest.approx((sum(risks) / 45, 0.4))
    assert (day["predictions"], day["answered"]) == (45, sum(e.reason is None for e in entries))


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", "text/csv"),
        ("*/*", "text/csv"),
        ("application/json, */*", "application/json"),
        ("application/json;q=0.1, text/csv", "text/csv"),
        ("text/csv; q=0.5, Application/JSON", "application/json"),
        ("text/*;q=0, */*", "application/json"),
        ("application/json, text/csv", "application/json"),
    ],
)
def test_accept_is_read_with_its_weights(accept, expected):
    request = type("Request", (), {"headers": {"accept": accept}})
    assert preferred(request, "text/csv", "application/json") == expected


def test_one_of_a_unit_is_singular():
    units = ("points", "ms", "mmHg", "Celsius", None)
    assert [with_unit("1", unit) for unit in units] == [
        "1 point",
        "1 ms",
        "1 mmHg",
        "1 Celsius",
        "1",
    ]
