"""Patients who come again and again: dating their onsets, and learning from every visit."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from reticent.arrays import is_unavailable
from reticent.monitoring.contacts import Contacts
from reticent.monitoring.refresh import CheckResult, refresh
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.monitoring.window import merge, recorded_rows, table_rows
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Batch, Subject, add_batches, make_entries
from reticent.records.audit.outcomes import Report, attach
from reticent.records.audit.withdrawals import withdraw
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.records.maintenance.removal import erase_patient, remove
from reticent.training.parallel import Workers
from tests.simulations.visits import STUDY, visit_records
from tests.support import OPERATOR, QUICK_FITS, codes, train, write_csv

START = datetime.fromisoformat("2010-01-01")


@pytest.fixture
def sqlite(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


def true_hazard(mmse):
    return 0.22 * np.exp(-0.45 * (mmse - 25))


def yearly_visits(patients, seed):
    """Visits come 18 days late, give or take five weeks. Scores fall, so later risks are higher."""
    random, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        mmse, days, found = random.normal(25.5, 2), 0, False
        for year in range(1, 5):
            day = START + timedelta(days)
            visit = {"id": f"{seed}-{patient}", "date": f"{day:%Y-%m-%d}", "mmse": round(mmse, 2)}
            rows.append(visit | {"dx": "dementia" if found else "MCI"})
            if found:
                break
            onset = days + 365.25 * random.exponential(1 / true_hazard(mmse))
            days, mmse = int(365 * year + 18 + random.integers(-35, 36)), mmse - 1.5
            found = onset < days
    return rows


@pytest.fixture(scope="module")
def yearly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yearly")
    table = write_csv(folder / "cohort.csv", yearly_visits(800, 0))
    study = {"visits": STUDY["visits"] | {"window": 1}, "rule": "blend"}
    train(table, **study, **QUICK_FITS, sensitivity=0.9, specificity=0.9).save(folder / "m")
    return load_model(folder / "m")


@pytest.fixture(scope="module")
def with_history(tmp_path_factory, followed):
    folder = tmp_path_factory.mktemp("followed") / "m"
    followed.save(folder)
    return load_model(folder)


def with_visits(saved, **keys):
    metadata = saved.model.metadata
    study = metadata.study.model_copy(
        update={"visits": metadata.study.visits.model_copy(update=keys)}
    )
    model = replace(saved.model, metadata=metadata.model_copy(update={"study": study}))
    return replace(saved, model=model)


def score(store, saved, rows, *, history=False, skip=0, **subject):
    """Record a prediction at each of these visits, which are in order of time for each patient.

    Each patient's first ``skip`` visits are history alone.
    """
    model, before, earlier = saved.model, {}, []
    fields = [{c.name: row.get(c.name) for c in model.metadata.columns} for row in rows]
    days = [datetime.fromisoformat(row["date"]) for row in rows]
    for row, day, measured in zip(rows, days, fields, strict=True):
        earlier.append(before.get(row["id"], []))
        before[row["id"]] = [*earlier[-1], (day, measured)]
    values, thresholds = model.inputs.read(fields), model.thresholds(None)
    histories = model.inputs.read_histories(values, days, earlier) if history else None
    answers = model.predict(values, [""] * len(rows), thresholds, histories=histories)
    subjects = [Subject(row["id"], day, **subject) for row, day in zip(rows, days, strict=True)]
    entries = make_entries(saved, thresholds, "test", subjects, values, answers, histories)
    entries = [e for e, visits in zip(entries, earlier, strict=True) if len(visits) >= skip]
    add_batches(store, [Batch(entries)])
    return entries


def report_endings(store, entries, rows):
    last = {row["id"]: row for row in rows}
    endings = {"MCI": "last_contact", "dementia": "event"}
    said = [(entry.id, last[entry.patient]) for entry in entries]
    reports = [
        Report(name, endings[row["dx"]], day=datetime.fromisoformat(row["date"]).date())
        for name, row in said
    ]
    attach(store, reports, "test")


def well(rows):
    return [row for row in rows if row["dx"] == "MCI"]


def one_each(entries):
    """The last of each patient's."""
    return list({entry.patient: entry for entry in entries}.values())


def observed(report):
    groups = report.calibration
    return np.average([g.observed.value for g in groups], weights=[g.patients for g in groups])


@pytest.mark.parametrize("scored", ["at every visit", "at the first alone"])
def test_monitoring_finds_the_true_one_year_risk_where_the_diagnosis_date_halves_it(
    sqlite, yearly, scored
):
    rows = yearly_visits(2_000, 1)
    firsts = [row for row in rows if row["date"] == "2010-01-01"]
    entries = score(sqlite, yearly, well(rows) if scored == "at every visit" else firsts)
    report_endings(sqlite, entries, rows)
    truth = np.mean([1 - np.exp(-true_hazard(row["mmse"])) for row in firsts])
    report, exact = monitor(sqlite, yearly), monitor(sqlite, with_visits(yearly, dating="exact"))
    assert observed(report) == pytest.approx(truth, rel=0.08)
    assert not report.alarms.accuracy.raised
    assert not report.alarms.drift.raised
    assert observed(exact) < truth / 2
    assert report.zones.sensitivity.value > report.promised["sensitivity"] == 0.9


