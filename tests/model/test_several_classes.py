"""A blend of several classes against known chances and its own contract."""

from dataclasses import replace

import numpy as np
import pytest

import reticent
from reticent.model.decision import CLASS_WITHHELD, decide
from reticent.model.rules import RULES
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.simulations.diagnoses import World, records
from tests.support import QUICK_FITS, features_of, make_cohort, train

WORLD = World()
NEW = records(500, seed=1)
VALUES, TRUTH, _ = WORLD.draw(500, 1)
BLEND = {"rule": "blend", **QUICK_FITS}


def chances_of(predictions):
    return np.array([list(each.probabilities.values()) for each in predictions])


def fitted(cohort, study):
    return fit_model(cohort, study, RULES["blend"], Workers(jobs=1), validated=False)


def test_the_chances_sum_to_one_and_are_near_the_true_ones(differential):
    made = differential.predict(NEW)
    given = [row for row, each in enumerate(made) if each.probabilities]
    chances = chances_of(made[row] for row in given)
    assert len(given) > 490
    assert list(made[given[0]].probabilities) == WORLD.names
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-9)
    assert np.abs(chances - TRUTH[given]).mean() < 0.05
    assert {each.risk for each in made} == {None}


@pytest.mark.parametrize("threshold", [0, 0.6, 0.9])
def test_an_answer_is_the_one_class_that_is_possible(differential, threshold):
    for each in differential.predict(NEW, threshold=threshold):
        if each.probabilities:
            chances = [each.probabilities[name] for name in each.possible_classes]
            assert chances == sorted(each.probabilities.values(), reverse=True)[: len(chances)]
            assert sum(chances) >= threshold - 1e-9
            assert (each.reason is None) == (len(chances) == 1) == (chances[0] >= threshold)
        if each.reason is None:
            assert [each.predicted_class] == each.possible_classes
            assert each.uncertainty_estimate == each.probabilities[each.predicted_class]
            assert (each.source.classifier, each.source.method) in differential.pairs


def test_a_class_may_have_its_own_threshold(differential):
    made = differential.predict(NEW, threshold={"AD": 0.6, "FTD": 0.97, "LBD": 0.97})
    lowest = {
        name: min(each.uncertainty_estimate for each in made if each.predicted_class == name)
        for name in WORLD.names
    }
    assert 0.6 <= lowest["AD"] < 0.7
    assert min(lowest["FTD"], lowest["LBD"]) >= 0.97


def test_a_saved_model_answers_alike_and_alone_as_in_a_batch(ten_stages, tmp_path):
    patients = [each | {"x2": None} if n % 3 else each for n, each in enumerate(NEW[:20])]
    ten_stages.save(tmp_path / "stages")
    loaded = reticent.load(tmp_path / "stages")
    alone = [loaded.predict([each], details=True)[0] for each in patients]
    assert alone == ten_stages.predict(patients, details=True)


def test_possible_stages_are_neighbours_and_hold_every_p_value_above_a_tenth(ten_stages):
    names = World(10, ordered=True).names
    made = [each for each in ten_stages.predict(NEW[:200], details=True) if each.probabilities]
    assert len(made) > 190
    for each in made:
        places, detail = sorted(map(names.index, each.possible_classes)), each.details[0]
        assert places == list(range(places[0], places[-1] + 1))
        assert {n for n, p in detail.p_values.items() if p > 0.1} <= set(each.possible_classes)
        second, first = sorted(detail.p_values.values())[-2:]
        assert (detail.credibility, detail.confidence) == pytest.approx((first, 1 - second))


def test_training_warns_once_of_all_the_stages_that_it_seldom_answers(ten_stages):
    (warning,) = (each for each in ten_stages.warnings if each.code == "class_never_called")
    assert warning.message.count("seldom or never") == 1
    assert "'stage D', 'stage E'" in warning.message


def test_a_blank_may_speak_of_one_class_alone():
    random = np.random.default_rng(0)
    patients = [
        each | {"scan": random.normal() if random.random() < ordered else None}
        for each in records(300)
        for ordered in [0.9 if each["outcome"] == "FTD" else 0.15]
    ]
    predictor = fitted(*make_cohort(patients, **BLEND)).predictor
    done, blank = (
        predictor.scores(np.column_stack([VALUES, np.full(500, scan)]))[1][:, 1].mean()
        for scan in (0.0, np.nan)
    )
    assert done > blank + 0.2
    assert predictor.predict_raw(np.empty((0, 7))).blended.chances.shape == (0, 3)


