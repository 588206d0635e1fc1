"""The possible classes against an exhaustive search, and their p-values against crepes."""

from itertools import combinations

import numpy as np
import pytest
from crepes import ConformalClassifier

from reticent.model import sets
from reticent.uncertainty.conformal import WithinClasses, confidence, credibility, region
from tests.simulations.diagnoses import World

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.dirichlet(np.full(5, 0.5), 300)
LEVELS = RANDOM.choice([0, 0.5, 0.8, 0.9, 0.99, 1], 300)
SUBSETS = [list(each) for size in range(1, 6) for each in combinations(range(5), size)]
RUNS = [each for each in SUBSETS if each[-1] - each[0] == len(each) - 1]


@pytest.mark.parametrize(
    ("choose", "candidates"), [(sets.fewest, SUBSETS), (sets.shortest_run, RUNS)]
)
def test_the_set_is_the_smallest_and_then_the_likeliest_that_reaches_the_level(choose, candidates):
    for chances, level, found in zip(CHANCES, LEVELS, choose(CHANCES, LEVELS), strict=True):
        enough = [
            (len(each), -chances[each].sum(), each)
            for each in candidates
            if chances[each].sum() >= level - 1e-12 and chances.argmax() in each
        ]
        assert np.flatnonzero(found).tolist() == min(enough)[2]


def test_a_stage_between_possible_ones_is_possible():
    given = np.array([[0, 1, 0, 0, 1], [0, 0, 1, 0, 0]], dtype=bool)
    assert sets.without_holes(given).astype(int).tolist() == [[0, 1, 1, 1, 1], [0, 0, 1, 0, 0]]


def test_the_runner_up_among_stages_is_a_neighbour():
    chances = np.array([[0.3, 0.01, 0.05, 0.64]])
    assert [sets.runners_up(chances, ordered=each)[0] for each in (False, True)] == [0, 2]


@pytest.mark.parametrize("decimals", [1, 6])
def test_p_values_equal_crepes(decimals):
    world = World(4, rare=True)
    (_, held_out, labels), (_, new, _) = world.draw(300), world.draw(100, 1)
    held_out, new = held_out.round(decimals), new.round(decimals)
    oracle = ConformalClassifier().fit(1 - held_out[np.arange(300), labels], bins=labels)
    expected = [
        oracle.predict_p(1 - new, bins=np.full(100, label), smoothing=False)[:, label]
        for label in range(4)
    ]
    ours = WithinClasses.fit(held_out, labels, np.arange(300)).p_values(new)
    np.testing.assert_allclose(ours, np.transpose(expected), atol=1e-15)


def test_credibility_and_confidence_are_luos():
    p_values = np.array([[0.02, 0.7, 0.1]])
    assert (credibility(p_values)[0], confidence(p_values)[0]) == (0.7, 0.9)


def test_a_patients_further_rows_are_no_further_evidence():
    _, chances, labels = World().draw(60)
    once = WithinClasses.fit(chances, labels, np.arange(60))
    rows = np.arange(60).repeat(3)
    thrice = WithinClasses.fit(chances[rows], labels[rows], rows)
    np.testing.assert_array_equal(once.p_values(chances), thrice.p_values(chances))


def test_each_class_stays_possible_for_its_share_even_under_wrong_chances():
    world, kept = World(4, rare=True), []
    _, chances, truth = world.draw(4000, 999)
    for seed in range(200):
        _, held_out, labels = world.draw(400, seed)
        ranks = WithinClasses.fit(held_out**3, labels, np.arange(400))
        possible = region(ranks.p_values(chances**3), 0.9)
        kept.append([possible[truth == label, label].mean() for label in range(4)])
    assert (np.mean(kept, axis=0) > 0.885).all()
    assert (np.mean(kept, axis=0) < 0.96).all()
