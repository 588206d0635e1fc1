"""Validation notices the patients whom a model was trained on, and only those."""

import numpy as np
import pytest

import reticent
from tests.support import (
    codes,
    features_of,
    make_records,
    newcomers,
    run,
    train,
    write_csv,
)

OWN = make_records(120)
OVERLAP = {"trained_on_left_out", "overlap_unknown", "shared_ids"}


@pytest.fixture(scope="module")
def model():
    return train(OWN, folds=4)


def noticed(report):
    return [code for code in codes(report.warnings) if code in OVERLAP]


def test_the_training_file_is_no_validation(model, tmp_path):
    model.save(tmp_path / "m")
    data = write_csv(tmp_path / "own.csv", OWN)
    done = run("validate", tmp_path / "m", data, "--out", tmp_path / "v", status=1)
    assert done.stderr == (
        "Error: The model was trained on all 120 patients, so its figures for them would flatter "
        "it. Give a table of other patients. Its own cohort is judged by the cross-validation in "
        "reticent evaluate.\n"
    )
    assert not done.stdout
    assert not (tmp_path / "v/report.html").exists()


def test_a_small_site_is_not_stopped_for_a_few_known_patients(model):
    report = reticent.validate(model, [*newcomers(20, 7), *OWN[:8]])
    assert noticed(report) == ["trained_on_left_out"]


@pytest.fixture(scope="module")
def of_newcomers(model):
    return reticent.validate(model, newcomers(80, 7))


@pytest.mark.slow
@pytest.mark.parametrize(
    "disguise",
    [lambda r: r, lambda r: r | {"id": f"new-{r['id']}"}, lambda r: r | {"id": int(r["id"])}],
    ids=["as they were", "renumbered", "ids without zeros"],
)
def test_patients_who_were_trained_on_are_left_out_of_the_figures(model, of_newcomers, disguise):
    report = reticent.validate(model, [*newcomers(80, 7), *map(disguise, OWN[:30])])
    assert noticed(report) == ["trained_on_left_out"]
    assert "30 of the table's 110 patients" in repr(report)
    assert report.rules.equals(of_newcomers.rules)


def test_corrected_values_hide_no_patient(model):
    corrected = [r | {"age": r["age"] + 0.5 * (n % 3 == 0)} for n, r in enumerate(OWN)]
    assert "90 of the table's 170" in repr(
        reticent.validate(model, newcomers(80, 7) + corrected[:90])
    )
    emptied = [r | {"tau": None} for r in OWN]
    with pytest.raises(reticent.DataError, match="trained on all 120 patients"):
        reticent.validate(model, emptied)


@pytest.mark.slow
def test_a_later_visit_is_recognised_by_an_id_that_chance_cannot_explain():
    random = np.random.default_rng(1)
    own = [r | {"id": f"MRN{random.integers(10**7)}"} for r in OWN]
    later = [r | {"age": r["age"] + 1} for r in own[:12]]
    fresh = [r | {"id": f"MRN{random.integers(10**7)}"} for r in make_records(80, 7)]
    assert "12 of the table's 92 patients" in repr(reticent.validate(train(own), fresh + later))


@pytest.mark.slow
def test_another_clinic_that_also_counts_from_one_loses_no_patient(model):
    report = reticent.validate(model, make_records(120, seed=7))
    assert noticed(report) == ["shared_ids"]
    assert report.tables["flow"].iloc[-1]["patients"] == 120


@pytest.mark.slow
def test_a_model_without_ids_knows_its_patients_by_their_values():
    own, fresh = (
        [features_of(r) | {"outcome": r["outcome"]} for r in records]
        for records in (OWN, make_records(80, 7))
    )
    model = train(own, id=None)
    assert noticed(reticent.validate(model, fresh)) == []
    assert "25 of the table's 105 patients" in repr(reticent.validate(model, fresh + own[:25]))


@pytest.mark.slow
def test_answers_that_agree_by_chance_remove_nobody():
    def answers(seed):
        values = np.random.default_rng(seed).integers(2, size=(150, 5))
        return [
            dict(zip("abcd", row[:4].tolist(), strict=True)) | {"outcome": int(row.sum() > 2)}
            for row in values
        ]

    report = reticent.validate(train(answers(0), id=None), answers(1))
    assert noticed(report) == ["overlap_unknown"]
    assert report.tables["flow"].iloc[-1]["patients"] == 150


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    records = [r | {"year": 2008 + n % 8, "ward": "AB"[n % 11 == 0]} for n, r in enumerate(OWN)]
    include = {"year": {"min": 2009, "max": 2015}, "ward": {"values": ["A"]}}
    folder = tmp_path_factory.mktemp("limited") / "m"
    train(records, include=include, drop=["year", "ward"]).save(folder)
    return folder


@pytest.mark.slow
def test_a_limit_on_years_lets_later_ones_in_and_other_criteria_hold(limited, tmp_path):
    places = [(2008, "A")] * 10 + [(2020, "B")] * 20 + [(2020, "A")] * 70
    later = [
        r | {"year": y, "ward": w} for r, (y, w) in zip(newcomers(100, 3), places, strict=True)
    ]
    report = reticent.validate(limited, later)
    assert report.tables["flow"].iloc[-1]["patients"] == 70
    assert "later_years_included" in codes(report.warnings)
    command = ["validate", limited, write_csv(tmp_path / "a.csv", later), "--ignore-include"]
    assert " of 90 patients" in run(*command, "Ward").stdout
    refused = run(*command, "sex", status=1).stderr
    assert "has no [include] on 'sex'. It has one on 'year', 'ward'." in refused
