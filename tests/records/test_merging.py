"""Records that went on apart merge to one answer, whatever the order and whatever the clocks."""

import itertools
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest
from sqlalchemy import select

from reticent.errors import StoreError
from reticent.monitoring.changes import count_changes
from reticent.records import Permission
from reticent.records.access import credentials
from reticent.records.access.credentials import create_key, read_keys, revoke_key
from reticent.records.access.log import log_access
from reticent.records.audit.cases import Whose
from reticent.records.audit.charts import Decline, add_decline
from reticent.records.audit.lookup import find_record
from reticent.records.audit.withdrawals import reinstate, withdraw
from reticent.records.db import ids
from reticent.records.db.store import Store
from reticent.records.db.tables import (
    accessed_patients,
    accesses,
    declines,
    outcomes,
    patient_outcomes,
    predictions,
)
from reticent.records.maintenance import merge, removal
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from reticent.schemas.times import now
from tests.records.migrating import writing_in_format
from tests.records.test_patient_outcomes import counted, export, predict, rows_in, tell
from tests.support import OPERATOR, eventually, in_process, run


def clock(**wrong):
    """Ids are made as by a machine whose clock is wrong by this much."""
    offset = int(timedelta(**wrong).total_seconds() * 10**9)
    return mock.patch.object(ids, "time", mock.Mock(time_ns=lambda: time.time_ns() + offset))


class Places:
    def __init__(self, folder, stack):
        self._names, self._stack = (folder / f"{n}.db" for n in itertools.count()), stack

    def back_up(self, store):
        write_snapshot(store, file := next(self._names))
        return file

    def new(self, *backups):
        return restore(self._stack.enter_context(Store(next(self._names))), *backups)


def restore(store, *backups):
    for file in backups:
        with open_snapshot(file) as snapshot:
            merge.merge_records(snapshot, store, OPERATOR, file.name)
    return store


@pytest.fixture
def places(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "give_way", lambda *_: None)  # nobody else is writing
    with ExitStack() as stack:
        yield Places(tmp_path, stack)


def column_of(store, column):
    with store.reading() as connection:
        return connection.scalars(select(column).order_by(column)).all()


def erase(store, tmp_path):
    removal.erase_patient(store, "a", OPERATOR, tmp_path)


CONTACT, EVENT = "last_contact", "event"
# Who is told, in this order, and what must hold. True marks a correction.
STORIES = {
    "contacts, then an event": (
        [("old", CONTACT, 2019), ("old", CONTACT, 2020), ("new", EVENT, 2021)],
        (EVENT, 2021),
    ),
    "an event, then contacts": (
        [("old", EVENT, 2020), ("new", CONTACT, 2021), ("new", CONTACT, 2022)],
        (EVENT, 2020),
    ),
    "an older contact": ([("old", CONTACT, 2021), ("new", CONTACT, 2019)], (CONTACT, 2021)),
    "a later death": ([("old", EVENT, 2019), ("new", "competing", 2020)], (EVENT, 2019)),
    "a correction, then the old file": (
        [("old", EVENT, 2020), ("old", CONTACT, 2019, True), ("new", EVENT, 2020)],
        (CONTACT, 2019),
    ),
    "a correction that is taken back": (
        [
            *[("old", EVENT, 2020), ("old", CONTACT, 2019, True), ("old", EVENT, 2020, True)],
            ("new", CONTACT, 2021),
        ],
        (EVENT, 2020),
    ),
}


@pytest.mark.parametrize(
    "by_id",
    [
        ("old", "new"),
        (),
        *(pytest.param((side,), marks=pytest.mark.slow) for side in ("old", "new")),
    ],
    ids=str,
)
def test_outcomes_are_as_if_one_set_of_records_had_been_told_all(store, places, by_id):
    old, expected, whole, stories = places.new(), [], places.new(), dict(STORIES)
    if by_id == ("old",):  # a first report by patient is news, whatever one prediction was told
        name = "a correction, then the old file"
        stories[name] = stories[name][0], (EVENT, 2020)
    made = [predict(old, 2018, patient=name)[0] for name in stories]
    first = places.back_up(old)
    sides = {"old": old, "new": restore(store, first)}
    restore(whole, first)
    for prediction, (name, (reports, holds)) in zip(made, stories.items(), strict=True):
        for side, outcome, year, *correction in reports:
            about = prediction if side in by_id else Whose("m", name)
            for each in sides[side], whole:
                tell(each, outcome, year, about=about, correction=bool(correction))
        expected.append(holds)
    assert counted(whole, made) == expected
    theirs, ours = places.back_up(old), places.back_up(store)
    for merged in restore(store, theirs), restore(old, ours), places.new(ours, first, theirs):
        assert counted(merged, made) == expected
    history = column_of(store, outcomes.c.time)
    assert set(history) >= set(column_of(places.new(theirs), outcomes.c.time))
    assert column_of(restore(store, theirs, first, ours), outcomes.c.time) == history
    assert tell(store, CONTACT, 2023, about=made[0]) == "superseded"


