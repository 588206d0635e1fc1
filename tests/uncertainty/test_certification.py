"""Learn-then-Test on made-up scores whose true accuracy is known."""

from math import comb

import numpy as np
import pytest

from reticent.uncertainty.certification import (
    CUTOFFS,
    Start,
    certify,
    choose_start,
    least_answers,
    patients_needed,
)

STRICTEST_FIRST = CUTOFFS[::-1]


def start_at(cutoff):
    return Start(STRICTEST_FIRST.index(cutoff), 0.0, 0.0)


def passes(correct, answered, threshold):
    wrong = range(answered - correct + 1)
    tail = sum(
        comb(answered, k) * (1 - threshold) ** k * threshold ** (answered - k) for k in wrong
    )
    return tail <= 0.05


def one_by_one(scores, right, thresholds, starts):
    found = []
    for threshold, start in zip(thresholds, starts, strict=True):
        proved = None
        for cutoff in STRICTEST_FIRST[start.position :]:
            calls = right[scores >= cutoff].tolist()
            if (found and cutoff < found[-1]) or not passes(sum(calls), len(calls), threshold):
                break
            proved = cutoff
        if proved is None:
            break
        found.append(proved)
    return found


def test_cutoffs_equal_those_found_one_test_at_a_time():
    random, thresholds, lengths = np.random.default_rng(0), (0.6, 0.7, 0.8, 0.9), set()
    for _ in range(60):
        scores = random.uniform(0.5, 1, random.integers(400)).round(2)  # many on a cut-off
        right = random.random(len(scores)) < scores + 0.05
        starts = [Start(int(random.integers(60)), 0.0, 0.0) for _ in thresholds]
        cutoffs = certify(scores, right, thresholds, starts)
        assert cutoffs == one_by_one(scores, right, thresholds, starts)
        lengths.add(len(cutoffs))
    assert lengths == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(("threshold", "least"), [(0.8, 14), (0.9, 29), (0.95, 59)])
def test_the_fewest_answers_that_can_pass(threshold, least):
    def cutoffs(count):
        return certify(np.full(count, 0.99), np.ones(count, bool), [threshold], [start_at(0.9)])

    assert least_answers(threshold) == least
    assert cutoffs(least) == [0.5]
    assert cutoffs(least - 1) == cutoffs(0) == []


def simulate(chance, runs):
    """Return the true accuracy above each cut-off that was certified at 0.9."""
    random, thresholds, accuracies = np.random.default_rng(0), (0.8, 0.85, 0.9), []

    def draw(count):
        scores = random.uniform(0.5, 1, count)
        return scores, random.random(count) < chance(scores)

    for _ in range(runs):
        training = draw(400)
        starts = [choose_start(*training, 400, 2000, threshold) for threshold in thresholds]
        cutoffs = certify(*draw(2000), thresholds, starts)
        if len(cutoffs) == len(thresholds):
            accuracies.append(chance(np.linspace(cutoffs[-1], 1, 2001)).mean())
    return np.array(accuracies)


@pytest.mark.slow
@pytest.mark.parametrize(
    "chance",
    [
        pytest.param(lambda s: np.full_like(s, 0.899), id="just short everywhere"),
        pytest.param(lambda s: 0.84 + 0.2 * (s - 0.5), id="rising slowly"),
        pytest.param(lambda s: np.where((s > 0.8) & (s < 0.9), 0.8, 0.96), id="with a dip"),
    ],
)
def test_at_most_one_certificate_in_twenty_is_false(chance):
    false = (simulate(chance, 1000) < 0.9).sum()
    assert 0 < false <= 64  # 50, and two standard deviations


def test_calibrated_scores_are_certified_close_to_the_threshold():
    accuracies = simulate(lambda scores: scores, 100)
    assert len(accuracies) >= 85
    assert 0.9 < accuracies.mean() < 0.93


def test_the_patients_needed_pass_about_four_times_in_five():
    needed = round(patients_needed(Start(0, share=0.25, accuracy=0.94), 0.9))
    random, passed = np.random.default_rng(0), []
    for _ in range(400):
        right = random.random(random.binomial(needed, 0.25)) < 0.94
        passed.append(bool(certify(np.full(len(right), 0.99), right, [0.9], [start_at(0.9)])))
    assert 0.7 < np.mean(passed) < 0.9
    assert patients_needed(Start(0, share=0.25, accuracy=0.9), 0.9) is None
