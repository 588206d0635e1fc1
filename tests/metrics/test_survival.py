"""Estimators for follow-up, against lifelines, scikit-survival and brute force. Times often tie."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index

from reticent.arrays import take
from reticent.classifiers.cox import Hazards
from reticent.evaluation.measures.resampling import Resampler
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, judge
from reticent.metrics.answers import count_answers
from reticent.metrics.cox import baseline_hazard, fit_cox, fit_cox_by_evidence
from reticent.metrics.survival import (
    CENSORED,
    COMPETING,
    EVENT,
    FollowUp,
    aalen_johansen,
    concordance,
    uncensored_until,
)
from reticent.outcomes.censoring import censoring_weights, longest_horizon
from tests.simulations.follow_up import Population

HORIZON = 5.0
needs_sksurv = pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="scikit-survival needs an older scikit-learn"
)


@pytest.fixture(params=[0, 4], ids=["yearly", "quarterly"])
def tied(request):
    """Features, and follow-up in which events, deaths, censoring and the horizon share times."""
    records, x = Population().draw(500, request.param)
    steps = request.param or 1
    years = np.ceil(np.array([r["time"] for r in records]) * steps) / steps
    return x, FollowUp(years, np.array([r["status"] for r in records]))


def one_cause(follow_up):
    return replace(follow_up, endings=np.where(follow_up.endings == EVENT, EVENT, CENSORED))


def plain_weights(follow_up):
    return censoring_weights(follow_up, HORIZON, np.zeros((len(follow_up.years), 1))).weights


def test_without_competition_the_incidence_is_kaplan_meiers(tied):
    follow_up = one_cause(tied[1])
    fit = KaplanMeierFitter().fit(follow_up.years, follow_up.endings == EVENT)
    for horizon in (0.1, 1, 4.9, 5, 12):
        assert aalen_johansen(follow_up, horizon) == pytest.approx(1 - fit.predict(horizon))


@needs_sksurv
def test_aalen_johansen_equals_scikit_survivals(tied):
    from sksurv.nonparametric import cumulative_incidence_competing_risks

    follow_up = tied[1]
    times, expected = cumulative_incidence_competing_risks(follow_up.endings, follow_up.years)
    for ending in (EVENT, COMPETING):
        found = [aalen_johansen(follow_up, time, ending=ending).item() for time in times]
        assert found == pytest.approx(expected[ending])


def test_a_resample_is_its_rows_repeated(tied):
    counts = np.random.default_rng(0).integers(3, size=500)
    repeated = take(tied[1], np.arange(500).repeat(counts))
    found = aalen_johansen(tied[1], HORIZON, 1.0 * counts[None])
    assert found == pytest.approx(aalen_johansen(repeated, HORIZON))


def test_the_chance_of_staying_uncensored_is_the_reverse_kaplan_meier(tied):
    follow_up, times = tied[1], np.array([0.25, 1, 3, 5, 9])
    censored = follow_up.endings == CENSORED
    fit = KaplanMeierFitter().fit(follow_up.years + 1e-6 * censored, censored)  # events come first
    assert uncensored_until(follow_up, times) == pytest.approx(fit.predict(times).to_numpy())


def test_plain_weights_give_exactly_aalen_johansen(tied):
    follow_up, weights = tied[1], plain_weights(tied[1])
    assert weights.sum() == pytest.approx(500)
    assert ((weights > 0) == follow_up.known(HORIZON)).all()
    assert weights @ follow_up.labels(HORIZON) / 500 == pytest.approx(
        aalen_johansen(follow_up, HORIZON).item()
    )


@pytest.mark.slow
def test_weights_correct_censoring_that_depends_on_a_feature():
    population = Population(loss=0.12)
    records, x = population.draw(40_000, 0)
    follow_up = FollowUp(*(np.array([r[name] for r in records]) for name in ("time", "status")))
    truth, weights = (
        population.risks(x, HORIZON)[0].mean(),
        censoring_weights(follow_up, HORIZON, x).weights,
    )
    assert np.average(follow_up.labels(HORIZON), weights=weights) == pytest.approx(truth, abs=0.006)
    assert aalen_johansen(follow_up, HORIZON) < truth - 0.009
    assert weights.max() <= 5 * plain_weights(follow_up).max() + 1e-9


@pytest.mark.parametrize("undated", ["events", "survivors", "complete cases"])
def test_outcomes_without_dates_leave_the_incidence_as_it_was(undated):
    records, _ = Population(loss=0.15).draw(4_000, 0)
    if undated == "complete cases":
        records += Population(loss=0).draw(4_000, 1)[0]
    whole = FollowUp(*(np.array([r[name] for r in records]) for name in ("time", "status")))
    labels, late = whole.labels(HORIZON), whole.years >= HORIZON
    rows = {"events": labels, "survivors": late}.get(undated, np.arange(len(late)) >= 4_000)
    partly = FollowUp(np.where(rows, np.nan, whole.years), np.where(rows, labels, whole.endings))
    found = aalen_johansen(partly.completed(HORIZON), HORIZON)
    assert found == pytest.approx(
        aalen_johansen(whole, HORIZON), abs=0.03 if undated == "events" else 0.01
    )


def test_cox_equals_lifelines(tied):
    x, follow_up = tied[0][:, :4], tied[1]
    happened = follow_up.endings == EVENT
    table = pd.DataFrame(x).add_prefix("x").assign(years=follow_up.years, happened=happened)
    expected = CoxPHFitter().fit(table, "years", "happened").params_.to_numpy()
    assert fit_cox(x, follow_up.years, happened, np.zeros(4)) == pytest.approx(expected, abs=1e-4)


@needs_sksurv
def test_penalised_cox_equals_scikit_survivals(tied):
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    x, follow_up = tied
    outcome = Surv.from_arrays(follow_up.endings == EVENT, follow_up.years)
    expected = CoxPHSurvivalAnalysis(alpha=20, ties="efron").fit(x, outcome).coef_
    found = fit_cox(x, follow_up.years, follow_up.endings == EVENT, np.full(8, 20.0))
    assert found == pytest.approx(expected, abs=1e-5)


def test_without_ties_or_competition_the_risk_is_lifelines():
    records, x = Population(death=0).draw(400, 1)
    years = np.array([r["time"] for r in records]) + np.arange(400) * 1e-8
    follow_up = FollowUp(years, np.array([r["status"] for r in records]))
    table = pd.DataFrame(x).add_prefix("x").assign(years=years, happened=follow_up.endings)
    fit = CoxPHFitter(penalizer=1 / 400).fit(table, "years", "happened")
    last = years[years <= HORIZON].max()  # lifelines would interpolate to the next time
    expected = 1 - fit.predict_survival_function(table, [last]).to_numpy()[0]
    found = Hazards.fit(x, follow_up, HORIZON, plain=True).incidences(x)
    assert found[:, 0] == pytest.approx(expected, abs=1e-3)
    assert not found[:, 1].any()


def test_the_baseline_is_efrons_by_brute_force(tied):
    scores, (years, happened) = tied[0][:, 0], (tied[1].years, tied[1].endings == EVENT)
    expected = 0.0
    for time in np.unique(years[happened & (years <= HORIZON)]):
        theirs = np.exp(scores[happened & (years == time)])
        at_risk = np.exp(scores[years >= time]).sum()
        expected += sum(1 / (at_risk - k * theirs.mean()) for k in range(len(theirs)))
    assert baseline_hazard(scores, years, happened, np.array([HORIZON])) == pytest.approx(expected)


def test_both_incidences_approach_the_truth_and_fit_in_one():
    population = Population(death=0.08)
    records, x = population.draw(8_000, 2)
    follow_up = FollowUp(*(np.array([r[name] for r in records]) for name in ("time", "status")))
    hazards = Hazards.fit(x, follow_up, 10.0)
    errors = np.abs(hazards.incidences(x) - np.transpose(population.risks(x, 10))).mean(axis=0)
    assert errors.max() < 0.02
    assert hazards.incidences(50 * x).sum(axis=1).max() <= 1 + 1e-12


def test_the_evidence_shrinks_only_the_group_without_an_effect():
    fits = []
    for records, x in (Population().draw(1_500, seed) for seed in range(10)):
        years, status = (np.array([r[name] for r in records]) for name in ("time", "status"))
        shrunk = fit_cox_by_evidence(x, years, status == EVENT, np.repeat([0, 1], 4))
        fits.append([shrunk, fit_cox(x, years, status == EVENT, np.zeros(8))])
    shrunk, plain = np.abs(fits).mean(axis=0)
    assert shrunk[:4] == pytest.approx(plain[:4], rel=0.05)
    assert shrunk[4:].sum() < plain[4:].sum() / 2


@needs_sksurv
def test_the_weighted_brier_score_and_auc_equal_scikit_survivals(tied):
    from sksurv.metrics import brier_score, cumulative_dynamic_auc
    from sksurv.util import Surv

    follow_up, risks = one_cause(tied[1]), Population().risks(tied[0], HORIZON)[0].round(2)
    happened = follow_up.endings == EVENT
    # It puts censoring before an event of the same time, so each is moved just past the events.
    outcome = Surv.from_arrays(happened, follow_up.years + 1e-6 * ~happened)
    resampler = Resampler(np.arange(500), 0, plain_weights(follow_up))
    found = judge(risks, follow_up.labels(HORIZON), np.ones(500, bool), resampler)
    assert found.brier.value == pytest.approx(
        brier_score(outcome, outcome, 1 - risks, HORIZON)[1][0]
    )
    assert found.auc.value == pytest.approx(
        cumulative_dynamic_auc(outcome, outcome, risks, HORIZON)[0][0]
    )


def test_plain_weights_give_aalen_johansens_share_and_net_benefit(tied):
    follow_up, risks = tied[1], Population().risks(tied[0], HORIZON)[0]
    resampler = Resampler(np.arange(500), 0, plain_weights(follow_up))
    labels, everyone = follow_up.labels(HORIZON), np.ones(500, bool)
    found = judge(risks, labels, everyone, resampler, concordance(risks, follow_up, HORIZON))
    observed = aalen_johansen(follow_up, HORIZON).item()
    assert found.ratio.low < found.ratio.value == pytest.approx(observed / found.expected)
    assert found.expected == pytest.approx(risks.mean(), abs=0.02)
    odds = DECISION_THRESHOLDS[0] / (1 - DECISION_THRESHOLDS[0])
    acting = judge(risks + 0.01, labels, everyone, resampler).net_benefit[0]
    assert acting == pytest.approx(observed - (1 - observed) * odds)


def test_concordance_equals_lifelines(tied):
    follow_up, risks = tied[1], tied[0][:, 1].round(1)
    years = np.where(follow_up.endings == COMPETING, 99, follow_up.years)
    for horizon in (HORIZON, 50):
        happened = follow_up.labels(horizon)
        expected = concordance_index(years, -risks, happened)
        assert concordance(risks, follow_up, horizon)[0] == pytest.approx(expected)


def test_a_rows_influence_on_concordance_is_what_leaving_it_out_does(tied):
    follow_up, risks = tied[1], tied[0][:, 1]
    share, influences = concordance(risks, follow_up, HORIZON)
    for row in range(8):
        others = np.arange(500) != row
        without = concordance(risks[others], take(follow_up, others), HORIZON)[0]
        assert share - without == pytest.approx(influences[row], rel=0.03, abs=1e-9)


@pytest.mark.slow
def test_weighted_intervals_cover_the_true_accuracy():
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        onset, lost = random.exponential(2.5, 120), random.uniform(0, 7, 120)
        follow_up = FollowUp(np.minimum(onset, lost), 1 * (onset <= lost))
        found = count_answers(
            np.ones(120, bool), follow_up.labels(HORIZON), np.arange(120), plain_weights(follow_up)
        )
        covered += found.low is None or found.low <= 1 - np.exp(-2) <= found.high
    assert covered >= 0.9 * 300


def test_the_longest_horizon_needs_ten_patients_and_some_chance_of_being_followed():
    years = np.arange(1, 101) / 10 + 0.004
    assert longest_horizon(FollowUp(years, np.ones(100, int)), np.arange(100)) == 9.1
    assert longest_horizon(FollowUp(years, np.ones(100, int)), np.arange(100) // 2) == 8.2
    lost = FollowUp(np.arange(1, 10_001) / 1000, np.zeros(10_000, int))
    assert longest_horizon(lost, np.arange(10_000)) == 9.7
