"""A chart that arrives reports its own outcome, under the patient's record number."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import select

from reticent.ehr.fhir import recording
from reticent.ehr.fhir.recording import NO_NUMBER, job_of
from reticent.persistence.mappings import publish_mapping
from reticent.records.audit.chart_outcomes import note_export
from reticent.records.db.tables import declines, patient_outcomes
from reticent.schemas.times import now
from tests.ehr.charts import ORIGINS, ago, bundle, call, mmse, outcome, patient, read
from tests.ehr.fhir_server import authorised, fhir_server
from tests.ehr.test_endings import NUMBERS, diagnosis, mapped, number, visit
from tests.support import in_process, run

PAGED = [{"relation": "next", "url": "http://127.0.0.1/never-called"}]


@pytest.fixture(scope="module")
def site(tmp_path_factory, ehr_models):
    """Only its events ask for Conditions."""
    folder = tmp_path_factory.mktemp("events")
    model = shutil.copytree(ehr_models / "memory", folder / "models/memory")
    publish_mapping(model, mapped(identifier=NUMBERS, eligibility={}))
    with fhir_server() as server, in_process(folder, fhir_servers=server.url) as client:
        client.store, client.server, client.folder = client.app.state.service.store, server, folder
        yield client


def numbered(name, **changes):
    return patient(identifier=[number(name)], **changes)


def hook(site, body):
    return site.post("/cds-services/memory", json=body)


def card(site, body):
    return hook(site, body).raise_for_status().json()["cards"][0]


def kept(site, name):
    columns = (patient_outcomes.c[key] for key in ("outcome", "date", "source", "resource"))
    with site.store.reading() as connection:
        rows = connection.execute(select(*columns).where(patient_outcomes.c.patient == name))
        return [" ".join(map(str, row)) for row in rows]


def declined(site, name):
    with site.store.reading() as connection:
        return connection.scalars(select(declines.c.reason).filter_by(patient=name)).all()


def test_the_prefetch_asks_for_the_events_and_the_example_reports_nothing(site):
    (service,) = site.get("/cds-services").json()["services"]
    assert list(service["prefetch"]) == ["patient", "observations", "conditions", "encounters"]
    assert NO_NUMBER not in card(site, site.get("/cds-services/memory/example").json())["detail"]
    assert kept(site, "Patient/simulated-example") == []


def test_a_patient_who_is_declined_as_dead_has_an_outcome_once(site):
    for _ in range(2):
        assert "uuid" not in card(site, call(numbered("dead", deceasedDateTime="2024-03-01")))
    assert kept(site, "dead") == ["competing 2024-03-01 hook Patient/p1"]
    assert declined(site, "dead") == ["deceased"]


def test_a_call_that_is_refused_for_its_results_still_reports_its_diagnosis(site):
    body = call(numbered("412"), conditions=bundle(diagnosis()), observations=outcome("error"))
    assert hook(site, body).status_code == 412
    assert kept(site, "412") == ["event 2021-03-04 hook Condition/c1"]
    assert declined(site, "412") == ["incomplete_data"]
    del body["prefetch"]["patient"]
    body["context"]["patientId"] = "412"
    assert hook(site, body).status_code == 412
    assert declined(site, "Patient/412") == ["incomplete_data"]


@pytest.mark.parametrize("conditions", ["absent", outcome("error"), bundle(link=PAGED)])
def test_without_the_conditions_there_is_the_same_card_and_no_outcome(site, conditions):
    body = call(numbered("partial"), mmse(), conditions=conditions, encounters=outcome("error"))
    if conditions == "absent":
        del body["prefetch"]["conditions"], body["prefetch"]["encounters"]
    found = card(site, body)
    assert kept(site, "partial") == []
    whole = card(site, call(numbered("whole"), mmse(), encounters=bundle(outcome("warning"))))
    assert found["detail"] == whole["detail"]


def test_what_the_events_need_is_fetched_last_and_its_failure_costs_no_card(site):
    server, body = site.server, authorised(site.server, call(patient()) | {"prefetch": None})
    server.resources = [numbered("fetched"), mmse(), visit("2024-01-02")]
    assert "uuid" in card(site, body)
    assert kept(site, "fetched") == ["last_contact 2024-01-02 hook Encounter/e-2024-01-02"]
    kinds = [path.partition("?")[0] for path, _ in server.calls[2:]]
    assert sorted(kinds) == ["/r4/Condition", "/r4/Encounter"]
    server.resources[0] = numbered("forbidden")
    server.interfere = lambda path, _: (403, {}, {}) if path in kinds else None
    assert "uuid" in card(site, body)
    assert kept(site, "forbidden") == []


def test_an_outcome_that_cannot_be_stored_costs_no_card(site, monkeypatch, caplog):
    def fail(*_):
        raise OSError("patient 4711")

    monkeypatch.setattr(recording, "report_charts", fail)
    assert "uuid" in card(site, call(numbered("4711"), mmse()))
    assert "A chart's outcome for 'memory' was not recorded (OSError)." in caplog.text
    assert "4711" not in "".join(m for m in caplog.messages if "outcome" in m)


def test_a_patient_without_a_number_is_not_the_one_whose_number_is_their_id(site):
    cards = [card(site, call(who, mmse())) for who in (numbered("p1"), patient())]
    names = [site.get(f"/predictions/{each['uuid']}").json()["patient"] for each in cards]
    assert names == ["p1", "Patient/p1"]
    assert ["no single record number" in each["detail"] for each in cards] == [False, True]


def test_monitoring_says_what_waits_for_an_export(site):
    def state():
        model, records = site.folder / "models/memory", site.folder / "records.db"
        done = run("monitor", model, "--records", records)
        return done.stdout + done.stderr

    card(site, call(numbered("waits"), mmse(), encounters=bundle(visit(ago(1)[:10]))))
    assert "Outcomes from charts: none counted, " in (before := state())
    assert "No outcome from a chart counts yet" in before
    note_export(site.store, "memory", date(2024, 6, 1), "test")
    assert "Outcomes from charts count only up to 2024-06-01" in state()
    note_export(site.store, "memory", today := now().date(), "test")
    assert f"counted up to {today}, 0 patients waiting for an export." in (after := state())
    assert "charts score" not in after


def test_an_exact_age_changes_the_digest_only_on_a_birthday(remapped):
    model = remapped(features=ORIGINS | {"age": {"patient": "exact_age"}})
    start, result = datetime(2024, 3, 1, tzinfo=UTC), mmse(effectiveDateTime="2024-02-01")

    def job(days, born="1950-06-01"):
        chart = read(model, patient(birthDate=born), result, now=start + timedelta(days=days))
        return job_of(chart, {"route": "export"}, "salt")

    jobs = job(0), job(60), job(120), job(0, "1950-05-01")
    digests = [each.subjects[0].context["chart"] for each in jobs]
    assert jobs[0].values[0, 0] < jobs[1].values[0, 0]
    assert [digest == digests[0] for digest in digests] == [True, True, False, False]
