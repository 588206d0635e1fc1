"""A report that is kept up piece by piece is the report that a fresh reading gives."""

from datetime import timedelta

import numpy as np
import pytest

from reticent.metrics import martingales
from reticent.monitoring import feed
from reticent.monitoring.alarms import DriftMonitor
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Entry
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db import ids
from reticent.records.maintenance.removal import erase_patient
from tests.simulations.streams import drift_alarm
from tests.support import OPERATOR, features_of, newcomers, record


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


def pieces(array, random, axis=0):
    return np.split(array, np.sort(random.integers(0, array.shape[axis], 25)), axis=axis)


def test_ranks_in_pieces_are_those_of_brute_force():
    random = np.random.default_rng(0)
    scores, ties = random.normal(size=400).round(1), random.random(400)
    ranks = martingales.RunningRanks()
    found = [ranks.p_values(*part.T) for part in pieces(np.column_stack([scores, ties]), random)]
    expected = [
        ((scores[:n] < score).sum() + ties[n] * (scores[: n + 1] == score).sum()) / (n + 1)
        for n, score in enumerate(scores)
    ]
    assert np.concatenate(found).tolist() == expected


@pytest.mark.parametrize("kind", [martingales.RunningCapital, martingales.CapitalFromStart])
def test_capital_does_not_depend_on_the_pieces(kind):
    random = np.random.default_rng(1)
    payoffs, capital = random.normal(size=(3, 200)), kind()
    found = np.concatenate([capital.extend(part) for part in pieces(payoffs, random, axis=1)])
    assert np.array_equal(found, kind().extend(payoffs))


def test_the_drift_alarm_does_not_depend_on_the_pieces(saved):
    patients = newcomers(300, 1) + [p | {"mmse": None} for p in newcomers(60, 2)]
    values, drift = (
        saved.model.inputs.read(list(map(features_of, patients))),
        DriftMonitor(saved.model),
    )
    for part in pieces(values, np.random.default_rng(2)):
        drift.observe(part)
    assert drift.alarm == drift_alarm(saved.model, values)
    assert (drift.alarm.leading, drift.alarm.raised_at > 300) == (("mmse",), True)


@pytest.mark.parametrize("lateness", [0, 30])
def test_each_report_reads_only_what_is_new_and_equals_a_fresh_one(
    store, saved, monkeypatch, lateness
):
    monkeypatch.setattr(feed, "LATENESS", timedelta(seconds=lateness))
    monkeypatch.setattr(feed, "_ROWS_PER_PAGE", 7)
    first = record(store, saved, newcomers(40, 1))
    kept, given = VersionMonitor(store, saved), []
    read = kept.feed.read

    def counting():
        for rows, new in read():
            given.extend(rows)
            yield rows, new

    def rows_read():
        given.clear()
        assert kept.feed.is_intact()
        assert kept.report() == monitor(store, saved)
        return len(given)

    monkeypatch.setattr(kept.feed, "read", counting)
    assert [rows_read(), rows_read()] == [40, 0]
    later = record(store, saved, newcomers(10, 1) + newcomers(20, 2), report=False)
    assert rows_read() == 30
    changes = [(first[0], None), (first[1], "stable"), (later[0], "stable"), (later[15], "stable")]
    attach(store, [Report(entry.id, outcome) for entry, outcome in changes], "test")
    assert [rows_read(), rows_read()] == [4, 0]
    assert kept.report().outcomes.counted == 41


def test_a_commit_that_comes_late_is_counted(store, saved):
    (early,) = ids.new_ids(1)
    (entry, *_) = record(store, saved, newcomers(5, 1), report=False)
    kept = VersionMonitor(store, saved)
    assert kept.report().patients == 5
    store.insert("predictions", Entry._fields, [entry._replace(id=early, patient="late")])
    assert kept.report().patients == 6


@pytest.mark.parametrize("lateness", [0, 30])
def test_only_an_erasure_of_its_own_records_starts_a_report_afresh(
    store, saved, models, monkeypatch, lateness
):
    monkeypatch.setattr(feed, "LATENESS", timedelta(seconds=lateness))
    record(store, saved, newcomers(5, 1))
    record(store, load_model(models / "paper"), newcomers(5, 2))
    kept = VersionMonitor(store, saved)
    kept.report()
    erase_patient(store, "2-001", OPERATOR, models / "none")
    assert kept.feed.is_intact()
    erase_patient(store, "1-001", OPERATOR, models / "none")
    assert not kept.feed.is_intact()


def test_a_list_sorted_by_age_raises_no_alarm_by_its_order(store, saved):
    patients = sorted(newcomers(600, 3), key=lambda patient: patient["age"])
    in_order = saved.model.inputs.read(list(map(features_of, patients)))
    assert drift_alarm(saved.model, in_order).raised
    record(store, saved, patients, report=False)
    assert not monitor(store, saved).alarms.drift.raised
