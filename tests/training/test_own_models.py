import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import reticent
from reticent.classifiers import estimator as estimators
from reticent.model.blend.preprocessing import Scaler
from reticent.uncertainty import METHODS
from tests.simulations.scores import DISTORTIONS, with_score
from tests.simulations.worlds import LINEAR
from tests.support import (
    QUICK_FITS,
    ROOT,
    codes,
    make_records,
    make_visits,
    parse_csv,
    run,
    train,
    write_csv,
)

NEW = pd.DataFrame(make_records(60, seed=5)).dropna()
EQUATION = {
    "intercept": 8.0,
    "coefficients": {"Age": 0.15, "mmse": -0.8, "sex": {"Female": 0.2, "male": -0.3}},
}


def published(frame):
    return expit(8 + 0.15 * frame.age - 0.8 * frame.mmse + np.where(frame.sex == "male", -0.3, 0.2))


@pytest.mark.slow
@pytest.mark.parametrize("name", DISTORTIONS)
def test_a_score_that_overstates_comes_out_true_and_ranks_no_worse(name):
    distort = DISTORTIONS[name]
    found = [
        with_score(LINEAR["common"], lambda risk, _: distort(risk), 402, seed, **QUICK_FITS)
        for seed in range(3)
    ]
    error, gain = np.mean(found, axis=0)
    assert error < 0.035
    assert gain > -0.002


def test_the_blend_improves_on_a_score_that_leaves_features_out():
    _, gain = with_score(LINEAR["common"], lambda _, values: values[:, 0], 402, 0, **QUICK_FITS)
    assert gain > 0.05


def test_the_scaler_can_be_undone():
    rows = np.random.default_rng(0).lognormal(size=(300, 3)) * [1, -1, 0.1] - [1, -1, 0]
    scaler = Scaler.fit(rows)
    inside = np.abs(scaler.apply(rows)) < 4
    assert (scaler.powers != 1).any()
    assert scaler.invert(scaler.apply(rows))[inside] == pytest.approx(rows[inside])


@pytest.mark.slow
def test_the_flag_makes_a_column_a_classifier_even_where_features_are_listed(tmp_path):
    records = [r | {"Risk score": published(pd.Series(r))} for r in make_records(200)]
    write_csv(tmp_path / "a.csv", records)
    study = tmp_path / "a.toml"
    study.write_text('data = "a.csv"\ntarget = "outcome"\nfolds = 4\n[features.sex]\n')
    said = run("train", study, "--score", "risk SCORE", "--out", tmp_path / "m").stdout
    assert "score:platt 100%" in said
    rows = parse_csv(run("predict", tmp_path / "m", tmp_path / "a.csv").stdout)
    assert {row["classifier"] for row in rows} == {"score", ""}
    order = np.argsort([r["Risk score"] for r in records])
    risks = [float(rows[n]["risk"]) for n in order if rows[n]["risk"]]
    assert risks == sorted(risks)
    twice = run("train", study, "--score", "age", "--score", "tau", "--out", tmp_path, status=1)
    assert "a model takes one score" in twice.stderr


def test_an_equation_is_served_as_published(tmp_path):
    model = train(make_records(), equation=EQUATION, rule="equation:dpe")
    found = reticent.load(model.save(tmp_path / "m")).predict(NEW, details=True)
    assert [p.details[0].probability for p in found] == pytest.approx(list(published(NEW)))


