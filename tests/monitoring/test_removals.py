"""After an erasure, retention or a withdrawal, a kept report is right with no new reading."""

import gc
from datetime import timedelta
from types import FunctionType, ModuleType

import numpy as np
import pytest

from reticent.monitoring import changes, feed, tally
from reticent.monitoring.pages import PackedPage
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Entry
from reticent.records.audit.outcomes import Report, attach
from reticent.records.audit.withdrawals import reinstate, withdraw
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.records.maintenance.removal import erase_patient, remove
from tests.support import OPERATOR, newcomers, record

PAGE = 16


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


@pytest.fixture(scope="module")
def other(models):
    return load_model(models / "paper")


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(feed, "_ROWS_PER_PAGE", PAGE)
    monkeypatch.setattr(changes, "LATENESS", timedelta(0))


@pytest.fixture
def erase(store, tmp_path):
    return lambda patient: erase_patient(store, patient, OPERATOR, tmp_path / "none")


def expire(store, before):
    remove(store, [predictions.c.id < before], OPERATOR, "retention")


def trackers_of(store, saved, shadow):
    return VersionMonitor(store, saved), ShadowMonitor(store, saved, shadow)


def reports_of(trackers):
    return [tracker.report() for tracker in trackers]


@pytest.mark.parametrize(
    ("seed", "lateness"), [(0, 0), pytest.param(1, 30, marks=pytest.mark.slow)]
)
def test_after_any_history_the_kept_reports_are_fresh_ones(
    store, saved, other, erase, monkeypatch, seed, lateness
):
    monkeypatch.setattr(changes, "LATENESS", timedelta(seconds=lateness))
    monkeypatch.setattr(feed, "_ROWS_PER_PAGE", 32)
    monkeypatch.setattr(tally, "_AT_ONCE", 50)
    random, people = np.random.default_rng(seed), newcomers(70, seed)
    kept, live, withdrawn = trackers_of(store, saved, other), [], []

    def pick(items):
        return items[random.integers(len(items))]

    def predict():
        """Patients return with other values, some have no id, and later ones have drifted."""
        some = [
            pick(people) | {"id": pick(people)["id"] if random.random() < 0.9 else None}
            for _ in range(pick([1, 5, 40]))
        ]
        some = [p | {"mmse": None} for p in some] if len(live) > 90 else some
        given = {"threshold": pick([0.8, 0.9]), "report": random.random() < 0.6}
        live.extend(record(store, saved, some, **given))
        record(store, other, some[:2])

    def report():
        attach(store, [Report(pick(live).id, pick([None, *saved.model.metadata.classes]))], "test")

    def erase_one():
        patient = pick([entry.patient for entry in live if entry.patient])
        erase(patient)
        live[:] = [entry for entry in live if entry.patient != patient]

    def retain():
        del live[: random.integers(len(live) // 3)]
        expire(store, live[0].id)

    def withdraw_one():
        withdrawn.append(pick(live))
        withdraw(store, withdrawn[-1].id, "In error", OPERATOR)

    def put_back():
        if found := [entry for entry in withdrawn if entry in live]:
            reinstate(store, pick(found).id, OPERATOR)

    while len(live) < 60:
        predict()
    steps = [predict, predict, report, erase_one, retain, withdraw_one, put_back] * 3
    for number, step in enumerate(random.permutation(steps)):
        step()
        if number % 3 == 1:
            for tracker in kept:
                tracker.revise()
        elif random.random() < 0.6 or number == len(steps) - 1:
            found = reports_of(kept)
            assert found == reports_of(trackers_of(store, saved, other))
    assert found[0].outcomes.counted
    assert found[1].outcomes


def test_a_removal_reads_no_record_again_and_the_ids_of_one_page(store, saved, erase, reading):
    entries = record(store, saved, newcomers(6 * PAGE, 1))
    kept = trackers_of(store, saved, saved)
    for tracker in kept:
        assert reading(tracker.report)[1].records >= 6 * PAGE
    removals = (
        lambda: erase(entries[70].patient),
        lambda: expire(store, entries[PAGE + 5].id),
        lambda: withdraw(store, entries[50].id, "In error", OPERATOR),
    )
    for removal, left in zip(removals, (95, 74, 73), strict=True):
        removal()
        for tracker, fresh in zip(kept, trackers_of(store, saved, saved), strict=True):
            report, rows = reading(tracker.report)
            assert (report, report.patients, rows.records) == (fresh.report(), left, 0)
            assert 0 < rows.ids <= PAGE + 2


def test_another_models_erasure_does_not_start_the_tally_again(store, saved, other, erase):
    record(store, saved, newcomers(5, 1))
    record(store, other, newcomers(5, 2))
    kept = VersionMonitor(store, saved)
    kept.report()
    before = kept._tally
    erase("2-001")
    assert (kept.report().patients, kept._tally) == (5, before)


def test_a_record_from_a_slow_clock_does_not_hide_an_erasure(store, saved, erase):
    first = record(store, saved, newcomers(3, 1), report=False)
    (between,) = new_ids(1)
    record(store, saved, newcomers(3, 2), report=False)
    kept = VersionMonitor(store, saved)
    kept.report()
    late = first[0]._replace(id=between, patient="late", reason="missing_data")
    store.insert("predictions", Entry._fields, [late])
    erase(first[1].patient)
    assert kept.report() == monitor(store, saved)
    assert kept.report().unanswered["missing_data"] == 1


def holds(root, number, name):
    """Whether anything that can be reached from ``root`` has this number, and this name."""
    seen, waiting, found = {}, [root], [False, False]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType | Store):
            continue
        seen[id(item)] = item
        if isinstance(item, PackedPage):
            waiting.append(item.unpacked())
        elif isinstance(item, np.ndarray):
            found[0] |= item.dtype.kind == "f" and bool((item == number).any())
            found[1] |= item.dtype.kind in "OTU" and any(name in str(text) for text in item.flat)
            waiting.append(item.base)
        elif isinstance(item, float | str):
            found = [found[0] or item == number, found[1] or name in str(item)]
        else:
            waiting += [*gc.get_referents(item), *(item if isinstance(item, dict) else ())]
    return found


@pytest.mark.parametrize("place", [0, 39])
def test_nothing_of_an_erased_patient_is_kept_even_before_the_next_report(
    store, saved, erase, place
):
    patients = newcomers(40, 1)
    patients[place] |= {"id": "the-erased", "tau": 123.456789}
    record(store, saved, patients)
    kept = trackers_of(store, saved, saved)
    reports_of(kept)
    assert holds(kept, 123.456789, "the-erased") == [True, True]
    erase("the-erased")
    for tracker in kept:
        tracker.revise()
    assert holds(kept, 123.456789, "the-erased") == [False, False]
