import json
import math
import subprocess
import sys
import tracemalloc
from dataclasses import asdict
from itertools import permutations

import numpy as np
import pytest

from reticent.metrics import martingales
from reticent.metrics import rank_bets as bets
from reticent.metrics.ranks import RunningRanks
from reticent.monitoring.drift import COMBINATION
from reticent.schemas.monitoring import Alarm
from tests.simulations.streams import (
    CHANGES,
    CORRELATED,
    INDEPENDENT,
    MIXED,
    accuracy_delay,
    answers_alarm,
    drift_alarm,
    drift_delay,
    gaussian,
    shift,
    train_on,
)
from tests.support import features_of, make_records, train_inside

SILENT = Alarm(False, 0, None, 0.0, pytest.approx(math.log10(20)), ())


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture(scope="module")
def model():
    return train_on(MIXED, np.random.default_rng(0))


@pytest.mark.parametrize("count", [0, 1, 2, 33, 900])
@pytest.mark.parametrize("distinct", [1, 2, 17, 128, 129, 10**6])
@pytest.mark.parametrize("unit", [1, 7])
def test_ranks_match_counting_one_by_one(random, count, distinct, unit):
    scores = (random.integers(distinct, size=count) - distinct // 2) / unit
    tie_breaks = random.random(count)
    expected = [
        ((scores[:n] < score).sum() + tie_breaks[n] * (scores[: n + 1] == score).sum()) / (n + 1)
        for n, score in enumerate(scores)
    ]
    assert RunningRanks().p_values(scores, tie_breaks).tolist() == expected


@pytest.mark.slow
def test_p_values_of_tied_scores_are_uniform_and_independent(random):
    orders = np.array(list(permutations([0.0, 0.0, 0.0, 1.0, 1.0, 5.0])) * 10)
    p_values = np.array([RunningRanks().p_values(row, random.random(6)) for row in orders])
    cells = np.histogram2d(p_values[:, 4], p_values[:, 5], bins=4, range=[(0, 1), (0, 1)])[0]
    assert cells == pytest.approx(len(orders) / 16, rel=0.15)


def rank_bets(p_values):
    return np.log(bets.rank_bets(p_values[None], np.ones((1, len(p_values)), dtype=bool)))


def test_every_rank_bet_is_fair():
    # p = u ** 4 / 2 from each end, which removes the singularities there.
    grid = np.linspace(0.001, 1, 200_001)
    near = grid**4 / 2
    payoffs = np.exp(rank_bets(near)) + np.exp(rank_bets(1 - near))
    assert np.trapezoid(payoffs * 2 * grid**3, grid) == pytest.approx(1, abs=2e-4)
    assert np.isfinite(rank_bets(np.array([0.0, 1.0]))).all()


@pytest.mark.parametrize("promised", [0.01, 0.5, 0.9, 0.999])
def test_every_miss_bet_is_fair_at_the_promise_and_loses_above_it(promised):
    payoffs = np.exp(martingales.miss_bets(np.array([False, True]), np.full(2, promised)))
    better = (1 + promised) / 2
    assert payoffs @ [promised, 1 - promised] == pytest.approx(1, abs=1e-12)
    assert (payoffs @ [better, 1 - better] < 1).all()


@pytest.mark.parametrize("count", [0, 1, 4, 5, 42])
def test_capital_matches_following_every_stake(random, count):
    payoffs = random.uniform(0.3, 2, (3, count))
    reserves = martingales.reserve(np.arange(count + 1))
    expected = [
        reserves[n]
        + sum(
            (reserves[start] - reserves[start + 1]) * payoffs[:, start:n].prod(axis=1).mean()
            for start in range(n)
        )
        for n in range(1, count + 1)
    ]
    assert np.exp(martingales.RunningCapital().extend(np.log(payoffs))) == pytest.approx(expected)


@pytest.mark.parametrize("floor", [-0.5, 1.0, 6.0])
@pytest.mark.parametrize("power", [1, 1.3, 4, 40])
def test_the_capital_of_rank_bets_is_left_out_only_below_the_floor(random, floor, power):
    p_values, played = random.random(6000), random.random(6000) < 0.95
    for start in (500, 2000, 4100):
        p_values[start : start + 60] **= power
    p_values[5000] = 0.0
    payoffs = np.where(played, rank_bets(p_values), 0.0)
    expected = martingales.RunningCapital().extend(payoffs)
    found = bets.RankCapital().extend(p_values, played, floor)
    known = np.isfinite(found)
    assert found[known] == pytest.approx(expected[known], abs=1e-9)
    assert (expected[~known] < floor).all()
    assert floor < 6 or power > 1 or not known[:4900].all()


def test_the_capital_of_rank_bets_never_overflows():
    p_values = np.repeat([0.0, 1.0, 0.5, 1e-9], 300)
    found = bets.RankCapital().extend(p_values, np.ones(1200, dtype=bool), 0.0)
    assert found == pytest.approx(martingales.RunningCapital().extend(rank_bets(p_values)))


def test_no_rank_bet_loses_more_than_its_ceiling_allows_for():
    least = np.exp(rank_bets(np.linspace(0, 1, 1001)).min())
    assert least ** -(martingales.STRIDE - 1) <= bets._MOST_LOST


@pytest.mark.parametrize("share", [0.3, 0.5, 0.6])
def test_the_capital_of_miss_bets_is_left_out_only_below_the_floor(random, share):
    missed, capital = random.random(2000) < share, martingales.MissCapital(0.55)
    payoffs = martingales.miss_bets(missed, np.array([0.55]))
    expected = np.logaddexp.reduce(payoffs.cumsum(axis=1)) - np.log(len(payoffs))
    found = np.concatenate([capital.extend(part, 2.0) for part in np.split(missed, 40)])
    known = np.isfinite(found)
    assert found[known] == pytest.approx(expected[known], abs=1e-9)
    assert (expected[~known] < 2).all()
    assert known[-1] == (share > 0.45)


def test_even_bets_keep_a_capital_of_one():
    assert np.abs(martingales.RunningCapital().extend(np.zeros((2, 100_000)))).max() < 1e-9


def test_capital_does_not_change_when_more_arrive(random):
    payoffs = rank_bets(random.random(500) ** 1.2)
    whole = martingales.RunningCapital().extend(payoffs)
    for count in (1, 3, 4, 5, 257):
        assert np.array_equal(
            martingales.RunningCapital().extend(payoffs[:, :count]), whole[:count]
        )


def assert_prefix_stable(alarm_after, count):
    whole = alarm_after(count)
    before, at = alarm_after(whole.raised_at - 1), alarm_after(whole.raised_at)
    assert (before.raised, before.raised_at, before.leading) == (False, None, ())
    assert (at.raised_at, at.observations) == (whole.raised_at, whole.raised_at)
    assert before.log10_evidence < at.log10_limit <= at.log10_evidence <= whole.log10_evidence
    # The stream ends quietly, so the peak is the same number to the last bit.
    assert alarm_after(count - 201).log10_evidence == whole.log10_evidence


def test_a_drift_alarm_stays_raised_from_the_same_patient(model, random):
    values = MIXED.draw(1800, random)
    values[1000:1100, 10] = 2
    assert_prefix_stable(lambda count: drift_alarm(model, values[:count]), len(values))


def test_an_accuracy_alarm_stays_raised_from_the_same_outcome(random):
    right, positive = random.random(1000) < 0.97, random.random(1000) < 0.5
    right[300:400] = random.random(100) < 0.6
    stream = right, positive, np.full(1000, 0.9)
    assert_prefix_stable(lambda count: answers_alarm(*(a[:count] for a in stream)), 1000)


def test_nothing_seen_raises_nothing(model):
    assert drift_alarm(model, np.empty((0, 18))) == SILENT
    assert answers_alarm(np.array([]), np.array([]), np.array([])) == SILENT


@pytest.mark.slow
def test_drift_is_rarely_raised_falsely(random):
    models = [train_on(MIXED, random) for _ in range(6)]
    assert sum(drift_alarm(m, MIXED.draw(400, random)).raised for m in models * 10) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("quiet", [0, 50, 1000])
@pytest.mark.parametrize("population", [INDEPENDENT, CORRELATED, MIXED])
def test_a_shift_is_caught_whenever_it_begins(random, population, quiet):
    assert drift_delay(train_on(population, random), population, shift, quiet, random) <= 100


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_other_changes_are_caught(random, name):
    population, change = CHANGES[name]
    assert drift_delay(train_on(population, random), population, change, 1000, random, 500) <= 500


@pytest.mark.slow
def test_a_shift_is_caught_after_a_long_wait(random):
    population = gaussian(2)
    fitted = train_on(population, random)
    delays = np.array([drift_delay(fitted, population, shift, 100_000, random) for _ in range(3)])
    timely = delays[~np.isnan(delays)] <= 200  # up to one stream in twenty is raised beforehand
    assert len(timely) >= 2
    assert timely.all()


@pytest.mark.parametrize(("place", "value"), [(3, 0.1), (12, np.nan), (16, 1), (17, 2)])
@pytest.mark.parametrize("quiet", [0, 500])
def test_the_feature_that_changed_leads(model, random, place, value, quiet):
    values = MIXED.draw(800, random)
    values[quiet:, place] = value
    alarm = drift_alarm(model, values)
    if quiet == 0 and np.isnan(value):
        assert not alarm.raised  # a model does not store how often training had gaps
    else:
        assert alarm.leading == (model.metadata.columns[place].name,)


def test_no_feature_is_blamed_for_a_change_in_correlation(random):
    values = np.vstack([CORRELATED.draw(500, random), INDEPENDENT.draw(100, random)])
    assert drift_alarm(train_on(CORRELATED, random), values).leading[0] == COMBINATION


def test_a_feature_that_selection_dropped_is_not_watched(monkeypatch, random):
    kept = np.array([True, True, False])
    monkeypatch.setattr(
        "reticent.training.feature_selection.select_features", lambda cohort, seed: kept
    )
    population = gaussian(3)
    values = population.draw(400, random)
    values[200:, 2] = np.nan
    assert drift_alarm(train_on(population, random), values).raised
    assert not drift_alarm(train_on(population, random, select_features=True), values).raised


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "raised"),
    [
        ({}, True),
        ({"framework": "inductive", "calibration_share": 0.5}, False),
        ({"rule": "certified", "classifiers": {"forest": {"n_estimators": 3}}}, False),
    ],
)
def test_a_smaller_training_sample_is_given_a_wider_margin(random, settings, raised):
    # 63.5% lie above the median. Fitting on 400 patients allows 58.7%, and on 200, 62.2%.
    fitted = train_on(gaussian(1), random, **settings)
    values = fitted.predictor.encoder.fills + np.where(
        random.random((20_000, 1)) < 0.635, 1.0, -1.0
    )
    assert drift_alarm(fitted, values).raised == raised


