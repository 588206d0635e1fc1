"""Closed-form shares, ratios and slopes, against other implementations and known truth."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from reticent.arrays import logit, sigmoid
from reticent.metrics.clustered import Trials


def plain(hits):
    return Trials(hits, np.ones(len(hits)), np.arange(len(hits)))


def drawn(count, seed):
    random = np.random.default_rng(seed)
    risks = sigmoid(random.normal(-1.5, 1.5, count))
    return risks, random.random(count) < risks


@pytest.mark.parametrize("hits", [0, 9, 14])
def test_a_share_of_plain_rows_has_the_exact_interval(hits):
    expected = binomtest(hits, 14).proportion_ci(0.95)
    assert plain(np.arange(14) < hits).share().interval(0.025) == pytest.approx(tuple(expected))


def test_alike_visits_say_no_more_than_one():
    risks, ill = drawn(300, 0)
    rows = np.arange(300).repeat(4)
    once, often = plain(ill), Trials(ill[rows], np.ones(1_200), rows)
    assert often.share().interval(0.05) == pytest.approx(once.share().interval(0.05))
    assert often.ratio(risks[rows]).interval(0.05) == pytest.approx(
        once.ratio(risks).interval(0.05), abs=0.02
    )
    assert often.slope(risks[rows]).error == pytest.approx(once.slope(risks).error, rel=0.05)


def test_the_slope_is_a_weighted_logistic_regressions():
    (risks, ill), weights = drawn(400, 1), np.random.default_rng(1).uniform(0.2, 3, 400)
    fit = LogisticRegression(C=1e9, tol=1e-9).fit(logit(risks)[:, None], ill, weights)
    found = Trials(ill, weights, np.arange(400)).slope(risks)
    assert found.value == pytest.approx(fit.coef_[0, 0], abs=1e-4)


def test_risks_that_part_the_classes_or_never_vary_have_no_slope():
    risks = np.linspace(0.1, 0.9, 40)
    assert plain(risks > 0.5).slope(risks) is None
    assert plain(risks > 0.5).slope(np.full(40, 0.3)) is None


def test_intervals_cover_the_truth_where_the_well_were_sampled_thinly():
    covered = []
    for seed in range(200):
        risks, ill = drawn(1_000, seed)
        rows = np.flatnonzero(ill | (np.arange(1_000) % 4 == 0))
        trials = Trials(ill[rows], np.where(ill[rows], 1.0, 4.0), rows)
        intervals = (f(risks[rows]).interval(0.05) for f in (trials.ratio, trials.slope))
        covered.append([low <= 1 <= high for low, high in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.92, 0.9], abs=0.06)
