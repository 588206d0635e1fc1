"""The smooth calibration curve, cumulative incidence, and the reports that show them."""

import re

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter
from scipy.special import expit, logit

import reticent
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.calibration_curve import calibration_curve
from reticent.evaluation.measures.incidence import incidence_curves, states_of
from reticent.metrics.survival import FollowUp
from reticent.outcomes.follow_up import TimeToEvent
from reticent.schemas.features import Column
from tests.support import newcomers


def bent(risks):
    """The true share: the risks are right at the bottom, and far too low at the top."""
    return expit(logit(risks) + 0.25 * np.logaddexp(0, logit(risks) + 2) ** 2)


def test_the_curve_finds_a_bend_in_a_sample_that_kept_one_control_in_five():
    random = np.random.default_rng(0)
    risks = expit(random.normal(-2, 1, 60_000))
    labels = random.random(len(risks)) < bent(risks)
    kept = labels | (random.random(len(risks)) < 0.2)
    weights = np.where(labels, 1.0, 5.0)
    curve = calibration_curve(risks[kept], labels[kept], weights[kept], np.arange(kept.sum()))
    assert curve.observed == pytest.approx(bent(curve.risks), abs=0.04)
    assert curve.low[-1] > curve.risks[-1] + 0.15


def test_the_band_holds_the_truth_under_weights_and_with_repeated_rows():
    random, held = np.random.default_rng(1), []
    for _ in range(200):
        risks = expit(random.normal(-1, 1, 300))
        rows = risks, random.random(300) < risks, random.lognormal(0, 0.5, 300), np.arange(300)
        curve = calibration_curve(*(np.repeat(each, 3) for each in rows))
        held.append((curve.low <= curve.risks) & (curve.risks <= curve.high))
    assert 0.92 < np.mean(held) < 0.98


def test_no_curve_is_drawn_from_too_little_and_separation_gives_a_finite_one():
    risks, ones, patients = np.linspace(0.05, 0.95, 100), np.ones(100), np.arange(100)
    assert calibration_curve(risks, patients < 9, ones, patients) is None
    assert calibration_curve(ones / 2, patients < 50, ones, patients) is None
    for given in (risks, np.where(risks > 0.5, 1.0, 0.0)):
        curve = calibration_curve(given, risks > 0.5, ones, patients)
        assert curve.observed[[0, -1]] == pytest.approx([0, 1], abs=0.01)
        assert np.isfinite([curve.low, curve.high]).all()


def followed(count, weights=None):
    """Hazards of 0.1 for the event, 0.2 for death and 0.1 for censoring."""
    times = np.random.default_rng(2).exponential([10, 10, 5], (count, 3))
    follow_up = FollowUp(times.min(axis=1), times.argmin(axis=1), weights=weights)
    outcome = TimeToEvent(("well", "ill"), (3.0,), "status", ("dead",))
    column = Column(name="x", type="numeric")
    return Cohort.of((column,), outcome, np.zeros((count, 1)), follow_up, np.arange(count))


def test_cumulative_incidence_and_its_interval_agree_with_lifelines():
    cohort = followed(300)
    found, seen = incidence_curves(cohort), cohort.observed
    at = found.years.tolist().index(3.0)
    assert found.at_risk[at] == (seen.years >= 3).sum()
    for ending, name in ((1, "event"), (2, "competing")):
        theirs = AalenJohansenFitter().fit(seen.years, seen.endings, ending)
        value, low, high = found.curves[name][:, at]
        assert value == pytest.approx(theirs.cumulative_density_.loc[:3].iloc[-1, 0])
        error = np.sqrt(theirs.variance_.loc[:3].iloc[-1])
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.03)


def test_a_sampling_weight_counts_as_so_many_patients():
    counts = 1 + 2 * (followed(300).observed.endings == 2)
    weighted = incidence_curves(followed(300, counts / counts.mean()))
    repeated = followed(300).take(np.repeat(np.arange(300), counts))
    seen = repeated.observed
    copies = Cohort.of(
        repeated.columns, repeated.outcome, repeated.values, seen, np.arange(len(seen.years))
    )
    at_three = [
        found.curves["event"][0, found.years == 3] for found in (weighted, incidence_curves(copies))
    ]
    assert at_three[0] == pytest.approx(at_three[1])


def test_every_row_ends_in_one_state():
    cohort = followed(300)
    early, endings = cohort.observed.years <= 3, cohort.observed.endings
    assert {each.state: each.rows for each in states_of(cohort)} == {
        "event": (early & (endings == 1)).sum(),
        "competing": (early & (endings == 2)).sum(),
        "event-free": (~early).sum(),
        "censored": (early & (endings == 0)).sum(),
    }


def test_a_report_on_a_weighted_sample_states_both_prevalences_and_blames_no_censoring(clinic):
    site = pd.DataFrame(newcomers(120, 8, signal=0.5))
    report = reticent.validate(clinic, site, prevalence=0.05)
    assert re.fullmatch(
        r"The risks assume a prevalence of [\d.]+% for 'converter', as in the cohort\. "
        r"For these patients, 5% was stated, not observed\.",
        report.verdict[-1],
    )
    assert "weighted to a prevalence of 5%" in report.html
    words = re.sub(r'base64,[^"]+', "", report.html, flags=re.S)
    assert "censor" not in words.lower()
    assert report.appendix is None
    risks = report.risks.iloc[0]
    assert 0.05 / risks["mean_risk"] == pytest.approx(risks["observed_over_expected"], rel=0.1)
    assert (report.tables["calibration-curve"].eval("observed - risk") < 0).mean() > 0.8
