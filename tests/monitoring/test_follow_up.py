"""Outcomes with dates: reporting them, and monitoring and refreshing without censoring's bias."""

from datetime import timedelta
from uuid import uuid4

import numpy as np
import pytest

from reticent import PatientError
from reticent.metrics.survival import FollowUp
from reticent.monitoring.refresh import refresh
from reticent.monitoring.report import monitor
from reticent.monitoring.window import recorded_rows, table_rows
from reticent.outcomes.censoring import censoring_weights
from reticent.persistence.storage import load_model
from reticent.records.audit.lookup import find_record
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from reticent.schemas.times import now
from reticent.training.parallel import Workers
from tests.simulations.follow_up import FEATURES, STUDY, Population
from tests.simulations.streams import answers_alarm
from tests.support import QUICK_FITS, codes, parse_csv, record, run, train, write_csv

POPULATION = Population(strength=2, loss=0.12)
YEARS_AGO = 16
ENDINGS = ("last_contact", "event", "competing")


def day(years):
    return (now() - timedelta(days=365.25 * (YEARS_AGO - years))).date()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timed")
    table = write_csv(folder / "cohort.csv", POPULATION.draw(1_000, 0)[0])
    train(table, **STUDY, id=None, horizon=[5, 2], rule="blend", **QUICK_FITS).save(folder / "m")
    return folder


@pytest.fixture(scope="module")
def saved(folder):
    return load_model(folder / "m")


