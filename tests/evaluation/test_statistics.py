"""The report's statistics, against scikit-learn, scipy, formulas and simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from reticent.classifiers.logistic import logistic_regression
from reticent.evaluation.measures.baseline import describe_cohort
from reticent.evaluation.measures.pairs import compare
from reticent.evaluation.measures.resampling import Resampler
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, check_sample_size, judge
from reticent.outcomes.sample_size import Prevalence, SampleSize
from tests.support import make_cohort, make_records


def everyone(count):
    return np.ones(count, dtype=bool)


def test_auc_equals_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    labels, rows = random.random(200) < 0.4, random.random(200) < 0.7
    scores = (labels + random.normal(size=200)).round()
    found = Resampler(np.arange(200), 0).auc(scores, labels, rows)
    assert found.value == pytest.approx(roc_auc_score(labels[rows], scores[rows]))
    assert found.low < found.value < found.high


def test_a_figure_without_patients_or_without_both_classes_is_none():
    resampler, nobody = Resampler(np.arange(5), 0), ~everyone(5)
    assert resampler.share(everyone(5), nobody) is None
    assert resampler.auc(np.arange(5.0), everyone(5), everyone(5)) is None


def test_copies_of_a_patients_row_add_no_evidence():
    hits = np.random.default_rng(1).random(80) < 0.7
    once = Resampler(np.arange(80), 0).share(hits, everyone(80))
    often = Resampler(np.arange(80).repeat(10), 0).share(hits.repeat(10), everyone(800))
    as_rows = Resampler(np.arange(800), 0).share(hits.repeat(10), everyone(800))
    assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=0.02)
    assert as_rows.high - as_rows.low < (often.high - often.low) / 2


def test_answers_that_are_all_right_get_the_exact_interval_of_their_patients():
    found = Resampler(np.arange(6).repeat(4), 0).share(everyone(24), everyone(24))
    assert found.low == pytest.approx(stats.binomtest(6, 6).proportion_ci().low)


def test_intervals_cover_the_truth_when_a_patients_rows_agree():
    random, patients, covered = np.random.default_rng(2), np.arange(100).repeat(5), []
    resampler = Resampler(patients, 0)
    for _ in range(200):
        hits = random.random(500) < random.beta(0.8, 0.2, 100)[patients]
        found = resampler.share(hits, everyone(500))
        covered.append(found.low <= 0.8 <= found.high)
    assert 0.9 <= np.mean(covered) < 1


def test_calibration_figures_equal_independent_fits():
    random = np.random.default_rng(3)
    odds = random.normal(-0.5, 1.5, 600)
    labels, risks = random.random(600) < expit(0.6 * odds + 0.3), expit(odds)
    found = judge(risks, labels, everyone(600), Resampler(np.arange(600), 0))
    refit = logistic_regression(np.inf).set_params(tol=1e-10).fit(odds[:, None], labels)
    assert found.slope.value == pytest.approx(refit.coef_[0, 0], abs=1e-5)
    assert found.slope.low < 0.6 < found.slope.high < 1
    shift = brentq(lambda a: (expit(logit(risks) + a) - labels).sum(), -5, 5)
    assert found.intercept.value == pytest.approx(shift, abs=1e-5)
    assert found.brier.value == pytest.approx(brier_score_loss(labels, risks))
    for threshold, benefit in zip(DECISION_THRESHOLDS, found.net_benefit, strict=True):
        gains = [1 if y else -threshold / (1 - threshold) for y in labels[risks >= threshold]]
        assert benefit == pytest.approx(sum(gains) / 600)


def test_risks_that_separate_the_classes_have_no_slope():
    risks = np.linspace(0.05, 0.95, 40)
    assert judge(risks, risks > 0.5, everyone(40), Resampler(np.arange(40), 0)).slope is None


def test_sample_size_gives_rileys_published_example():
    assert SampleSize(24, Prevalence(0.174), 0.288, assumed=False).needed == 662


def test_useless_risks_do_not_make_the_sample_size_infinite():
    cohort, _ = make_cohort(make_records())
    size = check_sample_size(cohort, np.full(200, 0.4))
    assert (size.assumed, size.parameters) == (True, 4)
    assert 200 < size.needed < 2000


def test_friedman_and_wilcoxon_follow_their_formulas():
    random = np.random.default_rng(4)
    table = random.normal(size=(20, 1)) + random.normal(size=(20, 3)) / 10 + [0, 0.01, 1]
    found = compare(
        {"a": table[:, 0], "b": table[:, 1], "c": table[:, 2], "d": np.full(20, np.nan)}
    )
    sums = (table.argsort(axis=1).argsort(axis=1) + 1).sum(axis=0)
    assert found.statistic == pytest.approx(12 / (20 * 3 * 4) * (sums**2).sum() - 3 * 20 * 4)
    assert (found.methods[0], sorted(found.beaten)) == ("c", ["a", "b"])
    # c wins all 20 runs, which two of the 2**20 patterns of signs match; there are three tests.
    assert found.contrasts[0].corrected == pytest.approx(3 * 2 / 2**20)
    assert found.contrasts[-1].corrected > 0.05


def test_equal_or_silent_methods_are_not_told_apart():
    assert compare(dict.fromkeys("abc", np.ones(8))).p_value == 1
    assert compare({"a": np.ones(8), "b": np.zeros(8), "c": np.full(8, np.nan)}) is None
    assert compare(dict.fromkeys("abc", np.full(8, np.nan))) is None


def test_the_baseline_table_counts_each_patient_once():
    records = make_records(60, signal=0.2)
    once, often = (describe_cohort(make_cohort(records * n)[0]) for n in (1, 5))
    ages = [[r["age"] for r in records if r["outcome"] == c] for c in ("stable", "converter")]
    ill = once[0].lines[0].figures[2]
    assert (ill.mean, ill.sd) == pytest.approx((np.mean(ages[1]), np.std(ages[1], ddof=1)))
    assert once[0].p_value == pytest.approx(stats.mannwhitneyu(*ages).pvalue)
    assert [f.p_value for f in often] == pytest.approx([f.p_value for f in once])
    assert [f.missing[0] for f in often] == [0, 0, 4, 0]


def test_weighted_answers_that_are_all_right_have_a_share_of_exactly_one():
    everyone = np.ones(40, dtype=bool)
    for seed in range(20):
        weights = np.random.default_rng(seed).uniform(1, 2, 40)
        found = Resampler(np.arange(40), 0, weights).share(everyone, everyone)
        assert (found.value, found.high) == (1, 1)
        assert 0.88 < found.low < 0.92
