import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from sklearn import clone, config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import reticent
from reticent import ReticentClassifier
from tests.simulations.follow_up import FEATURES, Population
from tests.support import QUICK_FITS, make_records, make_visits, parse_csv, run, train, write_csv

QUICK = {"rule": "ridge:platt", "folds": 4}
EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": "A sampling weight of 3 is one patient, and "
    "three copies would be three times the evidence."
}


@pytest.fixture(scope="module")
def table():
    frame = pd.DataFrame(make_records(200)).set_index("id")
    return frame.drop(columns="outcome"), frame["outcome"]


@pytest.fixture(scope="module")
def fitted(table):
    return ReticentClassifier(**QUICK_FITS).fit(*table)


@pytest.mark.slow
@parametrize_with_checks(
    [ReticentClassifier(**QUICK | {"folds": 3})], expected_failed_checks=lambda _: EXEMPT
)
def test_scikit_learns_own_checks(estimator, check):
    """benchmarks/own_models.py runs them on the default rule, which is slower."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # its own, of an infinite label
        check(estimator)


def test_it_is_the_model_that_train_gives(table, fitted):
    model = train(make_records(200), rule="blend", **QUICK_FITS)
    expected = model.decide(table[0])
    pd.testing.assert_frame_equal(fitted.decide(table[0]), expected)
    assert list(fitted.classes_) == ["converter", "stable"]
    given = expected["risk"].notna().to_numpy()
    assert (fitted.predict_proba(table[0])[given, 0] == expected["risk"][given]).all()


def test_decide_has_the_commands_columns_under_the_callers_index(table, fitted, tmp_path):
    patients = table[0].iloc[::-7]
    fitted.save(tmp_path / "model")
    path = write_csv(tmp_path / "new.csv", make_records(200)[::-7])
    printed = pd.DataFrame(parse_csv(run("predict", tmp_path / "model", path).stdout))
    decided = fitted.decide(patients)
    assert decided.index.equals(patients.index)
    assert list(decided.columns) == list(printed.columns)
    assert list(decided["predicted_class"]) == list(printed["predicted_class"])
    assert {"converter", "stable", "unpredictable"} == set(decided["predicted_class"])
    assert set(fitted.predict(patients)) == {"converter", "stable"}


def test_one_row_as_a_series_gets_an_answer(table, fitted):
    row, whole = table[0].loc["003"], fitted.decide(table[0]).loc[["003"]]
    for decided in (fitted.decide(row), fitted.model_.decide(row)):
        assert list(decided.index) == ["003"]
        assert decided["risk"].item() == whole["risk"].item()
    assert fitted.predict(row).shape == (1,)
    assert fitted.model_.predict(row)[0].risk.probability == whole["risk"].item()


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (2.0, -1.0), ("no", "yes")])
def test_labels_come_back_in_their_own_type(table, labels):
    X, y = table[0][["age", "mmse", "tau"]].to_numpy(), np.array(labels)[1 * (table[1] != "stable")]
    classifier = ReticentClassifier(**QUICK).fit(X, y)
    assert classifier.predict(X).dtype == y.dtype
    assert classifier.score(X, y) > 0.85
    decided = classifier.decide(X, threshold={labels[0]: 0.9, labels[1]: 0.8})["predicted_class"]
    assert {(type(each), each) for each in decided} == {
        (type(each), each) for each in (*labels, "unpredictable")
    }


@pytest.mark.slow
def test_pipelines_and_searches_work_and_reach_an_own_estimator(table):
    X, y = table[0][["age", "mmse", "tau"]], table[1]
    piped = make_pipeline(StandardScaler(), ReticentClassifier(**QUICK))
    assert cross_val_score(piped, X, y, cv=3, scoring="roc_auc").min() > 0.85
    own = ReticentClassifier(rule="estimator:platt", folds=4, estimator=RandomForestClassifier(3))
    grid = {"estimator__min_samples_leaf": [200, 5]}
    search = GridSearchCV(own, grid, cv=2, scoring="neg_log_loss").fit(*table)
    assert search.best_params_ == {"estimator__min_samples_leaf": 5}


def test_the_key_score_and_the_method_score_both_work(table):
    classifier = clone(ReticentClassifier(rule="score:platt").set_params(score="mmse"))
    assert repr(classifier) == "ReticentClassifier(rule='score:platt', score='mmse')"
    assert pickle.loads(pickle.dumps(classifier.fit(*table))).score(*table) > 0.75


def test_groups_keep_a_patients_rows_together(table):
    X, y = (pd.concat([part] * 3) for part in table)
    X, noise = (
        X.assign(age=X["age"] + np.arange(len(X)) / 1e6),
        np.random.default_rng(0).permutation(table[1]),
    )
    y, settings = np.tile(noise, 3), {"rule": "dt:isotonic", "folds": 4}
    apart, together = (
        ReticentClassifier(**settings).fit(X, y, groups).model_.validation[0].overall.share
        for groups in (None, X.index)
    )
    assert apart > 0.2 > 0.05 > together
    with config_context(enable_metadata_routing=True):
        routed = ReticentClassifier(**QUICK).set_fit_request(groups=True)
        scores = cross_val_score(routed, X, y, cv=GroupKFold(2), params={"groups": X.index})
    assert len(scores) == 2


def test_follow_up_is_a_column_and_y_the_status():
    frame = pd.DataFrame(make_visits(150)[::2])
    X = frame[["marker", "noise", "until"]]
    classifier = ReticentClassifier(follow_up="until", horizon=[3, 5], positive=1, **QUICK)
    decided = classifier.fit(X, frame["event"]).decide(X[["marker", "noise"]], horizon=5)
    assert set(decided["horizon"]) == {5.0}
    assert list(classifier.classes_) == [0, 1]
    assert decided["risk"].corr(X["marker"]) > 0.8


def test_a_rule_without_a_risk_predicts_but_has_no_probabilities(table):
    classifier = ReticentClassifier(rule="lr:cp_fp", folds=4).fit(*table)
    assert not hasattr(classifier, "predict_proba")
    assert classifier.score(*table) > 0.85


def test_a_tiny_cohort_can_predict_but_neither_decide_nor_be_saved(table, tmp_path):
    X, y = table[0][:15], table[1][:15]
    classifier = ReticentClassifier(**QUICK).fit(X, y)
    assert len(classifier.predict(X)) == 15
    for refused in (lambda: classifier.decide(X), lambda: classifier.save(tmp_path)):
        with pytest.raises(reticent.DataError, match="One class had 6 patients"):
            refused()


def test_mistakes_are_named(table, fitted):
    X, y = table
    with pytest.raises(reticent.DataError, match="X lacks the features 'mmse'"):
        fitted.predict(X.drop(columns="mmse"))
    with pytest.raises(ValueError, match="X holds the outcome, in column 'outcome'"):
        ReticentClassifier().fit(X.assign(outcome=y), y)
    with pytest.raises(TypeError, match="no parameter 'treshold'"):
        ReticentClassifier(treshold=0.8)
    assert (fitted.predict_proba(X[X.columns[::-1]]) == fitted.predict_proba(X)).all()


def test_a_model_prints_its_facts_and_keeps_names_as_text():
    model = train(make_records(100, labels=("stable", "<b>ill")), simulated=True)
    assert "Predicts:     <b>ill, or else stable" in str(model)
    assert f"{model.validation[0].overall.accuracy:.3f}" in str(model)
    assert "simulated patients" in str(model)
    assert "&lt;b&gt;ill, or else stable" in model._repr_html_()
    assert "<b>" not in model._repr_html_()


def test_a_category_that_one_fold_never_saw_does_not_stop_a_search(table):
    features = table[0].assign(sex=["other", *table[0]["sex"][1:]])
    scores = cross_val_score(
        ReticentClassifier(**QUICK), features, table[1], cv=2, error_score="raise"
    )
    assert scores.min() > 0.8


@pytest.mark.parametrize(("kind", "plain"), [("boolean", np.bool_), ("Int64", np.int64)])
def test_nullable_labels_keep_their_type_and_numpy_may_name_the_positive(table, kind, plain):
    labels = (table[1] == "stable").astype(kind)
    classifier = ReticentClassifier(**QUICK, positive=plain(0)).fit(table[0], labels)
    assert classifier.predict(table[0]).dtype == plain
    assert classifier.model_.classes[1] == str(plain(0))


def survival_data(fields=(("cens", bool), ("futime", float)), *, competing=False):
    records, x = Population(death=0.05 if competing else 1e-9, strength=1.5).draw(300, 0)

    return x, np.array([(r["status"], r["time"]) for r in records], list(fields))


@pytest.mark.slow
def test_scikit_survivals_y_gives_the_model_of_a_follow_up_column():
    x, y = survival_data()
    fitted = ReticentClassifier(horizon=5, **QUICK).fit(x, y)
    frame = pd.DataFrame(x, columns=FEATURES)
    plain = ReticentClassifier(horizon=5, follow_up="t", **QUICK)
    plain.fit(frame.assign(t=y["futime"]), 1 * y["cens"])
    assert fitted.predict_proba(x) == pytest.approx(plain.predict_proba(frame))
    assert fitted.classes_.tolist() == [False, True]
    in_days = np.array([(365.25 * t, e) for e, t in y], [("t", float), ("dead", bool)])
    turned = ReticentClassifier(horizon=5, time_unit="days", **QUICK).fit(x, in_days)
    assert turned.predict_proba(x) == pytest.approx(fitted.predict_proba(x))
    assert turned.score(x, in_days) == pytest.approx(fitted.score(x, y))


@pytest.mark.slow
def test_a_structured_y_is_scored_by_concordance():
    x, y = survival_data()
    fitted = ReticentClassifier(horizon=5, **QUICK).fit(x, y)
    risks, early = fitted.predict_proba(x)[:, 1], y["cens"] & (y["futime"] <= 5)
    assert fitted.score(x, y) == pytest.approx(concordance_index(y["futime"], -risks, early))
    steps = make_pipeline(StandardScaler(), ReticentClassifier(horizon=5, **QUICK))
    assert cross_val_score(steps, x, y, cv=3, error_score="raise").min() > 0.7
    search = GridSearchCV(ReticentClassifier(horizon=5, **QUICK), {"seed": [0]}, cv=2).fit(x, y)
    assert search.best_score_ > 0.7


def test_a_horizon_for_plain_classes_is_still_scored_as_a_classifier(table):
    classifier = ReticentClassifier(horizon=4, **QUICK)
    assert cross_val_score(classifier, *table, cv=3, scoring="roc_auc").min() > 0.8


def test_further_causes_in_a_structured_y_compete():
    x, y = survival_data((("status", int), ("time", float)), competing=True)
    fitted = ReticentClassifier(horizon=5, **QUICK).fit(x, y)
    assert fitted.model_._metadata.incidence.competing > 0.1
    assert fitted.score(x, y) > 0.7


@pytest.mark.parametrize(
    ("settings", "columns", "message"),
    [
        ({}, FEATURES, "give a horizon in years"),
        ({"horizon": 5, "follow_up": "x0"}, FEATURES, "leave out follow_up"),
        ({"horizon": 5}, ["futime", *FEATURES[1:]], "X holds the follow-up time"),
        ({"horizon": 5}, ["cens", *FEATURES[1:]], "X holds the outcome"),
    ],
)
def test_what_a_structured_y_cannot_go_with(settings, columns, message):
    x, y = survival_data()
    with pytest.raises(ValueError, match=message):
        ReticentClassifier(**settings).fit(pd.DataFrame(x, columns=columns), y)
