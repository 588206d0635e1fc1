import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import recall_score, roc_auc_score

from reticent.arrays import take
from reticent.cohort.encoding import Encoder
from reticent.errors import ReticentError
from reticent.evaluation.comparators import cox_risks
from reticent.evaluation.nested import evaluate
from reticent.evaluation.risks import risks_of
from reticent.model.decision import decide
from reticent.model.rules import Pair, parse_rule
from reticent.training.crossfit import decide_all
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.support import QUICK_FITS, make_cohort, make_records, make_visits

HERE = Workers(jobs=1)
VISITS = {"window": 4, "unit": "years", "time": "year", "event": "event", "event_time": "until"}


@pytest.fixture(scope="module")
def timed():
    visits = VISITS | {"take": "all"}
    cohort, study = make_cohort(
        make_visits(), target=None, visits=visits, drop="year", **QUICK_FITS
    )
    return cohort, study, evaluate(cohort, study, HERE, repeats=1)


def test_every_rule_tests_each_row_once_in_stratified_folds_of_whole_patients(timed):
    cohort, _, evaluation = timed
    assert list(evaluation.held_out.fold_results) == [
        "blend", "calibrated", "certified", "r1", "r2", "r3", "r4", "dcp", "custom",
        "logistic", "ridge", "cox",
    ]  # fmt: skip
    for fold_results in evaluation.held_out.fold_results.values():
        assert sorted(row for fold_result in fold_results for row in fold_result.rows) == [
            *range(len(cohort.labels))
        ]
        assert sum(len(set(cohort.patients[t.rows])) for t in fold_results) == cohort.patient_count
        assert (
            np.ptp([cohort.labels[fold_result.rows].mean() for fold_result in fold_results]) < 0.15
        )


@pytest.mark.parametrize("rule", ["blend", "calibrated", "certified", "r2"])
def test_what_is_evaluated_is_what_training_would_serve(timed, rule):
    cohort, study, evaluation = timed
    fold_result = evaluation.held_out.fold_results[rule][2]
    others = cohort.take(np.setdiff1d(np.arange(len(cohort.labels)), fold_result.rows))
    fit_result = fit_model(others, study, parse_rule(rule), HERE)
    raw = fit_result.predictor.predict_raw(cohort.values[fold_result.rows])
    served, evaluated = (
        decide(raw, fit_result.rule, 0.6),
        decide(fold_result.raw, fold_result.rule, 0.6),
    )
    assert served.answered.any()
    np.testing.assert_equal(vars(evaluated), vars(served))


def test_a_test_folds_future_changes_nothing_that_is_said_of_it(timed, monkeypatch):
    cohort, study, before = timed
    folds = np.empty(len(cohort.labels), dtype=int)
    for fold, fold_result in enumerate(before.held_out.fold_results["r1"]):
        folds[fold_result.rows] = fold
    monkeypatch.setattr("reticent.evaluation.nested.assign_folds", lambda *_: folds)
    past = cohort.follow_up
    theirs = np.isin(past.patients, cohort.patients[folds == 0])
    changed = replace(
        cohort,
        labels=cohort.labels ^ (folds == 0),
        follow_up=replace(past, happened=past.happened ^ theirs),
    )
    after = evaluate(changed, study, HERE, repeats=1)
    for rule in before.held_out.fold_results:
        then, now = (run.held_out.decide(rule, 0.6) for run in (before, after))
        np.testing.assert_equal(vars(take(now, folds == 0)), vars(take(then, folds == 0)))
        assert not np.array_equal(now.estimate, then.estimate)


def test_a_rules_figures_equal_scikit_learns(timed):
    cohort, _, evaluation = timed
    found = evaluation.held_out.performance("r3", 0.9)
    made = decide_all(evaluation.held_out.fold_results["r3"], 0.9)
    truth, made = cohort.labels[made.answered], take(made, made.answered)
    assert 0 < found.overall.share.value == len(truth) / len(cohort.labels) < 1
    assert found.sensitivity.value == pytest.approx(recall_score(truth, made.positive))
    assert found.specificity.value == pytest.approx(recall_score(~truth, ~made.positive))
    signed = made.estimate * (2 * made.positive - 1)
    assert found.auc.value == pytest.approx(roc_auc_score(truth, signed))
    assert found.classes[1].accuracy.value == pytest.approx(truth[made.positive].mean())


def test_cox_risks_equal_a_direct_fit_with_breslows_baseline(timed):
    cohort, _, evaluation = timed
    past = take(cohort.follow_up, np.unique(cohort.follow_up.patients, return_index=True)[1])
    past = replace(past, years=past.years + np.arange(len(past.years)) * 1e-6)  # no ties
    rows = Encoder.fit(past.values, cohort.columns).encode(past.values)[0]
    at_risk = past.years >= past.years[past.happened, None]

    def loss(weights):
        own = (rows @ weights)[past.happened] - np.log(at_risk @ np.exp(rows @ weights))
        return -own.sum() / len(rows) + 0.01 * ((weights * rows.std(0, ddof=1)) ** 2).sum() / 2

    ratios = np.exp(rows @ minimize(loss, [0.0, 0.0], tol=1e-9).x)
    hazard = (1 / (at_risk @ ratios))[past.years[past.happened] <= 4].sum()
    found = cox_risks(cohort, past, np.ones(2, dtype=bool), 4, past.values)
    assert found == pytest.approx(1 - np.exp(-hazard * ratios), abs=1e-4)
    assert roc_auc_score(cohort.labels, risks_of(evaluation.held_out, "cox")) > 0.75


def test_without_lifelines_cox_names_its_install_command(timed, monkeypatch):
    cohort = timed[0]
    monkeypatch.setitem(sys.modules, "lifelines", None)
    with pytest.raises(ReticentError, match=r'pip install .*"lifelines>=[\d.]+"$'):
        cox_risks(cohort, cohort.follow_up, np.ones(2, dtype=bool), 4, cohort.values)


def test_on_noise_no_pair_looks_good_and_repeats_differ():
    cohort, study = make_cohort(make_records(200, signal=0), **QUICK_FITS)
    evaluation = evaluate(cohort, study, HERE, repeats=2)
    pairs = evaluation.pairs
    assert pairs.runs == 10
    assert len(set(pairs.by_run(Pair("lr", "dpe"), 0.0, "auc"))) > 5
    # An isotonic fit or a tree that met its own test rows would be far above one half.
    assert max(pairs.average(pair, 0.0, "auc").mean for pair in pairs.values) < 0.6
    assert "no times" in evaluation.skipped["cox"]


@pytest.mark.parametrize("framework", ["inductive", "transductive"])
def test_the_other_frameworks_are_evaluated_too(framework):
    cohort, study = make_cohort(make_records(40, signal=2), framework=framework, **QUICK_FITS)
    evaluation = evaluate(cohort, study, HERE, repeats=1)
    assert evaluation.pairs.average(Pair("ridge", "cp_fp"), 0.0, "auc").mean > 0.9
    assert evaluation.held_out.performance("r4", 0.5).overall.accuracy.value > 0.85
