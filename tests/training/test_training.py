from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

import reticent
from reticent.arrays import take
from reticent.metrics.answers import count_answers
from reticent.model.decision import decide
from reticent.model.rules import THRESHOLDS, parse_rule
from reticent.training.parallel import Workers
from reticent.training.splits import NOTHING, Splits, assign_folds
from reticent.training.voting import CrossFit, fit_classifiers
from tests.simulations import new_patients
from tests.support import codes, make_cohort, make_records, train, train_inside, with_defaults

FRAMEWORKS = ["cross", "inductive"]


@pytest.mark.slow
def test_calibrated_keeps_its_thresholds_on_simulated_cohorts():
    """A small version of benchmarks/simulated_cohorts.py."""
    counts = new_patients.measure(10, "calibrated", Workers(jobs=1))
    answered, right = counts.sum(axis=0).transpose(2, 0, 1)
    assert (right / answered >= np.array(THRESHOLDS)[:, None] - 0.01).all()
    assert (answered / (10 * new_patients.NEW_PATIENTS) >= 0.02).all()


@pytest.mark.slow
def test_inductive_regions_keep_their_coverage_through_the_whole_pipeline():
    covered = []
    for seed in range(30):
        model = train(make_records(120, seed), rule="lr:cp_region", framework="inductive")
        new = make_records(100, 1000 + seed)
        predictions = model.predict(new, threshold=0.8, details=True)
        covered += [
            r["outcome"] in p.details[0].region for r, p in zip(new, predictions, strict=True)
        ]
    assert 0.775 <= np.mean(covered) <= 0.85


def test_folds_are_stratified():
    cohort, _ = make_cohort(make_records(203))
    folds = assign_folds(cohort, 5, seed=1)
    for label in (False, True):
        assert np.ptp(np.bincount(folds[cohort.labels == label])) <= 1
    assert (folds != assign_folds(cohort, 5, seed=2)).any()


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("rule", ["ridge:venn_abers,nb:cp_pr,svm_rbf:platt", "r2"])
def test_nothing_of_a_test_fold_reaches_the_model_that_is_tested_on_it(
    monkeypatch, framework, rule
):
    """Flip the fold's outcomes and distort half of its values: the other half's votes stand."""
    cohort, study = make_cohort(make_records(100), framework=framework, folds=4)
    splits = Splits.draw(cohort, study, 0)
    monkeypatch.setattr(Splits, "draw", lambda *_: splits)
    fold = np.flatnonzero(splits.folds == 0)
    values, labels = cohort.values.copy(), cohort.labels.copy()
    values[fold[::2], :3] *= 50
    labels[fold] = ~labels[fold]
    before, after = (
        CrossFit.run(version, study, parse_rule(rule), Workers(1)).fold_results(parse_rule(rule))[0]
        for version in (cohort, replace(cohort, values=values, labels=labels))
    )
    assert before.rule == after.rule
    for pair in before.rule.pairs:
        estimates = [
            fold_result.raw.votes[pair].signed_estimate[1::2] for fold_result in (before, after)
        ]
        np.testing.assert_array_equal(*estimates)
    np.testing.assert_array_equal(before.raw.atypical[1::2], after.raw.atypical[1::2])


def test_cross_calibrates_on_out_of_fold_scores_and_scores_with_a_fit_on_everyone():
    cohort, study = make_cohort(make_records(100))
    model = train_inside(make_records(100))
    folds = assign_folds(cohort, 5, study.seed)
    held_out = [
        fit_classifiers(cohort.take(folds != fold), study, parse_rule(study.rule))
        .measure(cohort.values[folds == fold])
        .scores["ridge"]
        .values
        for fold in range(5)
    ]
    (calibrator,) = model.predictor.calibration.calibrators.values()
    np.testing.assert_array_equal(calibrator.knots, np.unique(np.concatenate(held_out)))
    everyone = fit_classifiers(cohort, study, parse_rule(study.rule)).scorers["ridge"]
    np.testing.assert_array_equal(model.predictor.fit.scorers["ridge"].weights, everyone.weights)


