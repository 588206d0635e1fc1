"""Categories that identify a patient are kept from everyone, and a new one declines one patient."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.cohort.assembly import read_cohort
from reticent.persistence.redaction import redacted
from reticent.persistence.storage import load_model
from reticent.schemas.notices import Notice
from reticent.study.files import open_study
from tests.support import (
    QUICK_FITS,
    QUICK_RULE,
    ROOT,
    features_of,
    make_cohort,
    make_records,
    run,
    serving,
    train,
    write_csv,
)

NOTES = {3: "Mrs Invented, flat 4", 20: "Rang her son Zebedee", 41: "Rang her son Zebedee"}
SECRETS = ("Invented", "Zebedee", "lighthouse")
RECORDS = [
    row
    | {"notes": NOTES.get(n, "")}
    | {"job": "lighthouse keeper" if n in (7, 8) else ["clerk", "farmer"][n % 2]}
    for n, row in enumerate(make_records(120))
]
RELEASED = ROOT / "tests/fixtures/models/format-2-notes"  # of the same records


def secrets_in(text):
    return [word for word in SECRETS if word in text]


@pytest.mark.parametrize("dtype", ["object", "category"])
def test_no_patients_words_reach_a_model(dtype, tmp_path):
    frame = pd.DataFrame(RECORDS).replace("", None).astype({"notes": dtype, "job": dtype})
    saved = train(frame).save(tmp_path / "m")
    stored = (saved / "model.json").read_text()
    assert secrets_in(stored) == []
    assert json.loads(stored)["features"][-1]["categories"] == ["clerk", "farmer"]


def test_genotypes_that_differ_by_case_stay_apart():
    cohort = make_cohort([r | {"job": ["AA", "Aa", "aa"][n % 3]} for n, r in enumerate(RECORDS)])[0]
    assert cohort.columns[-1].categories == ("AA", "Aa", "aa")
    assert cohort.values[:3, -1].tolist() == [0, 1, 2]


def test_one_patients_many_rows_do_not_make_a_category_common():
    visits = [RECORDS[7] | {"age": 70 + n} for n in range(9)]
    assert make_cohort(RECORDS + visits)[0].columns[-1].categories == ("clerk", "farmer")


def test_a_category_that_the_study_declares_is_kept_and_enforced():
    jobs = ["clerk", "farmer", "lighthouse keeper"]
    model = train(RECORDS, features={"age": {}, "job": {"categories": jobs}})
    assert model.predict([{"age": 70, "job": jobs[2]}])[0].risk is not None
    with pytest.raises(reticent.PatientError, match="expected one of"):
        model.predict([{"age": 70, "job": "pilot"}])


def test_a_table_with_rare_categories_can_be_refreshed_from_and_written_as_a_study(tmp_path):
    table, flags = write_csv(tmp_path / "a.csv", RECORDS), ("--target", "outcome", "--id", "id")
    run("inspect", table, *flags, "--write-study", tmp_path / "a.toml")
    assert secrets_in((tmp_path / "a.toml").read_text()) == []
    written = read_cohort(open_study(tmp_path / "a.toml", {}))
    np.testing.assert_array_equal(written.values, make_cohort(RECORDS)[0].values)
    run("train", table, *flags, "--rule", QUICK_RULE, "--out", tmp_path / "m")
    shutil.copytree(RELEASED, tmp_path / "old")
    for model in ("m", "old"):
        said = run("refresh", tmp_path / model, table)
        assert secrets_in(said.stdout + said.stderr) == []


def test_a_released_warning_stops_listing_the_statuses():
    model = load_model(RELEASED).model
    old = Notice("doubtful_censoring", "Read as censoring: 'alive', 'moved in with Zebedee'.", "dx")
    model = replace(model, metadata=model.metadata.model_copy(update={"notices": (old,)}))
    (shown,) = redacted(model).metadata.notices
    assert (shown.code, secrets_in(shown.message)) == (old.code, [])


def test_a_released_model_stops_showing_them(tmp_path):
    assert secrets_in(next(RELEASED.glob("*/model.json")).read_text()) == list(SECRETS)
    shutil.copytree(RELEASED, tmp_path / "models" / "old")
    patients = [{"id": "a", "features": features_of(RECORDS[n])} for n in (0, 3, 7, 20)]
    asked = {"model": "old", "patients": patients, "explain": True, "details": True}
    with serving(tmp_path, "serve", "--models", tmp_path / "models") as server:
        paths = ("/models", "/models/old", "/models/old/effects", "/models/old/equation")
        replies = [server.client.get(path) for path in (*paths, "/openapi.json")]
        replies.append(server.client.post("/predict", json=asked))
    assert [(reply.status_code, secrets_in(reply.text)) for reply in replies] == [(200, [])] * 6
    assert replies[1].json()["features"][-1]["categories"] == ["clerk", "farmer", "(withheld 1)"]
    again = reticent.load(RELEASED).save(tmp_path / "again")
    assert secrets_in((again / "model.json").read_text()) == []


@pytest.mark.parametrize("rule", [QUICK_RULE, pytest.param("blend", marks=pytest.mark.slow)])
def test_an_unseen_category_declines_that_patient_alone(rule, tmp_path):
    model = train(make_records(120), rule=rule, **QUICK_FITS)
    patients = [row | {"id": f"n{row['id']}"} for row in make_records(60, seed=5)]
    odd = [patients[0] | {"sex": "other"}, *patients[1:]]
    first, *rest = model.predict(odd, explain=True, suggest=rule == "blend")
    assert (first.reason, first.risk) == ("atypical_patient", None)
    assert first.warnings == ["sex has a category that the model does not know"]
    assert [each.risk for each in rest] == [each.risk for each in model.predict(patients[1:])]
    model.save(tmp_path / "m")
    run("validate", tmp_path / "m", write_csv(tmp_path / "a.csv", odd), "--out", tmp_path / "r")


def test_an_unseen_category_is_answered_recorded_and_monitored_over_http(server):
    known = features_of(make_records()[0])
    patients = [{"id": "u1", "features": known | {"sex": "X"}}, {"id": "u2", "features": known}]
    reply = server.client.post("/predict", json={"model": "clinic", "patients": patients})
    unseen, other = reply.json()["predictions"]
    assert (unseen["reason"], unseen["warning_codes"]) == ("atypical_patient", ["most_unusual"])
    assert other["risk"] is not None
    record = server.client.get(f"/predictions/{unseen['prediction_id']}").json()
    assert record["features"]["sex"] == "(unseen category)"
    assert server.client.get("/models/clinic/monitoring").status_code == 200
