"""Judging risks under censoring, in simulations whose true risks have a formula."""

import re

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import reticent
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import assess_risks, check_sample_size
from reticent.evaluation.verdicts.risks import judge_risks
from reticent.outcomes.sample_size import EventRate, SampleSize
from tests.support import make_cohort, train

STUDY = {"id": None, "target": "status", "follow_up": "years", "horizon": 5}


def followed(count, seed, loss=0.12, link=1.0):
    """The hazard of the event is 0.04 exp(x), and that of being lost ``loss`` exp(``link`` x)."""
    random = np.random.default_rng(seed)
    x = random.normal(size=count).round(3)
    onset = random.exponential(1 / (0.04 * np.exp(x)))
    lost = random.exponential(1 / (loss * np.exp(link * x))).clip(max=8)
    years = np.minimum(onset, lost).round(4) + 0.001
    return pd.DataFrame({"x": x, "years": years, "status": 1 * (onset <= lost)})


def true_risks(patients):
    return 1 - np.exp(-5 * 0.04 * np.exp(patients["x"].to_numpy()))


def held_out(patients):
    return HeldOut(make_cohort(patients.to_dict("records"), **STUDY)[0], {}, 0)


def assessed(patients, factor=1.0):
    return assess_risks(held_out(patients), {"it": (factor * true_risks(patients)).clip(0, 0.999)})


@pytest.fixture(scope="module")
def model():
    return train(followed(3_000, 10), rule="lr:platt", threshold=0.7, folds=4, **STUDY)


@pytest.mark.slow
def test_right_risks_are_judged_right_though_the_sickest_are_lost_first():
    found = [assessed(followed(2_000, seed)) for seed in range(8)]
    ratios = [each.models["it"].ratio for each in found]
    assert np.mean([ratio.value for ratio in ratios]) == pytest.approx(1, abs=0.05)
    assert sum(ratio.low < 1 < ratio.high for ratio in ratios) >= 7
    unweighted = [each.aalen_johansen / each.models["it"].risks.mean() for each in found]
    assert np.mean(unweighted) < 0.88


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "fault"), [(1.4, "too high"), (0.7, "too low")])
def test_wrong_risks_are_still_caught(factor, fault):
    found = assessed(followed(3_000, 0), factor)
    assert found.models["it"].ratio.value == pytest.approx(1 / factor, rel=0.12)
    assert fault in judge_risks(found, "").headline


def test_the_verdict_says_whom_the_weights_leave_out():
    found = assessed(followed(2_000, 0))
    assert 0.02 < found.left_out < 0.15
    said = f"The weights leave out {found.left_out:.0%} of the patients"
    assert said in " ".join(judge_risks(found, "").findings)


@pytest.mark.slow
def test_a_group_that_is_lost_sooner_is_judged_by_its_own_weights(model):
    patients = pd.concat([followed(1_500, 1, 0.01, 0), followed(1_500, 2, 0.3, 0)])
    report = reticent.validate(
        model, patients.assign(ward=np.repeat(["a", "b"], 1_500)), subgroups="ward"
    )
    assert report.subgroups["observed_over_expected"].tolist() == pytest.approx([1, 1], abs=0.12)


def test_the_cohorts_risk_allows_for_who_is_lost():
    patients = followed(20_000, 0, link=0.7)
    found = held_out(patients).cohort.incidence
    assert found.event == pytest.approx(true_risks(patients).mean(), abs=0.012)


def test_agreement_takes_narrow_intervals():
    few, many = (judge_risks(assessed(followed(n, 3, 0.03)), "").headline for n in (150, 2_000))
    assert few.endswith("but there are too few outcomes to tell whether they are right.")
    assert "and agree with the outcomes" in many


def test_sample_size_for_a_time_to_event_equals_pmsampsize():
    """Its manual's example: 30 parameters, R2 0.051, rate 0.065, 2.07 years, horizon 2."""
    criteria = SampleSize(30, EventRate(0.065, 2.07, 2), 0.051, assumed=False).criteria
    assert criteria["Effects overfitted by 10% at most"] == 5_143
    assert criteria["Explained variation overstated by 0.05 at most"] == 1_039


def test_patients_who_are_lost_early_are_not_enough():
    patients = followed(600, 0, loss=0.5, link=0)
    size = check_sample_size(held_out(patients).cohort, true_risks(patients))
    until = patients.assign(status=patients["status"] * (patients["years"] <= 5))
    until["years"] = until["years"].clip(upper=5)
    statistic = CoxPHFitter().fit(until, "years", "status").log_likelihood_ratio_test()
    assert size.r_squared == pytest.approx(1 - np.exp(-statistic.test_statistic / 600), rel=0.01)
    assert size.needed > 600


@pytest.mark.slow
def test_no_estimate_is_given_as_a_count(model):
    patients = followed(600, 4)
    report = reticent.validate(model, patients)
    said = " ".join(report.verdict)
    assert re.search(r"right an estimated [\d.]+% of the time \([\d,]+ answers;", said)
    assert not re.search(r"\d times in \d|Of the \d", said)
    assert report.rules[["negative_correct", "positive_correct"]].isna().all(axis=None)
    assert not re.search(r"<small>\d+/\d+</small>", report.html)


@pytest.mark.slow
def test_the_share_of_events_that_were_missed_is_the_true_one(model):
    patients = followed(1_500, 4, link=0)
    cleared = model.decide(patients[["x"]])["predicted_class"] == "0"
    said = re.search(
        r"estimated \d+%, wrongly called (\d+)%", repr(reticent.validate(model, patients))
    )
    missed = np.average(cleared, weights=true_risks(patients))
    assert int(said[1]) / 100 == pytest.approx(missed, abs=0.06)


@pytest.mark.slow
def test_counts_stay_counts_where_nobody_was_censored(model):
    patients = followed(600, 4, loss=1e-9)
    events = ((patients["status"] == 1) & (patients["years"] <= 5)).to_numpy()
    answers = model.decide(patients[["x"]])["predicted_class"][events]
    assert (
        f"Of the {events.sum()} '1' patients, it found {(answers == '1').sum()}, wrongly called "
        f"{(answers == '0').sum()} '0', and left {(answers == 'unpredictable').sum()} unanswered."
    ) in reticent.validate(model, patients).verdict
