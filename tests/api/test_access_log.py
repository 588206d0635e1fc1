"""Who saw what, and what an erasure says of itself."""

import json
import sqlite3
from contextlib import closing

import pytest

from reticent.cohort.keys import are_among, keys_of_ids
from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key, revoke_key
from reticent.records.db.store import Store
from reticent.records.maintenance import removal
from reticent.serving.background import refusals
from tests.support import OPERATOR, ask, bearer, eventually, in_process, make_records, run, train

RIGHTS = {"ehr": "predict", "ann": "records", "bob": "records", "dpo": "erase", "auditor": "audit"}


@pytest.fixture
def hospital(store, models, tmp_path):
    keys = {name: bearer(create_key(store, name, [r], OPERATOR)) for name, r in RIGHTS.items()}
    location = str(store.file or store._engine.url.render_as_string(False).replace("+psycopg", ""))
    with in_process(tmp_path, models=models, records=location) as client:

        def log(**query):
            reply = client.get("/accesses", params=query, headers=keys["auditor"])
            return reply.raise_for_status().json()["accesses"]

        client.keys, client.log, client.location = keys, log, location
        yield client


def who(entries):
    return [(entry["caller"], entry["action"]) for entry in entries]


def test_who_looked_at_a_patient_is_known_even_after_their_erasure(hospital):
    keys = hospital.keys
    own, other = (
        ask(hospital, name, headers=keys["ehr"]).json()["predictions"][0]["prediction_id"]
        for name in ("MRN-1", "MRN-2")
    )
    seen = hospital.get(f"/predictions/{own}", headers=keys["ann"])
    hospital.get(f"/predictions/{other}", headers=keys["bob"])
    hospital.get("/predictions", params={"patient": "MRN-2"}, headers=keys["bob"])
    hospital.get("/predictions.csv", params={"model": "paper"}, headers=keys["ann"])
    hospital.get("/predictions.csv", headers=keys["bob"])
    run("records", "list", "--records", hospital.location)
    predicted, read, exported, listed = hospital.log(patient="MRN-1")
    assert who([predicted, read, exported]) == [
        ("ehr", "predict"),
        ("ann", "read"),
        ("bob", "export"),
    ]
    assert (read["request_id"], exported["count"]) == (seen.headers["x-request-id"], 2)
    assert listed["caller"].startswith("user")
    hospital.delete("/predictions", params={"patient": "MRN-1"}, headers=keys["dpo"])
    after = hospital.log(patient="MRN-1")
    assert after[:3] == [read, exported, listed]
    assert who(after[3:]) == [("auditor", "audit"), ("dpo", "erase")]
    assert "MRN" not in json.dumps(hospital.log())
    flags = "--patient", "MRN-1", "--action", "export", "--records", hospital.location
    assert who(json.loads(run("records", "accesses", *flags).stdout)["accesses"]) == [
        ("bob", "export")
    ]


def test_the_backups_that_hold_a_patient_are_known_after_their_erasure(hospital, tmp_path):
    for name in ("MRN-1", "MRN-2"):
        ask(hospital, name, headers=hospital.keys["ehr"])
    (tmp_path / "none").mkdir()
    places = "--records", hospital.location, "--models", tmp_path / "none"
    run("backup", tmp_path / "holds", *places, status=3)
    for name in ("MRN-1", "MRN-2"):
        run("records", "erase", "--patient", name, *places)
    run("backup", tmp_path / "lacks", *places, status=3)
    found = hospital.log(patient="MRN-1", action="backup")
    assert [entry["detail"].get("backup") for entry in found] == [None, "holds"]


