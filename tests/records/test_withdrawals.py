"""A prediction that was made in error is kept, and counts nowhere."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reticent.errors import PatientError
from reticent.monitoring.assessments import choose_assessments
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import load_model
from reticent.records import Caller, Grant
from reticent.records.access.log import read_accesses
from reticent.records.audit.cases import Whose
from reticent.records.audit.chart_outcomes import ChartOutcome, report_charts
from reticent.records.audit.entries import Batch, Claim, add_batches, add_large_batch
from reticent.records.audit.export import export_csv
from reticent.records.audit.lookup import Selection, find_record, page_of, revision_of
from reticent.records.audit.outcomes import Report, attach
from reticent.records.audit.withdrawals import NoSuchPredictionError, reinstate, withdraw
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from reticent.schemas.records import AccessQuery
from reticent.schemas.times import now
from tests.support import OPERATOR, newcomers, parse_csv, record, run


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


def test_monitoring_is_as_if_it_had_never_been_made(store, saved, models):
    (kept, *_) = record(store, saved, newcomers(40, 1))
    before = monitor(store, saved), ShadowMonitor(store, saved, saved).report()
    study = saved.model.metadata.study
    with store.reading() as connection:
        chosen = choose_assessments(connection, saved.name, study)
    wrong = record(store, saved, [p | {"mmse": 0} for p in newcomers(40, 2)])
    (elsewhere,) = record(store, load_model(models / "paper"), newcomers(1, 3))
    trackers = VersionMonitor(store, saved), ShadowMonitor(store, saved, saved)
    during = [tracker.report() for tracker in trackers]
    assert (during[0].alarms.drift.raised, during[1].patients) == (True, 80)
    withdraw(store, elsewhere.id, "Another model's", OPERATOR)
    assert [tracker.report() for tracker in trackers] == during

    for entry in wrong:
        withdraw(store, entry.id, "A wrong unit", OPERATOR)
    assert tuple(tracker.report() for tracker in trackers) == before
    assert (monitor(store, saved), ShadowMonitor(store, saved, saved).report()) == before
    tracker = trackers[0]
    attach(store, [Report(wrong[0].id, "stable")], "test")
    assert tracker.report() == before[0]
    with store.reading() as connection:
        assert choose_assessments(connection, saved.name, study) == chosen

    # Together they leave as many withdrawn as before.
    reinstate(store, wrong[0].id, OPERATOR)
    withdraw(store, kept.id, "The wrong patient", OPERATOR)
    assert before[0] != tracker.report() == monitor(store, saved)
    reinstate(store, kept.id, OPERATOR)
    assert monitor(store, saved).patients == 41


def test_it_is_not_due_and_does_not_show_that_the_patient_was_alive(store, saved):
    patients = newcomers(2, 1)
    early = record(store, saved, patients, years_ago=3, report=False)
    late = record(store, saved, patients, report=False)
    day = now().date() - timedelta(days=200)
    death = [Report(Whose("clinic", "1-000"), "competing", day=day)]
    charted = [ChartOutcome("1-001", "competing", day)]
    with pytest.raises(PatientError, match="assessed on a later day"):
        attach(store, death, "test")
    assert report_charts(store, "clinic", charted, "hook", "ehr") == ["refused"]
    for entry in late:
        withdraw(store, entry.id, "The wrong patient", OPERATOR)
    due = page_of(store, Selection(due=saved.model.metadata.study), None, 10).predictions
    assert [each.prediction_id for each in due] == [entry.id for entry in early]
    assert attach(store, death, "test") == ["recorded"]
    assert report_charts(store, "clinic", charted, "hook", "ehr") == ["recorded"]


def test_a_reinstated_prediction_has_the_outcome_that_came_meanwhile(store, saved):
    (entry,) = record(store, saved, newcomers(1, 1), years_ago=3, report=False)
    revisions = [revision_of(store, "1-000", OPERATOR)]
    withdraw(store, entry.id, "A slip", OPERATOR)
    revisions.append(revision_of(store, "1-000", OPERATOR))
    attach(store, [Report(Whose("clinic", "1-000"), "event", day=now().date())], "test")
    revisions.append(revision_of(store, "1-000", OPERATOR))
    reinstate(store, entry.id, OPERATOR)
    revisions.append(revision_of(store, "1-000", OPERATOR))
    found = find_record(store, entry.id)
    assert (found.withdrawn, found.outcome) == (False, "event")
    assert len(set(revisions)) == 4
    record(store, saved, newcomers(1, 2))
    assert revision_of(store, "1-000", OPERATOR) == revisions[-1]


@pytest.mark.parametrize("add", [add_large_batch, lambda s, batch: add_batches(s, [batch])[0]])
def test_a_retry_records_anew_only_what_was_withdrawn(store, saved, tmp_path, add):
    with Store(tmp_path / "other.db") as other:
        made = record(other, saved, newcomers(3, 1), report=False)

    def send(envelope="version 1"):
        entries = [entry._replace(id=name) for entry, name in zip(made, new_ids(3), strict=True)]
        earlier = add(store, Batch(entries, Claim("key", "body", envelope)))
        if earlier is None:
            return [entry.id for entry in entries]
        return earlier.results and [name for name, _ in earlier.results]

    first = send()
    withdraw(store, first[1], "A slip", OPERATOR)
    assert send("version 2") is None
    second = send()
    assert (second[::2], second[1] != first[1], send()) == (first[::2], True, second)
    withdraw(store, second[1], "Again", OPERATOR)
    third = send()
    assert (third[::2], third[1] in first + second, send()) == (first[::2], False, third)
    assert len(page_of(store, Selection(), None, 10).predictions) == 5
    for name in third:
        withdraw(store, name, "The wrong file", OPERATOR)
    assert set(send("version 2")).isdisjoint(first + second + third)


def test_its_maker_may_withdraw_it_and_so_may_whoever_reports_its_models_outcomes(store, saved):
    (entry,) = record(store, saved, newcomers(1, 1))

    def caller(name, *rights, models=None):
        return Caller(name, grants=(Grant(frozenset(rights), models and frozenset(models)),))

    for stranger in (
        caller("other", "predict", "records", "monitor"),
        caller("other", "outcomes", models=["paper"]),
        caller("test", "predict", models=["paper"]),
    ):
        with pytest.raises(NoSuchPredictionError):
            withdraw(store, entry.id, "A slip", stranger)
        with pytest.raises(NoSuchPredictionError):
            reinstate(store, entry.id, stranger)
    maker, manager = caller("test", "predict"), caller("manager", "outcomes", models=["clinic"])
    assert withdraw(store, entry.id, "Ann's values", maker).changed
    again = withdraw(store, entry.id, "Another reason", manager)
    assert (again.changed, again.withdrawals) == (False, [])
    assert [reinstate(store, entry.id, manager).changed for _ in range(2)] == [True, False]
    (kept,) = find_record(store, entry.id).withdrawals
    assert (kept.caller, kept.reason, kept.undone_by) == ("test", "Ann's values", "manager")
    log = read_accesses(store, AccessQuery(patient="1-000"), OPERATOR).accesses
    detail = {"prediction_id": entry.id, "model": "clinic"}
    assert [(e.action, e.caller, e.detail) for e in log[1:]] == [
        ("withdraw", "test", detail),
        ("reinstate", "manager", detail),
    ]


def test_an_export_marks_it_and_an_erasure_takes_the_reason(store, saved, tmp_path):
    wrong, undone, _ = record(store, saved, newcomers(3, 1))
    withdraw(store, wrong.id, "=Ann's values", OPERATOR)
    withdraw(store, undone.id, "A slip", OPERATOR)
    reinstate(store, undone.id, OPERATOR)
    rows = parse_csv("".join(export_csv(store, Selection(), OPERATOR)))
    marks = [(row["withdrawn"], row["withdrawn_by"], row["withdrawn_reason"]) for row in rows]
    assert marks == [("yes", "user:test", "'=Ann's values"), ("", "", ""), ("", "", "")]
    erase_patient(store, wrong.patient, OPERATOR, tmp_path / "none")
    write_snapshot(store, tmp_path / "copy.db")
    assert b"Ann's" not in (tmp_path / "copy.db").read_bytes()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_backups_merge_to_the_same_withdrawals_in_any_order(store, saved, tmp_path, order):
    with Store(tmp_path / "source.db") as source:
        stays, undone, later = record(source, saved, newcomers(3, 1))
        for entry in (stays, undone):
            withdraw(source, entry.id, "A slip", OPERATOR)
        write_snapshot(source, tmp_path / "0.db")
        reinstate(source, undone.id, replace(OPERATOR, name="manager"))
        withdraw(source, later.id, "Found later", OPERATOR)
        write_snapshot(source, tmp_path / "1.db")
        expected = page_of(source, Selection(), None, 10).predictions
    for number in order:
        with open_snapshot(tmp_path / f"{number}.db") as snapshot:
            merge_records(snapshot, store, OPERATOR, "backup")
    assert [each.withdrawn for each in expected] == [True, False, True]
    write_snapshot(store, tmp_path / "again.db")
    with Store(tmp_path / "again.db") as copy:
        assert page_of(copy, Selection(), None, 10).predictions == expected


def test_the_commands(saved, tmp_path):
    with Store(tmp_path / "records.db") as store:
        (entry,) = record(store, saved, newcomers(1, 1))

    def records(*words, **options):
        return run("records", *words, "--records", tmp_path / "records.db", **options)

    typed = entry.id.upper().replace("-", " ")
    assert "1 to 1,000 characters" in records("withdraw", typed, "--reason", " ", status=1).stderr
    assert "No prediction" in records("withdraw", "nothing", "--reason", "A slip", status=1).stderr
    said = [records("withdraw", typed, "--reason", "A slip").stdout for _ in range(2)]
    assert said == ["The prediction is withdrawn.\n", "It was withdrawn already.\n"]
    assert '"reason": "A slip"' in records("show", typed).stdout
    assert records("reinstate", entry.id).stdout == "The prediction counts again.\n"