def test_each_own_model_pairs_with_every_method_and_saves(tmp_path):
    methods = [name for name, method in METHODS.items() if not method.svm_only]
    rule = [f"{own}:{method}" for own in ("score", "equation", "estimator") for method in methods]
    own = {"score": "mmse", "equation": EQUATION, "estimator": RandomForestClassifier(7)}
    model = train(make_records(), rule=rule, **own)
    assert len(model.pairs) == 21
    loaded = reticent.load(model.save(tmp_path / "m"))
    assert loaded.predict(NEW, details=True) == model.predict(NEW, details=True)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(
            make_column_transformer(
                (StandardScaler(), ["age", "mmse"]), (OneHotEncoder(), ["sex"])
            ),
            LogisticRegression(),
        ),
    ],
)
def test_an_estimator_gets_the_original_units_and_scores_the_same_when_saved(estimator, tmp_path):
    cohort = pd.DataFrame(make_records()).dropna()
    model = train(cohort, rule="estimator:dpe", estimator=estimator)
    if hasattr(estimator, "predict_proba"):
        expected = estimator.fit(cohort, cohort.outcome == "converter").predict_proba(NEW)[:, 1]
    else:
        old, new = (f[["age", "mmse", "tau"]].assign(sex=f.sex == "male") for f in (cohort, NEW))
        expected = expit(estimator.fit(old, cohort.outcome == "converter").decision_function(new))
    for own in (model, reticent.load(model.save(tmp_path / "m"))):
        chances = [p.details[0].probability for p in own.predict(NEW, details=True)]
        assert chances == pytest.approx(list(expected), abs=1e-3)


@pytest.mark.slow
def test_an_estimator_joins_the_blend_and_is_served_without_scikit_learn(tmp_path):
    model = train(make_records(), rule="blend", estimator=LogisticRegression(), **QUICK_FITS)
    assert ("estimator", "platt") in model.pairs
    loaded = reticent.load(model.save(tmp_path / "m"))
    everyone = pd.DataFrame(make_records(60, seed=5))
    together = loaded.decide(everyone)["risk"]
    assert list(together) == pytest.approx(
        list(model.decide(everyone)["risk"]), abs=1e-4, nan_ok=True
    )
    alone = [loaded.decide(row)["risk"].item() for _, row in everyone.iterrows()]
    assert np.array_equal(alone, together, equal_nan=True)
    program = (
        "import sys, reticent; ill = {'age': 80, 'mmse': 18}; model = reticent.load(sys.argv[1]); "
        "print(model.predict(ill)[0].predicted_class, 'sklearn' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m"], text=True)
    assert said.split() == ["converter", "False"]
    refusal = run(
        "refresh", tmp_path / "m", write_csv(tmp_path / "a.csv", make_records()), status=1
    )
    assert "A saved estimator cannot be fitted again" in refusal.stderr


def test_an_estimator_that_knows_its_rows_by_heart_validates_at_chance():
    model = train(make_records(signal=0), rule="estimator:platt", estimator=KNeighborsClassifier(1))
    assert model.validation[0].overall.share < 0.05


@pytest.mark.slow
def test_own_models_work_with_follow_up(tmp_path):
    timed = {"target": "event", "follow_up": "until", "horizon": [3, 5], "drop": "year"}
    own = {"score": "marker", "estimator": KNeighborsClassifier(15)}
    model = train(make_visits()[::2], rule="score:platt,estimator:platt", **timed, **own)
    patients = [{"marker": marker, "noise": 0} for marker in (-1.5, 1.5)]
    low, high = reticent.load(model.save(tmp_path / "m")).predict(patients, horizon=5)
    assert low.risk.probability < 0.3 < 0.7 < high.risk.probability


