"""A competing event as a third state: its calibration, its range, and models that had neither."""

from dataclasses import replace

import numpy as np
import pytest

import reticent
from reticent.model.competing import calibrate, log_odds
from reticent.model.rules import RULES
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from tests.simulations.follow_up import FEATURES, STUDY, Population
from tests.support import QUICK_FITS, make_cohort, train

SETTINGS = STUDY | QUICK_FITS | {"id": None, "horizon": [5, 10, 2]}
HOME, FRAIL = Population(), Population(death=0.07)
NEW = HOME.features(1_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def predictor():
    cohort, study = make_cohort(HOME.draw(1_200, 0)[0], **SETTINGS)
    return fit_model(cohort, study, RULES["blend"], Workers(1), validated=False).predictor


def truth_in(population):
    return np.column_stack([population.risks(NEW, years)[1] for years in (2, 5, 10)])


def curves(predictor):
    return predictor.predict_raw(NEW).curves.risks


def test_the_risk_is_near_the_truth_and_mostly_within_its_range(predictor):
    (risk, low, high), truth = curves(predictor).transpose(2, 0, 1)[3:], truth_in(HOME)
    assert risk.mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.035)  # 2 errors
    assert ((low <= risk) & (risk <= high)).all()
    # One cohort's patients share its errors, so benchmarks/competing.py measures the 90%.
    assert ((low <= truth) & (truth <= high)).mean() > 0.7
    assert (high - low).mean() < 0.15


def test_the_events_risk_owes_nothing_to_it(predictor):
    alone = curves(replace(predictor, competing=None))
    np.testing.assert_array_equal(curves(predictor)[..., :3], alone[..., :3])


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_site_with_twice_the_deaths_is_mended(predictor, calibrated):
    if not calibrated:  # as in format 2
        old = replace(predictor.competing, calibrations=(), per_distance=None)
        predictor = replace(predictor, competing=old)
    site, study = make_cohort(FRAIL.draw(2_000, 1)[0], **SETTINGS)
    moved = predictor.map(lambda each, n: each.recalibrated(site.by_horizon[n], study))
    before, after = curves(predictor), curves(moved.recalibrate_competing(site))
    truth = truth_in(FRAIL).mean(axis=0)
    assert (before[..., 3].mean(axis=0) < 0.75 * truth).all()
    assert after[..., 3].mean(axis=0) == pytest.approx(truth, abs=0.025)
    assert np.isnan(after[..., 4:]).all() != calibrated


def test_a_horizon_without_competing_events_gets_a_small_risk_and_a_wide_range(predictor):
    records = [r for r in HOME.draw(600, 2)[0] if r["status"] != 2 or r["time"] > 2]
    cohort, _ = make_cohort(records, **SETTINGS)
    scores = log_odds(predictor.competing.hazards, predictor.competing._rows(cohort.values))
    usual, _, early = calibrate(scores, cohort)
    typical = np.median(scores, axis=0)
    assert -8 < early.apply(typical[2]) < -5
    assert early.variance(typical[2]) >= 1 > 10 * usual.variance(typical[0])


def test_a_patient_gets_the_same_range_alone_in_a_batch_and_after_saving(tmp_path):
    model = train(HOME.draw(300, 0)[0], **SETTINGS | {"horizon": 5}, rule="ridge:platt")
    patients = [dict(zip(FEATURES, row, strict=True)) for row in (NEW[:9] / 2).tolist()]
    patients[0]["x0"] = None
    risks = model.predict(patients)[0].risks
    assert all(0 < r.competing_low < r.competing < r.competing_high < 1 for r in risks)
    assert reticent.load(model.save(tmp_path)).predict(patients[:1])[0].risks == risks
