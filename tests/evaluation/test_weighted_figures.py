"""Figures under sampling weights, against repeated rows, scikit-learn and known truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss, precision_score, roc_auc_score

from reticent.arrays import logit, sigmoid
from reticent.evaluation.designs import holdout, nested
from reticent.evaluation.measures.baseline import contrast_cohorts
from reticent.evaluation.measures.comparators import (
    RIDGE,
    comparator_result,
    existing_risks,
    ridge_risks,
)
from reticent.evaluation.measures.pairs import measure_pair
from reticent.evaluation.measures.performance import CURVE_THRESHOLDS, HeldOut
from reticent.evaluation.measures.resampling import Resampler
from reticent.evaluation.measures.risks import assess_risks, check_sample_size
from reticent.metrics.shares import Tally, weighted_interval
from reticent.schemas.thresholds import Thresholds
from tests.simulations.populations import case_control, population, steep_in_age
from tests.support import QUICK_FITS, make_cohort

STUDY = {"positive": "ill", "drop": ["sex"]}
CASES = np.arange(300) < 150
TO_FIVE_PERCENT = np.where(CASES, 0.1, 1.9)


def judged(cohort, risks):
    return HeldOut(cohort, {RIDGE: [comparator_result(RIDGE, np.arange(len(risks)), risks)]}, 0)


def values_of(people, cohort):
    return np.column_stack([people.columns[column.name] for column in cohort.columns])


@pytest.fixture(scope="module")
def twins():
    """Rows with whole weights, and the same rows repeated so often."""
    people = steep_in_age(150, 0)
    times = np.random.default_rng(0).integers(1, 4, 150) * np.where(people.ill, 1, 2)
    cohort = make_cohort(people.records(times), sample_weight="stands_for", **STUDY)[0]
    rows = np.arange(150).repeat(times)
    repeated = replace(cohort, sampling=None).take(rows)
    return judged(cohort, people.risks), judged(repeated, people.risks[rows]), people, times


@pytest.fixture(scope="module")
def enriched():
    people = case_control(400, 400, 0)
    return *make_cohort(people.records(), prevalence=0.05, score="marker", **STUDY), people


def test_the_answers_are_those_of_repeated_rows(twins):
    def figures(held_out):
        result = held_out.performance(RIDGE, 0.75)
        zones = held_out.zones(result)
        found = [result.auc, result.sensitivity, result.specificity]
        found += [zones.sensitivity, zones.specificity]
        found += [
            e for each in (result.overall, *result.classes) for e in (each.share, each.accuracy)
        ]
        found += [e for zone in zones.zones for e in (zone.share, zone.event_rate)]
        curve = held_out.curves[RIDGE][:, CURVE_THRESHOLDS.index(0.6)].ravel()
        return [result.found, result.missed, *curve, *(each.value for each in found)]

    weighted, repeated, people, times = twins
    assert figures(weighted) == pytest.approx(figures(repeated))
    positive = weighted.performance(RIDGE, 0.75).classes[1]
    precision = precision_score(people.ill, people.risks >= 0.75, sample_weight=times)
    assert positive.accuracy.value == pytest.approx(precision)
    assert (positive.count, positive.correct) == ((people.risks >= 0.75).sum(), None)


def test_the_risks_figures_are_those_of_repeated_rows(twins):
    weighted, repeated, people, times = twins
    ours = assess_risks(weighted, {RIDGE: people.risks}).judged
    theirs = assess_risks(repeated, {RIDGE: people.risks.repeat(times)}).judged
    for name in ("slope", "intercept", "ratio"):
        assert getattr(ours, name).value == pytest.approx(getattr(theirs, name).value, abs=1e-5)
    assert ours.net_benefit == pytest.approx(theirs.net_benefit)
    for found, oracle in ((ours.auc, roc_auc_score), (ours.brier, brier_score_loss)):
        assert found.value == pytest.approx(oracle(people.ill, people.risks, sample_weight=times))


def test_a_pairs_table_is_that_of_repeated_rows(twins):
    def table(held_out):
        ((pair, votes),) = held_out.fold_results[RIDGE][0].raw.votes.items()
        cohort = held_out.cohort
        return measure_pair(pair, votes, cohort.labels, cohort.weights, cohort.sampling)

    np.testing.assert_allclose(table(twins[0]), table(twins[1]))


@pytest.mark.parametrize("found", [135, 150])
def test_a_sensitivity_has_all_its_cases(found):
    resampler = Resampler(np.arange(300), 0, TO_FIVE_PERCENT, TO_FIVE_PERCENT)
    sensitivity = resampler.share(np.arange(300) < found, CASES, among=CASES)
    exact = binomtest(found, 150).proportion_ci()
    assert (sensitivity.low, sensitivity.high) == pytest.approx(tuple(exact), abs=0.005)


def test_a_predictive_value_allows_for_an_unseen_patient_of_the_other_class():
    resampler, rows = Resampler(np.arange(300), 0, TO_FIVE_PERCENT, TO_FIVE_PERCENT), np.arange(300)
    # None of 150 controls allows 2.4% of them, and none of 150 cases as many of those.
    positive = resampler.share_of_class(CASES, rows < 60)
    assert (positive.value, positive.low) == pytest.approx((1, 6 / (6 + 0.024 * 285)), abs=0.02)
    negative = resampler.share_of_class(~CASES, rows >= 200)
    assert negative.low == pytest.approx(190 / (190 + 0.024 * 15), abs=2e-4)


@pytest.mark.parametrize("false_alarms", [0.002, 0.01, 0.05, 0.3])
def test_a_predictive_values_interval_holds_the_truth(false_alarms):
    random, truth = np.random.default_rng(0), 0.025 / (0.025 + 0.95 * false_alarms)
    held = []
    for right, wrong in random.binomial(150, [0.5, false_alarms], (1000, 2)):
        tallies = (Tally(n * w, n * w**2, w) for n, w in ((right, 0.1), (wrong, 1.9)))
        low, high = weighted_interval(*tallies, 0.025)
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.95


def test_the_comparators_give_the_populations_risks(enriched):
    cohort, study, _ = enriched
    people = population(5000, 1)
    new = values_of(people, cohort)
    assert np.abs(ridge_risks(cohort, new, 0) - people.risks).mean() < 0.01
    assert existing_risks("score", cohort, study, new).mean() == pytest.approx(0.05, abs=0.01)


def test_the_sample_size_counts_the_cases_that_were_enrolled(enriched):
    cohort, _, people = enriched
    size = check_sample_size(cohort, people.risks)
    plain = check_sample_size(
        replace(cohort, sampling=None), sigmoid(logit(people.risks) + np.log(19))
    )
    assert size.r_squared == pytest.approx(plain.r_squared, abs=1e-4)
    overall, *others = size.criteria.values()
    assert others == list(plain.criteria.values())[1:]
    assert overall == np.ceil((1.96 / 0.05) ** 2 * 4 * (0.05 * 0.95) ** 2)
    assert str(size.basis) == "an overall risk of 0.500 as sampled, a design effect of 1.00"


def test_the_baseline_table_is_of_the_sample(enriched):
    share = contrast_cohorts(enriched[0], enriched[0]).outcomes[1][0]
    assert (share.share, share.count) == (0.5, 400)


def test_a_fold_is_tested_with_its_own_groups_cutoffs():
    people = steep_in_age(900, 0)
    settings = {"rule": "blend", "sensitivity": 0.9, "subgroups": ["age"], **STUDY, **QUICK_FITS}
    cohort, study = make_cohort(people.records(), **settings)
    split = nested._outer_split(cohort, np.arange(900) >= 600)
    fold = nested._blend(split, study, study.targets, Thresholds.of(0.9))
    trained = holdout.fit_and_predict(split.training, study, split.values, None)
    assert (fold.rule.groups, fold.thresholds) == (trained.rule.groups, trained.thresholds)

    fold = replace(fold, rows=np.arange(300))
    held_out = HeldOut(cohort.take(split.rows), {"blend": [fold]}, 0)
    pooled = replace(fold, rule=replace(fold.rule, groups=None))
    answered, part = held_out.decide("blend", None).answered, np.arange(300) % 3 > 0
    assert answered.sum() < pooled.decide(None).answered.sum()
    assert (held_out.take(part).decide("blend", None).answered == answered[part]).all()

    level, suggested = fold.thresholds[0], replace(held_out, suggests_cutoffs=True)
    assert (suggested.decide("blend", None).answered == answered).all()
    served, plain = (each.decide("blend", level).answered for each in (held_out, suggested))
    assert served.sum() < plain.sum() == pooled.decide(level).answered.sum()
