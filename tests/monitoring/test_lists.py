"""A cohort that is sent in id order is no drift, and hides none."""

from datetime import timedelta

import numpy as np
import pytest

from reticent.cohort.keys import are_among, keys_of_ids
from reticent.monitoring.lists import ListFinder
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.schemas.times import now
from tests.simulations.streams import drift_alarm
from tests.support import features_of, make_records, newcomers, record, train

# The clinic's first patients were its oldest.
COHORT = [
    patient | {"id": str(number)}
    for number, patient in enumerate(sorted(make_records(160), key=lambda p: -p["age"]), 1)
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists") / "clinic"
    train(COHORT).save(folder)
    return load_model(folder)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


def send(store, saved, patients, size):
    for start in range(0, len(patients), size):
        record(store, saved, patients[start : start + size], report=False)
    return monitor(store, saved).alarms.drift


@pytest.mark.parametrize("size", [1, 15, 160])
def test_the_training_cohort_in_id_order_is_no_drift_but_what_follows_it_can_be(store, saved, size):
    assert drift_alarm(saved.model, saved.model.inputs.read(list(map(features_of, COHORT)))).raised
    kept = VersionMonitor(store, saved)
    send(store, saved, COHORT[:size], size)
    kept.report()
    alarm = send(store, saved, COHORT[size:], size)
    assert (alarm.raised, alarm.observations) == (False, 160)
    # Only the ranks among earlier patients can see a value go missing.
    later = [p | {"id": str(n), "mmse": None} for n, p in enumerate(newcomers(60, 1), 161)]
    alarm = send(store, saved, later, 10)
    assert alarm.leading == ("mmse",)
    assert kept.report().alarms.drift == alarm


def test_a_list_in_another_unit_is_drift(store, saved):
    alarm = send(store, saved, [p | {"tau": p["tau"] and 10 * p["tau"]} for p in COHORT], 1)
    assert alarm.leading == ("tau",)


def test_only_rising_ids_of_known_patients_in_one_sitting_are_a_list(saved):
    def listed(ids, apart=timedelta(seconds=1)):
        start = now()
        times = np.array([start + n * apart for n in range(len(ids))], "datetime64[us]")
        return ListFinder(saved.model.metadata.fitted_on).listed(np.array(ids), times).sum()

    ids = [patient["id"] for patient in COHORT]
    assert listed(ids) == listed(sorted(ids)) == 150
    assert listed(np.random.default_rng(0).permutation(ids).tolist()) == 0
    assert listed([f"new-{name}" for name in ids]) == listed([""] * 160) == 0
    assert listed(ids, timedelta(0)) == listed(ids, timedelta(days=1)) == 0


def listed_one_by_one(fitted_on, ids, minutes):
    fitted, before = are_among(keys_of_ids(ids), fitted_on), ["", *ids]
    sitting, began = 0, None
    for n, minute in enumerate(minutes):
        sitting = n if n and minute - minutes[n - 1] > 60 else sitting
        steps = [(before[k], ids[k]) for k in range(max(n - 11, sitting), n + 1)]
        rises = sum(a < b for a, b in steps), sum((len(a), a) < (len(b), b) for a, b in steps)
        if max(rises) < 10 or not fitted[max(n - 11, 0) : n + 1].any():
            began = None
        elif began is None:
            began = minute
        yield began not in (None, minute)


@pytest.mark.parametrize("seed", range(12))
def test_lists_are_found_as_one_patient_after_another_would_find_them(saved, seed):
    random, fitted_on = np.random.default_rng(seed), saved.model.metadata.fitted_on
    numbers = np.where(random.random(600) < 0.1, random.integers(1, 900, 600), np.arange(600) % 230)
    ids = [str(number or "") for number in numbers]
    share = (0.05, 0.3, 0.98)[seed % 3]
    minutes = random.choice([0, 1, 61], 600, p=[1 - share, share - 0.01, 0.01]).cumsum()
    times, finder = minutes.astype("datetime64[m]").astype("datetime64[us]"), ListFinder(fitted_on)
    parts = np.split(np.arange(600), np.sort(random.integers(0, 600, 9)))
    found = np.concatenate([finder.listed(np.array(ids)[part], times[part]) for part in parts])
    assert found.tolist() == list(listed_one_by_one(fitted_on, ids, minutes))
    assert found.any()
