"""Follow-up with sampling weights, against repeated rows, lifelines and simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from reticent.arrays import take
from reticent.classifiers.cox import Hazards
from reticent.metrics.cox import baseline_hazard, fit_cox, likelihood_ratio
from reticent.metrics.gompertz import Gompertz
from reticent.metrics.survival import (
    CENSORED,
    EVENT,
    FollowUp,
    Onsets,
    concordance,
    cumulative_incidences,
    even_shares,
    staying_uncensored,
)
from reticent.outcomes.censoring import censoring_weights
from reticent.outcomes.onsets import dated
from tests.simulations.follow_up import FEATURES, STUDY, Population
from tests.simulations.onsets import VISITS, Clinic
from tests.support import QUICK_FITS, make_cohort, train

HORIZON = 5.0


def follow_up_of(records):
    table = pd.DataFrame(records)
    weights = table["weight"].to_numpy(float) if "weight" in table else None
    return FollowUp(table["time"].to_numpy(), table["status"].to_numpy(), weights=weights)


@pytest.fixture(scope="module")
def tied():
    """Features, follow-up in whole years with whole weights, and the rows that repeat as often."""
    records, x = Population().draw(400, 0)
    plain, counts = follow_up_of(records), np.random.default_rng(0).integers(1, 6, 400)
    weighted = FollowUp(np.ceil(plain.years), plain.endings, weights=1.0 * counts)
    return x, weighted, np.repeat(np.arange(400), counts)


def test_whole_weights_equal_repeated_rows(tied):
    x, weighted, rows = tied
    repeated, ratios = take(replace(weighted, weights=None), rows), np.exp(x[:, 1])
    assert staying_uncensored(weighted, ratios)[1] == pytest.approx(
        staying_uncensored(repeated, ratios[rows])[1]
    )
    assert cumulative_incidences(weighted, HORIZON) == pytest.approx(
        cumulative_incidences(repeated, HORIZON)
    )
    assert concordance(x[:, 0], weighted, HORIZON)[0] == pytest.approx(
        concordance(x[rows, 0], repeated, HORIZON)[0]
    )


def test_a_rows_influence_on_the_concordance_is_that_of_its_weight(tied):
    x, weighted, _ = tied
    share, influences = concordance(x[:, 0], weighted, HORIZON)
    for row in range(5):
        heavier = replace(weighted, weights=weighted.weights * (1 + 1e-4 * (np.arange(400) == row)))
        change = concordance(x[:, 0], heavier, HORIZON)[0] - share
        assert change / 1e-4 == pytest.approx(influences[row], rel=1e-3)


def test_weighted_cox_equals_lifelines(tied):
    x, weighted, _ = tied
    x, years, happened = x[:, :4], weighted.years, weighted.endings == EVENT
    table = pd.DataFrame(x).add_prefix("x").assign(t=years, event=happened, w=weighted.weights)
    expected = CoxPHFitter().fit(table, "t", "event", weights_col="w").params_.to_numpy()
    found = fit_cox(x, years, happened, np.zeros(4), weighted.weights)
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_baseline_without_ties_is_breslows(tied):
    x, weighted, _ = tied
    years, happened = weighted.years - np.arange(400) * 1e-6, weighted.endings == EVENT
    weights, events = weighted.weights, np.flatnonzero(happened & (years <= HORIZON))
    expected = sum(
        weights[n] / (weights * np.exp(x[:, 0]))[years >= years[n]].sum() for n in events
    )
    found = baseline_hazard(x[:, 0], years, happened, np.array([HORIZON]), weights)
    assert found == pytest.approx(expected)


def test_equal_weights_of_any_size_change_no_penalty(tied):
    x, plain = tied[0], replace(tied[1], weights=None)

    def fits(follow_up):
        years, happened = follow_up.years, follow_up.endings == EVENT
        return [
            *Hazards.fit(x, follow_up, HORIZON).incidences(x).ravel(),
            *censoring_weights(follow_up, HORIZON, x).weights,
            *Gompertz.fit(x, years - 1, years, happened, follow_up.weights).effects,
        ]

    assert fits(replace(plain, weights=np.full(400, 250.0))) == pytest.approx(fits(plain))


def test_a_case_cohort_sample_finds_no_more_in_noise_than_a_cohort_does():
    """Twice the log likelihood that one useless column gains has a mean of 1."""
    random, gains = np.random.default_rng(0), []
    happened = np.arange(300) < 150
    weights = np.where(happened, 1.0, 20.0)
    for _ in range(300):
        x, years = random.normal(size=(300, 1)), np.where(happened, random.random(300), 1.0)
        scores = x @ fit_cox(x, years, happened, np.zeros(1), weights)
        gains.append(likelihood_ratio(scores, years, happened, weights))
    assert np.mean(gains) == pytest.approx(1, abs=0.2)


def test_a_kind_of_patient_with_few_sampled_survivors_is_not_taken_for_unfollowed():
    """The 40 highest values are 39 cases and one other, who stands for 100 and left late."""
    x = np.linspace(-2, 2, 400)[:, None]
    years, endings = np.full(400, 6.0), np.full(400, CENSORED)
    years[360:], endings[360:399] = np.linspace(1, 4.5, 40), EVENT
    follow_up = FollowUp(years, endings, weights=np.where(endings == EVENT, 1.0, 100.0))
    assert censoring_weights(follow_up, HORIZON, x).weights[360:399].all()


def case_cohort(records, random, cases, share):
    """Every patient who is among the ``cases``, and a share of the others."""
    drawn = cases | (random.random(len(cases)) < share)
    weights = np.where(cases, 1.0, 1 / share)
    return [records[n] | {"weight": weights[n]} for n in np.flatnonzero(drawn)]


class RareEvent(Population):
    def hazards(self, x):
        event, death = super().hazards(x)
        return event / 5, death


def test_a_model_of_a_case_cohort_sample_gives_the_whole_cohorts_risks():
    population, random = RareEvent(), np.random.default_rng(0)
    records, x = population.draw(8_000, 0)
    sample = case_cohort(records, random, follow_up_of(records).endings == EVENT, 0.1)
    settings = STUDY | {"id": None, "horizon": HORIZON, "sample_weight": "weight"}
    truth = np.array(population.risks(x, HORIZON))
    incidence = make_cohort(sample, **settings)[0].incidence
    assert incidence.event == pytest.approx(truth[0].mean(), abs=0.007)
    assert incidence.competing == pytest.approx(truth[1].mean(), abs=0.03)
    model = train(sample, rule="blend", **settings, **QUICK_FITS)
    answers = model.predict(pd.DataFrame(x[:200], columns=FEATURES).to_dict("records"))
    errors = [
        np.abs([each.risk.probability, each.competing_risk] - true)
        for each, true in zip(answers, truth.T[:200], strict=True)
        if each.risk
    ]
    event, competing = np.mean(errors, axis=0)
    assert event < 0.02
    assert competing < 0.04


def test_onsets_are_dated_by_the_populations_hazard():
    """Everyone is seen once, after four years. Few have the event, but half of the sample does."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 1))
    onsets = random.exponential(1 / (0.02 * np.exp(0.5 * x[:, 0])))
    rows = (onsets < 4) | (random.random(20_000) < 0.1)
    happened, seen = onsets[rows] < 4, np.full(rows.sum(), 4.0)
    intervals = Onsets(np.where(happened, 0.0, 4.0), seen, even_shares(happened.cumsum()))
    weights = np.where(happened, 1.0, 10.0)
    found = dated(FollowUp(seen, happened.astype(int), onsets=intervals, weights=weights), x[rows])
    assert found.years[happened].mean() == pytest.approx(onsets[onsets < 4].mean(), abs=0.08)


def test_a_weighted_sample_of_visits_has_the_populations_incidence():
    """Those who never had the event are a fifth as common as they should be."""
    clinic, random = Clinic(gap=3.0), np.random.default_rng(0)
    table = pd.DataFrame(clinic.records(2_000))
    ill = table.groupby("id", sort=False)["dx"].last() == "dementia"
    drawn = ill | (random.random(len(ill)) < 0.2)
    table = table.assign(weight=np.where(table["id"].map(ill), 1, 5))[table["id"].map(drawn)]
    visits = VISITS | {"window": 1, "take": "baseline"}
    settings = {"target": None, "visits": visits, "sample_weight": "weight"}
    cohort = make_cohort(table.to_dict("records"), **settings)[0]
    truth = clinic.risks(clinic.patients(2_000, 0), 1).mean()
    assert [cohort.incidence.event, cohort.prevalence] == pytest.approx([truth] * 2, abs=0.02)
