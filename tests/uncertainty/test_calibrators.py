import numpy as np
import pytest
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from reticent.metrics.ranking import auc
from reticent.uncertainty import METHODS, Scores
from reticent.uncertainty.isotonic import Isotonic
from reticent.uncertainty.platt import Platt
from reticent.uncertainty.uncalibrated import Direct


@pytest.fixture(params=[1, 8], ids=["tied", "distinct"])
def sample(request):
    random = np.random.default_rng(3)
    scores = random.normal(size=300).round(request.param)
    return scores, random.normal(size=300) < 1.5 * scores, np.linspace(-5, 5, 201)


def test_isotonic_equals_scikit_learn(sample):
    scores, labels, new = sample
    expected = IsotonicRegression(out_of_bounds="clip").fit(scores, labels).predict(new)
    ours = Isotonic.fit(Scores(scores), labels).apply(Scores(new))
    np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("separable", [False, True])
def test_platt_equals_scikit_learn(sample, separable):
    scores, labels, new = sample
    labels = scores > 0 if separable else labels
    slope, intercept = _sigmoid_calibration(scores, labels.astype(int))
    ours = Platt.fit(Scores(scores), labels).apply(Scores(new))
    np.testing.assert_allclose(ours, 1 / (1 + np.exp(slope * new + intercept)), atol=1e-6)


def test_platt_on_one_score_gives_the_prevalence():
    labels = np.arange(100) < 30
    chance = Platt.fit(Scores(np.full(100, 0.1)), labels).apply(Scores(np.array([0.0, 1.0])))
    assert chance == pytest.approx([0.3, 0.3], abs=0.01)


def test_auc_equals_scikit_learn(sample):
    scores, labels, _ = sample
    assert auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)


def svm(*values):
    return Scores(np.array(values), np.ones(len(values)))


def test_dpe_scales_decision_values_by_the_widest_calibration_score():
    fitted = Direct.fit(svm(-4.0, 1.0), np.array([False, True]))
    assert fitted.apply(svm(-9.0, -2.0, 0.0, 1.0, 5.0)).tolist() == [0, 0.25, 0.5, 0.625, 1]
    assert fitted.apply(Scores(np.array([0.3]))).tolist() == [0.3]


def test_dcp_is_half_on_the_margin():
    method, scores = METHODS["dcp"], svm(-1.0, 0.0, 1.0, 3**0.5)
    votes = method.vote(
        method.calibrator.fit(scores, scores.positive).apply(scores), scores.positive
    )
    assert votes.estimate == pytest.approx([0.5, 0, 0.5, 2 / 3])
    assert votes.positive.tolist() == [False, False, True, True]
