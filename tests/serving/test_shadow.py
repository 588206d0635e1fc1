"""A shadow version scores live traffic unseen, and is then promoted or discarded."""

import json
from collections import Counter

import pytest

from reticent.persistence.storage import load_model
from tests.support import (
    ask,
    features_of,
    in_process,
    make_records,
    newcomers,
    run,
    train,
    write_csv,
)

TRAINING = ("--target", "outcome", "--id", "id", "--rule", "ridge:venn_abers")


@pytest.fixture
def folder(tmp_path, clinic):
    clinic.save(tmp_path / "models/clinic")
    return tmp_path / "models/clinic"


def test_a_shadow_is_compared_unseen_and_then_promoted(tmp_path, folder, clinic):
    candidate = train(newcomers(150, 5), threshold=0.8)
    candidate.save(folder, shadow=True)
    patients, served = newcomers(80, 1) + newcomers(150, 5)[:10], load_model(folder).version
    sent = [{"id": p["id"], "features": features_of(p)} for p in patients]
    with in_process(tmp_path) as client:
        assert client.get("/models/clinic/shadow").json()["patients"] == 0
        reply = client.post("/predict", json={"patients": sent + sent[:5]}).json()
        assert reply["version"] == served
        assert len(client.get("/models/clinic/versions").json()["versions"]) == 1
        assert client.get("/models/clinic/shadow").json()["outcomes"] == 0
        outcomes = [
            {"prediction_id": given["prediction_id"], "outcome": patient["outcome"]}
            for given, patient in zip(reply["predictions"], patients, strict=False)
        ]
        client.post("/outcomes", json={"outcomes": outcomes}).raise_for_status()
        found = client.get("/models/clinic/shadow").json()
        records = "--records", tmp_path / "records.db"
        afresh = json.loads(run("shadow", "compare", folder, "--json", *records).stdout)
        assert afresh | {"since": found["since"]} == found
        assert "Served \\ shadow" in run("shadow", "compare", folder, *records).stdout
        client.portal.call(client.app.state.service.shadows.update)
        assert 'reticent_shadow_patients{model="clinic"' in client.get("/metrics").text

        old, new = (
            model.predict(list(map(features_of, patients))) for model in (clinic, candidate)
        )
        pairs = Counter(
            (a.predicted_class, b.predicted_class) for a, b in zip(old, new, strict=True)
        )
        assert {
            (a, b): n for a, row in found["answers"].items() for b, n in row.items() if n
        } == pairs
        assert (found["patients"], found["outcomes"]) == (90, 80)  # it was fitted on the other ten
        right = sum(
            a.predicted_class == p["outcome"] for a, p in zip(new, patients[:80], strict=False)
        )
        assert found["shadow"]["accuracy"][0]["overall"]["correct"] == right

        assert "0002-" in run("shadow", "promote", folder).stdout
        client.app.state.service.registry.reload()
        (answer,) = client.post("/predict", json={"patients": sent[:1]}).json()["predictions"]
        assert answer["risk"]["probability"] == new[0].risk.probability
        assert client.get("/models/clinic/shadow").status_code == 404
    assert served in run("rollback", folder).stdout


@pytest.mark.slow
def test_a_broken_shadow_reaches_no_caller_and_is_not_promoted(tmp_path, folder):
    cohort = write_csv(tmp_path / "cohort.csv", make_records(60))
    run("train", cohort, *TRAINING, "--out", folder, "--shadow")
    next(folder.glob("shadow/*/arrays.npz")).write_bytes(b"")
    with in_process(tmp_path) as client:
        assert client.get("/models/clinic/shadow").json()["error"]["code"] == "shadow_failed"
        assert (ask(client).status_code, client.get("/health/ready").json()["refused"]) == (200, 0)
    assert "damaged" in run("shadow", "promote", folder, status=1).stderr
    run("shadow", "discard", folder)
    assert "has no shadow" in run("shadow", "promote", folder, status=1).stderr
    first = run("train", cohort, *TRAINING, "--out", tmp_path / "new", "--shadow", status=1)
    assert "Publish one first" in first.stderr


def test_requests_that_a_shadow_would_refuse_are_told(tmp_path, folder):
    fewer = train(make_records(60), features={"age": {"max": 90}, "mmse": {}})
    fewer.save(folder, shadow=True)
    with in_process(tmp_path) as client:
        sent = [{"features": {"age": age, "mmse": 20, "tau": 3}} for age in (70, 95)]
        client.post("/predict", json={"patients": sent}).raise_for_status()
    found = json.loads(
        run("shadow", "compare", folder, "--json", "--records", tmp_path / "records.db").stdout
    )
    assert (found["patients"], found["unscored"]) == (1, 1)
    assert [w["code"] for w in found["warnings"]] == ["shadow_unscored", "shadow_features_differ"]
