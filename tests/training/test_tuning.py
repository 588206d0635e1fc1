import json

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import SVC

from reticent.model.rules import parse_rule
from reticent.persistence.storage import load_model, save_model
from reticent.training import tuning
from reticent.training.feature_selection import encode_cohort
from reticent.training.splits import assign_folds
from tests.simulations import plain_refits
from tests.support import make_cohort, make_records, run, train_inside, write_csv


def make_stripes(count=160, seed=0, visits=1):
    """Classes in narrow bands, which the default settings are too smooth for."""
    random = np.random.default_rng(seed)
    return [
        {"id": number // visits, "x": x, "y": y, "outcome": int(np.sin(9 * x) > 0)}
        for number, (x, y) in enumerate(random.uniform(-1, 1, (count, 2)).round(3))
    ]


def choose(records, rule="dcp", **settings):
    cohort, study = make_cohort(records, rule=rule, **settings)
    return tuning.tune(cohort, encode_cohort(cohort, study)[1], study, parse_rule(rule))


@pytest.fixture
def searches(monkeypatch):
    """The rows, labels and folds of each search, which is left to choose C=3."""
    seen = []

    def search(svm, costs, gammas, rows, labels, weights, folds):
        seen.append((rows, labels, folds))
        return {"C": 3.0}

    monkeypatch.setattr(tuning, "_most_accurate", search)
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "records", "factors"),
    [
        ("svm_rbf", make_stripes(visits=2), (1, 1 / 4, 4, 1 / 16)),
        ("svm_rbf", make_records(100, signal=0.5), (1, 1 / 4, 4, 1 / 16)),
        ("svm_poly", make_records(100, signal=0.5), (1,)),
    ],
)
def test_the_choice_is_scikit_learns_grid_search_in_folds_by_patient(name, records, factors):
    cohort, study = make_cohort(records)
    _, rows = encode_cohort(cohort, study)
    scale = 1 / (rows.shape[1] * rows.var())
    search = GridSearchCV(
        SVC(kernel=name.removeprefix("svm_"), degree=2, coef0=1),
        [{"gamma": [f * scale], "C": [cost]} for f in factors for cost in (1, 10, 0.1, 100)],
        scoring=lambda machine, rows, labels: (machine.predict(rows) == labels).sum(),
        cv=PredefinedSplit(assign_folds(cohort, 10, 0)),
    ).fit(rows, cohort.labels)
    assert choose(records, f"{name}:dcp") == {name: pytest.approx(search.best_params_)}


def test_a_setting_that_the_study_states_is_kept():
    assert choose(make_stripes(), classifiers={"svm_rbf": {"C": 7}})["svm_rbf"]["C"] == 7
    chosen = choose(make_stripes(), classifiers={"svm_rbf": {"gamma": 3}})["svm_rbf"]
    assert chosen["gamma"] == 3
    assert chosen["C"] > 1


def test_a_large_cohort_is_tuned_on_a_seeded_sample_with_its_share_of_each_class(searches):
    for seed in (0, 0, 1):
        choose(make_records(5_000), seed=seed)
    (rows, labels, folds), again, other = searches
    assert (len(rows), labels.sum()) == (2_000, 800)
    assert np.bincount(folds).tolist() == [200] * 10
    assert np.array_equal(rows, again[0])
    assert not np.array_equal(rows, other[0])


def test_every_fit_tunes_on_its_own_rows_alone(searches):
    model = train_inside(make_stripes(), rule="dcp", tune=True, folds=4)
    assert sorted(len(rows) for rows, _, _ in searches) == [80] * 6 + [120] * 4 + [160]
    assert model.metadata.classifiers["svm_rbf"]["C"] == 3


def test_a_class_with_one_patient_in_a_fit_is_no_obstacle():
    cohort, study = make_cohort(make_records(50))
    cohort = cohort.take(~cohort.labels | (cohort.patients == 0))
    chosen = tuning.tune(cohort, encode_cohort(cohort, study)[1], study, parse_rule("dcp"))
    assert chosen["svm_rbf"]["C"] == 1


@pytest.mark.slow
def test_transductive_refits_use_the_tuned_settings_before_and_after_saving(tmp_path):
    records = make_stripes(100)
    settings = {"rule": "svm_rbf:cp_fp", "framework": "transductive", "folds": 4}
    model = train_inside(records, tune=True, **settings)
    tuned = {name: model.metadata.classifiers["svm_rbf"][name] for name in ("C", "gamma")}
    assert tuned["C"] > 1
    save_model(model, tmp_path / "tuned")
    training, patient = model.predictor.fit.transduction.training, np.array([[0.05, 0.2]])
    (encoded,), _ = model.predictor.encoder.encode(patient)
    refits = plain_refits.refits("svm_rbf", training.rows, training.labels, encoded, **tuned)
    for version in (model, load_model(tmp_path / "tuned").model):
        (votes,) = version.predict_raw(patient).votes.values()
        assert votes.p_values[0] == pytest.approx(plain_refits.p_values(refits))


@pytest.mark.slow
def test_train_tunes_on_request_and_says_what_it_chose(tmp_path):
    table = write_csv(tmp_path / "stripes.csv", make_stripes(100))
    flags = ("--target", "outcome", "--id", "id", "--rule", "dcp", "--out", tmp_path / "model")
    output = run("train", table, *flags, "--tune").stdout
    (metadata,) = (tmp_path / "model").glob("*/model.json")
    chosen = json.loads(metadata.read_text())["classifiers"]["svm_rbf"]
    assert chosen["C"] > 1
    assert f"Tuned: svm_rbf C={chosen['C']:g}, gamma={chosen['gamma']:.3g}.\n" in output