def at(day, patient="a"):
    return {"id": patient, "date": day, "mmse": 25}


def say(store, entry, outcome, day=None, correction=False):
    day = day and datetime.fromisoformat(day).date()
    attach(store, [Report(entry.id, outcome, correction, day)], "test")


def recorded(store, saved, notices=None):
    tell = print if notices is None else notices.append
    return recorded_rows(saved, saved.model.metadata.study, store, tell)


def test_an_onset_goes_back_to_the_last_real_assessment_before_its_day(store, yearly):
    def previous():
        return recorded(store, with_visits(yearly, take="baseline")).follow_up.previous.tolist()

    (first,) = score(store, yearly, [at("2010-01-01")])
    say(store, first, "event", "2015-01-01")
    assert previous() == [0]
    (second,) = score(store, replace(yearly, version="0002-other"), [at("2011-01-01")])
    score(store, replace(yearly, name="other"), [at("2014-01-01")])
    score(store, yearly, [at("2014-01-01")], example=True)
    # The second of these was the morning of the diagnosis, in Sydney.
    score(store, yearly, [at("2014-01-01", "b"), at("2014-12-31T22:00"), at("2015-01-01")])
    assert previous() == [1]
    say(store, second, "last_contact", "2013-01-01")
    assert previous() == [3]
    say(store, second, "last_contact", "2012-01-01", correction=True)
    say(store, second, "event", "2015-01-01")
    assert previous() == [2]


def test_a_patient_without_an_id_is_dated_by_their_own_contacts(store, yearly):
    entry, other = score(store, yearly, [at("2010-01-01", None)] * 2)
    say(store, entry, "last_contact", "2011-01-01")
    say(store, entry, "event", "2012-01-01")
    say(store, other, "competing", "2012-01-01")
    onsets = recorded(store, yearly).follow_up.onsets
    assert (onsets.earliest.tolist(), onsets.latest.tolist()) == ([1, 2], [2, 2])


def test_a_kept_report_learns_of_other_versions_visits_and_reads_only_those_patients(
    store, yearly, monkeypatch
):
    monkeypatch.setattr("reticent.monitoring.changes.LATENESS", timedelta(0))
    rows = yearly_visits(150, 2)
    later = [row for row in well(rows) if row["date"] != "2010-01-01"]
    report_endings(store, score(store, yearly, [r for r in well(rows) if r not in later]), rows)
    saved = with_visits(yearly, gap=None)
    kept, asked, read = VersionMonitor(store, saved), [], Contacts._read
    before = kept.report()
    score(store, replace(yearly, version="0002-other"), later)
    assert observed(kept.report()) < observed(before)
    assert kept.report() == monitor(store, saved)
    monkeypatch.setattr(Contacts, "_read", lambda self, s: asked.extend(s) or read(self, s))
    diagnosed = next(row["id"] for row in rows if row["dx"] == "dementia")
    score(store, yearly, [at("2010-06-01", diagnosed), at("2010-06-01", "new")])
    kept.report()
    assert asked == [diagnosed]


def test_a_kept_report_loses_removed_visits_and_reads_only_those_patients(
    store, yearly, tmp_path, monkeypatch
):
    monkeypatch.setattr("reticent.monitoring.changes.LATENESS", timedelta(0))
    rows, saved = yearly_visits(80, 2), with_visits(yearly, gap=None)
    later = [row for row in well(rows) if row["date"] != "2010-01-01"]
    report_endings(store, score(store, yearly, [r for r in well(rows) if r not in later]), rows)
    visits = score(store, replace(yearly, version="0002-other"), later)
    diagnosed = {row["id"] for row in rows if row["dx"] == "dementia"}
    last = {entry.patient: entry for entry in visits if entry.patient in diagnosed}
    erased, expired, withdrawn, *_ = last
    kept, read = VersionMonitor(store, saved), Contacts._read
    kept.report()
    removals = {
        erased: lambda: erase_patient(store, erased, OPERATOR, tmp_path / "none"),
        expired: lambda: remove(
            store, [predictions.c.id == last[expired].id], OPERATOR, "retention"
        ),
        withdrawn: lambda: withdraw(store, last[withdrawn].id, "In error", OPERATOR),
    }
    asked = []
    monkeypatch.setattr(Contacts, "_read", lambda self, s: asked.extend(s) or read(self, s))
    for patient, removal in removals.items():
        removal()
        asked.clear()
        report, revision = kept.report(), kept._contacts.revision
        assert (asked, revision) == ([patient], list(removals).index(patient) + 1)
        assert report == monitor(store, saved)
    assert erased not in (*kept._contacts._seen, *kept._contacts._patients.values())


