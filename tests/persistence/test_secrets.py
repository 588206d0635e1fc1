"""A model's files confirm no guess about a patient, and its own site still knows them."""

import base64
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest

import reticent
from reticent.cohort.keys import are_among, has_values, keys_of_ids, keys_of_values
from reticent.errors import DataError, ModelError
from reticent.monitoring.report import VersionMonitor
from reticent.persistence import site_secrets, storage
from reticent.persistence.history import versions_fitted_on
from reticent.persistence.storage import load_model, read_metadata, seal_version
from reticent.persistence.versions import all_versions
from reticent.records.db.store import Store
from reticent.serving.registry.descriptions import describe
from tests.support import (
    QUICK_FITS,
    codes,
    features_of,
    make_cohort,
    make_records,
    newcomers,
    record,
    run,
    train,
    write_csv,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
CANDIDATES = [f"MRN{number}" for number in range(700_000, 720_000)]
PATIENTS = [r | {"id": n} for r, n in zip(make_records(240), CANDIDATES[::83], strict=False)]
MIXED = [*newcomers(60, 7), *PATIENTS[:30]]


@pytest.fixture(scope="module")
def model():
    return train(PATIENTS, rule="blend", **QUICK_FITS)


@pytest.fixture
def at_site(tmp_path, monkeypatch):
    """Move to the machine of this name, and return its folder of secrets."""

    def move(name):
        monkeypatch.setenv("RETICENT_SECRETS", str(tmp_path / name))
        return tmp_path / name

    return move


@pytest.fixture
def folder(model, tmp_path, at_site):
    at_site("home")
    model.save(tmp_path / "models/m")
    return tmp_path / "models/m"


def confirmed(folder, keys):
    """Count the keys that any text of a model's files holds, with any salt that stands by it."""
    found = np.zeros(len(keys), dtype=bool)
    for file in folder.rglob("*.json"):
        for salt, text in set(re.findall(r'(?:(\w+):|")([A-Za-z0-9+/=]{200,})', file.read_text())):
            content = base64.b64decode(text)
            whole = base64.b64encode(content[: len(content) // 8 * 8]).decode()
            found |= are_among(keys, f"{salt}:{whole}") | are_among(keys, whole)
    return int(found.sum())


def test_trying_record_numbers_or_rows_against_a_saved_model_recovers_none(model, folder, tmp_path):
    ids, rows = keys_of_ids(CANDIDATES), keys_of_values(make_cohort(PATIENTS)[0].values)
    bare = tmp_path / "bare"  # as format 2 stored them, to show that the search works
    bare.mkdir()
    (bare / "model.json").write_text(json.dumps({"fitted_on": model._metadata.fitted_on}))
    assert (confirmed(bare, ids), confirmed(bare, rows)) == (240, 240)
    assert (confirmed(folder, ids), confirmed(folder, rows)) == (0, 0)
    files = b"".join(path.read_bytes() for path in folder.parent.rglob("*") if path.is_file())
    (secret,) = site_secrets.read_secrets(tmp_path / "home")
    for text in (secret.key.hex(), model._metadata.fitted_on.partition(":")[0], "MRN7"):
        assert text.encode() not in files


def test_its_own_site_knows_the_patients_wherever_the_model_is_moved(folder, tmp_path):
    moved = shutil.move(folder, tmp_path / "elsewhere/m")
    assert "trained on 30 of" in str(reticent.validate(moved, MIXED).warnings)
    assert len(versions_fitted_on(moved.parent, PATIENTS[0]["id"])[0]) == 1
    assert versions_fitted_on(moved.parent, CANDIDATES[1]) == ([], [])


def test_the_first_save_makes_a_private_secret_that_git_ignores(model, tmp_path, monkeypatch):
    monkeypatch.delenv("RETICENT_SECRETS")
    monkeypatch.setenv("HOME", str(tmp_path))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    train(PATIENTS[:60], folds=4).predict([features_of(PATIENTS[0])])
    home = tmp_path / ".reticent-secrets"
    assert not home.exists()
    first, second = (Path(model.save(tmp_path / name)).name for name in "ab")
    assert first == second
    (file,) = home.glob("*.secret")
    assert [path.stat().st_mode & 0o777 for path in (home, file)] == [0o700, 0o600]
    assert b"secret" not in subprocess.check_output(["git", "-C", tmp_path, "status", "-s"])


def test_first_uses_at_the_same_moment_lose_no_secret(at_site):
    at_site("new")
    start = Barrier(8)

    def seal(_):
        start.wait()
        return site_secrets.sealed("digests")

    with ThreadPoolExecutor(8) as pool:
        assert set(map(site_secrets.opened, list(pool.map(seal, range(8))))) == {"digests"}


def test_nowhere_to_keep_a_secret_stops_training_before_it_starts(at_site, tmp_path):
    (tmp_path / "file").touch()
    place, table = at_site("file/secrets"), write_csv(tmp_path / "t.csv", PATIENTS)
    done = run("train", table, "--target", "outcome", "--out", tmp_path / "m", status=1)
    assert done.stderr.splitlines()[-1] == (
        f"Error: Cannot keep the site's secret in {place}: Not a directory. Make that folder "
        "writable, or name another in RETICENT_SECRETS."
    )
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("fault", ["absent", "another", "damaged"])
def test_without_its_secret_a_model_predicts_and_clears_nobody(
    model, folder, at_site, tmp_path, fault
):
    (file,), away = (tmp_path / "home").glob("*.secret"), at_site("away")
    if fault != "absent":
        site_secrets.current_secret()
    if fault == "damaged":
        (away / file.name).write_text("00" * 64)
    some = list(map(features_of, MIXED[:5]))
    assert reticent.load(folder).predict(some) == model.predict(some)
    fitted, (warning,) = versions_fitted_on(folder.parent, PATIENTS[0]["id"])
    assert (fitted, warning.code) == ([], "secret_missing")
    assert file.name in warning.message
    away.mkdir(exist_ok=True)
    shutil.copy(file, away)
    assert versions_fitted_on(folder.parent, PATIENTS[0]["id"])[0]


def test_validation_monitoring_and_refresh_say_what_they_cannot_check(folder, at_site, tmp_path):
    at_site("away")
    table = write_csv(tmp_path / "mixed.csv", MIXED)
    assert "secret_missing" in run("validate", folder, table, "--out", tmp_path / "v").stderr
    assert "could not be checked against" in (tmp_path / "v/report.html").read_text()
    with pytest.raises(DataError, match="trained on all 240"):
        reticent.validate(folder, PATIENTS)
    with Store(tmp_path / "records.db") as store:
        record(store, saved := load_model(folder), PATIENTS[:20])
        assert "secret_missing" in codes(VersionMonitor(store, saved).report().warnings)
    done = run("refresh", folder, "--records", tmp_path / "records.db")
    assert done.stdout.startswith("held: Without the model's secret")
    assert "secret_missing" in done.stderr


def test_each_site_knows_its_own_patients_of_a_recalibrated_model(folder, at_site, tmp_path):
    away, local = at_site("away"), newcomers(200, 3)
    reticent.load(folder).recalibrate(local).save(tmp_path / "theirs/m")
    theirs, ids = tmp_path / "theirs", [PATIENTS[0]["id"], local[0]["id"], "nobody"]

    def answers():
        return [codes(versions_fitted_on(theirs, patient)[1]) for patient in ids]

    assert confirmed(theirs, keys_of_ids(patient["id"] for patient in local)) == 0
    assert answers() == [["secret_missing"], ["fitted_on_patient"], ["secret_missing"]]
    renumbered = [r | {"id": f"x{n}"} for n, r in enumerate([*local[:30], *newcomers(60, 8)])]
    found = codes(reticent.validate(theirs / "m", renumbered).warnings)
    assert {"trained_on_left_out", "secret_missing"} <= set(found)
    shutil.copytree(away, at_site("home"), dirs_exist_ok=True)
    assert answers() == [["fitted_on_patient"], ["fitted_on_patient"], []]


def test_a_restore_brings_the_secret_back_beside_another_and_completes_an_erasure(
    folder, at_site, tmp_path
):
    site = "--models", folder.parent, "--records", tmp_path / "records.db"
    with Store(tmp_path / "records.db") as store:
        record(store, load_model(folder), PATIENTS[:2])
    (backups := tmp_path / "backups").mkdir()
    assert "secret_missing" not in run("backup", backups, *site).stderr
    at_site("rebuilt")
    newer = site_secrets.current_secret()
    erase = "records", "erase", "--patient", PATIENTS[0]["id"], *site
    assert "secret_missing" in run(*erase, status=3).stderr
    # The only backup that was made with the secret at hand is rotated away.
    assert "secret_missing" in run("backup", backups, "--keep", 1, *site).stderr
    (last,) = backups.iterdir()
    run("restore", last, *site)
    assert "fitted_on_patient" in run(*erase).stderr
    assert site_secrets.current_secret() == newer
    next(last.glob("secrets/*.secret")).unlink()
    assert "is missing" in run("restore", last, "--check", status=1).stderr


@pytest.fixture
def old_models(tmp_path, at_site):
    at_site("home")
    for name in ("format-1-refreshed", "format-2-follow-up", "format-2-recalibrated"):
        shutil.copytree(FIXTURES / "models" / name, tmp_path / "old" / name)
    return tmp_path / "old"


def known(version):
    """All that a version knows, with the basis of its lineage opened."""
    created, metadata = read_metadata(version)
    if lineage := metadata.lineage:
        lineage.basis = site_secrets.opened(lineage.basis)
    return created, metadata


def test_sealing_old_versions_hides_their_digests_and_changes_nothing_else(old_models):
    before = {version: known(version) for version in all_versions(old_models)}
    refreshed = all_versions(old_models)[1]
    assert before[refreshed][1].lineage.basis
    assert describe(load_model(refreshed)).lineage.basis == ""
    assert run("seal", "--models", old_models).stdout.startswith("Sealed 5 versions.")
    for version, (created, metadata) in before.items():
        assert known(version) == (created, metadata)
        load_model(version)
        content = (version / "model.json").read_text()
        assert metadata.fitted_on[-40:] not in content
        assert json.loads((version / "manifest.json").read_text())["format"] == 3
    assert before[refreshed][1].lineage.basis not in (refreshed / "model.json").read_text()
    assert run("seal", "--models", old_models).stdout.startswith("Sealed 0 versions.")


@pytest.mark.parametrize("steps", [1, 2])
def test_sealing_that_is_cut_short_leaves_a_version_that_loads(old_models, monkeypatch, steps):
    version, replace, done = all_versions(old_models)[1], Path.replace, []
    site_secrets.current_secret()
    before = known(version)

    def failing(source, target):
        if len(done) == steps:
            raise OSError(28, "No space left on device")
        done.append(replace(source, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        with pytest.raises(ModelError, match="No space"):
            seal_version(version)
    assert known(version) == before
    assert seal_version(version)
    assert known(version) == before
    assert before[1].fitted_on[-40:] not in (version / storage.METADATA_FILE).read_text()


def test_an_old_model_is_sealed_when_it_is_saved_again(old_models, tmp_path):
    old = reticent.load(old_models / "format-2-follow-up")
    version = Path(old.save(tmp_path / "new"))
    assert old._metadata.fitted_on[-40:] not in (version / "model.json").read_text()
    assert read_metadata(version)[1].fitted_on == old._metadata.fitted_on


def test_the_fixture_of_format_3_opens_with_its_secret(monkeypatch):
    monkeypatch.setenv("RETICENT_SECRETS", str(FIXTURES / "secrets"))
    assert has_values(load_model(FIXTURES / "models/format-3").model.metadata.fitted_on)