def test_a_charts_contacts_do_not_replace_an_event(store, places):
    old = places.new()
    made = predict(old, 2018)
    restore(store, places.back_up(old))
    tell(store, EVENT, 2021, about=made[0])
    export(old, CONTACT, 2019, until=2019)
    export(old, CONTACT, 2020, until=2020)
    ours, theirs = places.back_up(store), places.back_up(old)
    assert counted(restore(store, theirs), made) == counted(restore(old, ours), made)
    assert counted(store, made) == [(EVENT, 2021)]


def test_the_released_corrections_are_known_as_such(store):
    said = [(CONTACT, 2019), (EVENT, 2020), (CONTACT, 2020), (CONTACT, 2021), (EVENT, 2022)]
    with writing_in_format(store, "0005") as connection:
        blank = {column.name: "" for column in predictions.c if not column.nullable}
        connection.execute(
            predictions.insert(), blank | {"time": now(), "as_of": now(), "threshold": 0}
        )
        for number, (outcome, year) in enumerate(said, 1):
            connection.exec_driver_sql(
                "INSERT INTO outcomes (prediction_id, revision, time, caller, outcome, date) "
                f"VALUES ('', {number}, '2024-01-01', '', '{outcome}', '{year}-01-01')"
            )
    with store.reading() as connection:
        marked = select(outcomes.c.revision).where(outcomes.c.correction)
        assert connection.scalars(marked).all() == [3]


def test_revoking_and_reinstating_reach_what_the_other_side_began_before(store, places):
    old = places.new()
    (made,) = predict(old, 2018)
    create_key(old, "ehr", [Permission.PREDICT], OPERATOR)
    restore(store, places.back_up(old))
    revoke_key(old, "ehr", OPERATOR)
    create_key(old, "ehr", [Permission.PREDICT], OPERATOR)
    withdraw(old, made, "A slip", OPERATOR)
    withdraw(store, made, "The same slip", OPERATOR)
    reinstate(store, made, replace(OPERATOR, name="manager"))
    revoke_key(store, "ehr", OPERATOR)
    create_key(store, "ehr", [Permission.PREDICT], OPERATOR)
    ours, theirs = places.back_up(store), places.back_up(old)
    assert read_keys(restore(store, theirs)) == read_keys(restore(old, ours))
    assert [key.in_use for key in read_keys(store).values()] == [False, False, True]
    assert find_record(store, made) == find_record(old, made)
    assert not find_record(store, made).withdrawn


def test_a_revocation_by_a_fast_clock_spares_the_key_that_followed_it(store, places):
    create_key(store, "ehr", [Permission.PREDICT], OPERATOR)
    with mock.patch.object(credentials, "now", return_value=now() + timedelta(minutes=5)):
        revoke_key(store, "ehr", OPERATOR)
    backup = places.back_up(store)
    create_key(store, "ehr", [Permission.PREDICT], OPERATOR)
    assert [key.in_use for key in read_keys(restore(store, backup)).values()] == [False, True]


@pytest.mark.parametrize(("before", "after"), [(5, 0), (0, -5), (5, -10)])
def test_no_clock_decides_what_an_erasure_covers(store, places, tmp_path, before, after):
    with clock(minutes=before):
        predict(store, 2018)
        tell(store, CONTACT, 2019)
        add_decline(store, Decline("m", "1", "study", "a", "ehr"), ["age"])
    first = places.back_up(store)
    erase(store, tmp_path)
    with clock(minutes=after):
        returned = predict(store, 2020)
    second = places.back_up(store)
    for merged in (
        restore(store, first, second),
        places.new(first, second),
        places.new(second, first),
    ):
        assert column_of(merged, predictions.c.id) == returned
        assert rows_in(merged, patient_outcomes) == rows_in(merged, declines) == 0


