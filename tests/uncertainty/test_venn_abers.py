import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reticent.uncertainty import Scores
from reticent.uncertainty.venn_abers import VennAbers, vote_by_bounds
from tests import oracles


def bounds(scores, labels, new):
    fitted = VennAbers.fit(Scores(np.array(scores, float)), np.array(labels, bool))
    return fitted.apply(Scores(np.array(new, float)))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 7), st.booleans()), min_size=1, max_size=25))
def test_equals_brute_force_at_between_and_beyond_tied_scores(patients):
    scores, labels = zip(*patients, strict=True)
    new = np.arange(-0.5, 8, 0.5)
    expected = [oracles.venn_abers(scores, labels, score) for score in new]
    np.testing.assert_allclose(bounds(scores, labels, new), expected, atol=1e-12)


@pytest.mark.parametrize("decimals", [1, 2, 8])
def test_equals_the_venn_abers_package(decimals):
    with np.errstate(all="ignore"):  # it divides by zero, and silences numpy on import
        from venn_abers import VennAbers as Oracle

        random = np.random.default_rng(decimals)
        scores, new = random.random(500).round(decimals), random.random(300).round(decimals)
        labels = random.random(500) < scores
        oracle = Oracle()
        oracle.fit(np.column_stack([1 - scores, scores]), labels.astype(int))
        merged, expected = oracle.predict_proba(np.column_stack([1 - new, new]))
    ours = bounds(scores, labels, new)
    np.testing.assert_allclose(ours, expected, atol=1e-12)
    votes = vote_by_bounds(ours, new > 0.5)
    np.testing.assert_allclose(votes.probability, merged[:, 1], atol=1e-11)
    np.testing.assert_allclose(votes.estimate, merged.max(axis=1), atol=1e-11)


def test_the_bound_for_the_true_class_is_calibrated():
    """Over a bag of patients, each left out in turn, the selected bounds average to the labels."""
    random = np.random.default_rng(0)
    scores = random.random(60).round(1)
    labels = random.random(60) < scores**2
    chosen = np.array(
        [
            bounds(np.delete(scores, i), np.delete(labels, i), [scores[i]])[0, int(labels[i])]
            for i in range(60)
        ]
    ).round(9)
    for value in set(chosen):
        assert labels[chosen == value].mean() == pytest.approx(value)
