"""A report that is kept up piece by piece is the report that a fresh reading gives."""

from datetime import timedelta

import numpy as np
import pytest

from reticent.metrics import martingales
from reticent.metrics.rank_bets import RankCapital
from reticent.metrics.ranks import RunningRanks
from reticent.monitoring import changes, feed
from reticent.monitoring.drift import DriftMonitor
from reticent.monitoring.pages import PageReader
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Entry
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db import ids
from tests.simulations.streams import drift_alarm
from tests.support import features_of, newcomers, record


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


def pieces(array, random, axis=0):
    return np.split(array, np.sort(random.integers(0, array.shape[axis], 25)), axis=axis)


def test_ranks_in_pieces_are_those_of_brute_force():
    random = np.random.default_rng(0)
    scores, ties = random.normal(size=400).round(1), random.random(400)
    ranks = RunningRanks()
    found = [ranks.p_values(*part.T) for part in pieces(np.column_stack([scores, ties]), random)]
    expected = [
        ((scores[:n] < score).sum() + ties[n] * (scores[: n + 1] == score).sum()) / (n + 1)
        for n, score in enumerate(scores)
    ]
    assert np.concatenate(found).tolist() == expected


def test_capital_does_not_depend_on_the_pieces():
    random = np.random.default_rng(1)
    payoffs, capital = random.normal(size=(3, 200)), martingales.RunningCapital()
    found = np.concatenate([capital.extend(part) for part in pieces(payoffs, random, axis=1)])
    assert np.array_equal(found, martingales.RunningCapital().extend(payoffs))


def test_the_capital_of_rank_bets_does_not_depend_on_the_pieces():
    def extend(capital, p_values):
        return capital.extend(p_values, p_values < 0.98, 0.0).clip(min=0)

    random = np.random.default_rng(1)
    p_values, capital = random.random(2000) ** 1.2, RankCapital()
    found = np.concatenate([extend(capital, part) for part in pieces(p_values, random)])
    assert np.array_equal(found, extend(RankCapital(), p_values))
    assert found.any()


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
    store, saved, monkeypatch, reading, lateness
):
    monkeypatch.setattr(changes, "LATENESS", timedelta(seconds=lateness))
    monkeypatch.setattr(feed, "_ROWS_PER_PAGE", 7)
    first = record(store, saved, newcomers(40, 1))
    kept = VersionMonitor(store, saved)

    def rows_read():
        report, rows = reading(kept.report)
        assert report == monitor(store, saved)
        return rows.records

    assert [rows_read(), rows_read()] == [40 + 40, 0]  # and each again for its outcome
    later = record(store, saved, newcomers(10, 1) + newcomers(20, 2), report=False)
    assert rows_read() == 30
    reports = [(first[0], None), (first[1], "stable"), (later[0], "stable"), (later[15], "stable")]
    attach(store, [Report(entry.id, outcome) for entry, outcome in reports], "test")
    assert [rows_read(), rows_read()] == [4, 0]
    assert kept.report().outcomes.counted == 41


def test_a_wide_models_records_are_read_in_shorter_pages(store, saved, monkeypatch):
    """The database joins a page's values into one text, which may not pass 1 GB."""
    record(store, saved, newcomers(25, 1))
    whole = monitor(store, saved)
    monkeypatch.setattr(feed, "_VALUES_PER_PAGE", 10 * len(saved.model.metadata.columns))
    pages = feed.RecordFeed(PageReader(store, saved)).read()
    assert [len(page.ids) for page in pages] == [10, 10, 5]
    assert monitor(store, saved) == whole


def test_a_commit_that_comes_late_is_counted(store, saved):
    (early,) = ids.new_ids(1)
    (entry, *_) = record(store, saved, newcomers(5, 1), report=False)
    kept = VersionMonitor(store, saved)
    assert kept.report().patients == 5
    store.insert("predictions", Entry._fields, [entry._replace(id=early, patient="late")])
    assert kept.report().patients == 6


def test_a_list_sorted_by_age_raises_no_alarm_by_its_order(store, saved):
    patients = sorted(newcomers(600, 3), key=lambda patient: patient["age"])
    in_order = saved.model.inputs.read(list(map(features_of, patients)))
    assert drift_alarm(saved.model, in_order).raised
    record(store, saved, patients, report=False)
    assert not monitor(store, saved).alarms.drift.raised
