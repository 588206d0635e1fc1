"""Backing up and restoring: nothing is lost, and nobody erased or revoked returns."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from threading import Thread

import pytest

from reticent.backup import models as backup_models
from reticent.errors import ModelError, StoreError
from reticent.persistence.mappings import publish_mapping, read_mapping
from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key, read_keys, revoke_key
from reticent.records.access.log import last_time
from reticent.records.audit.charts import Decline, add_decline
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.store import Store
from reticent.records.maintenance import merge
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import write_snapshot
from tests.records.test_merging import clock
from tests.records.test_patient_outcomes import predict
from tests.support import OPERATOR, ROOT, in_process, make_records, newcomers, record, run, train

RELEASED = ROOT / "tests/fixtures/backups/format-1"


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
    restored = elsewhere.run("restore", RELEASED)
    assert "2 restored" in restored.stdout
    assert "NOT sound" not in restored.stdout
    assert load_model(elsewhere.models / "m").version.startswith("0001-")


def test_the_wrong_database_is_not_backed_up_or_erased_from(postgres, tmp_path):
    places = "--records", postgres.new_database(), "--models", tmp_path
    for words in (("backup", tmp_path.with_name("b")), ("records", "erase", "--patient", "p")):
        assert "There are no records at" in run(*words, *places, status=1).stderr


def test_an_erasure_between_the_steps_of_a_restore_holds(site, tmp_path, monkeypatch):
    site.run("backup", tmp_path / "b")
    monkeypatch.setattr(merge, "_ROWS_PER_STEP", 3)

    missing_from = merge.missing_from

    def erase(store, table, ids):
        if site.entries[5].id in ids:
            erase_patient(store, "1-005", OPERATOR, site.models)
        return missing_from(store, table, ids)

    monkeypatch.setattr(merge, "missing_from", erase)
    assert "0 restored, 5 there already" in site.run("restore", tmp_path / "b").stdout


def test_a_patient_erased_during_a_restore_stays_so_if_it_is_cut_short(site, tmp_path, monkeypatch):
    site.run("backup", tmp_path / "b")
    expected, insert = site.patients() - {"1-002"}, merge.copy_rows
    with site.store.writing() as connection:  # so that the restore has them to add
        connection.exec_driver_sql("DELETE FROM predictions")
    eraser = Thread(target=erase_patient, args=(site.store, "1-002", OPERATOR, site.models))

    def interrupted(*arguments):
        eraser.start()
        eraser.join(0.3)  # it goes first, unless the restore makes it wait
        return insert(*arguments)

    def fail(*_):
        raise StoreError("The database is down.")

    monkeypatch.setattr(merge, "copy_rows", interrupted)
    monkeypatch.setattr(merge, "_merge_accesses", fail)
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


def spoil(file):
    file.write_bytes(file.read_bytes()[:-9])


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def newest(folder):
    return max(folder.glob("0*"))


def dated(site, folder, *words, **options):
    """Make a backup in a folder of them, and return its place and what was printed."""
    folder.mkdir(exist_ok=True)
    before = set(folder.iterdir())
    said = site.run("backup", folder, *words, **options)
    (made,) = set(folder.iterdir()) - before
    return made, said


DAMAGE = {
    "served version": ("damaged_version", lambda m: spoil(newest(m) / "arrays.npz")),
    "shadow": ("damaged_version", lambda m: spoil(newest(m / "shadow") / "model.json")),
    "mapping": ("damaged_mapping", lambda m: spoil(newest(m / "mappings"))),
    "rollback": ("no_current_version", lambda m: (m / "rollback.json").write_text("{")),
    "empty model": ("no_current_version", empty),
    "empty folder": ("no_models", lambda m: empty(m.parent)),
    "missing folder": ("no_models", lambda m: shutil.rmtree(m.parent)),
}


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
class TestSoundness:
    @pytest.mark.parametrize(("code", "damage"), DAMAGE.values(), ids=DAMAGE)
    def test_a_backup_of_damaged_models_says_so_and_saves_the_records(
        self, site, elsewhere, tmp_path, code, damage
    ):
        model, version = site.models / "m", site.saved.version
        shutil.copytree(model / version, model / "shadow" / version)
        publish_mapping(model, None)
        good, _ = dated(site, tmp_path / "all")
        with site.store.reading() as connection:
            verified = last_time(connection, "backup", stage="verified")
        damage(model)
        bad, made = dated(site, tmp_path / "all", "--keep", 1, status=3)
        for said in made, run("restore", bad, "--check", status=3):
            assert "NOT sound" in said.stdout
            assert f"[{code}]" in said.stderr
        assert good.exists()
        with site.store.reading() as connection:
            assert last_time(connection, "backup", stage="verified") == verified
        elsewhere.run("restore", bad, status=3)
        assert elsewhere.records() == site.records()

    def test_an_older_version_does_not_pass_for_a_damaged_one(self, site, elsewhere, tmp_path):
        later = train(newcomers(60, 7)).save(site.models / "m")
        mapping = publish_mapping(site.models / "m", None)
        record(site.store, load_model(later), newcomers(1, 2))
        site.run("backup", tmp_path / "good")
        spoil(later / "arrays.npz")
        spoil(newest(site.models / "m/mappings"))
        site.run("backup", tmp_path / "bad", status=3)
        elsewhere.run("restore", tmp_path / "bad", status=3)
        with pytest.raises(ModelError, match="is refused"):
            load_model(elsewhere.models / "m")
        for name, status in ("good", 0), ("bad", 3):
            elsewhere.run("restore", tmp_path / name, status=status)
            assert load_model(elsewhere.models / "m").version == later.name
            assert read_mapping(elsewhere.models / "m", mapping).mapping is None
        shutil.rmtree(later)
        assert "[version_missing]" in site.run("backup", tmp_path / "gone", status=3).stderr

    def test_a_version_that_was_rolled_back_from_may_be_deleted(self, site, tmp_path):
        later = train(newcomers(60, 7)).save(site.models / "m")
        record(site.store, load_model(later), newcomers(1, 2))
        run("rollback", site.models / "m")
        shutil.rmtree(later)
        assert site.run("backup", tmp_path / "b").stderr == ""

    def test_a_check_names_the_secret_that_a_backup_lacks(self, site, tmp_path, monkeypatch):
        whole, _ = dated(site, tmp_path / "all")
        (secret,) = whole.glob("secrets/*.secret")
        with monkeypatch.context() as patched:
            patched.setenv("RETICENT_SECRETS", str(tmp_path / "none"))
            carried, _ = dated(site, tmp_path / "all")
            site.run("backup", tmp_path / "lacking")
        assert run("restore", carried, "--check").stderr == ""
        assert secret.name in run("restore", tmp_path / "lacking", "--check").stderr

    def test_a_folder_that_cannot_be_read_is_named(self, site, tmp_path, monkeypatch):
        (site.models / "m/shadow").mkdir()
        closed = site.models / "m/shadow"  # no permission stops root, as whom tests may run
        monkeypatch.setattr(backup_models.os, "access", lambda path, _: path != closed)
        site.run("backup", tmp_path / "b", status=3)
        monkeypatch.undo()
        checked = run("restore", tmp_path / "b", "--check", status=3)
        assert "m/shadow could not be read" in checked.stderr

    def test_the_records_of_other_models_are_not_sound(self, site, elsewhere, tmp_path):
        elsewhere.models = site.models
        with clock(days=-9):
            predict(elsewhere.store, 2018, model="theirs")
        assert "[other_models]" in elsewhere.run("backup", tmp_path / "b", status=3).stderr
        with clock(days=-9):  # beside a model that is there, one that was deleted long ago
            predict(site.store, 2018, model="theirs")
        site.run("backup", tmp_path / "c")
        predict(site.store, 2018, model="theirs")
        assert "theirs/1 was answering" in site.run("backup", tmp_path / "d", status=3).stderr

    def test_empty_records_are_sound_only_where_no_backup_had_more(self, site, elsewhere, tmp_path):
        elsewhere.models = site.models
        assert "[no_predictions]" in dated(elsewhere, tmp_path / "all")[1].stderr
        dated(site, tmp_path / "all")
        made, _ = dated(elsewhere, tmp_path / "all", "--keep", 1, status=3)
        assert "[records_emptied]" in run("restore", made, "--check", status=3).stderr
        assert len(list(made.parent.iterdir())) == 3


def test_rotation_counts_sound_backups_and_removes_only_its_own(site, elsewhere, tmp_path):
    folder = tmp_path / "all"
    shutil.copytree(RELEASED, folder / "20261229T043641.302Z")
    (folder / "20200101T000000.000Z").mkdir()
    (folder / "notes.txt").write_text("Ours.")
    dated(site, folder)[0].rename(folder / "before-the-upgrade")
    (dated(site, folder)[0] / "models/notes.txt").write_text("Ours.")
    moved, _ = dated(site, folder)
    moved.symlink_to(moved.rename(tmp_path / "moved"))
    promised = dated(site, folder)[0] / "manifest.json"
    promised.write_text(promised.read_text().replace('"sound": true', '"sound": null'))
    elsewhere.run("restore", moved)
    dated(elsewhere, folder)
    untouchable = set(folder.iterdir())

    first, second = (dated(site, folder)[0] for _ in range(2))
    (site.models / "stray").mkdir()
    unsound, _ = dated(site, folder, "--keep", 1, status=3)
    (site.models / "stray").rmdir()
    third, said = dated(site, folder, environment={"RETICENT_KEEP_BACKUPS": "2"})
    assert set(folder.iterdir()) - untouchable == {second, unsound, third}
    assert f"Older backups removed: {first.name}." in said.stdout
    assert "[backups_not_rotated]" in said.stderr
    last, _ = dated(site, folder, "--keep", 1)
    assert set(folder.iterdir()) == untouchable | {last}
    run("restore", last, "--check")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_backup_that_fails_or_has_a_slow_clock_removes_nothing(site, tmp_path, monkeypatch):
    first, _ = dated(site, tmp_path / "all")
    with clock(days=-1):
        second, _ = dated(site, tmp_path / "all", "--keep", 1)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(backup_models, "write_private", full)
    assert "No space" in site.run("backup", first.parent, "--keep", 1, status=1).stderr
    assert set(first.parent.iterdir()) == {first, second}


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_backup_that_has_rotted_does_not_take_the_place_of_a_good_one(site, tmp_path):
    good, rotted = (dated(site, tmp_path / "all")[0] for _ in range(2))
    spoil(rotted / "records.db")
    _, said = dated(site, tmp_path / "all", "--keep", 2)
    assert f"[backup_damaged]: The earlier backup {rotted.name}" in said.stderr
    run("restore", good, "--check")


def test_a_fast_clock_neither_brings_a_patient_back_nor_hides_their_backup(site, tmp_path):
    with clock(minutes=5):
        record(site.store, site.saved, newcomers(1, 2))
    site.run("backup", tmp_path / "b")
    site.run("records", "erase", "--patient", "2-000")
    assert "1 left out as erased" in site.run("restore", tmp_path / "b").stdout
    assert "2-000" not in site.patients()
    asked = "--patient", "2-000", "--action", "backup", "--records", site.location
    assert '"backup": "b"' in run("records", "accesses", *asked).stdout


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_erasing_an_id_that_matches_nobody_says_so(site, tmp_path):
    assert "[patient_not_found]" in site.run("records", "erase", "--patient", "1-2").stderr
    assert site.run("records", "erase", "--patient", "1-002").stderr == ""
    add_decline(site.store, Decline("m", "1", "study", "young", "ehr"), ["age"])
    with in_process(tmp_path) as client:
        declined, nobody = (client.delete("/predictions?patient=young").json() for _ in range(2))
    assert (declined["erased"], declined["found"], declined["warnings"]) == (0, True, [])
    assert (nobody["found"], nobody["warnings"][0]["code"]) == (False, "patient_not_found")
