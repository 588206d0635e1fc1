"""A decision policy that is defined here, and nowhere else, is trained, saved and served."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import reticent
from reticent.errors import ModelError, StudyError
from reticent.model.policies import Calls, Policy
from reticent.model.rules import RULES
from tests.support import QUICK_FITS, features_of, in_process, make_records, train

PATIENTS = [features_of(record) for record in make_records(40, seed=1)]


@dataclass(frozen=True, kw_only=True)
class ByWholeRange(Policy):
    """Answers only if the far end of the risk's range reaches the threshold."""

    estimate: str = "chance"
    decides_by: str = "risk"
    gaps: str = "averaged"

    def call(self, raw, pairs, thresholds):
        risk, low, high = raw.risk().T
        positive = risk >= 0.5
        source = np.where(positive, raw.blended.sources[:, 1], raw.blended.sources[:, 0])
        return Calls(positive, np.where(positive, low, 1 - high), source, raw.risk())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    rule = replace(RULES["blend"], name="cautious", policy=ByWholeRange())
    monkeypatch.setitem(RULES, rule.name, rule)


def test_it_trains_saves_loads_and_serves(tmp_path, monkeypatch):
    model = train(make_records(120), rule="cautious", threshold=0.8, **QUICK_FITS)
    model.save(tmp_path / "models/toy")
    expected = model.predict(PATIENTS)
    assert reticent.load(tmp_path / "models/toy").predict(PATIENTS) == expected

    with in_process(tmp_path) as client:
        patients = [{"id": str(n), "features": each} for n, each in enumerate(PATIENTS)]
        extras = dict.fromkeys(("details", "explain", "suggest", "words"), True)
        reply = client.post("/predict", json={"model": "toy", "patients": patients, **extras})
    served = reply.json()["predictions"]
    assert [p["predicted_class"] for p in served] == [p.predicted_class for p in expected]
    # The blend would answer those whose risk alone is sure enough.
    sure = [p for p in served if p["risk"] and not 0.2 < p["risk"]["probability"] < 0.8]
    by_range = [p["risk"]["low"] >= 0.8 or p["risk"]["high"] <= 0.2 for p in sure]
    assert [p["reason"] is None for p in sure] == by_range
    assert set(by_range) == {True, False}
    assert all(p["next_tests"] is None for p in served)

    monkeypatch.delitem(RULES, "cautious")
    with pytest.raises(ModelError, match=r"needs the rule .cautious., which is not installed"):
        reticent.load(tmp_path / "models/toy")


def test_what_it_does_not_declare_is_refused():
    with pytest.raises(StudyError, match="the rule cautious has none"):
        train(make_records(120), rule="cautious", sensitivity=0.9)
