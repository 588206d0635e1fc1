"""Backing up and restoring: nothing is lost, and nobody erased or revoked returns."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from threading import Thread

import pytest

from reticent.errors import StoreError
from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key, read_keys, revoke_key
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from reticent.records.maintenance import merge
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import write_snapshot
from tests.support import OPERATOR, ROOT, make_records, newcomers, record, run, train


class Site:
    def __init__(self, store, models):
        self.store, self.models = store, models
        self.location = store.file or store._engine.url.render_as_string(False).replace(
            "+psycopg", ""
        )

    def run(self, *arguments, **options):
        return run(*arguments, "--models", self.models, "--records", self.location, **options)

    def records(self):
        return page_of(self.store, Selection(), None, 1000).predictions

    def patients(self):
        return {found.patient for found in self.records()}


@pytest.fixture(scope="module")
def quick():
    return train(make_records(60))


@pytest.fixture
def site(store, tmp_path, quick):
    quick.save(tmp_path / "models/m")
    found = Site(store, tmp_path / "models")
    found.saved = load_model(tmp_path / "models/m")
    found.entries = record(store, found.saved, newcomers(6, 1))
    return found


@pytest.fixture
def elsewhere(tmp_path):
    with Store(tmp_path / "new/records.db") as store:
        yield Site(store, tmp_path / "new/models")


def test_a_backup_is_private_and_restores_whole_in_a_new_place(site, elsewhere, tmp_path):
    create_key(site.store, "ehr", [Permission.PREDICT], OPERATOR)
    assert "6 predictions and 1 version" in site.run("backup", tmp_path / "b").stdout
    for path in [tmp_path / "b", *(tmp_path / "b").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    restored = elsewhere.run("restore", tmp_path / "b")
    assert elsewhere.records() == site.records()
    assert read_keys(elsewhere.store) == read_keys(site.store)
    assert load_model(elsewhere.models / "m").version == site.saved.version
    assert "later_changes_unknown" in restored.stderr
    assert "still be in use: ehr" in restored.stderr
    again = elsewhere.run("restore", tmp_path / "b")
    assert "0 restored, 6 there already" in again.stdout
    assert "later_changes_unknown" in again.stderr


def test_a_restore_keeps_later_erasures_revocations_and_predictions(site, tmp_path):
    create_key(site.store, "old", [Permission.PREDICT], OPERATOR)
    site.run("backup", tmp_path / "b")
    site.run("records", "erase", "--patient", "1-002")
    revoke_key(site.store, "old", OPERATOR)
    attach(site.store, [Report(site.entries[0].id, "stable")], "test")
    record(site.store, site.saved, newcomers(1, 2))
    expected = site.records()
    restored = site.run("restore", tmp_path / "b")
    assert (site.records(), restored.stderr) == (expected, "")
    assert "1 left out as erased" in restored.stdout
    assert "Keys that stay revoked: 1" in restored.stdout
    assert not any(key.in_use for key in read_keys(site.store).values())


def test_what_was_pruned_by_mistake_comes_back_with_its_outcomes(site, tmp_path):
    site.run("backup", tmp_path / "b")
    before = site.records()
    run("records", "prune", "--older-than", "0.001s", "--records", site.location)
    assert site.records() == []
    site.run("restore", tmp_path / "b")
    assert site.records() == before


@pytest.mark.slow
@pytest.mark.parametrize("order", [("first", "second"), ("second", "first")])
def test_backups_merge_in_either_order(site, elsewhere, tmp_path, order):
    create_key(site.store, "old", [Permission.PREDICT], OPERATOR)
    site.run("backup", tmp_path / "first")
    site.run("records", "erase", "--patient", "1-002")
    record(site.store, site.saved, newcomers(3, 1)[2:])  # the same patient, who has come back
    attach(site.store, [Report(site.entries[0].id, "stable")], "test")
    revoke_key(site.store, "old", OPERATOR)
    site.run("backup", tmp_path / "second")
    for name in order:
        elsewhere.run("restore", tmp_path / name)
    assert elsewhere.records() == site.records()
    assert read_keys(elsewhere.store) == read_keys(site.store)


def test_an_erasure_in_new_records_holds_against_the_old_ones(site, elsewhere, tmp_path):
    site.run("backup", tmp_path / "b")
    elsewhere.run("records", "erase", "--patient", "1-004")
    assert "no_keys" in elsewhere.run("restore", tmp_path / "b").stderr
    assert elsewhere.patients() == site.patients() - {"1-004"}


def test_a_backups_file_put_in_place_does_not_pass_for_the_records(site, tmp_path):
    site.run("backup", tmp_path / "b")
    with Store(shutil.copy(tmp_path / "b/records.db", tmp_path / "copy.db")) as store:
        assert (
            "later_changes_unknown"
            in Site(store, site.models).run("restore", tmp_path / "b").stderr
        )


def test_a_bare_copy_of_an_earlier_format_is_restored_unchanged(site):
    old = ROOT / "tests/fixtures/records/format-0002.db"
    content, then = old.read_bytes(), json.loads(old.with_suffix(".json").read_text())
    assert "later_changes_unknown" in site.run("restore", old).stderr
    assert {p["prediction_id"] for p in then} < {r.prediction_id for r in site.records()}
    assert old.read_bytes() == content


def test_a_backup_of_format_1_restores(elsewhere):
    restored = elsewhere.run("restore", ROOT / "tests/fixtures/backups/format-1")
    assert "2 restored" in restored.stdout
    assert load_model(elsewhere.models / "m").version.startswith("0001-")


def test_the_wrong_database_is_not_backed_up_or_erased_from(postgres, tmp_path):
    places = "--records", postgres.new_database(), "--models", tmp_path
    for words in (("backup", tmp_path.with_name("b")), ("records", "erase", "--patient", "p")):
        assert "There are no records at" in run(*words, *places, status=1).stderr


def test_an_erasure_between_the_steps_of_a_restore_holds(site, tmp_path, monkeypatch):
    site.run("backup", tmp_path / "b")
    monkeypatch.setattr(merge, "_ROWS_PER_STEP", 3)

    def erase(store, rows):
        if "patient" in rows[0]:
            erase_patient(store, "1-005", OPERATOR, site.models)

    monkeypatch.setattr(merge, "_give_way", erase)
    assert "0 restored, 5 there already" in site.run("restore", tmp_path / "b").stdout


def test_a_patient_erased_during_a_restore_stays_so_if_it_is_cut_short(site, tmp_path, monkeypatch):
    site.run("backup", tmp_path / "b")
    expected, insert = site.patients() - {"1-002"}, merge.insert_missing
    eraser = Thread(target=erase_patient, args=(site.store, "1-002", OPERATOR, site.models))

    def interrupted(connection, table, rows):
        if table.name == "predictions":
            eraser.start()
            eraser.join(0.3)  # it goes first, unless the restore makes it wait
        if table.name == "outcomes":
            raise StoreError("The database is down.")
        return insert(connection, table, rows)

    monkeypatch.setattr(merge, "insert_missing", interrupted)
    site.run("restore", tmp_path / "b", status=1)
    eraser.join()
    assert site.patients() == expected


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
class TestFiles:
    def test_models_are_mended_and_one_that_held_an_erased_patient_stays_away(self, site, tmp_path):
        later = train(newcomers(60, 7)).save(site.models / "m")
        site.run("backup", tmp_path / "b")
        erased = site.run("records", "erase", "--patient", "007")
        assert f"m/{site.saved.version}. Take" in erased.stderr
        assert later.name not in erased.stderr
        shutil.rmtree(site.models / "m" / site.saved.version)
        (later / "arrays.npz").write_bytes(b"")
        assert "version_withheld" in site.run("restore", tmp_path / "b").stderr
        assert load_model(site.models / "m").version == later.name
        assert not (site.models / "m" / site.saved.version).exists()

    def test_a_rollback_and_a_shadow_survive(self, site, elsewhere, tmp_path, quick):
        quick.save(site.models / "m")
        run("rollback", site.models / "m")
        quick.save(site.models / "m", shadow=True)
        site.run("backup", tmp_path / "b")
        elsewhere.run("restore", tmp_path / "b")
        listed = [run("versions", place.models / "m").stdout for place in (site, elsewhere)]
        assert listed[0] == listed[1]
        assert "*  0001-" in listed[1]
        assert "The shadow 0001-" in listed[1]

    @pytest.mark.parametrize("name", ["records.db", "arrays.npz", "manifest.json"])
    def test_a_damaged_backup_changes_nothing(self, site, tmp_path, name):
        site.run("backup", tmp_path / "b")
        assert "is sound" in run("restore", tmp_path / "b", "--check").stdout
        damaged = max((tmp_path / "b").rglob(name), key=lambda path: -len(path.parts))
        damaged.write_bytes(damaged.read_bytes()[:-9])
        places = "--records", tmp_path / "n.db", "--models", tmp_path / "n"
        assert "damaged" in run("restore", tmp_path / "b", *places, status=1).stderr
        assert not list(tmp_path.glob("n*"))

    def test_backups_gather_in_a_folder_and_replace_nothing(self, site, tmp_path):
        (tmp_path / "all").mkdir()
        for _ in range(2):
            site.run("backup", tmp_path / "all")
        first, last = sorted((tmp_path / "all").iterdir())
        assert "never replaces" in site.run("backup", first, status=1).stderr
        assert str(last) in site.run("restore", tmp_path / "all", status=1).stderr
        assert (
            "inside the folder of models" in site.run("backup", site.models / "b", status=1).stderr
        )

    def test_a_backup_neither_waits_for_a_writer_nor_takes_its_unfinished_work(
        self, site, tmp_path
    ):
        with closing(sqlite3.connect(site.store.file)) as writer:
            writer.execute("DELETE FROM predictions")
            assert write_snapshot(site.store, tmp_path / "copy.db") == 6

    def test_looking_into_a_backup_does_not_spoil_it(self, site, tmp_path):
        site.run("backup", tmp_path / "b")
        looked = run("records", "list", "--records", tmp_path / "b/records.db", status=1)
        assert "part of a backup" in looked.stderr
        assert "is sound" in run("restore", tmp_path / "b", "--check").stdout

    def test_one_model_is_not_taken_for_the_folder_of_models(self, site, tmp_path):
        site.run("backup", tmp_path / "b")
        site.models /= "m"
        for words in (("backup", tmp_path / "c"), ("restore", tmp_path / "b")):
            assert "is one model" in site.run(*words, status=1).stderr

    def test_a_shadow_that_held_an_erased_patient_stays_away_once_promoted(self, site, tmp_path):
        train(newcomers(60, 7)).save(site.models / "m", shadow=True)
        assert "m/shadow/0001-" in site.run("records", "erase", "--patient", "7-007").stderr
        run("shadow", "promote", site.models / "m")
        site.run("backup", tmp_path / "b")
        shutil.rmtree(site.models / "m" / load_model(site.models / "m").version)
        assert "version_withheld" in site.run("restore", tmp_path / "b").stderr
        assert load_model(site.models / "m").version == site.saved.version
