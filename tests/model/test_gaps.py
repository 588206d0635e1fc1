"""The risk given what is known, and the next test, against the simulated truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from reticent.model.blend.imputation import Imputer, normal_points
from reticent.model.decision import MISSING_DATA, decide
from reticent.model.rules import RULES
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.simulations import worlds
from tests.support import QUICK_FITS, make_records, train

HERE = Workers(jobs=1)
QUICK = Study(**QUICK_FITS)


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


@pytest.fixture(scope="module")
def correlated():
    return train_model(worlds.CORRELATED.cohort(2000, 0), QUICK, HERE)


@pytest.fixture(scope="module")
def independent():
    """A rare outcome. `marker` settles most cases, `weak` adds a little, and the rest are noise."""
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 6))
    labels = random.random(2000) < expit(2.5 * values[:, 0] + 0.5 * values[:, 1] - 5)
    names = ["marker", "weak", "a", "b", "c", "d"]
    records = [
        dict(zip(names, row, strict=True), id=n, outcome="yes" if label else "no")
        for n, (row, label) in enumerate(zip(values.tolist(), labels, strict=True))
    ]
    return train(records, rule="blend", **QUICK_FITS)


def test_draws_have_the_conditional_mean_and_covariance_learnt_from_rows_with_gaps():
    world, random = worlds.CORRELATED, np.random.default_rng(0)
    imputer = Imputer.fit(with_gaps(world.features(5000, random), 0.3), np.arange(12), 0)
    assert np.linalg.inv(imputer.precision) == pytest.approx(world.covariance, abs=0.08)
    row, gaps = np.linspace(-1, 1.5, 12), np.isin(np.arange(12), [1, 4, 5, 9])
    covariance = np.linalg.inv(imputer.precision)
    slopes = covariance[np.ix_(gaps, ~gaps)] @ np.linalg.inv(covariance[np.ix_(~gaps, ~gaps)])
    mean = imputer.mean[gaps] + slopes @ (row - imputer.mean)[~gaps]
    rest = covariance[np.ix_(gaps, gaps)] - slopes @ covariance[np.ix_(~gaps, gaps)]
    completed = imputer.complete(np.where(gaps, np.nan, row)[None])
    assert (completed.draws[:, ~gaps] == row[~gaps]).all()
    assert completed.means[0, gaps] == pytest.approx(mean)
    assert completed.draws[:, gaps].mean(axis=0) == pytest.approx(mean)
    assert np.cov(completed.draws[:, gaps].T, ddof=0) == pytest.approx(rest)


def test_points_are_standardised_however_many_columns_there_are():
    points = normal_points(8, 30, 0)
    assert points.mean(axis=0) == pytest.approx(np.zeros(30), abs=1e-12)
    assert points.var(axis=0) == pytest.approx(np.ones(30))


def test_a_missing_category_is_drawn_whole_and_in_its_share():
    random = np.random.default_rng(0)
    levels = random.choice(3, 4000, p=[0.5, 0.375, 0.125])
    rows = np.column_stack(
        [np.eye(3)[levels], random.random(4000) < 0.25, random.normal(size=4000)]
    )
    imputer = Imputer.fit(rows, np.array([0, 0, 0, 1, 2]), 0)
    _, draws, _, weights = imputer.complete(np.array([[*[np.nan] * 4, 0.0]]))
    assert set(draws[:, :4].ravel()) == {0, 1}
    assert (draws[:, :3].sum(axis=1) == 1).all()
    assert weights @ draws[:, :4] == pytest.approx([0.5, 0.375, 0.125, 0.25], abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("in_training", [False, True])
def test_with_two_values_in_five_missing_the_risk_is_the_true_one_given_the_rest(
    correlated, in_training
):
    world, random, model = worlds.CORRELATED, np.random.default_rng(1), correlated.predictor
    if in_training:
        cohort = world.cohort(2000, 0)
        cohort = replace(cohort, values=with_gaps(cohort.values, 0.4, seed=2))
        model = fit_model(cohort, QUICK, RULES["blend"], HERE, validated=False).predictor
    new = with_gaps(world.features(300, random), 0.4)
    risks = decide(model.predict_raw(new), RULES["blend"], 0.9).risk[:, 0]
    assert np.mean(~np.isnan(risks)) >= 0.9
    assert np.nanmean(np.abs(risks - world.risks_given(new, random))) <= 0.04


@pytest.mark.slow
def test_gaps_widen_the_range(correlated):
    whole = worlds.CORRELATED.features(100, np.random.default_rng(1))
    part = np.where(np.arange(12) < 4, np.nan, whole)
    risks = [correlated.predict_raw(values).blended.risk for values in (whole, part)]
    before, after = (np.ptp(np.log(risk / (1 - risk)), axis=1) for risk in risks)
    assert (after > before).all()


@pytest.mark.slow
def test_a_missing_feature_with_a_curved_effect_is_averaged_over_and_not_taken_as_typical():
    random = np.random.default_rng(0)
    world = worlds.World(lambda x: 0.9 * x[:, 0] ** 2 + 2.5 * x[:, 1], 0.4, correlation=0)
    cohort = world.cohort(3000, 0)
    model = fit_model(cohort, QUICK, RULES["blend"], HERE, validated=False).predictor
    new = np.where(np.arange(12) == 0, np.nan, world.features(200, random))
    truth, risks = world.risks_given(new, random), model.scores(new)[1]
    assert abs(np.mean(risks - truth)) < 0.025
    assert np.mean(truth - world.risks(np.nan_to_num(new))) > 0.08


@pytest.mark.slow
def test_the_base_rate_alone_clears_nobody(independent, correlated):
    noise = dict.fromkeys("abcd", -0.3)
    made = independent.predict([{}, {"a": 0.0}, noise, noise | {"weak": -1.0}], threshold=0.8)
    assert [(p.reason, p.risk) for p in made] == [("missing_data", None)] * 4
    assert made[3].warnings == ["the known values say too little about the risk without: marker"]
    assert independent.predict([{"marker": -1.0, "a": 0.0}])[0].predicted_class == "no"
    one_known = np.where(np.arange(12) == 0, -2.0, np.nan)[None]
    assert decide(correlated.predict_raw(one_known), RULES["blend"], 0.5).reason[0] == MISSING_DATA


@pytest.mark.slow
def test_an_untested_patient_is_not_taken_to_lack_a_rare_gene():
    random = np.random.default_rng(0)
    carriers = np.arange(1500) < 20
    events = random.random(1500) < np.where(carriers, 0.9, 0.02)
    records = [
        {"id": n, "gene": "yes" if carrier else "no", "outcome": int(event)}
        | dict(zip("ab", random.normal(size=2), strict=True))
        for n, (carrier, event) in enumerate(zip(carriers, events, strict=True))
    ]
    model = train(records, rule="blend", **QUICK_FITS)
    untested, tested = model.predict([{"a": 0, "b": 0}, {"a": 0, "gene": "no"}], suggest=True)
    assert (untested.reason, untested.next_tests[0].feature) == ("missing_data", "gene")
    assert tested.predicted_class == "0"


def test_a_required_feature_is_never_averaged_over_and_is_the_next_test(clinic):
    patient = make_records(5)[2] | {"age": None, "sex": None}
    (made,) = clinic.predict([patient], threshold=0.6, suggest=True)
    assert (made.reason, made.warnings) == ("missing_data", ["age is required and missing"])
    first, second = made.next_tests
    assert (first.feature, second.feature, second.chance_of_answer) == ("age", "sex", 0)
    assert first.chance_of_answer > 0.5


def test_the_next_test_is_the_one_that_matters_and_answered_patients_need_none(independent):
    patients = [{"a": 0.0, "b": 0.0, "c": 0.0}, {"marker": -1.0, "a": 0.0}, {}]
    unsure, answered, blank = independent.predict(patients, suggest=True)
    assert unsure.reason == "missing_data"
    assert [test.feature for test in unsure.next_tests][:2] == ["marker", "weak"]
    assert unsure.next_tests[0].chance_of_answer > 0.7 > unsure.next_tests[1].chance_of_answer
    assert (answered.next_tests, blank.next_tests[0].feature) == ([], "marker")
    assert independent.predict(patients)[0].next_tests is None


@pytest.mark.slow
def test_the_chance_of_an_answer_is_how_often_the_real_result_then_gives_one(correlated):
    whole = worlds.CORRELATED.features(400, np.random.default_rng(2))
    part = np.where(np.arange(12) < 3, np.nan, whole)
    made = correlated.predict(part, [""] * 400, 0.8, suggest=True)
    rows = [row for row, p in enumerate(made) if p.next_tests]
    said = np.array([made[row].next_tests[0].chance_of_answer for row in rows])
    best = [int(made[row].next_tests[0].feature[1:]) for row in rows]
    part[rows, best] = whole[rows, best]
    settled = decide(correlated.predict_raw(part[rows]), correlated.metadata.rule, 0.8).answered
    assert len(rows) > 100
    assert settled.mean() == pytest.approx(said.mean(), abs=0.04)
    assert settled[said > 0.2].mean() > 0.2 > 0.05 > settled[said == 0].mean()


def test_another_rule_has_no_next_tests():
    patient = make_records(5)[2] | {"mmse": None}
    assert train(make_records(60)).predict([patient], suggest=True)[0].next_tests is None