def test_save_says_why_an_estimator_cannot_be_converted_and_leaves_nothing(tmp_path):
    estimator = make_pipeline(FunctionTransformer(np.sqrt), LogisticRegression(max_iter=500))
    model = train(make_records(), rule="estimator:platt", estimator=estimator)
    assert model.decide(NEW)["risk"].notna().any()
    with pytest.raises(
        reticent.ModelError, match=r"converted to ONNX \(FunctionTransformer is not"
    ):
        model.save(tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_a_conversion_that_scores_otherwise_is_refused(tmp_path, monkeypatch):
    one, other = (
        train(make_records(seed=seed), rule="estimator:platt", estimator=RandomForestClassifier(3))
        for seed in (0, 1)
    )
    wrong = estimators._convert(other._trained.predictor.fit.scorers["estimator"])
    monkeypatch.setattr(estimators, "_convert", lambda _: wrong)
    with pytest.raises(reticent.ModelError, match="in ONNX its chances differ by up to"):
        one.save(tmp_path / "m")


def test_without_the_extra_saving_and_loading_say_what_to_install(tmp_path, monkeypatch):
    model = train(make_records(), rule="estimator:platt", estimator=RandomForestClassifier(3))
    saved = model.save(tmp_path / "m")
    assert "RandomForestClassifier(n_estimators=3)" in json.dumps(
        (saved / "model.json").read_text()
    )
    for name in ("onnxruntime", "skl2onnx"):
        monkeypatch.setitem(sys.modules, name, None)
    for refused in (lambda: model.save(tmp_path / "m"), lambda: reticent.load(saved)):
        with pytest.raises(reticent.ModelError, match="needs the onnx extra"):
            refused()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score": "sex", "rule": "blend"}, "The score 'sex' must hold numbers"),
        ({"score": "nope"}, "'nope'"),
        ({"score": "outcome"}, "is the outcome or the id, or is dropped"),
        ({"score": "age", "rule": "r1"}, "The rule r1 would not use the study's score"),
        ({"rule": "score:platt"}, "the study gives no score"),
        ({"score": "age", "rule": "score:cp_fp", "framework": "transductive"}, "cannot refit"),
        ({"estimator": LinearRegression()}, "expected a scikit-learn classifier"),
        ({"estimator": SVC}, "expected a scikit-learn classifier"),
        ({"estimator": SVC(C=-1), "rule": "estimator:dpe"}, "could not be fitted: The 'C' param"),
        ({"equation": {"coefficients": {"sex": 1}}, "rule": "blend"}, "must say which each"),
        ({"equation": {"coefficients": {"sex": {"m": 1}}}, "rule": "blend"}, "category 'm' of"),
        ({"equation": {"coefficients": {"age": {"70": 1}}}, "rule": "blend"}, "holds numbers"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(reticent.ReticentError, match=message):
        train(make_records(60), **settings)


@pytest.mark.slow
@pytest.mark.parametrize("selecting", [False, True])
def test_an_estimator_finds_each_column_where_the_table_has_it(selecting, tmp_path):
    def laid_out(frame):
        return frame.assign(ward=1.0, rare=frame.index == 0)[
            ["ward", "tau", "mmse", "rare", "age", "outcome"]
        ]

    cohort, new = laid_out(pd.DataFrame(make_records()).dropna()), laid_out(NEW[1:])
    picked = make_column_transformer(("passthrough", [2]), ("passthrough", ["rare", "ward"]))
    estimator = make_pipeline(picked, LogisticRegression(tol=1e-8, max_iter=1000))
    if selecting:
        estimator[0].transformers.pop()
    model = train(
        cohort.astype({"rare": int}),
        id=None,
        rule="estimator:dpe",
        estimator=estimator,
        select_features=selecting,
        folds=3,
    )
    expected = estimator.fit(cohort, cohort.outcome == "converter").predict_proba(new)[:, 1]
    for own in (model, reticent.load(model.save(tmp_path / "m"))):
        made = own.predict(new.astype({"rare": int}), details=True)
        assert [p.details[0].probability for p in made] == pytest.approx(list(expected), abs=1e-3)


def test_an_equation_with_its_signs_reversed_stops_training_and_a_useless_one_does_not():
    reversed_signs = {"intercept": -8.0, "coefficients": {"age": -0.15, "mmse": 0.8}}
    with pytest.raises(reticent.ReticentError, match=r"backwards \(AUC 0.03\).*--positive"):
        train(make_records(60), equation=reversed_signs, rule="blend")
    noise = make_records(60, signal=0)
    both = (
        train(noise, equation={"coefficients": {"age": sign}}, rule="equation:platt")
        for sign in (1, -1)
    )
    assert sorted("equation_reversed" in codes(model.warnings) for model in both) == [False, True]


def test_another_processors_last_digit_does_not_refuse_a_saved_estimator(monkeypatch):
    folder, exact = ROOT / "tests/fixtures/models/format-2-own", estimators.as_scores

    def load(shift):
        monkeypatch.setattr(
            estimators, "as_scores", lambda s, **how: exact(np.add(s, shift), **how)
        )
        return reticent.load(folder)

    assert load(1e-5).classes == ("stable", "converter")
    with pytest.raises(reticent.ModelError, match="reference"):
        load(0.05)
