import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from reticent.model.guards import Spread
from reticent.model.rules import parse_rule
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.support import make_cohort, make_records, train

ORDINARY = {"age": 70, "mmse": 24, "tau": 3.2, "sex": "male"}


def table(values, labels):
    return [
        {f"x{i}": float(value) for i, value in enumerate(row)} | {"outcome": int(label)}
        for row, label in zip(values, labels, strict=True)
    ]


def test_distance_is_mahalanobis_with_shrinkage():
    random = np.random.default_rng(0)
    rows = random.normal(size=(80, 6)) @ random.normal(size=(6, 6))
    rows -= rows.mean(axis=0)
    inverse = np.linalg.inv(np.cov(rows.T, bias=True) + 0.1 * np.eye(6))
    expected = [mahalanobis(row, np.zeros(6), inverse) for row in rows]
    np.testing.assert_allclose(Spread.fit(rows).distances(rows)[:, 0], expected)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "width", "tails"), [(60, 5, 50), (402, 20, 3), (220, 150, 50)])
def test_about_one_ordinary_patient_in_a_hundred_at_most_is_atypical(size, width, tails):
    random = np.random.default_rng(size)
    flagged = []
    for _ in range(12):
        values = random.standard_t(tails, size=(size + 300, width))
        records = table(values, values[:, 0] + random.normal(size=len(values)) > 0)
        cohort, study = make_cohort(records[:size], id=None)
        fit = fit_model(cohort, study, parse_rule(study.rule), Workers(jobs=1), validated=False)
        flagged += fit.predictor.predict_raw(values[size:]).atypical.tolist()
    assert np.mean(flagged) <= 0.012


@pytest.mark.parametrize("tau", [320, 1e300, -1e308])
def test_a_far_patient_gets_no_answer_and_no_risk(clinic, tau):
    (prediction,) = clinic.predict([ORDINARY | {"tau": tau}], threshold=0, details=True)
    assert (prediction.predicted_class, prediction.reason) == ("unpredictable", "atypical_patient")
    assert (prediction.risk, prediction.source, prediction.uncertainty_estimate) == (None,) * 3
    assert prediction.warnings == ["tau is the feature least like the training patients"]
    assert np.isfinite([vote.uncertainty_estimate for vote in prediction.details]).all()


@pytest.mark.slow
def test_one_wild_value_is_caught_among_many_features():
    random = np.random.default_rng(1)
    values = random.normal(size=(300, 150))
    model = train(table(values, values[:, 0] > 0), id=None, keep="x0")
    patient = {f"x{i}": 0.0 for i in range(150)}
    reasons = [p.reason for p in model.predict([patient | {"x0": x} for x in (2.5, 7.0)])]
    assert reasons == [None, "atypical_patient"]


def test_an_impossible_combination_of_ordinary_values_is_caught():
    random = np.random.default_rng(2)
    values = random.normal(size=(300, 1)) + 0.1 * random.normal(size=(300, 2))
    model = train(table(values, values[:, 0] > 0), id=None)
    usual, odd = model.predict([{"x0": 1.5, "x1": 1.5}, {"x0": 1.5, "x1": -1.5}])
    assert (usual.reason, odd.reason) == (None, "atypical_patient")


def test_a_category_that_no_training_patient_had_is_atypical():
    features = {"age": {}, "mmse": {}, "tau": {}, "sex": {"categories": ["female", "male", "x"]}}
    (prediction,) = train(make_records(), features=features).predict([ORDINARY | {"sex": "x"}])
    assert prediction.reason == "atypical_patient"
    assert prediction.warnings == ["sex is the feature least like the training patients"]


@pytest.mark.parametrize(
    ("patient", "warnings"),
    [
        (ORDINARY | {"age": None}, ["age is required and missing"]),
        ({"age": 70}, ["too many features are missing (3; at most 2): mmse, sex, tau"]),
    ],
)
def test_missing_data(clinic, patient, warnings):
    (prediction,) = clinic.predict([patient], threshold=0)
    assert (prediction.reason, prediction.risk) == ("missing_data", None)
    assert prediction.warnings == warnings


def test_null_absent_and_a_missing_code_are_all_imputed(clinic):
    absent = {name: value for name, value in ORDINARY.items() if name != "mmse"}
    patients = [absent, ORDINARY | {"mmse": None}, ORDINARY | {"mmse": -9}]
    first, *others = clinic.predict(patients, ids="aaa")
    assert first.warnings == ["mmse is missing and was imputed"]
    assert first.risk is not None
    assert others == [first, first]
