"""A model of death in service: exports, Bundles, people and the operator's commands together."""

import json
from types import SimpleNamespace

import pytest

import reticent
from reticent.errors import ServiceError
from reticent.persistence.mappings import publish_mapping
from reticent.records.db.store import Store
from tests.ehr.charts import STUDY, ago, bundle
from tests.ehr.test_endings import DEATH, NUMBERS, mapped, number, visit
from tests.ehr.test_scoring import Site, chart
from tests.postgres import DATABASES
from tests.support import make_records, run, serving

DIED = ago(3)[:10]


def numbered(name, seen=(40,), **changes):
    visits = [visit(ago(days)[:10], whose=name) | {"id": f"{name}-{days}"} for days in seen]
    return [*chart(name, identifier=[number(f"00{name}")], **changes), *visits]


def charts(**changes):
    """Only 3 has stopped coming."""
    dying = {"1": numbered("1", **changes), "3": numbered("3", [900], **changes)}
    return dying | {"2": numbered("2")}


@pytest.fixture(params=DATABASES)
def live(request, tmp_path, train_once):
    location = tmp_path / "records.db"
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    model = tmp_path / "models/memory"
    train_once("ehr-memory", make_records(300), **STUDY).save(model)
    publish_mapping(model, mapped(DEATH, identifier=NUMBERS, eligibility={}))

    def command(*words, records=location, **options):
        settings = {"RETICENT_RECORDS": str(records), "RETICENT_MODELS": str(model.parent)}
        return run(*words, environment=settings, **options)

    with (
        Store(location) as store,
        serving(tmp_path, "serve", "--records", location) as server,
        reticent.Client(str(server.client.base_url)) as client,
    ):
        site = Site(tmp_path, store, location)
        yield SimpleNamespace(site=site, server=server, client=client, command=command)


def score(live, *given):
    words = "charts", "score", live.site.model, live.site.export(*given), "--out", live.site.out
    return " ".join(live.command(*words).stdout.split())


def shown(live, name):
    record, *_ = live.client.records(patient=name)
    return record.outcome, str(record.outcome_date), record.outcome_source, record.outcome_waiting


def counted(site):
    return {
        row.patient: (row.outcome, str(row.outcome_date)) for row in site.tables()["predictions"]
    }


def test_a_death_comes_back_by_itself_and_is_kept_like_any_record(live, tmp_path):
    site, http = live.site, live.server.client
    assert "Scored 3" in score(live, charts(), 10)
    dead = charts(deceasedDateTime=DIED)
    reply = http.post("/fhir/memory", json=bundle(*dead["1"])).raise_for_status().json()
    assert "prediction" not in reply
    assert shown(live, "001") == ("event", DIED, "bundle", True)
    waiting = http.get("/models/memory/monitoring").json()["charts"]
    assert waiting == {"counted_until": ago(10)[:10], "waiting": 1}
    assert counted(site)["001"] == (None, "None")

    score(live, dead, 1)
    assert shown(live, "001") == ("event", DIED, "bundle", False)
    assert shown(live, "003") == ("event", DIED, "export", False)
    expected = {"001": ("event", DIED), "002": (None, "None"), "003": (None, "None")}
    assert counted(site) == expected
    told = json.loads(live.command("records", "outcomes", "--patient", "003").stdout)
    for found in (told, http.get("/outcomes", params={"patient": "003"}).json()):
        assert found["outcomes"][0]["standing"]["censored_on"] == ago(900)[:10]
    before = site.tables(), site.out.read_bytes()
    assert "Scored 0 Unchanged 1" in score(live, dead, 1)
    assert (site.tables(), site.out.read_bytes()) == before

    with pytest.raises(ServiceError, match="a death, but the patient was assessed on a later day"):
        live.client.report_patients({"002": ("event", ago(20)[:10])})
    (table := tmp_path / "o.csv").write_text(
        f"patient,outcome,outcome_date\n001,event,{ago(5)[:10]}"
    )
    imported = live.command("records", "import-outcomes", table, "--model", "memory")
    assert "1 corrected" in imported.stdout
    score(live, dead, 0)
    assert shown(live, "001") == ("event", ago(5)[:10], "person", False)

    live.command("backup", tmp_path / "backup")
    with Store(tmp_path / "new.db") as store:
        live.command("restore", tmp_path / "backup", records=store.file)
        restored, original = Site(tmp_path, store, store.file).tables(), site.tables()
    for name in ("predictions", "outcomes", "patient_outcomes", "exports"):
        assert restored[name] == original[name] != set()
    live.command("records", "erase", "--patient", "001")
    live.command("restore", tmp_path / "backup")
    assert {row.patient for row in site.tables()["patient_outcomes"]} == {"002", "003"}
    assert http.get("/outcomes", params={"patient": "001"}).json()["outcomes"] == []