@pytest.fixture
def sqlite(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


def follow(store, saved, records, *, report=True, years_ago=YEARS_AGO):
    patients = [{"id": str(uuid4()), **{name: row[name] for name in FEATURES}} for row in records]
    entries = record(store, saved, patients, threshold=0.8, years_ago=years_ago, report=False)
    reports = [
        Report(entry.id, ENDINGS[row["status"]], day=day(row["time"]))
        for entry, row in zip(entries, records, strict=True)
    ]
    attach(store, reports if report else [], "test")
    return entries


def test_accuracy_in_service_is_the_true_one_and_raises_no_alarm(store, saved):
    records, x = POPULATION.draw(3_000, 1)
    called = np.array([entry.predicted_class for entry in follow(store, saved, records)])
    truth, report = POPULATION.risks(x, 5)[0], monitor(store, saved)
    (found,) = report.accuracy
    assert found.horizon == 5
    assert found.classes["0"].answered == (called == "0").sum()
    assert found.classes["0"].accuracy == pytest.approx(1 - truth[called == "0"].mean(), abs=0.02)
    assert found.classes["1"].low < truth[called == "1"].mean() < found.classes["1"].high
    assert report.outcomes.counted == 3_000 > report.outcomes.censored > 800
    assert not report.alarms.accuracy.raised


@pytest.mark.slow
@pytest.mark.parametrize(("strength", "leading"), [(0.3, "1"), (-1, "0")])
def test_censoring_does_not_hide_wrong_answers(sqlite, saved, strength, leading):
    follow(sqlite, saved, Population(strength=strength, loss=0.2).draw(2_000, 2)[0])
    assert leading in monitor(sqlite, saved).alarms.accuracy.leading


@pytest.mark.slow
def test_answers_that_just_keep_their_promise_rarely_alarm_where_dropping_always_would():
    random, raised = np.random.default_rng(0), []
    for _ in range(40):
        onset, lost = random.exponential(-5 / np.log(0.9), 1_500), random.uniform(0, 7, 1_500)
        follow_up = FollowUp(np.minimum(onset, lost), 1 * (onset <= lost))
        weights = censoring_weights(follow_up, 5.0, np.zeros((1_500, 1))).weights
        right = ~follow_up.labels(5.0)[weights > 0]
        stream = right, np.zeros_like(right), np.full(len(right), 0.9)
        raised.append([answers_alarm(*stream, w).raised for w in (weights[weights > 0], None)])
    weighted, dropping = np.mean(raised, axis=0)
    assert weighted <= 0.05 < 0.9 < dropping


def test_contacts_that_all_stop_short_of_the_horizon_judge_nothing(sqlite, saved):
    records = POPULATION.draw(600, 3)[0]
    follow(sqlite, saved, [r | {"time": 3, "status": 0} if r["time"] > 3 else r for r in records])
    report = monitor(sqlite, saved)
    assert report.accuracy[0].overall.accuracy is None
    assert (report.alarms.accuracy.observations, codes(report.warnings)) == (
        0,
        ["follow_up_too_short"],
    )


def test_each_prediction_falls_due_and_is_judged_at_its_own_horizon(sqlite, saved):
    records = POPULATION.draw(60, 4)[0]
    short = follow(sqlite, saved.at(2), records[:20], report=False, years_ago=3)
    long = follow(sqlite, saved, records[20:], report=False, years_ago=3)
    recently = now().date() - timedelta(days=30)
    attach(sqlite, [Report(entry.id, "event", day=recently) for entry in short + long], "test")
    report = monitor(sqlite, saved)
    assert (report.outcomes.counted, report.outcomes.waiting) == (20, 40)
    (found,) = report.accuracy
    assert (found.horizon, found.classes["0"].accuracy) == (2, 1.0)


@pytest.mark.parametrize(
    ("steps", "statuses", "stands"),
    [
        ([("last_contact", 1), ("last_contact", 2), ("Event", 3)], "rrr", ("event", 3)),
        (
            [("last contact", 2), ("last_contact", 2), ("last_contact", 1)],
            "rus",
            ("last_contact", 2),
        ),
        ([("event", 2), ("last_contact", 3), ("competing", 4)], "rss", ("event", 2)),
        ([("competing", 4), ("event", 2), ("competing", 4)], "rcs", ("event", 2)),
        ([("0", 4), ("1", 3), ("event", 2)], "rcc", ("event", 2)),
    ],
)
def test_the_first_event_or_the_latest_contact_stands(store, saved, steps, statuses, stands):
    (entry,) = follow(store, saved, POPULATION.draw(1, 0)[0], report=False)
    said = [attach(store, [Report(entry.id, what, day=day(when))], "t")[0] for what, when in steps]
    assert "".join(status[0] for status in said) == statuses
    found = find_record(store, entry.id)
    assert (found.outcome, found.outcome_date, found.horizon) == (stands[0], day(stands[1]), 5)
    assert attach(store, [Report(entry.id, "last_contact", True, day(0.5))], "t") == ["corrected"]


@pytest.mark.parametrize(
    ("outcome", "years", "problem"),
    [
        ("event", None, "'outcome': this outcome needs a date"),
        (
            "event",
            -0.1,
            "'date': expected a date on or after the day that the patient was assessed",
        ),
        ("event", 17, "'date': expected a date that has passed"),
        ("moved", 1, "with a date, expected one of 'event', 'competing', 'last_contact'"),
        (None, 1, "with a date, expected one of"),
    ],
)
def test_an_impossible_outcome_is_refused(sqlite, saved, outcome, years, problem):
    (entry,) = follow(sqlite, saved, POPULATION.draw(1, 0)[0], report=False)
    with pytest.raises(PatientError, match=problem):
        attach(sqlite, [Report(entry.id, outcome, day=years and day(years))], "t")
    assert find_record(sqlite, entry.id).outcome is None


def test_an_export_with_dates_filled_in_can_be_imported(sqlite, saved, tmp_path):
    follow(sqlite, saved, POPULATION.draw(3, 0)[0], report=False)
    where = ("--records", tmp_path / "records.db")
    rows = parse_csv(run("records", "export", *where).stdout)
    assert (rows[0]["horizon"], 0 < float(rows[0]["competing_risk"]) < 1) == ("5", True)
    for row, ending in zip(rows, ENDINGS, strict=True):
        row |= {"outcome": ending, "outcome_date": day(2).strftime("%d %b %Y")}
    table = write_csv(tmp_path / "outcomes.csv", rows)
    assert run("records", "import-outcomes", table, *where).stdout.startswith("3 recorded")
    run("records", "export", "--out", table, *where)
    assert [row["outcome_date"] for row in parse_csv(table.read_text())] == [str(day(2))] * 3
    assert "3 unchanged" in run("records", "import-outcomes", table, *where).stdout


@pytest.mark.slow
def test_a_refresh_from_censored_records_keeps_risks_true(sqlite, folder, saved):
    follow(sqlite, saved, POPULATION.draw(1_500, 5)[0])
    (undated,) = follow(sqlite, saved, POPULATION.draw(1, 6)[0], report=False)
    attach(sqlite, [Report(undated.id, "1")], "test")
    study, notices = saved.model.metadata.study, []
    parts = [
        table_rows(saved, study, folder / "cohort.csv", notices.append),
        recorded_rows(saved, study, sqlite, notices.append),
    ]
    assert refresh(folder / "m", saved, study, parts, Workers(1)).status == "published"
    assert codes(notices) == ["outcomes_undated"]
    model, new = (
        load_model(folder / "m").model,
        POPULATION.features(1_000, np.random.default_rng(0)),
    )
    assert model.metadata.patients == 2_401
    for years in (2, 5):
        risks = model.at(years).predict_raw(new).blended.risk[:, 0]
        assert risks.mean() == pytest.approx(POPULATION.risks(new, years)[0].mean(), abs=0.025)


def report_as_classes(store, entries, records, which):
    chosen = [(e, r) for e, r in zip(entries, records, strict=True) if which(r)]
    reports = [Report(e.id, str(int(r["status"] == 1 and r["time"] <= 5))) for e, r in chosen]
    attach(store, reports, "test")


def test_one_dated_contact_does_not_silence_an_alarm_on_undated_outcomes(sqlite, saved):
    records = Population(strength=-1, loss=0).draw(600, 2)[0]
    entries = follow(sqlite, saved, records, report=False)
    report_as_classes(sqlite, entries[1:], records[1:], bool)
    attach(sqlite, [Report(entries[0].id, "last_contact", day=day(3))], "test")
    assert monitor(sqlite, saved).alarms.accuracy.raised


@pytest.fixture
def cheap(tmp_path):
    table = write_csv(tmp_path / "cohort.csv", POPULATION.draw(300, 0)[0])
    train(table, **STUDY, id=None, horizon=5, rule="lr:platt").save(tmp_path / "m")
    return load_model(tmp_path / "m")


@pytest.mark.slow
def test_survivors_reported_as_a_class_keep_a_refreshed_models_risks_true(sqlite, cheap, tmp_path):
    records, x = POPULATION.draw(2_000, 7)
    report_as_classes(sqlite, follow(sqlite, cheap, records), records, lambda r: r["time"] > 5)
    said = run("refresh", tmp_path / "m", "--records", tmp_path / "records.db", "--records-only")
    assert said.stdout.startswith("published")
    risks = load_model(tmp_path / "m").model.predict_raw(x).curves.risks[:, 0]
    truth = np.mean(POPULATION.risks(x, 5), axis=1)
    assert risks[:, [0, 3]].mean(axis=0) == pytest.approx(truth, abs=0.025)


def test_a_refresh_that_would_lose_the_competing_risk_waits(sqlite, cheap, tmp_path):
    records = Population(loss=0).draw(300, 7)[0]
    report_as_classes(sqlite, follow(sqlite, cheap, records, report=False), records, bool)
    said = run("refresh", tmp_path / "m", "--records", tmp_path / "records.db", "--records-only")
    assert said.stdout.startswith("waiting: The window has no competing event")


@pytest.mark.slow
def test_a_registry_that_still_recruits_is_checked_on_those_who_could_reach_the_horizon(tmp_path):
    records = []
    for number, row in enumerate(Population(strength=2, loss=0).draw(900, 8)[0]):
        entry, end = number / 60, min(number / 60 + row["time"], 15)
        status = row["status"] * (end < 15)
        records.append(
            row | {"id": number, "entry": day(entry), "time": day(end), "status": status}
        )
    settings = STUDY | {"start": "entry", "horizon": 5, "rule": "lr:platt"}
    train(write_csv(tmp_path / "then.csv", records[:300]), **settings).save(tmp_path / "m")
    grown = write_csv(tmp_path / "now.csv", records)
    assert run("refresh", tmp_path / "m", grown).stdout.startswith("published")
    assert load_model(tmp_path / "m").model.metadata.patients == 800
