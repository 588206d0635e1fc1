import numpy as np
import pytest
from crepes import ConformalClassifier

from reticent.uncertainty import METHODS, Scores
from reticent.uncertainty.conformal import Conformal, nonconformity, region


def draw(random, size, svm, decimals):
    values = random.random(size).round(decimals)
    labels = random.random(size) < values**2
    return (Scores(4 * values - 2, np.full(size, 3.0)) if svm else Scores(values)), labels


def strangeness(scores):
    """Written out from the paper: -log p, or minus the conformity of equation 5."""
    if scores.norms is None:
        with np.errstate(divide="ignore"):
            return -np.log(np.column_stack([1 - scores.values, scores.values]).round(12))
    rows = []
    for output, norm in zip(scores.values, scores.norms, strict=True):
        agrees, disagrees = (abs(output) - 1) / norm, -(abs(output) + 1) / norm
        rows.append([disagrees, agrees] if output > 0 else [agrees, disagrees])
    return -np.array(rows)


@pytest.mark.parametrize("svm", [False, True])
@pytest.mark.parametrize("mondrian", [False, True])
@pytest.mark.parametrize("decimals", [1, 9])
def test_p_values_equal_crepes(svm, mondrian, decimals):
    random = np.random.default_rng(1)
    (held_out, labels), (new, _) = draw(random, 200, svm, decimals), draw(random, 80, svm, decimals)
    own = strangeness(held_out)[np.arange(200), labels.astype(int)]
    oracle = ConformalClassifier().fit(own, bins=labels.astype(int) if mondrian else None)
    expected = [
        oracle.predict_p(
            strangeness(new), bins=np.full(80, label) if mondrian else None, smoothing=False
        )[:, label]
        for label in (0, 1)
    ]
    ours = Conformal.fit(held_out, labels, mondrian=mondrian).apply(new)
    np.testing.assert_allclose(ours, np.transpose(expected), atol=1e-15)


def test_svm_conformity_is_the_papers_distance_to_the_margin():
    scores = Scores(np.array([2.5, 0.25, -0.25, -3.0]), np.array([2.0, 2.0, 4.0, 4.0]))
    np.testing.assert_allclose(nonconformity(scores), strangeness(scores))


@pytest.mark.parametrize("mondrian", [False, True])
def test_regions_cover_the_true_class(mondrian):
    random = np.random.default_rng(2)
    covered, truths = [], []
    for _ in range(400):
        (held_out, labels), (new, truth) = draw(random, 59, False, 9), draw(random, 50, False, 9)
        p_values = Conformal.fit(held_out, labels, mondrian=mondrian).apply(new)
        covered += list(region(p_values, 0.9)[np.arange(50), truth.astype(int)])
        truths += list(truth)
    covered, truths = np.array(covered), np.array(truths)
    worst_class = min(covered[truths].mean(), covered[~truths].mean())
    if mondrian:
        assert worst_class >= 0.89
    else:
        assert covered.mean() == pytest.approx(0.9, abs=0.01)
        assert worst_class < 0.88  # which is what the Mondrian option is for


@pytest.mark.parametrize(
    ("method", "estimates", "answered"),
    [
        ("cp_fp", [0.95, 0.95, 0.53], [True, True, False]),
        ("cp_pr", [0.95, 0.7, 0.53], [True, False, False]),
        ("cp_region", [0.98, 0.7, 0.97], [True, False, False]),  # one class, both, neither
    ],
)
def test_estimates(method, estimates, answered):
    p_values = np.array([[0.02, 0.9], [0.9, 0.3], [0.03, 0.06]])
    votes = METHODS[method].vote(p_values, np.full(3, False))
    assert votes.estimate.tolist() == estimates
    assert votes.positive.tolist() == [True, False, True]
    assert votes.reaches(0.9).tolist() == answered


def test_cp_region_answers_exactly_when_the_region_holds_one_class():
    grid = np.arange(1, 21) / 20
    p_values = np.array([[a, b] for a in grid for b in grid])
    votes = METHODS["cp_region"].vote(p_values, np.full(400, True))
    for twentieths in range(21):
        inside = (p_values * 20).round() > 20 - twentieths
        assert (region(p_values, twentieths / 20) == inside).all()
        assert (votes.reaches(twentieths / 20) == (inside.sum(axis=1) == 1)).all()


def test_equal_p_values_go_to_the_class_that_the_classifier_favours():
    votes = METHODS["cp_fp"].vote(np.full((2, 2), 0.4), np.array([False, True]))
    assert votes.positive.tolist() == [False, True]