def test_a_cohort_of_repeated_visits_is_not_compared_with():
    records = make_records(200)
    patients = [features_of(r) | {"age": r["age"] + 20} for r in make_records(300, seed=1)]
    for rows, raised in ((records, True), (records + records, False)):
        fitted = train_inside(rows)
        assert drift_alarm(fitted, fitted.inputs.read(patients)).raised == raised


def test_absurd_values_give_finite_evidence(model, random):
    values = MIXED.draw(300, random)
    values[100:200, :15] = random.choice([-1e308, 1e308], (100, 15))
    values[200:] = np.nan
    alarm = drift_alarm(model, values)
    assert alarm.raised_at > 100
    json.dumps(asdict(alarm), allow_nan=False)


@pytest.mark.slow
def test_a_further_feature_costs_little_more_memory_than_its_values(random):
    def peak(width):
        population = gaussian(width)
        fitted, values = train_on(population, random), population.draw(10_000, random)
        tracemalloc.start()
        try:
            drift_alarm(fitted, values)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(50) - peak(3) < 2.5 * 47 * 10_000 * 8


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [0.6, 0.9, 0.99])
def test_accuracy_at_the_threshold_is_rarely_alarming(random, threshold):
    delays = [accuracy_delay(random, 0, 2000, (threshold,) * 2, threshold) for _ in range(200)]
    assert np.isfinite(delays).mean() <= 0.05


