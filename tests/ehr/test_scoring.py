"""``reticent charts score``, on exports of a few made-up charts."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from reticent.ehr.bulk import predicting, scoring
from reticent.ehr.bulk.scoring import score_charts
from reticent.errors import DataError
from reticent.monitoring.report import monitor
from reticent.persistence.mappings import publish_mapping
from reticent.persistence.storage import load_model
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.audit.withdrawals import withdraw
from reticent.records.db.store import Store
from reticent.records.db.tables import metadata
from reticent.study.fhir import FhirMapping
from tests.ehr.charts import MAPPING, ORIGINS, STUDY, ago, bundle, condition, mmse, patient, person
from tests.ehr.conformance import checked_assessment, notes, tags
from tests.ehr.test_history import MAPPING as FOLLOWED
from tests.postgres import DATABASES
from tests.simulations.cohorts import DATA
from tests.support import OPERATOR, codes, in_process, make_records, needs_data, newcomers, run

EVENTS = {"event": ["snomed|26929004"], "competing": ["death"]}


def of(name):
    return {"subject": {"reference": f"Patient/{name}"}}


def chart(name, *values, **changes):
    who, *results = person(*values, name=name)
    return [who | changes, *(each | {"id": f"{name}-{each['id']}"} for each in results)]


CHARTS = {
    "ill": chart("ill", 78, 21, 4.4),
    "well": chart("well", 62, 28, 2.5),
    "unsure": chart("unsure", 71, 24, 3.5),
    "young": chart("young", 35),
    "known": [*chart("known"), condition(recordedDate=ago(200), **of("known"))],
}
LATER = CHARTS | {
    "ill": [*CHARTS["ill"], condition(id="c2", recordedDate=ago(3), **of("ill"))],
    "unsure": [*CHARTS["unsure"], mmse(19, 4, **of("unsure"))],
    "new": chart("new"),
}


class Site:
    def __init__(self, folder, store, location):
        self.folder, self.store, self.location = folder, store, location
        self.model, self.out = folder / "models/memory", folder / "out.ndjson"

    def remap(self, **changes):
        publish_mapping(self.model, FhirMapping.model_validate(MAPPING | changes))

    def export(self, charts=CHARTS, days=10, without=None, query=""):
        folder = self.folder / "export"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        kept = [r for each in charts.values() for r in each if r["resourceType"] != without]
        (folder / "all.ndjson").write_text("\n".join(map(json.dumps, kept)))
        if days is not None:
            manifest = {"transactionTime": ago(days), "request": f"/Patient/$export{query}"}
            (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    def score(self, export, **options):
        return score_charts(self.model, export, records=self.location, out=self.out, **options)

    def written(self):
        lines = map(checked_assessment, map(json.loads, self.out.read_text().splitlines()))
        return {each["subject"]["reference"].removeprefix("Patient/"): each for each in lines}

    def records(self):
        return page_of(self.store, Selection(), None, 1000).predictions

    def tables(self):
        with self.store.reading() as connection:
            return {n: set(connection.execute(select(t))) for n, t in metadata.tables.items()}


@pytest.fixture(scope="module")
def trained(train_once, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring") / "memory"
    train_once("ehr-memory", make_records(300), **STUDY).save(folder)
    return folder


def new_site(folder, trained, store, location):
    made = Site(folder, store, location)
    shutil.copytree(trained, made.model)
    made.remap(events=EVENTS)
    return made


@pytest.fixture
def site(tmp_path, trained, monkeypatch):
    monkeypatch.setattr(Store, "give_way", lambda _: None)
    with Store(tmp_path / "records.db") as store:
        yield new_site(tmp_path, trained, store, store.file)


def test_the_command_gives_the_answers_of_fhir_and_a_second_run_changes_nothing(site):
    site.out.touch(mode=0o644)
    words = "charts", "score", site.model, site.export(), "--out", site.out
    done = run(*words, "--records", site.store.file)
    for line in ("Patients 5", "Scored 3", "Declined 2 age 1 excluded_condition 1", "Wrote 3"):
        assert line in " ".join(done.stdout.split())
    assert "[export_stale]: The export is 10 days old" in done.stderr
    written, content, tables = site.written(), site.out.read_bytes(), site.tables()
    assert site.out.stat().st_mode & 0o777 == 0o600
    assert {r.patient: r.prediction_id for r in site.records()} == {
        name: each["identifier"][0]["value"] for name, each in written.items()
    }
    assert {str(record.as_of.date()) for record in site.records()} == {ago(10)[:10]}
    assert {row.patient for row in tables["declines"]} == {"young", "known"}

    assert "Scored 0 Unchanged 3" in " ".join(
        run(*words, "--records", site.store.file).stdout.split()
    )
    assert (site.out.read_bytes(), site.tables()) == (content, tables)

    with in_process(site.folder) as client:
        for name, ours in written.items():
            served = client.post("/fhir/memory", json=bundle(*CHARTS[name])).json()
            assert (ours["meta"], ours["basis"]) == (served["meta"], served["basis"])
            assert ours["note"][:2] == served["note"][:2]
    assert [tags(written[name], "class") for name in ("ill", "well")] == [["converter"], ["stable"]]


def test_a_later_export_scores_what_changed_and_an_older_one_is_refused(site):
    site.score(site.export())
    before, done = site.written(), site.score(site.export(LATER, 1))
    assert (done.scored.total(), done.unchanged, done.warnings) == (2, 1, [])
    assert str(done.counted_until) == ago(1)[:10]
    after = site.written()
    assert (set(after), after["well"]) == ({"well", "unsure", "new"}, before["well"])
    assert "MMSE: 19" in notes(after["unsure"])
    (ill,) = (record for record in site.records() if record.patient == "ill")
    assert (ill.outcome, str(ill.outcome_date)) == ("event", ago(3)[:10])
    tables = site.tables()
    assert {row.patient for row in tables["patient_outcomes"]} == set(LATER)
    for days in (10, None):
        with pytest.raises(DataError, match="has been scored already"):
            site.score(site.export(days=days))
    assert (site.written(), site.tables()) == (after, tables)


def test_without_events_no_export_is_noted_and_an_older_one_is_still_refused(site):
    site.remap()
    assert site.score(site.export(LATER, 1)).counted_until is None
    with pytest.raises(DataError, match="has been scored already"):
        site.score(site.export())
    assert (len(site.records()), site.tables()["exports"]) == (3, set())


def test_a_server_s_prediction_is_reused_and_never_overtaken_by_an_older_chart(site):
    with in_process(site.folder) as client:
        same = client.post("/fhir/memory", json=bundle(*CHARTS["well"])).json()
        client.post("/fhir/memory", json=bundle(*LATER["unsure"]))
        client.post("/fhir/memory?threshold=0.51", json=bundle(*CHARTS["ill"]))
    done = site.score(site.export())
    assert (done.scored, done.unchanged, done.assessed_since) == ({"converter": 1}, 1, 1)
    assert (set(site.written()), site.written()["well"]["id"]) == ({"ill", "well"}, same["id"])


def test_a_chart_whose_prediction_was_withdrawn_is_scored_again(site):
    site.score(site.export())
    wrong = site.written()["well"]["id"]
    withdraw(site.store, wrong, "Another patient's results", OPERATOR)
    assert site.score(site.export()).unchanged == 2
    assert site.written()["well"]["id"] != wrong


def test_the_passing_of_days_is_no_change_to_a_chart(site):
    site.remap(features=ORIGINS | {"age": {"patient": "exact_age"}})
    export = site.export(days=None)
    site.score(export, at=datetime.now(UTC) - timedelta(days=20))
    content = site.out.read_bytes()
    assert (site.score(export, at=datetime.now(UTC)).unchanged, site.out.read_bytes()) == (
        3,
        content,
    )


def test_a_run_that_was_cut_short_counts_nothing_until_the_next_completes_it(site, monkeypatch):
    site.score(site.export())
    before, export, calls = site.out.read_bytes(), site.export(LATER, 1), []

    def report(*given, real=scoring.report_charts):
        calls.append(given)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(scoring, "_BATCH", 2)
    monkeypatch.setattr(scoring, "report_charts", report)
    with pytest.raises(KeyboardInterrupt):
        site.score(export)
    assert (site.out.read_bytes(), len(site.tables()["exports"])) == (before, 1)
    site.score(export)
    outcomes = sorted((record.patient, record.outcome or "") for record in site.records())
    assert [name for name, _ in outcomes] == ["ill", "new", "unsure", "unsure", "well"]
    assert (outcomes[0][1], len(site.tables()["exports"])) == ("event", 2)


@pytest.fixture(params=DATABASES)
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return tmp_path / "records.db"


@pytest.fixture
def store(location):
    with Store(location) as opened:
        yield opened


def test_two_runs_at_once_record_nothing_twice(tmp_path, trained, store, location, monkeypatch):
    site = new_site(tmp_path, trained, store, location)
    export, others = site.export(days=None), []

    def add_after_another_run(*given):
        monkeypatch.undo()
        site.score(export)
        others.append((site.out.read_bytes(), site.tables()))
        return predicting.add_scored(*given)

    monkeypatch.setattr(predicting, "add_scored", add_after_another_run)
    assert (site.score(export).unchanged, len(site.records())) == (3, 3)
    assert others == [(site.out.read_bytes(), site.tables())]


@pytest.mark.parametrize("kind", ["Condition", "Observation"])
def test_a_kind_that_the_export_lacks_is_never_read_as_absence(site, kind):
    done = site.score(site.export(days=1, without=kind))
    assert codes(done.warnings) == ["export_lacks_resources", "export_not_counted"]
    assert (done.declined.total(), site.records(), site.tables()["exports"]) == (5, [], set())


def test_an_export_of_some_patients_is_scored_but_not_counted(site):
    done = site.score(site.export(days=1, query="?patient=ill"))
    assert (done.scored.total(), codes(done.warnings)) == (3, ["export_not_counted"])
    assert site.tables()["exports"] == set()


def test_what_cannot_be_scored_is_refused_and_leaves_nothing(site):
    def refusal(export, *more):
        words = "charts", "score", site.model, export, "--out", site.out, *more
        return run(*words, "--records", site.store.file, status=1).stderr

    empty = site.tables()
    assert "limited by _since" in refusal(site.export(query="?_since=2020-01-01"))
    assert "some Conditions" in refusal(site.export(query="?_typeFilter=Condition%3Fcode%3D1"))
    assert "in the future" in refusal(site.export(), "--at", "2999-01-01")
    run("retire", site.model)
    assert "is retired" in refusal(site.export())
    assert (site.tables(), site.out.exists()) == (empty, False)


def test_patients_who_share_a_record_number_are_left_out(site):
    site.remap(identifier="urn:mrn")
    numbers = {"ill": "7", "well": "7", "unsure": "8"}
    charts = CHARTS | {
        name: chart(name, identifier=[{"system": "urn:mrn", "value": number}])
        for name, number in numbers.items()
    }
    done = site.score(site.export(charts, 1))
    assert [record.patient for record in site.records()] == ["8"]
    assert codes(done.warnings) == ["patients_not_told_apart", "filed_by_id"]


@pytest.mark.parametrize(("older", "raised"), [(0, False), (12, True)])
def test_the_order_of_an_export_is_no_drift_but_other_patients_are(
    site, monkeypatch, older, raised
):
    monkeypatch.setattr(scoring, "_BATCH", 30)
    patients = sorted((p for p in newcomers(150, 1) if p["tau"]), key=lambda p: p["age"])
    charts = {
        number: chart(f"n{number:03d}", p["age"] + older, p["mmse"], p["tau"], p["sex"])
        for number, p in enumerate(patients)
    }
    export = site.export(charts | {"known": CHARTS["known"]})
    score_charts(site.model, export, records=site.location)
    drift = monitor(site.store, load_model(site.model)).alarms.drift
    assert (drift.raised, drift.observations > 130) == (raised, True)


@needs_data
def test_a_real_export_without_observations_is_read_and_declined(site):
    done = site.score(DATA / "bulk")
    assert done.declined.total() == done.patients > 10
    assert "every Observation" in done.warnings[0].message


def test_a_death_that_the_chart_learns_late_counts_although_the_patient_was_scored_since(site):
    site.remap(events={"event": ["death"], "deaths_complete": True})
    site.score(site.export(days=10))
    unaware = CHARTS | {"unsure": [*CHARTS["unsure"], mmse(19, 9, **of("unsure"))]}
    assert site.score(site.export(unaware, 4)).scored.total() == 1
    who, *results = unaware["unsure"]
    told = unaware | {"unsure": [who | {"deceasedDateTime": ago(7)}, *results]}
    assert "refused" not in site.score(site.export(told, 1)).outcomes
    before, after = (record for record in site.records() if record.patient == "unsure")
    assert (before.outcome, str(before.outcome_date)) == ("event", ago(7)[:10])
    assert after.outcome is None


def test_the_records_are_never_replaced_by_the_risk_assessments(site):
    site.score(export := site.export())
    tables, site.out = site.tables(), site.store.file
    with pytest.raises(DataError, match="holds the records"):
        site.score(export)
    assert site.tables() == tables


def test_with_a_history_new_visits_are_a_change_and_a_new_day_is_none(site, followed):
    followed.save(model := site.folder / "models/followed")
    publish_mapping(model, FhirMapping.model_validate(FOLLOWED))
    site.model = model

    def seen(name, *days):
        return [patient(id=name), *(mmse(25, n, id=f"{name}{n}", **of(name)) for n in days)]

    charts = {"back": seen("back", 400, 100), "gone": seen("gone", 900, 600)}
    assert site.score(site.export(charts, 90)).scored.total() == 2
    done = site.score(site.export(charts | {"back": seen("back", 400, 100, 50, 20)}, 10))
    assert (done.scored.total(), done.unchanged) == (1, 1)
    assert [len(record.history) for record in site.records() if record.patient == "back"] == [1, 3]