def test_validation_figures_are_those_of_models_trained_without_each_fold():
    cohort, study = make_cohort(make_records(150))
    rule = parse_rule(study.rule)
    fits = CrossFit.run(cohort, study, rule, Workers(1))
    answered = right = 0
    for left_out, rows in fits.splits.testing(NOTHING):
        measures = fit_classifiers(cohort.take(~rows), study, parse_rule(study.rule)).measure(
            cohort.values
        )
        raw = fits.calibration(rule.pairs, left_out).predict_raw(take(measures, rows))
        made = decide(raw, rule, 0.8)
        answered += (made.answered & made.positive).sum()
        right += (made.answered & made.positive & cohort.labels[rows]).sum()
    figures = train(make_records(150)).validation[0]
    converter = figures.classes["converter"]
    assert (figures.threshold, converter.answered, converter.correct) == (0.8, answered, right)
    assert (converter.share, converter.accuracy) == (answered / 150, right / answered)
    assert figures.overall.answered + sum(figures.unanswered.values()) == 150


def test_the_interval_is_exact_for_single_visits_and_ignores_mere_repeats():
    right, everyone = np.arange(40) < 33, np.ones(120, bool)
    exact = binomtest(33, 40).proportion_ci(0.90)
    once = count_answers(everyone[:40], right, np.arange(40))
    thrice = count_answers(everyone, np.tile(right, 3), np.tile(np.arange(40), 3))
    for found in (once, thrice):
        assert (found.low, found.high) == pytest.approx(tuple(exact), abs=1e-6)


@pytest.mark.slow
def test_the_model_is_the_same_on_one_core_or_two_and_differs_by_seed():
    records, steps = make_records(100), []
    small = {"forest": {"n_estimators": 10}, "nn": {"max_iter": 20}}
    settings = with_defaults({"rule": "forest:venn_abers,nn:dpe", "classifiers": small})
    two = reticent.train(records, jobs=2, progress=lambda *step: steps.append(step), **settings)
    with threadpool_limits(2):
        assert two.predict(records) == train(records, **settings).predict(records)
    assert two.predict(records) != train(records, **settings, seed=1).predict(records)
    assert steps == [(done, 16) for done in range(17)]


def test_a_study_overrides_a_classifiers_settings():
    model = train_inside(
        make_records(100), rule="forest:dpe", classifiers={"forest": {"n_estimators": 3}}
    )
    assert len(model.predictor.fit.scorers["forest"].roots) == 3


@pytest.mark.slow
def test_a_refuted_threshold_is_warned_of_in_training_and_in_each_answer():
    records = make_records(200, signal=0.3)
    model = train(records, rule="nn:dpe,dt:dpe")
    assert "threshold_refuted" in codes(model.warnings)
    answers = [p for p in model.predict(records, threshold=0.925) if p.reason is None]
    assert answers
    for answer in answers:
        assert answer.warnings[-1].startswith(
            f"In validation, {answer.predicted_class} answers at threshold 0.925 were right"
        )
    low = model.predict(records[:3], threshold=0.3)
    assert [p.warnings for p in low] == [[], [], []]


@pytest.mark.slow
def test_on_noise_the_default_rule_says_that_it_cannot_call_either_class():
    model = train(make_records(300, signal=0), rule="calibrated")
    assert codes(model.warnings) == ["threshold_out_of_reach", "groups_checked"]
    assert all(p.reason is not None for p in model.predict(make_records(200, 5, signal=0)))


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_smallest_cohort_trains_with_every_classifier(framework):
    records = make_records(25)
    model = train(records, rule="r2", framework=framework)
    assert len(model.predict(records)) == 25


@pytest.mark.parametrize(("framework", "warned"), [("cross", True), ("inductive", False)])
def test_training_says_when_an_svm_was_fitted_on_a_sample(framework, warned):
    bounded = {"rule": "dcp", "classifiers": {"svm_rbf": {"max_rows": 150}}}
    notices = train(make_records(200), framework=framework, **bounded).warnings
    expected = (
        "svm_rbf was fitted on a random sample of 150 of the 200 rows, in validation too. To use "
        "more, and wait longer, raise max_rows in the study's [classifiers.svm_rbf]."
    )
    assert [n.message for n in notices if n.code == "rows_sampled"] == [expected] * warned
