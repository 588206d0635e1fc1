import hashlib
import io
import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import reticent
from reticent import ModelError
from reticent.persistence import storage
from reticent.serving.registry.models import LoadedModels
from tests.support import make_records

PATIENTS = make_records(20, seed=9)


@pytest.fixture
def version(tmp_path, clinic):
    return clinic.save(tmp_path / "clinic")


def edit_manifest(version, change):
    manifest = json.loads((version / "manifest.json").read_text())
    change(manifest)
    (version / "manifest.json").write_text(json.dumps(manifest))


def forge_arrays(version, change):
    """Alter the arrays and make the checksum agree."""
    with np.load(version / "arrays.npz") as stored:
        arrays = dict(stored)
    change(arrays)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    (version / "arrays.npz").write_bytes(buffer.getvalue())
    checksum = hashlib.sha256(buffer.getvalue()).hexdigest()
    edit_manifest(version, lambda manifest: manifest["sha256"].update({"arrays.npz": checksum}))


def refusal(version):
    with pytest.raises(ModelError, match=r"^Model 'clinic' is refused: ") as caught:
        reticent.load(version.parent)
    return str(caught.value).partition(": ")[2].replace(version.name, "V")


def test_a_loaded_model_is_the_saved_one(version, clinic):
    for path in (version, version.parent):
        loaded = reticent.load(path)
        assert loaded.predict(PATIENTS, details=True) == clinic.predict(PATIENTS, details=True)
        assert (loaded.validation, loaded.warnings) == (clinic.validation, clinic.warnings)


def test_only_the_owner_can_read_a_model(version):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [version, *version.iterdir()]}
    files = dict.fromkeys(["manifest.json", "model.json", "arrays.npz"], 0o600)
    assert modes == {version.name: 0o700} | files


def test_saving_again_adds_a_version_and_leaves_the_old_one(version, clinic):
    before = {path: path.read_bytes() for path in version.iterdir()}
    with ThreadPoolExecutor(4) as pool:
        newer = list(pool.map(clinic.save, [version.parent] * 4))
    assert [name[:4] for name in storage.versions(version.parent)] == [
        f"000{n}" for n in range(1, 6)
    ]
    assert storage.load_model(version.parent).version == max(newer).name
    assert before == {path: path.read_bytes() for path in version.iterdir()}


def test_a_failed_save_publishes_nothing(version, clinic, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage.os, "fsync", disk_full)
    with pytest.raises(ModelError, match="No space left on device"):
        clinic.save(version.parent)
    assert list(version.parent.iterdir()) == [version]


@pytest.mark.parametrize("name", ["model.json", "arrays.npz"])
def test_a_changed_or_lost_file_is_refused(version, name):
    (version / name).write_bytes((version / name).read_bytes()[:-1])
    assert refusal(version) == f"version V is damaged ({name} does not match its checksum)."
    (version / name).unlink()
    assert refusal(version) == f"cannot read '{name}' (No such file or directory)."


@pytest.mark.parametrize("text", ["", "[]", '{"format": "1"}', '{"format": 1}', "[" * 5000])
def test_a_broken_manifest_is_refused(version, text):
    (version / "manifest.json").write_text(text)
    assert refusal(version) == "version V is damaged (manifest.json is not a manifest)."


def test_a_newer_format_is_refused(version):
    edit_manifest(version, lambda manifest: manifest.update(format=99))
    assert refusal(version) == (
        f"version V has format 99, and this release reads up to format {storage.FORMAT}. "
        "Upgrade Reticent."
    )


def test_a_model_that_answers_differently_is_refused(version):
    forge_arrays(version, lambda arrays: arrays["classifiers/ridge/weights"].__imul__(1.001))
    assert (
        refusal(version) == "version V no longer gives its reference patients their stored answers."
    )


@pytest.mark.parametrize("wrong", [np.zeros((2, 2)), np.array(["text"])], ids=["shape", "type"])
def test_an_array_outside_the_schema_is_refused(version, wrong):
    forge_arrays(version, lambda arrays: arrays.update({"scaler/powers": wrong}))
    assert refusal(version) == "version V is damaged (its files do not form a model)."


def test_a_pickle_among_the_arrays_is_refused_unopened(version, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    forge_arrays(
        version, lambda arrays: arrays.update({"classifiers/ridge/weights": np.array([Marker()])})
    )
    assert refusal(version) == "version V is damaged (its files do not form a model)."
    assert not (tmp_path / "opened").exists()


def test_a_damaged_newest_version_stops_its_model_alone(version, clinic, tmp_path):
    clinic.save(tmp_path / "other")
    (clinic.save(version.parent) / "arrays.npz").write_bytes(b"")
    loaded = LoadedModels().reloaded(tmp_path)
    assert (list(loaded.models), list(loaded.refused)) == (["other"], ["clinic"])


@pytest.mark.slow
def test_loading_and_serving_need_no_scikit_learn(version):
    script = (
        "import sys, reticent, reticent.api.server; reticent.load(sys.argv[1]);"
        "print(sorted({'sklearn', 'scipy', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, version], text=True) == "[]\n"