@pytest.mark.parametrize("which", [0, 1, 2])
def test_a_dated_outcome_counts_for_each_earlier_visit_wherever_it_is_attached(
    store, yearly, which
):
    days = ["2010-01-01", "2011-01-01", "2012-01-01", "2012-01-10", "2013-01-01", "2014-01-01"]
    for patient, outcome in (("a", "event"), ("b", "last_contact")):
        entries = score(store, yearly, [at(day, patient) for day in days])
        say(store, entries[which], outcome, "2013-01-01")
    rows = recorded(store, yearly)
    assert rows.follow_up.as_recorded().years.tolist() == [3, 3, 2, 2, 1, 1, 0]
    assert rows.follow_up.endings.tolist() == [1, 0, 1, 0, 1, 0, 0]
    assert not rows.histories.known.any()


def test_a_class_without_a_date_counts_for_its_own_visit_alone(sqlite, yearly):
    _, last = score(sqlite, yearly, [at("2010-01-01"), at("2011-01-01")])
    say(sqlite, last, "converter")
    notices = []
    assert len(recorded(sqlite, yearly, notices).keys) == 1
    assert codes(notices) == ["visits_without_outcome", "outcomes_undated"]


def test_outcomes_on_last_predictions_alone_give_the_true_risk(sqlite, yearly):
    rows = yearly_visits(1_500, 3)
    report_endings(sqlite, one_each(score(sqlite, yearly, well(rows))), rows)
    cohort = recorded(sqlite, yearly).as_cohort(yearly, yearly.model.metadata.study)
    assert len(cohort.labels) == len(well(rows))
    truth = np.mean(1 - np.exp(-true_hazard(cohort.values[cohort.observed.years > 0])))
    assert cohort.prevalence == pytest.approx(truth, rel=0.1)


def test_equal_scores_on_two_days_are_two_visits_and_one_day_is_one(sqlite, yearly, tmp_path):
    rows = yearly_visits(100, 4)
    table = write_csv(tmp_path / "t.csv", [row for row in rows if row["date"] < "2012-06"])
    rescored = [row | {"mmse": round(row["mmse"])} for row in well(rows)]
    report_endings(sqlite, score(sqlite, yearly, rescored), rows)
    parts = [
        table_rows(yearly, yearly.model.metadata.study, table, print),
        recorded(sqlite, yearly),
    ]
    assert len(merge(parts, "")[0].keys) == len(well(rows))


def test_a_charts_unavailable_and_carried_values_are_read_as_such(sqlite, with_history):
    visit = at("2010-01-01") | {"age": 70, "sex": "f"}
    context = {"unavailable": ["fluency"], "carried": ["mmse"]}
    (entry,) = score(sqlite, with_history, [visit], history=True, context=context)
    say(sqlite, entry, "event", "2011-01-01")
    rows = recorded(sqlite, with_history)
    assert is_unavailable(rows.values).tolist() == [[False, False, True, False]]
    assert np.isnan(rows.histories.current).tolist() == [[False, True, True, False]]
    assert (rows.histories.known.tolist(), rows.histories.counts.tolist()) == ([True], [0])


def newcomers(count, seed):
    return [row | {"id": f"{seed}-{row['id']}"} for row in visit_records(count, seed)]


def test_a_shadow_scores_with_the_recorded_history(sqlite, with_history):
    rows = well(newcomers(40, 1))
    patients = len(one_each(score(sqlite, with_history, rows, history=True, skip=2)))
    found = ShadowMonitor(sqlite, with_history, with_history).report()
    assert with_history.model.metadata.history
    assert (found.patients, found.agreement, found.risk_difference) == (patients, 1, 0)


def test_the_check_predicts_with_the_recorded_histories(sqlite, with_history):
    model, rows = with_history.model, newcomers(300, 3)
    report_endings(sqlite, score(sqlite, with_history, well(rows), history=True, skip=2), rows)
    cohort = recorded(sqlite, with_history).as_cohort(with_history, model.metadata.study)
    known, withheld = (
        CheckResult.of(model, patients, model.metadata.thresholds).auc
        for patients in (cohort, replace(cohort, histories=None))
    )
    assert known > withheld


@pytest.mark.slow
def test_a_refreshed_model_still_uses_history(sqlite, followed, tmp_path):
    followed.save(tmp_path / "m")
    saved, rows = load_model(tmp_path / "m"), newcomers(330, 2)
    table = write_csv(tmp_path / "cohort.csv", visit_records(100))
    report_endings(sqlite, one_each(score(sqlite, saved, well(rows), history=True, skip=2)), rows)

    def refreshed():
        saved = load_model(tmp_path / "m")
        study = saved.model.metadata.study
        parts = [table_rows(saved, study, table, print), recorded(sqlite, saved)]
        return refresh(tmp_path / "m", saved, study, parts, Workers(1))

    assert [refreshed().status, refreshed().status] == ["published", "up_to_date"]
    metadata = load_model(tmp_path / "m").model.metadata
    assert "mmse" in metadata.history.features
    assert metadata.row_count > 3 * metadata.patients
