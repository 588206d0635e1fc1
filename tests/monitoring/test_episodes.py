"""Alarms as episodes, and the earlier versions that nobody looks at."""

import json
import re
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import DateTime, column, insert, table

from reticent.monitoring import outdated
from reticent.monitoring import report as reporting
from reticent.monitoring.outdated import EarlierVersions, begin_report
from reticent.monitoring.report import monitor
from reticent.persistence.storage import load_model
from reticent.records.alarms import LaterAlarmError, acknowledge_alarm, list_alarms
from reticent.records.audit.outcomes import Report, attach
from reticent.records.audit.withdrawals import reinstate, withdraw
from reticent.records.db.store import Store
from reticent.records.maintenance.health import read_status
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from reticent.records.monitoring import keep_report
from reticent.schemas.monitoring import Cause
from reticent.schemas.times import now
from reticent.serving.background import trackers
from tests.records.migrating import writing_in_format
from tests.simulations import diagnoses
from tests.support import (
    OPERATOR,
    ROOT,
    eventually,
    in_process,
    make_records,
    newcomers,
    record,
    run,
    train,
)

OPPOSITE = {"stable": "converter", "converter": "stable"}


class Clinic:
    """A version that has scored patients, whose outcomes can be put right or wrong."""

    def __init__(self, store, folder, count=160, **options):
        self.store, self.saved, self.patients = store, load_model(folder), newcomers(count, 1)
        self.entries = record(store, self.saved, self.patients, report=False, **options)

    def report(self, wrong=lambda _: False):
        reports = [
            Report(entry.id, OPPOSITE[p["outcome"]] if wrong(p) else p["outcome"], correction=True)
            for entry, p in zip(self.entries, self.patients, strict=True)
        ]
        attach(self.store, reports, "test")

    def begin(self):
        basis = begin_report(self.store, self.saved)
        return monitor(self.store, self.saved), basis

    def judge(self, wrong=None):
        if wrong:
            self.report(wrong)
        assert keep_report(self.store, *self.begin())
        return self.alarms()

    def alarms(self):
        return list_alarms(self.store, "clinic")

    def acknowledge(self, note, alarm_id=None):
        whose = "clinic", self.saved.version, "accuracy"
        return acknowledge_alarm(self.store, *whose, note, OPERATOR, alarm_id)


def everyone(_):
    return True


def nobody(_):
    return False


def converters(patient):
    return patient["outcome"] == "converter"


@pytest.fixture
def folder(tmp_path, clinic):
    clinic.save(tmp_path / "models/clinic")
    return tmp_path / "models/clinic"