def test_an_erasure_covers_what_charts_have_renewed_since_a_backup(store, places, tmp_path):
    old = places.new()
    with clock(minutes=5):
        for year in 2019, 2020:
            before = places.back_up(old)
            export(old, CONTACT, year, until=year, resource="Encounter/1")
            add_decline(old, Decline("m", "1", "study", "a", "ehr"), ["age"])
    erase(old, tmp_path)
    after = places.back_up(old)
    for merged in restore(store, before, after), places.new(after, before):
        assert rows_in(merged, patient_outcomes) == rows_in(merged, declines) == 0


def test_an_erasure_covers_what_its_records_never_held(store, places, tmp_path):
    old = places.new()
    with clock(minutes=5):
        predict(old, 2018)
    lost = places.back_up(old)
    erase(store, tmp_path)
    assert rows_in(restore(store, lost), predictions) == 0
    assert rows_in(places.new(lost, places.back_up(store)), predictions) == 0


def test_a_late_restore_erases_the_pruned_and_spares_who_came_back(store, places, tmp_path):
    old = places.new()
    with clock(days=-9):
        predict(old, 2017)
    with clock(minutes=5):
        predict(old, 2018)
    restore(store, places.back_up(old))
    assert removal.prune(old, 86400, OPERATOR) == 1
    erase(old, tmp_path)
    returned = predict(store, 2020)
    assert column_of(restore(store, places.back_up(old)), predictions.c.id) == returned


def test_a_backup_of_an_erasure_that_was_cut_short_holds_nobody(store, places, tmp_path):
    predict(store, 2018)
    with mock.patch.object(removal, "remove", side_effect=StoreError), pytest.raises(StoreError):
        erase(store, tmp_path)
    backup = places.back_up(store)
    assert rows_in(places.new(backup), predictions) == 0
    assert rows_in(restore(store, backup), predictions) == 0


def test_a_decline_tells_of_the_last_time_in_either_order(store, places):
    old, backups = places.new(), []
    for version in "12":
        add_decline(old, Decline("m", version, "study", "a", "ehr"), ["age"])
        backups.append(places.back_up(old))
    for merged in restore(store, *backups), places.new(*backups[::-1]):
        assert column_of(merged, declines.c.version) == ["2"]


def test_pruned_accesses_stay_away_and_monitoring_does_not_notice(store, places):
    location = store.file or store._engine.url.render_as_string(False).replace("+psycopg", "")
    old = places.new()
    predict(old, 2018)
    with clock(days=-9):
        restore(store, places.back_up(old))
        log_access(store, OPERATOR, "backup")
        for _ in range(501):
            log_access(store, OPERATOR, "read", 1, ["a"])
    recent = log_access(store, OPERATOR, "export", 1, ["a"])
    backup = places.back_up(store)
    with store.reading() as connection:
        changes = count_changes(connection, "m")
    words = "records", "prune-accesses", "--older-than", "7d", "--records", location
    assert run(*words, "--dry-run").stdout == "Entries to remove: 501.\n"
    assert run(*words).stdout == "Entries removed: 501.\n"
    restore(store, backup)
    left = ["backup", "export", "prune_accesses", "restore", "restore"]
    assert column_of(store, accesses.c.action) == left
    assert column_of(store, accessed_patients.c.access_id) == [recent]
    with store.reading() as connection:
        assert count_changes(connection, "m") == changes


def test_a_server_prunes_the_access_log_only_if_told_to(tmp_path, models):
    with Store(tmp_path / "records.db") as store:
        with clock(days=-9):
            log_access(store, OPERATOR, "read")
            predict(store, 2018)
        with in_process(tmp_path, models=models, retention="7d"):
            eventually(lambda: "prune" in column_of(store, accesses.c.action))
        assert "read" in column_of(store, accesses.c.action)
        with in_process(tmp_path, models=models, access_retention="7d"):
            eventually(lambda: "read" not in column_of(store, accesses.c.action))
