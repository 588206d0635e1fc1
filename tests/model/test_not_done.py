"""Tests that are ordered on suspicion, against the simulated truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import reticent
from reticent.arrays import UNAVAILABLE, is_unavailable
from reticent.evaluation.measures.comparators import ridge_risks
from reticent.model.blend.indicators import Indicators
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.persistence.storage import load_model, save_model
from reticent.study.schema import Study
from reticent.training.blend.crossfit import BlendFits
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from tests.simulations import ordered_tests as world
from tests.support import QUICK_FITS, codes, train

HERE = Workers(jobs=1)
QUICK = Study(**QUICK_FITS)
TIMED = Study(**QUICK_FITS, target="status", follow_up="years", horizon=world.HORIZON)
TEST = world.KNOWN


def fit(cohort):
    study = TIMED if cohort.follow_up else QUICK
    return fit_model(cohort, study, RULES["blend"], HERE, validated=False).predictor


def risks(predictor, values):
    return decide(predictor.predict_raw(values), RULES["blend"], 0.0).risk[:, 0]


def records(count, seed, **settings):
    cohort = world.cohort(count, seed, **settings)
    return [
        {
            name: None if np.isnan(value) else value
            for name, value in zip(world.names(), row, strict=True)
        }
        | {"id": f"{seed}-{n}", "outcome": int(label)}
        for n, (row, label) in enumerate(zip(cohort.values.tolist(), cohort.labels, strict=True))
    ]


@pytest.fixture(scope="module")
def model():
    return train_model(world.cohort(2000, 0), QUICK, HERE)


@pytest.mark.slow
@pytest.mark.parametrize(("tests", "timed"), [(1, False), (4, False), (1, True)])
def test_the_tested_and_the_untested_each_get_their_true_risk(tests, timed):
    new = world.patients(3000, 99, tests=tests)
    errors = risks(fit(world.cohort(3000, 1, tests=tests, timed=timed)), new.values) - new.risks
    assert np.isnan(errors).mean() < 0.02
    for blank in np.isnan(new.values[:, TEST:]).T:
        assert new.risks[~blank].mean() > new.risks[blank].mean() + 0.2
        assert abs(np.nanmean(errors[blank])) < 0.03
        assert abs(np.nanmean(errors[~blank])) < 0.03


def test_weights_for_censoring_allow_for_the_tested_being_followed_otherwise():
    cohort = world.cohort(20_000, 0, timed=True, followed=0.3)
    truth, blank = world.patients(20_000, 0).risks, np.isnan(cohort.values[:, TEST])
    for group in (blank, ~blank):
        weighted = np.average(cohort.labels[group], weights=cohort.weights[group])
        assert weighted == pytest.approx(truth[group].mean(), abs=0.02)


def test_the_ridge_comparator_gets_indicators_too():
    new = world.patients(3000, 99)
    errors, blank = (
        ridge_risks(world.cohort(3000, 1), new.values, 0) - new.risks,
        np.isnan(new.values[:, TEST]),
    )
    assert max(abs(errors[blank].mean()), abs(errors[~blank].mean())) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("effect", [0.6, 4.0])
def test_gaps_at_random_seldom_get_an_indicator_however_strong_the_test(effect):
    cohorts = (world.cohort(800, seed, suspicion=0, effect=effect) for seed in range(8))
    assert sum(len(fit(cohort).indicated) for cohort in cohorts) <= 1


@pytest.mark.slow
def test_a_tested_fold_has_no_say_in_its_models_indicators():
    cohort = world.cohort(800, 0, suspicion=0)
    fold = BlendFits.run(cohort, QUICK, RULES["blend"], HERE, validated=False).splits.folds == 0
    values = cohort.values.copy()
    values[fold, TEST] = np.where(cohort.labels[fold], 0.0, np.nan)
    fits = BlendFits.run(replace(cohort, values=values), QUICK, RULES["blend"], HERE)
    assert fits.blend().blend.indicated.tolist() == [TEST]
    assert fits.blend(frozenset({0})).blend.indicated.tolist() == []


def test_training_notes_it_and_each_answer_says_how_its_gap_counted(model):
    (note,) = (each for each in model.metadata.notices if "test0" in each.message)
    assert (note.code, note.severity) == ("blank_means_not_done", "note")
    values = np.array([[0, 0, np.nan, np.nan], [0, 0, 0, UNAVAILABLE], [0, 0, UNAVAILABLE, 0]])
    made = model.predict(values, ["a", "b", "c"], words=True)
    assert [p.warning_codes for p in made] == [["not_done", "imputed"], ["maybe_done"], ["imputed"]]
    assert made[0].warnings[0] == 'test0 is blank, which counted as "not done"'
    assert made[0].wording.warnings[-2] == 'test0 is blank, which counted as "not done".'


def test_an_unavailable_result_gets_the_risk_of_everyone_like_the_patient(model):
    new = world.patients(1500, 99)
    values = new.values.copy()
    values[:, TEST] = UNAVAILABLE
    found = risks(model.predictor, values)
    for alike in (values[:, 0] < 0, values[:, 0] > 0):
        assert np.nanmean(found[alike]) == pytest.approx(new.risks[alike].mean(), abs=0.03)
    values[:, TEST] = np.nan
    assert np.nanmean(found - risks(model.predictor, values)) > 0.05


def test_training_takes_an_unavailable_result_for_neither_done_nor_not_done():
    cohort, new = world.cohort(1000, 0), world.patients(1500, 99)
    values = cohort.values.copy()
    values[::4, TEST] = UNAVAILABLE
    predictor = fit(replace(cohort, values=values))
    assert predictor.indicated.tolist() == [TEST]
    errors, blank = risks(predictor, new.values) - new.risks, np.isnan(new.values[:, TEST])
    assert max(abs(np.nanmean(errors[blank])), abs(np.nanmean(errors[~blank]))) < 0.05


def test_the_chances_of_unknown_orders_follow_from_the_known_ones():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 1))
    first = random.random(2000) < expit(rows[:, 0])
    second = random.random(2000) < np.where(first, 0.9, 0.2)
    values = np.where(np.column_stack([first, second]), np.nan, 0.0)
    indicators = Indicators.fit(np.arange(2), values, rows, np.eye(1))
    patterns, chances = indicators.patterns(np.ones(1), np.array([np.nan, 0.0]))
    by_bayes = expit(1) * 0.1 / (expit(1) * 0.1 + expit(-1) * 0.8)
    assert chances @ patterns == pytest.approx([by_bayes, 0], abs=0.04)


@pytest.mark.slow
def test_many_unavailable_results_are_averaged_over_too():
    new, predictor = world.patients(400, 99, tests=6), fit(world.cohort(2000, 1, tests=6))
    values = np.where(np.arange(TEST + 6) < TEST, new.values, UNAVAILABLE)
    assert predictor.scores(values)[1].mean() == pytest.approx(new.risks.mean(), abs=0.03)


def test_an_answer_is_the_same_alone_in_company_and_once_saved(model, tmp_path):
    values = world.patients(30, 5).values
    values[::3, TEST], values[::4, 1] = UNAVAILABLE, np.nan
    assert is_unavailable(values).sum() == 10
    together = model.predict(values, [""] * 30)
    assert together == [model.predict(row[None], [""])[0] for row in values]
    save_model(model, tmp_path / "m")
    assert load_model(tmp_path / "m").model.predict(values, [""] * 30) == together


@pytest.mark.slow
def test_the_next_test_counts_the_result_and_not_the_ordering(model):
    useless = train_model(world.cohort(3000, 0, effect=0), QUICK, HERE)
    untested, at = np.array([[1.0, 0.0, 0.0, np.nan]]), {"well": 0.9, "ill": 0.42}
    (tested,) = useless.predict(np.nan_to_num(untested), [""], at)
    (made,) = useless.predict(untested, [""], at, suggest=True)
    assert (tested.predicted_class, made.reason) == ("ill", "below_threshold")
    assert made.next_tests[0].chance_of_answer == 0
    assert model.predict(untested, [""], at, suggest=True)[0].next_tests[0].chance_of_answer > 0


def test_an_explanation_gives_the_test_the_effect_of_having_been_done(model):
    values = np.tile(model.predictor.encoder.fills, (2, 1))
    values[1, TEST], values[1, 0] = UNAVAILABLE, 1.0
    tested, unknown = model.predict(values, ["", ""], explain=True)
    (factor,) = tested.explanation.factors
    assert (factor.feature, factor.typical) == ("test0", "not done")
    assert factor.effect > 0.15
    assert tested.explanation.typical + factor.effect == pytest.approx(tested.risk.probability)
    (factor,), rest = unknown.explanation.factors, unknown.explanation.others
    assert unknown.explanation.typical + factor.effect + rest == pytest.approx(
        unknown.risk.probability
    )


def test_the_published_equation_has_a_term_for_a_blank(model):
    equation, new = model.metadata.equations[0], world.patients(3000, 99)
    log_odds = equation.intercept
    for term in equation.terms:
        own = new.values[:, world.names().index(term.feature)]
        factor = (
            np.isnan(own) if term.category == "(blank)" else np.nan_to_num(own, nan=term.typical)
        )
        log_odds = log_odds + term.coefficient * factor
    errors, blank = expit(log_odds) - new.risks, np.isnan(new.values[:, TEST])
    assert max(abs(errors[blank].mean()), abs(errors[~blank].mean())) < 0.03


@pytest.mark.slow
def test_a_users_estimator_is_saved_beside_indicators(tmp_path):
    patients = records(600, 0)
    made = train(patients, rule="blend", estimator=LogisticRegression(), **QUICK_FITS)
    before, after = (
        [p.risk.probability for p in own.predict(patients[:20]) if p.risk]
        for own in (made, reticent.load(made.save(tmp_path / "m")))
    )
    assert "blank_means_not_done" in codes(made.warnings)
    assert after == pytest.approx(before, abs=1e-3)


def test_a_rule_that_takes_gaps_as_typical_is_warned_to_use_the_blend():
    (warning,) = (n for n in train(records(1000, 0)).warnings if n.code == "informative_gaps")
    assert warning.message.startswith("Patients with no 'test0' had the event less often")
    assert warning.message.endswith("The default, --rule blend, allows for that.")
    assert "informative_gaps" not in codes(train(records(1000, 0, suspicion=0)).warnings)


@pytest.mark.slow
def test_recalibrating_keeps_the_indicators_and_says_where_a_site_tests_otherwise():
    made = train(records(1000, 0), rule="blend", **QUICK_FITS)
    alike, unlike = (made.recalibrate(records(1500, 7, suspicion=s)) for s in (2.0, 0.0))
    assert "blank_means_not_done" in codes(alike.warnings)
    assert ["informative_gaps" in codes(own.warnings) for own in (alike, unlike)] == [False, True]