@pytest.mark.parametrize("quiet", [0, 1000])
def test_a_shortfall_is_mostly_caught_within_300_outcomes(random, quiet):
    delays = [accuracy_delay(random, quiet, 300, (0.8, 0.8)) for _ in range(100)]
    assert np.isfinite(delays).mean() > 0.7


@pytest.mark.parametrize("name", ["positive", "negative"])
def test_a_late_shortfall_in_a_rare_class_is_named(random, name):
    rare = random.random(6000) < 0.1
    right = random.random(6000) < np.where(rare & (np.arange(6000) >= 4000), 0.6, 0.97)
    assert right[4000:].mean() > 0.9
    alarm = answers_alarm(right, rare == (name == "positive"), np.full(6000, 0.9))
    assert alarm.raised_at > 4000
    assert alarm.leading == (name,)


def test_a_shortfall_overall_names_both_classes(random):
    right, positive = random.random(2000) < 0.75, random.random(2000) < 0.3
    assert answers_alarm(right, positive, np.full(2000, 0.9)).leading == ("negative", "positive")


def test_each_answer_is_held_to_its_own_threshold(random):
    thresholds = random.choice([0.6, 0.95], 2000)
    right, positive = random.random(2000) < thresholds, np.ones(2000, dtype=bool)
    assert not answers_alarm(right, positive, thresholds).raised
    assert answers_alarm(right, positive, random.permutation(thresholds)).raised


def test_a_new_threshold_does_not_alter_earlier_evidence(random):
    right = np.arange(100) >= 5
    thresholds = np.where(np.arange(100) < 50, 0.9, random.uniform(0.5, 0.9, 100))
    early, late = (answers_alarm(right[:n], right[:n], thresholds[:n]) for n in (50, 100))
    assert early.log10_evidence == late.log10_evidence > 0


def test_a_threshold_of_zero_promises_nothing_and_one_everything():
    wrong, positive = np.zeros(100_000, dtype=bool), np.ones(100_000, dtype=bool)
    assert answers_alarm(wrong, positive, np.zeros(100_000)).log10_evidence < 1e-9
    right = np.arange(100_000) != 99_998
    alarm = answers_alarm(right, positive, np.ones(100_000))
    assert alarm.raised_at == 99_999
    json.dumps(asdict(alarm), allow_nan=False)


def test_a_server_can_load_the_alarms_without_scipy():
    heavy = {"pyarrow", "scipy", "sklearn"}
    code = f"import sys, reticent.monitoring.report; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "set()\n"
