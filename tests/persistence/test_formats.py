"""Models that each format's own code saved must keep giving the answers that it gave."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import reticent
from reticent.persistence.mappings import current_mapping
from reticent.persistence.site_secrets import opened
from reticent.persistence.storage import load_model
from tests.support import ROOT, assert_holds

MODELS = ROOT / "tests/fixtures/models"


@pytest.mark.parametrize("folder", sorted(MODELS.iterdir()), ids=lambda p: p.name)
def test_models_of_every_format_still_give_their_answers(folder):
    expected = json.loads((folder / "expected.json").read_text())
    model, patients = reticent.load(folder), expected.pop("patients")
    results = {
        "predictions": model.predict(patients, threshold=0.8),
        "at_own_threshold": model.predict(patients),
        "in_full": model.predict(patients[:1], threshold=0.6, details=True, explain=True),
        "validation": model.validation,
    }
    assert_holds({name: list(map(asdict, each)) for name, each in results.items()}, expected)


def test_a_stored_refresh_keeps_its_lineage_mapping_and_rollback():
    folder = MODELS / "format-1-refreshed"
    first, second = (load_model(path) for path in sorted(folder.glob("000*")))
    assert load_model(folder).version == first.version == second.model.metadata.lineage.parent
    study = second.model.metadata.study
    assert (study.refresh.window, study.fhir.outcome) == (400, "Alzheimer's dementia")


def test_a_sites_stored_mapping_still_applies():
    metadata = load_model(MODELS / "format-1-refreshed").model.metadata
    name, mapping = current_mapping(ROOT / "tests/fixtures/mappings/format-1", metadata)
    changed = [n for n, own in mapping.features.items() if own != metadata.study.fhir.features[n]]
    assert (name, changed) == ("0001-158b90e6", ["mmse"])
    (stored,) = (ROOT / "tests/fixtures/mappings/format-1").rglob("*.json")
    assert_holds(mapping.model_dump(mode="json"), json.loads(stored.read_text())["mapping"])


def unsealed(version):
    def open_digests(part):
        return part | {"fitted_on": opened(part["fitted_on"])} if "fitted_on" in part else part

    return json.loads((version / "model.json").read_text(), object_hook=open_digests)


def test_the_writer_uses_the_names_of_the_stored_format(tmp_path):
    """Saving a fixture again must give the same files, name for name. Format 3 only adds names."""
    for folder in set(MODELS.glob("format-[23]*")) - {MODELS / "format-2-notes"}:
        then = max(folder.glob("000*"))
        now = reticent.load(folder).save(tmp_path / folder.name)
        assert json.loads((now / "manifest.json").read_text())["format"] == 3
        assert_holds(unsealed(now), unsealed(then))
        with np.load(now / "arrays.npz") as written, np.load(then / "arrays.npz") as stored:
            np.testing.assert_equal({name: written[name] for name in stored}, dict(stored))
            added = set(written) - set(stored)
            assert all("indicators/" in name and not written[name].size for name in added)
    assert list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["format-1", "format-1-custom-cross", "format-1-r4-transductive"])
def test_a_model_of_format_1_saved_again_keeps_its_answers(name, tmp_path):
    patients = json.loads((MODELS / name / "expected.json").read_text())["patients"]
    old = reticent.load(MODELS / name)
    new = reticent.load(old.save(tmp_path / name))
    assert new.predict(patients, details=True) == old.predict(patients, details=True)
