"""Models that each format's own code saved must keep giving the answers that it gave."""

import json
from dataclasses import asdict

import pytest

import reticent
from reticent.persistence.storage import load_model
from tests.support import ROOT

MODELS = ROOT / "tests/fixtures/models"


def assert_holds(now, then, place="expected"):
    """Everything that was said then is said now. A later release may say more."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, value in enumerate(then):
            assert_holds(now[position], value, f"{place}[{position}]")
    else:
        assert now == pytest.approx(then, abs=1e-9), place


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
    assert load_model(folder).version == first.version == second.model.facts.lineage.parent
    study = second.model.facts.study
    assert (study.refresh.window, study.fhir.outcome) == (400, "Alzheimer's dementia")
