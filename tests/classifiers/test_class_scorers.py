"""The members of a blend of several classes score from arrays as scikit-learn does."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from reticent.classifiers import CLASSIFIERS, fitting
from reticent.classifiers.base import stratified_sample
from reticent.classifiers.ordinal import fit_ordinal
from tests.simulations.diagnoses import World

ROWS, _, LABELS = World(4).draw(200)
NEW = np.vstack([World(4).draw(60, 1)[0], ROWS[:5]])
MEMBERS = [name for name, kind in CLASSIFIERS.items() if kind.class_scorer]


def centred(scores):
    return scores - scores.mean(axis=1, keepdims=True)


def expected(name, estimator):
    if name == "forest":
        return centred(np.log(estimator.predict_proba(NEW).clip(0.005)))
    if not CLASSIFIERS[name].is_svm:
        return centred(estimator.decision_function(NEW))
    machines = estimator.set_params(decision_function_shape="ovo").decision_function(NEW)
    return machines @ [np.eye(4)[a] - np.eye(4)[b] for a, b in combinations(range(4), 2)] / 4


@pytest.mark.parametrize("name", MEMBERS)
def test_margins_equal_scikit_learns_in_any_batch(name):
    kind = CLASSIFIERS[name]
    member = kind(n_estimators=10) if "n_estimators" in kind.model_fields else kind()
    with fitting():
        estimator = member.for_classes(member.estimator(ROWS, 0), 4).fit(ROWS, LABELS)
    scorer = member.fit(ROWS, LABELS, 0)
    found = scorer.margins(NEW)
    np.testing.assert_allclose(found, expected(name, estimator), atol=1e-6)
    np.testing.assert_array_equal(found, np.vstack([scorer.margins(row[None]) for row in NEW]))


def test_ordinal_regression_recovers_an_adjacent_categories_model():
    random = np.random.default_rng(0)
    rows = random.normal(size=(8000, 3))
    truth = softmax(np.outer(rows @ [1.0, -0.5, 0.0], range(4)) + np.array([0, 1, 1, -1]), axis=1)
    labels = (random.random((len(rows), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found = softmax(fit_ordinal(rows, labels, 4, 1.0).margins(rows), axis=1)
    assert np.abs(found - truth).mean() < 0.01


def test_a_sample_keeps_a_rare_class_and_every_class_its_share():
    labels = np.repeat([0, 1, 2], [9000, 20, 980])
    drawn, weights = stratified_sample(labels, 600, 0)
    assert (len(drawn), (labels[drawn] == 1).sum()) == (600, 20)
    np.testing.assert_allclose(np.bincount(labels[drawn], weights) / 600, [0.9, 0.002, 0.098])
