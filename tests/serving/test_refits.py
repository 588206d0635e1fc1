"""Transductive models on a live server."""

import http.client
import json
import select
from contextlib import closing
from dataclasses import asdict

import pytest

import reticent
from tests.support import features_of, make_records, serving, train, without_id

NEW = make_records(11, seed=1)


def body(model, records, **options):
    patients = [{"id": record["id"], "features": features_of(record)} for record in records]
    return {"model": model, "patients": patients, **options}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refits") / "models"
    records = make_records(40)
    train(records).save(folder / "plain")
    train(records, rule="r4", framework="transductive").save(folder / "paper")
    train(
        records,
        rule="forest:cp_fp",
        framework="transductive",
        classifiers={"forest": {"n_estimators": 15}},
    ).save(folder / "slow")
    return folder


@pytest.fixture(scope="module")
def live(folder):
    with serving(folder.parent, "serve", "--models", folder) as running:
        yield running


@pytest.mark.slow
def test_the_server_answers_as_the_library_does(live, folder):
    response = live.client.post("/predict", json=body("paper", NEW, threshold=0.8, details=True))
    expected = reticent.load(folder / "paper").predict(NEW, threshold=0.8, details=True)
    assert list(map(without_id, response.json()["predictions"])) == [
        asdict(prediction) for prediction in expected
    ]
    assert any(prediction.reason is None for prediction in expected)


@pytest.mark.slow
def test_a_long_request_holds_up_no_other(live):
    long = json.dumps(body("slow", make_records(1000, seed=2)))
    with closing(http.client.HTTPConnection("127.0.0.1", live.port)) as connection:
        connection.request("POST", "/predict", long, {"Content-Type": "application/json"})
        for model in ("slow", "paper", "plain") * 2:
            assert live.client.post("/predict", json=body(model, NEW[:1])).status_code == 200
            assert live.client.get("/health/ready").status_code == 200
        answered, _, _ = select.select([connection.sock], [], [], 0)
        assert not answered
    # Its caller has now gone, which must leave the refits working.
    assert live.client.post("/predict", json=body("slow", NEW[:1])).status_code == 200
    assert "Traceback" not in live.log.read_text()


@pytest.mark.slow
def test_a_batch_over_the_transductive_limit_is_refused(live):
    many = make_records(1001, seed=2)
    refusal = live.client.post("/predict", json=body("paper", many))
    assert refusal.status_code == 413
    assert "transductive model may hold 1,000 patients" in refusal.text
    assert live.client.post("/predict", json=body("plain", many)).status_code == 200