@pytest.fixture
def records(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


@pytest.fixture
def promptly(monkeypatch):
    """No record is committed late here, so a version is idle as soon as it has been judged."""
    monkeypatch.setattr(outdated, "LATENESS", timedelta())


def test_an_alarm_that_clears_and_rises_again_is_a_new_one(store, folder):
    site = Clinic(store, folder)
    (first,) = site.judge(everyone)
    assert site.acknowledge("The codes were swapped.")
    assert [(a.id, a.cleared) for a in site.judge()] == [(first.id, None)]
    (mended,) = site.judge(nobody)
    assert mended.cleared
    second, earlier = site.judge(everyone)
    assert (second.acknowledged, second.cleared, earlier) == (None, None, mended)
    assert earlier.note == "The codes were swapped."
    # Somebody who saw only the first cannot close the second.
    assert not site.acknowledge("Late.", first.id)
    with pytest.raises(LaterAlarmError, match=second.id):
        site.acknowledge("Late.")
    assert read_status(store).open_alarms == {"clinic": 1}
    site.acknowledge("Again.", second.id)
    assert [a.note for a in site.judge()] == ["Again.", "The codes were swapped."]


def test_reports_that_arrive_out_of_order_neither_clear_nor_reopen(store, folder):
    site = Clinic(store, folder)
    sound, basis = site.begin()
    (first,) = site.judge(everyone)
    ahead = basis._replace(time=now() + timedelta(hours=1))  # by its replica's clock
    assert not keep_report(store, sound, ahead)
    assert site.judge() == [first]
    failing = site.begin()
    cleared = site.judge(nobody)
    assert not keep_report(store, *failing)
    assert site.alarms() == cleared


def test_replicas_on_either_side_of_the_limit_for_drift_make_one_alarm(records, folder):
    site = Clinic(records, folder, 1)
    record(records, site.saved, [p | {"age": 95} for p in newcomers(150, 2)], report=False)
    (first,) = site.judge()
    for evidence, count in ((1.25, 1), (0.2, 2)):
        report, basis = site.begin()
        quiet = {"raised": False, "leading": (), "causes": (), "log10_evidence": evidence}
        alarms = replace(report.alarms, drift=replace(report.alarms.drift, **quiet))
        keep_report(records, replace(report, alarms=alarms), basis)
        assert (len(site.judge()), site.alarms()[-1].id) == (count, first.id)


def test_an_acknowledged_alarm_hides_no_other_group(records, folder):
    site, men = Clinic(records, folder), "sex is male"
    (first,) = site.judge(lambda p: p["sex"] == "female")
    assert "sex is female" in first.leading
    assert men not in first.leading
    site.acknowledge("Women's outcomes.")
    second, _ = site.judge(everyone)
    assert men in second.leading
    assert not set(first.causes) & set(second.causes)
    site.acknowledge("Men's too.", second.id)
    site.judge(lambda p: p["sex"] == "male")
    third, *others = site.judge(everyone)  # the first never cleared as a whole
    assert "sex is female" in third.leading
    assert (third.acknowledged, len(others)) == (None, 2)


def test_each_promise_about_a_class_is_a_cause_of_its_own(records, tmp_path, differential):
    saved = load_model(differential.save(tmp_path / "m"))
    patients = [p | {"id": f"n{p['id']}", "outcome": "AD"} for p in diagnoses.records(300, 1)]
    record(records, saved, patients)
    causes = monitor(records, saved).alarms.accuracy.causes
    assert {Cause("FTD", "accuracy"), Cause("FTD", "possible_classes")} <= set(causes)


def test_an_open_alarm_grows_and_an_acknowledgement_covers_what_was_seen(records, folder):
    site = Clinic(records, folder)
    (seen,) = site.judge(converters)
    (grown,) = site.judge(everyone)
    assert ("stable" in seen.leading, "stable" in grown.leading) == (False, True)
    assert (grown.raised, read_status(records).open_alarms) == (seen.raised, {"clinic": 1})
    site.acknowledge("Converters only.", seen.id)
    assert {a.id: a.note for a in site.judge()} == {seen.id: "Converters only.", grown.id: None}


def restore(file, store):
    with open_snapshot(file) as snapshot:
        merge_records(snapshot, store, OPERATOR, file.name)


def test_backups_keep_episodes_in_any_order(store, folder, tmp_path):
    site, files = Clinic(store, folder), [tmp_path / "early.db", tmp_path / "late.db"]
    site.judge(everyone)
    write_snapshot(store, files[0])
    site.acknowledge("Known.")
    site.judge(nobody)
    expected = site.judge(everyone)
    write_snapshot(store, files[1])
    restore(files[0], store)
    assert site.judge() == expected
    for number, order in enumerate((files, files[::-1])):
        with Store(tmp_path / f"new-{number}.db") as site.store:
            for file in order:
                restore(file, site.store)
            assert site.judge() == expected


def test_the_first_acknowledgement_stands_on_both_sides(records, folder, tmp_path):
    site = Clinic(records, folder)
    site.judge(everyone)
    write_snapshot(records, tmp_path / "open.db")
    with Store(tmp_path / "other.db") as other:
        restore(tmp_path / "open.db", other)
        for site.store, note in (other, "First."), (records, "Second."):
            site.acknowledge(note)
            write_snapshot(site.store, tmp_path / note)
        for site.store, note in (other, "Second."), (records, "First."):
            restore(tmp_path / note, site.store)
            assert [alarm.note for alarm in site.alarms()] == ["First."]


def test_released_alarms_keep_their_notes_and_do_not_reopen(store, folder, tmp_path):
    version, raised = load_model(folder).version, now() - timedelta(days=9)
    rows = [
        {"kind": "accuracy", "leading": '["stable", "converter"]', "acknowledged": raised},
        {"kind": "drift", "leading": '["age"]', "acknowledged": None},
    ]
    said = [{"caller": "ann", "note": "Known."}, {"caller": None, "note": None}]
    whose = {"model": "clinic", "version": version, "time": raised}
    rows = [row | more | whose for row, more in zip(rows, said, strict=True)]
    times = [column(name, DateTime) for name in ("time", "acknowledged")]
    texts = map(column, ("model", "version", "kind", "leading", "caller", "note"))
    released = table("alarms", *times, *texts)
    with writing_in_format(store, "0005") as connection:
        connection.execute(insert(released), rows)
    accuracy, drift = migrated = list_alarms(store, "clinic")
    assert (accuracy.acknowledged_by, accuracy.note, drift.acknowledged) == ("ann", "Known.", None)
    assert (drift.leading, drift.raised.replace(tzinfo=None)) == (("age",), raised)

    backup = tmp_path / "released.db"
    shutil.copyfile(ROOT / "tests/fixtures/records/format-0005.db", backup)
    with closing(sqlite3.connect(backup)) as old, old:
        for row in json.loads(json.dumps(rows, default=str)):
            old.execute(f"INSERT INTO alarms ({','.join(row)}) VALUES (:{',:'.join(row)})", row)
    restore(backup, store)
    assert list_alarms(store, "clinic") == migrated

    site = Clinic(store, folder)
    site.report(everyone)
    report, basis = site.begin()
    classes = tuple(c for c in report.alarms.accuracy.causes if c.name in OPPOSITE)
    alarms = replace(report.alarms, accuracy=replace(report.alarms.accuracy, causes=classes))
    keep_report(store, replace(report, alarms=alarms), basis)
    assert [a for a in site.alarms() if a.alarm == "accuracy"] == [accuracy]


@pytest.mark.usefixtures("promptly")
def test_an_earlier_version_is_read_again_only_when_its_records_change(store, tmp_path, clinic):
    folder = tmp_path / "models/clinic"
    site = Clinic(store, clinic.save(folder), 20)
    served, old = load_model(clinic.save(folder)), [site.saved.version]
    watcher = EarlierVersions(store, folder, "clinic")

    def found():
        """The same after a restart."""
        versions = watcher.outdated(served.version)
        assert EarlierVersions(store, folder, "clinic").outdated(served.version) == versions
        site.judge()
        return versions

    assert (found(), found()) == (old, [])
    record(store, served, newcomers(3, 2))
    erase_patient(store, "2-000", OPERATOR, tmp_path / "models")
    assert found() == []
    site.report()
    assert (found(), found()) == (old, [])
    withdraw(store, site.entries[1].id, "The wrong patient.", OPERATOR)
    assert (found(), found()) == (old, [])
    reinstate(store, site.entries[1].id, OPERATOR)
    assert (found(), found()) == (old, [])
    erase_patient(store, "1-000", OPERATOR, tmp_path / "models")
    assert (found(), found()) == (old, [])
    restore(ROOT / "tests/fixtures/records/format-0006.db", store)
    assert (found(), found()) == (old, [])


@pytest.mark.usefixtures("promptly")
def test_an_outcome_that_falls_due_outdates_a_report(store, tmp_path, monkeypatch):
    folder = tmp_path / "clinic"
    site = Clinic(store, train(make_records(60), horizon=4).save(folder), 5, years_ago=4.4)
    site.judge(nobody)
    for days, expected in ((30, []), (40, [site.saved.version])):  # after 4.5 years
        monkeypatch.setattr(outdated, "now", lambda days=days: now() + timedelta(days=days))
        assert EarlierVersions(store, folder, "clinic").outdated("another") == expected


@pytest.mark.usefixtures("promptly")
def test_late_outcomes_of_a_replaced_version_raise_an_alarm_with_nobody_looking(
    records, folder, tmp_path, clinic, monkeypatch
):
    site, flags = Clinic(records, folder), (folder, "--records", tmp_path / "records.db")
    for seed in (2, 3):  # which have outcomes of their own
        record(records, load_model(clinic.save(folder)), newcomers(10, seed))
    run("monitor", *flags, "--fail-on-alarm")
    site.report(everyone)
    old, read, make = site.saved.version, [], reporting.VersionMonitor.report

    def noted(tracker):
        read.append((made := make(tracker)).version[:4])
        return made

    monkeypatch.setattr(reporting.VersionMonitor, "report", noted)
    gauge = f'reticent_alarm{{alarm="accuracy",model="clinic",version="{old}"}} 1'
    for _ in ("start", "restart"):
        with in_process(tmp_path) as client:
            eventually(site.alarms)
            eventually(lambda client=client: gauge in client.get("/metrics").text)
            metrics = client.get("/metrics").text
    assert (read.count("0001"), read.count("0002")) == (1, 0)
    assert 'reticent_alarms_unacknowledged{model="clinic"} 1' in metrics
    made = re.search(rf'monitoring_timestamp_seconds{{.*"{old}"}} (.*)', metrics)[1]
    assert float(made) > site.alarms()[0].raised.timestamp()  # or it would be thought stale

    shown = run("monitor", *flags, "--fail-on-alarm", status=3).stdout
    assert f"version {old}: ALARM" in shown
    (first,) = re.findall(r"Its id is (\w+)", shown)
    run("acknowledge", *flags, "--alarm", "accuracy", "--id", first)
    run("monitor", *flags, "--fail-on-alarm")
    site.judge(nobody)
    site.report(everyone)
    run("monitor", *flags, "--fail-on-alarm", status=3)
    with in_process(tmp_path) as client:
        said = {"version": old, "alarm": "accuracy"}
        refused = client.post("/models/clinic/alarms/acknowledge", json=said)
        assert (refused.status_code, refused.json()["error"]["code"]) == (409, "later_alarm")


def test_the_helper_keeps_the_served_version_and_few_others(records, folder, monkeypatch):
    monkeypatch.setattr(trackers, "_versions", defaultdict(dict))
    monkeypatch.setattr(trackers, "_store", lambda _: records)
    saved = load_model(folder)
    for version in "abcdefg":
        trackers.monitor_version("", version, replace(saved, version=version), None, "a")
    assert list(trackers._versions["clinic"]) == list("aefg")
    assert trackers.revise("", {"a", "f"})
    assert list(trackers._versions["clinic"]) == list("af")
    assert not trackers.revise("", ())
