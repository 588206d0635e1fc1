"""Faults that similar software has had, one test for each."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from reticent import DataError
from reticent.classifiers import CLASSIFIERS, fitting
from reticent.cohort.encoding import Encoder
from reticent.training.splits import NOTHING, Splits
from reticent.uncertainty import METHODS, Scores
from reticent.uncertainty.conformal import Conformal, region
from reticent.uncertainty.isotonic import Isotonic
from reticent.uncertainty.platt import Platt
from reticent.uncertainty.venn_abers import VennAbers
from tests import oracles
from tests.support import (
    QUICK_FITS,
    codes,
    features_of,
    make_cohort,
    make_records,
    parse_csv,
    run,
    train,
    train_inside,
    without_id,
    write_csv,
)

NEW = make_records(30, seed=1)
JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    "labels", [("stable", "converter"), (False, True), (1, 2), (-1, 1)], ids=str
)
def test_any_labels_give_the_same_numbers(labels):
    rule = "forest:venn_abers,svm_rbf:cp_pr,nb:platt"
    plain, own = (
        train(make_records(80, labels=pair), rule=rule, **QUICK_FITS) for pair in [(0, 1), labels]
    )
    names = {"0": str(labels[0]), "1": str(labels[1]), "unpredictable": "unpredictable"}
    expected = [
        replace(p, predicted_class=names[p.predicted_class], warnings=[])
        for p in plain.predict(NEW, threshold=0.8)
    ]
    assert [replace(p, warnings=[]) for p in own.predict(NEW, threshold=0.8)] == expected
    assert {prediction.predicted_class for prediction in expected} >= {names["0"], names["1"]}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (
            lambda n: "ab"[n < 3],
            "Each class needs at least 10 patients, but column 'outcome' has 'a' (57 patients), "
            "'b' (3 patients).",
        ),
        (lambda n: "a", "Column 'outcome' must have two classes, but has 1: 'a' (60 patients)."),
    ],
)
def test_unusable_classes_are_refused_with_their_counts(label, message):
    with pytest.raises(DataError) as caught:
        train([record | {"outcome": label(n)} for n, record in enumerate(make_records(60))])
    assert str(caught.value) == message


def test_an_unreachable_threshold_is_warned_of_with_the_highest_estimate():
    """With 18 negatives below 12 positives, p1 is at least 1/19: the estimate at most 19/20."""
    model = train(make_records(30, signal=4), threshold=0.99)
    warning = (
        "No patient can reach the threshold 0.99: the highest estimate that this model's "
        "calibration patients allow is 0.950."
    )
    assert warning in [notice.message for notice in model.warnings]
    patients = make_records(3, seed=1, signal=4)
    assert [prediction.warnings for prediction in model.predict(patients)] == [[warning]] * 3
    reached = model.predict(make_records(100, seed=1, signal=4), threshold=0.95)
    assert {prediction.uncertainty_estimate for prediction in reached} == {None, 0.95}


@pytest.mark.parametrize("tenths", range(1, 6))
def test_a_p_value_on_the_boundary_is_outside_the_region(tenths):
    threshold = (10 - tenths) / 10
    p_values = np.array([[tenths / 10, 1.0], [tenths / 10 + 1e-9, 1.0]])
    assert region(p_values, threshold).tolist() == [[False, True], [True, True]]
    for method in ("cp_region", "cp_pr"):
        votes = METHODS[method].vote(p_values, np.full(2, True))
        assert votes.reaches(threshold).tolist() == [True, False]


@pytest.mark.parametrize("name", ["dt", "nb"])
def test_tied_scores_equal_brute_force(name):
    settings = {"rule": f"{name}:dpe", "classifiers": {"nb": {"var_smoothing": 0.06}}}
    cohort, _ = make_cohort(make_records(130, signal=9))
    fit = train_inside(make_records(60, seed=2, signal=9), **settings).predictor.fit
    values = fit.measure(cohort.values).scores[name].values
    held_out, new = values[:100], values[100:]
    labels = cohort.labels[:100] ^ (np.arange(100) % 11 == 0)
    assert len(set(held_out)) < 90
    assert set(new) & set(held_out)
    bounds = VennAbers.fit(Scores(held_out), labels).apply(Scores(new))
    np.testing.assert_allclose(
        bounds[:8], [oracles.venn_abers(held_out, labels, s) for s in new[:8]]
    )
    doubts = np.where(labels, 1 - held_out, held_out).round(12)
    expected = [[oracles.p_value(doubts, round(d, 12)) for d in (s, 1 - s)] for s in new]
    np.testing.assert_allclose(Conformal.fit(Scores(held_out), labels).apply(Scores(new)), expected)


def test_venn_abers_beyond_the_highest_score():
    fitted = VennAbers.fit(Scores(np.array([0.1, 0.2, 0.3, 0.4])), np.array([0, 0, 1, 0], bool))
    assert fitted.apply(Scores(np.array([0.9])))[0] == pytest.approx([1 / 3, 1])


def test_isotonic_on_subnormal_scores():
    fitted = Isotonic.fit(Scores(np.array([0, 1e-320, 2e-320, 1])), np.array([0, 0, 1, 1], bool))
    chances = fitted.apply(Scores(np.array([0, 1e-320, 1.5e-320, 2e-320, 0.5, 1])))
    assert chances == pytest.approx([0, 0, 0.5, 1, 1, 1], abs=1e-3)


@pytest.mark.parametrize(
    "distort", [lambda s: s + 1e5, lambda s: s * 1e5, lambda s: (s + 1e5).astype(np.float32)]
)
def test_platt_does_not_depend_on_the_scale_or_precision_of_scores(distort):
    random = np.random.default_rng(0)
    scores = (random.normal(size=200) * 16).round() / 16  # exact in single precision near 1e5
    labels = random.normal(size=200) < scores
    plain, distorted = (
        Platt.fit(Scores(s), labels).apply(Scores(s)) for s in (scores, distort(scores))
    )
    np.testing.assert_allclose(distorted, plain, atol=1e-9)


def test_a_polynomial_svm_converges_at_once_on_a_huge_column():
    def rows(offset):
        cohort, _ = make_cohort([r | {"age": r["age"] + offset} for r in make_records()])
        return Encoder.fit(cohort.values, cohort.columns).encode(cohort.values)[0], cohort.labels

    huge, labels = rows(100_000)
    np.testing.assert_allclose(huge, rows(0)[0], atol=1e-9)
    assert CLASSIFIERS["svm_poly"]().estimator(huge, 0).fit(huge, labels).n_iter_[0] < 5000


def test_constant_features_give_no_nan_and_no_false_certainty():
    records = [
        r | {"site": 1, "rare": int(n in (0, 5, 10))}  # never 1 among the stable
        for n, r in enumerate(make_records(150, signal=0))
    ]
    model = train(records, rule="nb:dpe,nb:venn_abers,ridge:venn_abers,svm_rbf:platt", keep="site")
    predictions = model.predict([r | {"site": 1, "rare": 0} for r in NEW[2::5]], details=True)
    assert all(0.5 <= vote.uncertainty_estimate < 0.9 for p in predictions for vote in p.details)
    assert "constant_column" in codes(model.warnings)
    assert model.predict([records[2] | {"site": 2}])[0].reason == "atypical_patient"


def test_a_cohort_of_nothing_but_constants_gives_no_nan():
    records = [{"id": r["id"], "x": 1, "outcome": r["outcome"]} for r in make_records(50)]
    (prediction,) = train(records, rule="r1", **QUICK_FITS).predict([{"x": 1}], details=True)
    assert np.isfinite([vote.uncertainty_estimate for vote in prediction.details]).all()
    calibrated = train(records, rule="calibrated", **QUICK_FITS)
    assert calibrated.predict([{"x": 1}])[0].reason == "below_threshold"


def answers(server, patients, model="paper"):
    body = {
        "model": model,
        "details": True,
        "patients": [{"id": "a", "features": p} for p in patients],
    }
    return list(map(without_id, server.client.post("/predict", json=body).json()["predictions"]))


@pytest.mark.parametrize("model", ["clinic", "paper"])
def test_one_patient_alone_in_a_batch_and_twice(server, model):
    patients = [features_of(record) for record in NEW]
    alone = [answers(server, [patient], model)[0] for patient in patients]
    assert answers(server, patients * 40, model) == alone * 40


def test_reordered_keys_and_columns(server, models, tmp_path):
    backwards = [dict(reversed(record.items())) for record in NEW]
    assert answers(server, map(features_of, backwards)) == answers(server, map(features_of, NEW))
    first, second = (
        run("predict", models / "paper", write_csv(tmp_path / "a.csv", records)).stdout
        for records in (NEW, backwards)
    )
    assert first == second
    assert len(parse_csv(first)) == 30


@pytest.mark.parametrize("value", ["NaN", "1e999", "-Infinity", "true", "1" + "0" * 400])
def test_what_is_no_finite_number_is_a_422(server, value):
    body = '{"model": "clinic", "patients": [{"features": {}}, {"features": {"tau": VALUE}}]}'
    response = server.client.post("/predict", content=body.replace("VALUE", value), headers=JSON)
    assert response.status_code == 422
    (problem,) = response.json()["error"]["problems"]
    assert (problem["patient"], problem["field"]) == (1, "tau")


@pytest.mark.parametrize(
    "body",
    [
        {"model": "clinic", "patients": [{"id": "@", "features": {"age": "@"}}]},
        {"model": "clinic", "patients": [{"features": {"age": 987654, "sex": "@", "x": "@"}}]},
        {"model": "clinic", "patients": [{"id": ["@"], "features": ["@"], "name": "@"}]},
        {"model": "clinic", "patients": "@", "threshold": 987654},
        {"model": "@", "patients": [{"features": {}}]},
        "@",
    ],
)
@pytest.mark.parametrize("cut", [None, -2], ids=["whole", "cut short"])
def test_no_submitted_value_comes_back_or_is_logged(server, body, cut):
    content = json.dumps(body).replace("@", "SECRET")[:cut]
    response = server.client.post("/predict?mmse=SECRET", content=content, headers=JSON)
    assert response.status_code in (404, 422)
    for text in (response.text, server.log.read_text()):
        assert "SECRET" not in text
        assert "987654" not in text


def test_a_metric_over_nobody_is_null(tmp_path):
    version = train(make_records(30)).save(tmp_path / "small")
    stored = json.loads((version / "model.json").read_text(), parse_constant=pytest.fail)
    nobody = {"answered": 0, "correct": 0, "share": 0, "accuracy": None, "low": None, "high": None}
    assert stored["validation"][-1]["overall"] == nobody


@pytest.mark.slow
def test_a_worker_has_one_numeric_thread(models):
    script = (
        "from reticent.api.server import worker_app; from threadpoolctl import threadpool_info;"
        "worker_app(); print({pool['num_threads'] for pool in threadpool_info()})"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "64", "RETICENT_MODELS": str(models)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"{1}\n"
    with fitting():
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}


@pytest.mark.parametrize("framework", ["cross", "inductive"])
def test_no_patient_is_in_two_of_fitting_calibration_and_testing(framework):
    visits = [record | {"id": f"p{n % 43}"} for n, record in enumerate(make_records())]
    cohort, study = make_cohort(visits, framework=framework)
    splits = Splits.draw(cohort, study, 0)
    for left_out, tested in [(NOTHING, np.zeros(200, bool)), *splits.testing(NOTHING)]:
        assert not set(cohort.patients[splits.fitting(left_out)]) & set(cohort.patients[tested])
        for scorer, calibrating in splits.calibrating(left_out):
            roles = [
                set(cohort.patients[rows]) for rows in (splits.fitting(scorer), calibrating, tested)
            ]
            assert roles[0]
            assert roles[1]
            assert sum(map(len, roles)) == len(set.union(*roles))
