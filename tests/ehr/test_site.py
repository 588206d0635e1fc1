"""What a site changes and sees: its own mapping, and the patients who are declined."""

import json
import shutil

import pytest
import tomli_w

from reticent.records.db.store import Store
from tests.ehr.charts import (
    LOCAL,
    MAPPING,
    ORIGINS,
    bundle,
    call,
    concept,
    condition,
    mmse,
    outcome,
    patient,
    person,
)
from tests.support import in_process, make_records, run, train

LOCAL_MMSE = mmse(12, 3, code=concept(LOCAL, "4711", display="Mini-mental"))


@pytest.fixture
def folder(tmp_path, ehr_models):
    return shutil.copytree(ehr_models / "memory", tmp_path / "models/memory")


def written(path, **origins):
    path.write_text(tomli_w.dumps({"fhir": MAPPING | {"features": ORIGINS | origins}}))
    return path


def test_a_mapping_is_changed_without_retraining_and_named_in_the_record(tmp_path, folder):
    mapping = tmp_path / "site.toml"
    mapping.write_text(
        run("mapping", "show", folder).stdout.replace(f"{LOCAL}|mmse", f"{LOCAL}|4711")
    )
    with in_process(tmp_path) as client:

        def record():
            client.app.state.service.registry.reload()
            (card,) = client.post("/cds-services/memory", json=call(*person(), LOCAL_MMSE)).json()[
                "cards"
            ]
            found = client.get(f"/predictions/{card['uuid']}").json()
            return found["features"]["mmse"], found["context"]["mapping"], found["version"]

        before = record()
        name = run("mapping", "set", folder, mapping).stdout.split()[1]
        assert (before[:2], record()) == ((21, "study"), (12, name, before[2]))
        assert "4711" in client.get("/cds-services").text
        places = "--records", tmp_path / "records.db", "--models"
        run("backup", tmp_path / "b", *places, tmp_path / "models")
        run("restore", tmp_path / "b", *places, tmp_path / "restored")
        assert name in run("mapping", "show", tmp_path / "restored/memory").stdout
        run("mapping", "reset", folder)
        assert record() == before
    assert name in run("mapping", "list", folder).stdout
    assert "4711" not in run("mapping", "show", folder).stdout
    assert "4711" in run("mapping", "show", folder, "--name", name).stdout
    stored = folder / f"mappings/{name}.json"
    stored.write_text(stored.read_text().replace("4711", "4712"))
    assert "was changed" in run("mapping", "show", folder, "--name", name, status=1).stderr


def test_a_mapping_that_does_not_fit_is_never_used(tmp_path, folder):
    wrong = written(tmp_path / "wrong.toml", moca={"patient": "age"})
    assert "has no 'moca'" in run("mapping", "set", folder, wrong, status=1).stderr
    run("mapping", "set", folder, written(tmp_path / "site.toml"))
    train(make_records(60), drop=["tau"], horizon=4).save(folder)
    with in_process(tmp_path) as client:
        reply = client.post("/cds-services/memory", json=call(*person()))
        assert (reply.status_code, "Mapping 0001" in reply.text) == (503, True)
        assert client.post("/predict", json={"patients": [{"features": {"age": 70}}]}).is_success
    assert "# Mapping 0001" in run("mapping", "show", folder).stdout
    version = next(folder.glob("0001-*"))
    assert "folder above" in run("mapping", "read", version, wrong, status=1).stderr


def test_a_command_shows_what_is_read_and_passed_over(tmp_path, folder):
    chart = bundle(
        *person(), mmse(5, 2, status="preliminary"), mmse(25, 90), LOCAL_MMSE, condition()
    )
    (file := tmp_path / "chart.json").write_text(json.dumps(chart), "utf-8-sig")
    shown = run("mapping", "read", folder, file).stdout
    for line in (
        "Observation/mmse-30-21)",
        "passed over, not final: Observation/mmse-2-5",
        "passed over, superseded: Observation/mmse-90-25",
        f"1 of {LOCAL}|4711 Mini-mental",
        "Declined: the record already lists dementia",
    ):
        assert line in shown
    trial = written(tmp_path / "trial.toml", mmse={"codes": f"{LOCAL}|4711", "units": "1"})
    assert "mmse: 12 " in run("mapping", "read", folder, file, "--mapping", trial).stdout
    with in_process(tmp_path) as client:
        served = client.post("/fhir/memory/reading", json=chart).json()
        assert served == json.loads(run("mapping", "read", folder, file, "--json").stdout)
        assert client.get("/declined").json()["declined"] == []
    file.write_text(json.dumps(call(*person())))
    assert "The model would be asked." in run("mapping", "read", folder, file).stdout
    for content, fault in (("{\n]", "line 2"), ('{"hook": "patient-view"}', "hookInstance")):
        file.write_text(content)
        assert fault in run("mapping", "read", folder, file, status=1).stderr


def test_a_list_that_a_hook_leaves_out_is_unknown_and_an_empty_one_is_absence(tmp_path, folder):
    run(
        "mapping",
        "set",
        folder,
        written(tmp_path / "site.toml", tau={"medications": "rxnorm|6809"}),
    )
    with in_process(tmp_path) as client:
        assert "medications" in client.get("/cds-services").json()["services"][0]["prefetch"]
        for sent, expected in (
            ({}, None),
            ({"medications": None}, 0),
            ({"medications": outcome("error")}, None),
        ):
            (card,) = client.post("/cds-services/memory", json=call(*person(), **sent)).json()[
                "cards"
            ]
            assert client.get(f"/predictions/{card['uuid']}").json()["features"]["tau"] == expected


def test_declined_patients_are_counted_once_by_reason_and_erased_for_good(tmp_path, folder, store):
    location = str(store.file or store._engine.url.render_as_string(False).replace("+psycopg", ""))
    places = "--records", location, "--models", folder.parent
    with in_process(tmp_path, records=location) as client:
        for body in (
            call(patient(30, id="young")),
            call(patient(30, id="young")),
            call(*person(name="later"), conditions=outcome("error")),
            call(*person(name="later")),
        ):
            client.post("/cds-services/memory", json=body)
        client.post("/fhir/memory", json=bundle(patient(30), condition()))
        counts = client.get("/models/memory/declined").json()
        assert (counts["patients"], counts["never_predicted"]) == (3, 2)
        assert {reason: tuple(own.values()) for reason, own in counts["reasons"].items()} == {
            "age": (2, 2),
            "excluded_condition": (1, 1),
            "incomplete_data": (1, 0),
        }
        assert (
            'reticent_declines_total{model="memory",reason="age"} 3.0'
            in client.get("/metrics").text
        )
    assert "Charts declined" in run("monitor", folder, *places[:2]).stdout
    run("backup", tmp_path / "before", *places)
    run("records", "erase", "--patient", "young", *places)
    run("backup", tmp_path / "after", *places)
    with Store(tmp_path / "new.db"):
        anew = "--records", tmp_path / "new.db", "--models", folder.parent
    for where, backups in ((places, ["before"]), (anew, ["before", "after"])):
        for backup in backups:
            run("restore", tmp_path / backup, *where)
        listed = json.loads(run("records", "declined", "--reason", "age", *where[:2]).stdout)
        assert [each["patient"] for each in listed["declined"]] == ["p1"]
