from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from reticent.arrays import effective
from reticent.classifiers import CLASSIFIERS, fitting
from reticent.classifiers.base import stratified_sample


def sample(rows, columns, seed, coarse=False):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, columns))
    labels = values[:, 0] + values[:, -1] ** 2 / 2 + random.normal(size=rows) > 0.5
    return (values.round() if coarse else values), labels


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(("columns", "coarse"), [(1, False), (6, True), (40, False)])
def test_array_scores_equal_scikit_learn(name, columns, coarse):
    rows, labels = sample(200, columns, 0, coarse)
    new = np.vstack([rows, 3 * sample(100, columns, 1)[0], rows + 0.5])
    classifier = CLASSIFIERS[name]()
    with fitting():
        estimator = classifier.estimator(rows, 7).fit(rows, labels)
    expected = (
        estimator.decision_function(new)
        if classifier.is_svm
        else estimator.predict_proba(new)[:, 1]
    )
    scores = classifier.fit(rows, labels, 7).score(new)
    np.testing.assert_allclose(scores.values, expected, rtol=0, atol=1e-9)
    assert (scores.norms is not None) == classifier.is_svm


@pytest.mark.parametrize("name", ["dt", "forest"])
def test_trees_agree_with_scikit_learn_on_values_at_their_cuts(name):
    rows, labels = sample(200, 1, 0)
    scorer = CLASSIFIERS[name]().fit(rows, labels, 0)
    new = np.concatenate([scorer.cuts, np.nextafter(scorer.cuts, 9)])[:, None]
    expected = CLASSIFIERS[name]().estimator(rows, 0).fit(rows, labels).predict_proba(new)[:, 1]
    np.testing.assert_allclose(scorer.score(new).values, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("field", ["roots", "children", "columns"])
@pytest.mark.parametrize("by", [-1_000, 10**15])
def test_trees_that_point_beyond_their_arrays_are_refused(field, by):
    rows, labels = sample(50, 3, 0)
    tree = CLASSIFIERS["dt"]().fit(rows, labels, 0)
    with pytest.raises(ValueError, match="a tree"):
        replace(tree, **{field: getattr(tree, field) + by}).score(rows)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("svm_rbf", {"kernel": "rbf"}), ("svm_poly", {"kernel": "poly", "degree": 2, "coef0": 1})],
)
def test_svms_have_the_papers_settings_and_the_norm_of_their_weights(name, kernel):
    rows, labels = sample(150, 5, 2)
    plain = SVC(C=1, gamma="scale", **kernel).fit(rows, labels)
    scores = CLASSIFIERS[name]().fit(rows, labels, 0).score(rows)
    np.testing.assert_allclose(scores.values, plain.decision_function(rows), atol=1e-9)
    settings = {key: value for key, value in kernel.items() if key != "kernel"}
    gram = pairwise_kernels(
        plain.support_vectors_, metric=plain.kernel, gamma=plain._gamma, **settings
    )
    assert scores.norms[0] ** 2 == pytest.approx(plain.dual_coef_[0] @ gram @ plain.dual_coef_[0])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_score_is_the_same_to_the_last_bit_in_any_batch(name):
    rows, labels = sample(300, 23, 3)
    scorer = CLASSIFIERS[name]().fit(rows, labels, 0)
    alone = [scorer.score(rows[[row]]).values[0] for row in range(300)]
    assert scorer.score(rows).values.tolist() == alone


@pytest.mark.parametrize("name", ["svm_rbf", "svm_poly"])
def test_an_svms_margins_are_its_scores_and_the_same_in_any_batch(name):
    rows, labels = sample(700, 23, 3)
    machine = CLASSIFIERS[name]().fit(rows, labels, 0)
    margins = machine.margins(rows)
    np.testing.assert_allclose(margins, machine.score(rows).values, rtol=0, atol=1e-11)
    assert margins.tolist() == [machine.margins(row[None])[0] for row in rows]


def test_an_svms_score_keeps_the_last_bits_that_saved_calibrations_tie_with():
    rows, labels = sample(300, 4, 3, coarse=True)
    machine = CLASSIFIERS["svm_rbf"]().fit(rows, labels, 0)
    products = np.matvec(machine.vectors, rows)
    distances = np.vecdot(rows, rows)[:, None] + machine.squared_lengths - 2 * products
    expected = np.vecdot(np.exp(-machine.gamma * distances), machine.coefficients)
    assert machine.score(rows).values.tolist() == (expected + machine.intercept).tolist()


@pytest.mark.parametrize(
    ("positives", "drawn_positives"), [(400, 80), (50, 20), (3, 3), (997, 197)]
)
def test_a_sample_keeps_a_rare_class_and_weighs_it_back(positives, drawn_positives):
    labels = np.arange(1000) < positives
    drawn, weights = stratified_sample(labels, 200, 0)
    assert (len(set(drawn)), labels[drawn].sum()) == (200, drawn_positives)
    assert weights.sum() == pytest.approx(200)
    assert np.average(labels[drawn], weights=weights) == pytest.approx(labels.mean())
    assert drawn.tolist() == stratified_sample(labels, 200, 0)[0].tolist()
    assert drawn.tolist() != stratified_sample(labels, 200, 1)[0].tolist()


@pytest.mark.parametrize("name", ["svm_rbf", "svm_poly"])
def test_an_svm_takes_every_row_up_to_its_limit_and_a_sample_beyond(name):
    rows, labels = sample(600, 4, 5)
    whole, at_limit, bounded = (
        CLASSIFIERS[name](max_rows=most).fit(rows, labels, 0) for most in (10_000, 600, 150)
    )
    np.testing.assert_array_equal(at_limit.vectors, whole.vectors)
    assert len(bounded.vectors) <= 150 < len(whole.vectors)
    assert np.mean(bounded.score(rows).positive == whole.score(rows).positive) > 0.85


def test_sampling_does_not_make_a_rare_class_seem_common():
    random = np.random.default_rng(0)
    labels = np.arange(5000) < 50
    rows = random.normal(size=(5000, 1)) + 2 * labels[:, None]
    called = CLASSIFIERS["svm_rbf"](max_rows=500).fit(rows, labels, 0).score(rows).positive
    assert called.mean() <= labels.mean()


def test_a_forests_limit_on_leaves_changes_nothing_until_it_is_within_reach():
    rows, labels = sample(600, 4, 5)
    plain = ExtraTreesClassifier(60, min_samples_leaf=2, random_state=0).fit(rows, labels)
    unbounded = CLASSIFIERS["forest"](max_leaf_nodes=300).fit(rows, labels, 0)
    np.testing.assert_allclose(unbounded.score(rows).values, plain.predict_proba(rows)[:, 1])
    assert len(CLASSIFIERS["forest"](max_leaf_nodes=20).fit(rows, labels, 0).cuts) <= 60 * 39


def test_weighted_boosting_on_binned_columns_learns_what_scikit_learn_does():
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(2_000, 2)), random.choice([1.0, 3.0], 2_000)
    labels = rows[:, 0] + np.sign(rows[:, 1]) + weights + random.logistic(size=2_000) > 2
    boosting = CLASSIFIERS["boosting"](n_estimators=30)
    theirs = boosting.estimator(rows, 0).fit(rows, labels, effective(weights)).predict_proba(rows)
    ours = boosting.fit(rows, labels, 0, weights).score(rows).values
    assert np.abs(ours - theirs[:, 1]).mean() < 0.01