def test_a_guard_leaves_no_chances_and_no_set(differential):
    strange, blank = NEW[0] | {"x0": 500}, {"x0": 0.1}
    for each in differential.predict([strange, blank]):
        assert each.reason in ("atypical_patient", "missing_data")
        assert (each.probabilities, each.possible_classes) == (None, None)


def test_a_gap_is_averaged_over_and_its_test_is_suggested(differential):
    without = [features_of(each) | {"x1": None} for each in NEW[:40]]
    made, random = differential.predict(without), np.random.default_rng(0)
    errors = []
    for values, each in zip(VALUES, made, strict=False):
        if each.probabilities:
            filled = values[None].repeat(2000, axis=0)
            filled[:, 1] = random.normal(size=2000)
            errors.append(np.abs(chances_of([each]) - WORLD.chances(filled).mean(axis=0)).mean())
    assert len(errors) > 20
    assert np.mean(errors) < 0.05
    unsure = [patient for patient, each in zip(without, made, strict=True) if each.reason]
    advised = differential.predict(unsure, suggest=True)
    assert {test.feature for each in advised for test in each.next_tests or ()} == {"x1"}


def test_an_explanation_shares_out_the_chance_of_the_likeliest_class(differential):
    for each in differential.predict(NEW[:5], explain=True):
        told = each.explanation
        assert told.of_class == each.possible_classes[0]
        total = told.typical + sum(factor.effect for factor in told.factors) + told.others
        assert abs(told.others) < 0.02
        assert total == pytest.approx(each.probabilities[told.of_class], abs=1e-6)


def test_a_withheld_class_never_stands_alone():
    result = fitted(*make_cohort(records(200), **BLEND))
    raw = result.predictor.predict_raw(VALUES)
    before = decide(raw, result.rule, 0.9)
    after = decide(raw, replace(result.rule, withheld_from=(None, 0.8, None)), 0.9)
    withheld = before.answered & (before.called == 1)
    assert withheld.any()
    np.testing.assert_array_equal(after.reason == CLASS_WITHHELD, withheld)
    assert (after.possible[withheld].sum(axis=1) == 2).all()
    np.testing.assert_array_equal(after.possible[~withheld], before.possible[~withheld])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "r1"}, "r1 is defined for two classes.*--positive"),
        ({"rule": "certified"}, "certified is defined for two classes"),
        ({"rule": "ridge:venn_abers"}, "defined for two classes"),
        ({"rule": "blend", "specificity": 0.9}, "specificity"),
        ({"rule": "blend", "score": "x0"}, "chance of one class"),
    ],
)
def test_what_needs_two_classes_is_refused(settings, message):
    with pytest.raises(reticent.ReticentError, match=message):
        train(records(90), **settings)


@pytest.mark.slow
def test_selection_keeps_a_feature_that_speaks_of_one_class_alone():
    random, patients = np.random.default_rng(0), []
    for number in range(180):
        name = WORLD.names[number % 3]
        values = random.normal(size=5) + 3 * np.array([name == "AD", name == "LBD", 0, 0, 0])
        patients.append({"id": number, **dict(zip("abcde", values, strict=True)), "outcome": name})
    cohort, study = make_cohort(patients, select_features=True, **BLEND)
    chances = fitted(cohort, study).predictor.scores(3.0 * np.eye(5)[:3])[1]
    assert chances.argmax(axis=1).tolist() == [0, 2, 1]


@pytest.mark.slow
def test_the_promises_hold_for_each_class_on_average():
    world = World(4, rare=True)
    values, truth, _ = world.draw(4000, 1000)
    sums = np.zeros((5, 4))
    for seed in range(10):
        cohort, study = make_cohort(world.records(600, seed), sensitivity=0.9, **BLEND)
        result = fitted(cohort, study)
        raw = result.predictor.predict_raw(values)
        kept = decide(raw, result.rule, 0.9)
        plain = replace(result.rule, policy=replace(result.rule.policy, sensitivity=None))
        found = decide(raw, plain, 0.9)
        answers = np.eye(4)[found.called] * found.answered[:, None]
        given = truth * found.possible.any(axis=1)[:, None]
        parts = answers, answers * truth, given, truth * found.possible, truth * kept.possible
        sums += np.sum(parts, axis=1)
    answered, right, patients, held, sensitive = sums
    assert 0.03 < truth[:, -1].mean() < 0.07
    assert (right >= 0.9 * answered).all()
    assert held.sum() >= 0.9 * patients.sum()
    assert held[-1] < 0.9 * patients[-1]
    assert (sensitive >= 0.9 * patients).all()
