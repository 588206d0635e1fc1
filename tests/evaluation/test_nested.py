from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from reticent.arrays import take
from reticent.evaluation.designs.nested import evaluate
from reticent.evaluation.measures.risks import risks_of
from reticent.model.decision import decide
from reticent.model.predictor import Pair
from reticent.model.rules import parse_rule
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.results import decide_all
from tests.support import QUICK_FITS, make_cohort, make_records, make_visits

HERE = Workers(jobs=1)
THREE_FOLDS = QUICK_FITS | {"folds": 3}
VISITS = {"window": 4, "unit": "years", "time": "year", "event": "event", "event_time": "until"}


@pytest.fixture(scope="module")
def timed():
    visits = VISITS | {"take": "all"}
    cohort, study = make_cohort(
        make_visits(), target=None, visits=visits, drop="year", **QUICK_FITS
    )
    return cohort, study, evaluate(cohort, study, HERE, repeats=1)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["blend", "calibrated", "certified", "r2"])
def test_what_is_evaluated_is_what_training_would_serve(timed, rule):
    cohort, study, evaluation = timed
    fold_result = evaluation.held_out.fold_results[rule][2]
    others = cohort.take(np.setdiff1d(np.arange(len(cohort.labels)), fold_result.rows))
    fit_result = fit_model(others, study, parse_rule(rule), HERE)
    tested = cohort.take(fold_result.rows)
    raw = fit_result.predictor.predict_raw(tested.values, tested.histories)
    level = 0.3 if rule == "certified" else 0.6  # its proof counts the censored as wrong
    served, evaluated = (
        decide(raw, fit_result.rule, level),
        decide(fold_result.raw, fold_result.rule, level),
    )
    assert served.answered.any()
    np.testing.assert_equal(vars(evaluated), vars(served))


@pytest.mark.slow
def test_a_test_folds_future_changes_nothing_that_is_said_of_it(timed, monkeypatch):
    cohort, study, before = timed
    folds = np.empty(len(cohort.labels), dtype=int)
    for fold, fold_result in enumerate(before.held_out.fold_results["r1"]):
        folds[fold_result.rows] = fold
    monkeypatch.setattr("reticent.evaluation.designs.nested.assign_folds", lambda *_: folds)
    past = replace(cohort.follow_up, endings=cohort.follow_up.endings ^ (folds == 0))
    changed = replace(cohort, labels=past.labels(4), follow_up=past)
    after = evaluate(changed, study, HERE, repeats=1)
    for rule in before.held_out.fold_results:
        then, now = (run.held_out.decide(rule, 0.6) for run in (before, after))
        np.testing.assert_equal(vars(take(now, folds == 0)), vars(take(then, folds == 0)))
        assert not np.array_equal(now.estimate, then.estimate)


@pytest.mark.slow
def test_a_rules_figures_equal_scikit_learns(timed):
    cohort, _, evaluation = timed
    found = evaluation.held_out.performance("r3", 0.9)
    made = decide_all(evaluation.held_out.fold_results["r3"], 0.9)
    weighted = {"sample_weight": cohort.weights[made.answered]}
    truth, made = cohort.labels[made.answered], take(made, made.answered)
    assert 0 < found.overall.share.value == len(truth) / len(cohort.labels) < 1
    assert found.sensitivity.value == pytest.approx(recall_score(truth, made.positive, **weighted))
    assert found.specificity.value == pytest.approx(
        recall_score(~truth, ~made.positive, **weighted)
    )
    signed = made.estimate * (2 * made.positive - 1)
    assert found.auc.value == pytest.approx(roc_auc_score(truth, signed, **weighted))
    assert found.classes[1].accuracy.value == pytest.approx(
        precision_score(truth, made.positive, **weighted)
    )


@pytest.mark.slow
def test_cox_regression_ranks_the_held_out_patients(timed):
    cohort, _, evaluation = timed
    risks = risks_of(evaluation.held_out, "cox")
    assert evaluation.cox[:, 0] == pytest.approx(risks)
    assert roc_auc_score(cohort.labels, risks, sample_weight=cohort.weights) > 0.75


@pytest.mark.slow
def test_on_noise_no_pair_looks_good_and_repeats_differ():
    cohort, study = make_cohort(make_records(200, signal=0), **THREE_FOLDS)
    evaluation = evaluate(cohort, study, HERE, repeats=2)
    pairs = evaluation.pairs
    assert pairs.runs == 10
    assert len(set(pairs.by_run(Pair("lr", "dpe"), 0.0, "auc"))) > 5
    # An isotonic fit or a tree that met its own test rows would be far above one half.
    assert max(pairs.average(pair, 0.0, "auc").mean for pair in pairs.values) < 0.6
    assert "no times" in evaluation.skipped["cox"]


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["inductive", "transductive"])
def test_the_other_frameworks_are_evaluated_too(framework):
    cohort, study = make_cohort(make_records(40, signal=2), framework=framework, **THREE_FOLDS)
    evaluation = evaluate(cohort, study, HERE, repeats=1)
    assert evaluation.pairs.average(Pair("ridge", "cp_fp"), 0.0, "auc").mean > 0.9
    assert evaluation.held_out.performance("r4", 0.5).overall.accuracy.value > 0.85