def test_key_changes_and_refusals_are_logged_and_a_flood_is_one_count(hospital, store, monkeypatch):
    revoke_key(store, "bob", OPERATOR)
    eventually(lambda: hospital.get("/models", headers=hospital.keys["bob"]).status_code == 401)
    assert hospital.get("/predictions/SECRET", headers=hospital.keys["ehr"]).status_code == 403
    for _ in range(30):
        assert ask(hospital, headers=bearer("rtc_SECRET")).status_code == 401
    monkeypatch.setattr(refusals, "_WINDOW_SECONDS", 0)
    hospital.portal.call(hospital.app.state.service.refusals.flush)
    refused = hospital.log(action="refuse")
    assert [(e["caller"], e["detail"]["cause"], e["count"]) for e in refused] == [
        ("bob", "revoked_key", 1),
        ("ehr", "forbidden", 1),
        ("anonymous", "unknown_key", 1),
        ("anonymous", "unknown_key", 29),
    ]
    assert "SECRET" not in json.dumps(refused)
    assert [e["detail"]["key"] for e in hospital.log(action="create_key")] == list(RIGHTS)
    assert who(hospital.log(action="revoke_key")) == [(OPERATOR.name, "revoke_key")]


def test_pages_of_the_log_leave_nothing_out(hospital):
    for _ in range(3):
        ask(hospital, headers=hospital.keys["ehr"])
        hospital.get("/predictions", headers=hospital.keys["ann"])
    first = hospital.log(patient="p", limit=4)
    rest = hospital.log(patient="p", after=first[-1]["id"], limit=2)
    assert [entry["action"] for entry in first + rest] == ["predict", "read"] * 3


def test_what_cannot_be_logged_is_not_shown(hospital, store):
    ask(hospital, headers=hospital.keys["ehr"])
    with store.writing() as connection:
        connection.exec_driver_sql("DROP TABLE accessed_patients")
    assert hospital.get("/predictions", headers=hospital.keys["ann"]).status_code == 503


def test_an_erasure_behind_a_reader_says_so_and_is_finished_later(tmp_path, models, monkeypatch):
    monkeypatch.setattr(removal, "_SCRUB_SECONDS", 0.1)

    def on_disk():
        return any(b"MARKER" in file.read_bytes() for file in tmp_path.glob("records.db*"))

    with in_process(tmp_path, models=models) as client:
        ask(client, "MARKER")
        with closing(sqlite3.connect(tmp_path / "records.db")) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM predictions").fetchall()
            reply = client.delete("/predictions", params={"patient": "MARKER"})
            assert (reply.status_code, reply.json()["complete"]) == (202, False)
            flags = "--records", tmp_path / "records.db", "--models", models
            again = run("records", "erase", "--patient", "MARKER", *flags, status=3)
            assert "erasure_pending" in again.stderr
            assert "reticent_erasures_pending 2.0" in client.get("/metrics").text
        eventually(lambda: "reticent_erasures_pending 0.0" in client.get("/metrics").text)
    assert not on_disk()


def test_clearing_the_log_keeps_no_writer_waiting_for_a_reader(tmp_path):
    with Store(tmp_path / "r.db") as store, closing(sqlite3.connect(store.file)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM access_keys").fetchall()
        create_key(store, "a", [Permission.PREDICT], OPERATOR)
        with store.reading() as connection:
            asked = []
            connection.connection.driver_connection.set_trace_callback(asked.append)
        assert not store.scrub(0)
    truncation = asked.index("PRAGMA wal_checkpoint(TRUNCATE)")
    assert "PRAGMA busy_timeout = 20" in asked[:truncation]


def test_erasure_names_the_versions_fitted_on_the_patient(hospital, models):
    reply = hospital.delete("/predictions", params={"patient": "250"}, headers=hospital.keys["dpo"])
    assert reply.json()["fitted_versions"] == [f"clinic/{load_model(models / 'clinic').version}"]


def test_two_models_of_the_same_patients_share_no_digest():
    packed = [train(make_records(40, seed))._metadata.fitted_on for seed in (0, 1)]
    (salt, digests), (other_salt, others) = (text.split(":") for text in packed)
    assert salt != other_salt
    assert not are_among(keys_of_ids(["007"]), digests).any()
    assert not are_among(keys_of_ids(["007"]), f"{salt}:{others}").any()
    assert are_among(keys_of_ids(["007", "40"]), packed[0]).tolist() == [True, False]
