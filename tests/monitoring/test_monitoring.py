from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from scipy.stats import binomtest

from reticent.monitoring.report import monitor
from reticent.persistence.storage import save_model
from reticent.records.audit.outcomes import Report, attach
from reticent.schemas.monitoring import OutcomeCounts
from reticent.schemas.times import now
from tests.simulations.streams import drift_alarm
from tests.support import (
    codes,
    features_of,
    make_records,
    newcomers,
    rare_records,
    record,
    train_inside,
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_model(train_inside(make_records(400), horizon=4), tmp_path_factory.mktemp("m"))


def flipped(patients):
    other = {"stable": "converter", "converter": "stable"}
    return [patient | {"outcome": other[patient["outcome"]]} for patient in patients]


def test_no_records_give_nulls_and_no_alarm(store, saved):
    report = monitor(store, saved)
    assert (report.patients, report.share_answered, report.accuracy) == (0, None, [])
    assert not report.alarms.drift.raised
    assert not report.alarms.accuracy.raised


def test_figures_equal_a_count_by_hand_however_often_a_patient_is_scored(store, saved):
    patients = newcomers(300, 1)
    patients[0] |= {"age": 500}
    entries = record(store, saved, patients, threshold=0.8, years_ago=5)
    record(store, saved, flipped(patients[10:12]) * 200, threshold=0.8, years_ago=5)
    report = monitor(store, saved)
    assert (report.predictions, report.patients) == (700, 300)
    results = Counter(entry.reason or entry.predicted_class for entry in entries)
    assert +Counter(report.answered | report.unanswered) == results
    assert report.unanswered["atypical_patient"] >= 1
    assert report.share_answered == (results["stable"] + results["converter"]) / 300
    (figures,) = report.accuracy
    assert figures.threshold == 0.8
    for label, counts in figures.classes.items():
        pairs = zip(entries, patients, strict=True)
        right = sum(e.predicted_class == p["outcome"] == label for e, p in pairs)
        assert (counts.answered, counts.correct) == (results[label], right)
        exact = binomtest(right, results[label]).proportion_ci(0.9)
        assert (counts.low, counts.high) == pytest.approx(tuple(exact), abs=1e-5)
    assert report.alarms.drift.observations == 300
    assert not report.alarms.drift.raised
    assert not report.alarms.accuracy.raised


def test_early_converters_do_not_count_until_the_stable_could_have_been_reported(store, saved):
    patients = newcomers(600, 2)
    entries = record(store, saved, patients, threshold=0.6, years_ago=4.2, report=False)
    early = [
        Report(e.id, "converter")
        for e, p in zip(entries, patients, strict=True)
        if p["outcome"] == "converter"
    ]
    attach(store, early, "test")
    report = monitor(store, saved)
    assert report.outcomes == OutcomeCounts(counted=0, waiting=600, missing=0, early=240)
    assert report.accuracy == []
    assert not report.alarms.accuracy.raised


def test_outcomes_that_stay_missing_are_warned_of(store, saved):
    record(store, saved, newcomers(30, 3), years_ago=5)
    record(store, saved, newcomers(20, 4), years_ago=5, report=False)
    record(store, saved, [p | {"id": None} for p in newcomers(5, 5)])
    report = monitor(store, saved)
    assert report.outcomes == OutcomeCounts(counted=30, waiting=5, missing=20, early=5)
    assert codes(report.warnings) == ["no_id", "outcomes_missing"]


def test_each_alarm_names_what_went_wrong(store, saved):
    for patient in newcomers(200, 6):  # a batch is shuffled, and a few orders raise a false alarm
        record(store, saved, [patient], years_ago=5)
    record(store, saved, [p | {"age": p["age"] + 10} for p in newcomers(200, 7)], report=False)
    alarms = monitor(store, saved).alarms
    assert (alarms.drift.leading[0], alarms.accuracy.raised) == ("age", False)
    assert alarms.drift.raised_at > 200
    record(store, saved, [p | {"outcome": "stable"} for p in newcomers(200, 8)], years_ago=5)
    assert monitor(store, saved).alarms.accuracy.leading == ("converter",)


def test_drift_is_judged_on_the_values_as_the_model_read_them(store, saved):
    patients = newcomers(100, 1) + [p | {"sex": "male"} for p in newcomers(100, 2)]
    patients[5]["sex"] = None
    for patient in patients:
        record(store, saved, [patient], report=False)
    direct = drift_alarm(saved.model, saved.model.inputs.read(list(map(features_of, patients))))
    assert direct.leading == ("sex",)
    assert monitor(store, saved).alarms.drift == direct


def test_margins_are_held_against_validation_and_versions_are_apart(store, saved, tmp_path):
    margins = save_model(train_inside(make_records(400), rule="dcp"), tmp_path / saved.name)
    patients = newcomers(500, 9)
    patients[::4] = flipped(patients[::4])  # still far above one half
    record(store, margins, patients, threshold=0.5)
    assert monitor(store, margins).alarms.accuracy.raised
    assert monitor(store, saved).predictions == 0


def test_accuracy_on_the_training_cohort_is_not_counted(store, saved):
    record(store, saved, make_records(7) + newcomers(20, 1), years_ago=5)
    report = monitor(store, saved)
    (warning,) = report.warnings
    assert "was fitted on: 7." in warning.message
    others = saved.model.inputs.read([features_of(patient) for patient in newcomers(20, 1)])
    answered = [p for p in saved.model.predict(others, [None] * 20, 0.9) if not p.reason]
    assert report.accuracy[0].overall.answered == len(answered) < sum(report.answered.values())


@pytest.mark.parametrize(("made_years_ago", "left_out"), [(6, False), (4.5, True)])
def test_a_fitted_patient_counts_if_assessed_after_training(store, saved, made_years_ago, left_out):
    made = replace(saved, created=(now() - timedelta(days=365 * made_years_ago)).isoformat())
    entries = record(store, saved, make_records(7), years_ago=5, report=False)
    attach(store, [Report(e.id, "last_contact", day=now().date()) for e in entries], "test")
    assert ("fitted_patients" in codes(monitor(store, made).warnings)) == left_out


def test_a_version_without_outcomes_names_the_one_that_has_them(store, saved, tmp_path):
    newer = save_model(train_inside(make_records(200), horizon=4), tmp_path / saved.name)
    record(store, saved, newcomers(5, 1), years_ago=1)
    assert not monitor(store, newer).warnings
    record(store, saved, newcomers(5, 2), years_ago=5)
    (warning,) = monitor(store, newer).warnings
    assert saved.version in warning.message
    assert not monitor(store, saved).warnings


@pytest.fixture(scope="module")
def with_cutoffs(tmp_path_factory, zoned):
    return save_model(zoned._trained, tmp_path_factory.mktemp("zoned"))


def arrivals(seed, count=600):
    return [p | {"id": f"{seed}-{p['id']}"} for p in rare_records(count, seed)]


def test_a_model_with_cut_offs_is_judged_by_sensitivity_and_specificity(store, with_cutoffs):
    # So few events that rule-in answers are nearly all wrong, which breaks neither promise.
    patients = [p for n, p in enumerate(arrivals(1)) if p["outcome"] == "stable" or n < 40]
    entries = record(store, with_cutoffs, patients, threshold=None, years_ago=5)
    report = monitor(store, with_cutoffs)
    pairs = Counter(
        (p["outcome"], e.predicted_class) for p, e in zip(patients, entries, strict=True)
    )
    events = sum(p["outcome"] == "converter" for p in patients)
    sensitivity, specificity = report.zones.sensitivity, report.zones.specificity
    assert (sensitivity.count, sensitivity.total) == (events - pairs["converter", "stable"], events)
    assert specificity.total - specificity.count == pairs["stable", "converter"]
    (figures,) = report.accuracy
    assert figures.threshold is None
    assert figures.classes["converter"].high < figures.thresholds["converter"]
    assert report.promised == {"sensitivity": 0.95, "specificity": 0.9}
    assert (report.alarms.accuracy.raised, report.alarms.accuracy.observations) == (
        False,
        len(patients),
    )


@pytest.mark.parametrize(
    ("outcome", "shift", "measure"),
    [("converter", -1, "sensitivity"), ("stable", 1, "specificity")],
)
def test_the_alarm_names_the_target_that_is_missed(store, with_cutoffs, outcome, shift, measure):
    moved = {"age": 69 + 7 * shift, "mmse": 25 - 3 * shift, "tau": 3.2 + 0.6 * shift}
    patients = [p | moved if p["outcome"] == outcome else p for p in arrivals(2, 300)]
    record(store, with_cutoffs, patients, threshold=None, years_ago=5)
    assert monitor(store, with_cutoffs).alarms.accuracy.leading == (measure,)
