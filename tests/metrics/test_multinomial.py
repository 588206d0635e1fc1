"""The line that calibrates K scores, against Platt's method and known truth."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from reticent.metrics.multinomial import by_class, fit_line, soft_targets
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.uncertainty import Scores
from reticent.uncertainty.platt import Platt

SLOPE, INTERCEPTS = 0.6, np.array([0.0, 1.0, -0.5, -2.0])


def draw(patients, seed=0):
    random = np.random.default_rng(seed)
    scores = 2 * random.normal(size=(patients, 4))
    chances = softmax(SLOPE * scores + INTERCEPTS, axis=1)
    return scores, (random.random((patients, 1)) > chances.cumsum(axis=1)).sum(axis=1)


def test_two_classes_give_platts_line():
    random = np.random.default_rng(0)
    scores, counts = random.normal(3, 2, 300), random.uniform(0.5, 2, 300)
    labels = scores + random.logistic(size=300) > 4
    platt = Platt.fit(Scores(scores), labels, counts)
    slope, (_, intercept) = fit_line(by_class(scores), soft_targets(labels, counts, 2), counts)
    assert slope == pytest.approx(platt.slope, abs=1e-5)
    assert intercept == pytest.approx(platt.intercept - platt.slope * platt.centre, abs=1e-4)


@pytest.mark.parametrize("precision", [0, 50])
def test_the_line_has_the_least_loss(precision):
    scores, labels = draw(200)
    counts, targets = np.random.default_rng(1).uniform(0, 2, 200), np.eye(4)[labels]

    def loss(line):
        logs = log_softmax(line[0] * scores + [0, *line[1:]], axis=1)
        return precision * (line[0] - 1) ** 2 / 2 - counts @ (targets * logs).sum(axis=1)

    slope, intercepts = fit_line(scores, targets, counts, precision)
    ours = [slope, *(intercepts[1:] - intercepts[0])]
    np.testing.assert_allclose(ours, minimize(loss, np.zeros(4)).x, atol=1e-4)


def test_the_last_line_recovers_the_true_one():
    scores, labels = draw(20_000)
    ones = np.ones(len(labels))
    draws = Draws(scores, ones.astype(int), ones)
    line = Recalibration.fit(draws, labels, np.arange(len(labels)), ones)
    assert line.slope == pytest.approx(SLOPE, abs=0.02)
    np.testing.assert_allclose(line.intercept, INTERCEPTS - INTERCEPTS.mean(), atol=0.08)


def test_scores_that_part_the_classes_are_not_taken_as_certain():
    labels, counts = np.arange(30) % 3, np.ones(30)
    targets = soft_targets(labels, counts, 3)
    slope, intercepts = fit_line(np.eye(3)[labels], targets, counts)
    np.testing.assert_allclose(targets.sum(axis=1), 1)
    assert softmax(slope * np.eye(3)[0] + intercepts)[0] == pytest.approx(1 - 1 / 3 / 12)
