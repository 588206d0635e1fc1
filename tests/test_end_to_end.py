"""The whole job, on a real dementia cohort and on the tutorial's visits: train, serve and post."""

import re

import numpy as np
import pytest

import reticent
from tests.simulations.cohorts import DATA
from tests.support import QUICK_FITS, ROOT, needs_data, parse_csv, run, serving, write_csv


@pytest.mark.slow
@needs_data
def test_paquid(tmp_path):
    visits = parse_csv((DATA / "paquid_4y.csv").read_text())
    people = sorted({visit["ID"] for visit in visits}, key=int)
    held_out = set(np.random.default_rng(0).choice(people, len(people) // 4, replace=False))
    new = [visit for visit in visits if visit["ID"] in held_out]
    past = write_csv(tmp_path / "past.csv", [v for v in visits if v["ID"] not in held_out])
    model = tmp_path / "models/paquid"

    flags = ["--target", "outcome", "--positive", "converter", "--id", "ID"]
    assert "class_never_called" in run("train", past, *flags, "--out", model).stderr
    by_command = parse_csv(run("predict", model, write_csv(tmp_path / "new.csv", new)).stdout)
    names = [name for name in new[0] if name not in ("ID", "outcome")]
    patients = [
        {"id": visit["ID"], "features": {n: float(visit[n]) if visit[n] else None for n in names}}
        for visit in new
    ]
    with serving(tmp_path, "serve") as server:
        served = server.client.post("/predict", json={"patients": patients}).json()["predictions"]

    for row, answer in zip(by_command, served, strict=True):
        flat = (
            answer | (answer["source"] or {}) | {"risk": (answer["risk"] or {}).get("probability")}
        )
        for name in list(row)[:7]:
            assert row[name] == ("" if flat.get(name) is None else str(flat[name]))
    right = [
        answer["predicted_class"] == visit["outcome"]
        for answer, visit in zip(served, new, strict=True)
        if answer["reason"] is None
    ]
    print(f"{len(held_out)} people, {len(new)} visits: {len(right)} answered, {sum(right)} right")
    assert len(right) / len(new) >= 0.5
    assert np.mean(right) >= 0.9


def test_the_tutorials_patient_is_at_more_risk_with_a_falling_score(tmp_path):
    study = ROOT / "examples/simulated-visits-study.toml"
    reticent.train(study, jobs=1, **QUICK_FITS).save(tmp_path / "models/visits")
    falling = re.findall(r"-d '(.*?)'", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)[-1]
    steady = re.sub(r'"mmse": \d+', '"mmse": 25', falling)
    with serving(tmp_path, "serve") as server:
        high, low = (
            server.client.post("/predict", content=request).json()["predictions"][0]
            for request in (falling, steady)
        )
    assert (high["predicted_class"], high["visits_used"]) == ("cMCI", 3)
    assert high["warning_codes"] == ["history_incomplete"]
    assert "has fallen about 2.5 points a year" in high["explanation"]["factors"][0]["sentence"]
    assert low["risk"]["probability"] < 0.3
