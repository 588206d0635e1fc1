"""The blend against true risks, independent implementations and its own contract."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import yeojohnson, yeojohnson_llf

import reticent
from reticent.model.blend.model import margins
from reticent.model.blend.preprocessing import Scaler
from reticent.model.blend.recalibration import Draws, Recalibration
from reticent.model.decision import decide
from reticent.model.rules import RULES
from reticent.study.schema import Study
from reticent.training.blend.crossfit import BlendFits
from reticent.training.blend.members import calibrate_members, merge, weigh_members
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.splits import NOTHING, Splits
from reticent.uncertainty.platt import softened
from tests.simulations import worlds
from tests.support import QUICK_FITS, make_cohort, make_records, train

HERE = Workers(jobs=1)
BLEND = RULES["blend"]
NEW = make_records(200, seed=3)


def test_the_default_rule_is_the_blend_unless_refits_are_asked_for():
    assert (Study().rule, Study(framework="transductive").rule) == ("blend", "calibrated")
    assert Study(framework="transductive", rule="blend").rule == "blend"


@pytest.mark.parametrize("threshold", [0, 0.8, {"converter": 0.15, "stable": 0.95}])
def test_the_estimate_is_the_risk_of_the_answer(clinic, threshold):
    answers = [p for p in clinic.predict(NEW, threshold=threshold) if not p.reason]
    assert {p.predicted_class for p in answers} == {"stable", "converter"}
    for p in answers:
        risk = p.risk.probability
        chance = risk if p.predicted_class == "converter" else 1 - risk
        assert p.uncertainty_estimate == pytest.approx(chance, abs=1e-12)
        assert 0 <= p.risk.low <= risk <= p.risk.high <= 1


def test_raising_a_threshold_only_withdraws_answers(clinic):
    def answers(threshold):
        made = clinic.predict(NEW, threshold=threshold)
        return {(p.id, p.predicted_class, p.source) for p in made if not p.reason}

    rising = [answers(level) for level in np.linspace(0, 1, 21)]
    assert all(later <= earlier for earlier, later in pairwise(rising))
    assert len(rising[0]) > 190 > len(rising[18]) > len(rising[-1]) == 0
    levels = [{"converter": c, "stable": s} for c, s in product((0.2, 0.4, 0.9), (0.8, 0.97))]
    for one, other in product(levels, levels):
        if all(other[name] >= one[name] for name in one):
            assert answers(other) <= answers(one)


def test_the_source_is_the_pair_that_pushed_hardest_and_weights_sum_to_one(clinic):
    answers = [p for p in clinic.predict(NEW, threshold=0.6, details=True) if not p.reason]
    for p in answers:
        side = 1 if p.predicted_class == "converter" else -1
        hardest = max(p.details, key=lambda d: side * d.weight * logit(d.probability))
        assert (p.source.classifier, p.source.method) == (hardest.classifier, hardest.method)
        assert [(d.classifier, d.method) for d in p.details] == list(clinic.pairs)
        assert sum(d.weight for d in p.details) == pytest.approx(1)
    # The risk is one rising function of the weighted log-odds.
    whole = [p for p in answers if not p.warnings and 0.01 < p.risk.probability < 0.99]
    blended = [sum(d.weight * logit(d.probability) for d in p.details) for p in whole]
    risks = logit([p.risk.probability for p in whole])
    assert np.polyval(np.polyfit(blended, risks, 1), blended) == pytest.approx(risks, abs=1e-6)


def test_a_patient_gets_the_same_answer_alone_whatever_is_missing(clinic):
    gaps = [(), ("tau",), ("sex",), ("tau", "sex"), ("mmse", "tau")]
    patients = [p | dict.fromkeys(gaps[n % 5]) for n, p in enumerate(NEW[:40])]
    together = clinic.predict(patients, details=True, suggest=True)
    assert [clinic.predict([p], details=True, suggest=True)[0] for p in patients] == together


@pytest.mark.slow
def test_the_order_of_the_columns_changes_no_blend():
    records = make_records(60)
    one, other = (
        train(rows, rule="blend", **QUICK_FITS).predict(NEW, details=True)
        for rows in (records, [dict(reversed(record.items())) for record in records])
    )
    assert one == other


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"framework": "inductive"}, {"select_features": True}, {"tune": True}],
    ids=lambda settings: next(iter(settings)),
)
def test_a_blend_takes_the_other_settings_and_is_saved_whole(settings, tmp_path):
    model = train(make_records(80), rule="blend", **QUICK_FITS | {"folds": 3}, **settings)
    made = model.predict(NEW, threshold=0.5, details=True)
    assert (
        np.mean([p.predicted_class == r["outcome"] for p, r in zip(made, NEW, strict=True)]) > 0.8
    )
    assert (
        reticent.load(model.save(tmp_path / "m")).predict(NEW, threshold=0.5, details=True) == made
    )


def test_a_test_folds_outcomes_reach_neither_the_weights_nor_the_last_calibration(monkeypatch):
    cohort, study = make_cohort(make_records(80), **QUICK_FITS)
    splits = Splits.draw(cohort, study, study.seed)
    monkeypatch.setattr("reticent.training.splits.Splits.draw", lambda *_: splits)
    flipped = replace(cohort, labels=cohort.labels ^ (splits.folds == 0))
    then, now = (fit_model(each, study, BLEND, HERE).fold_results for each in (cohort, flipped))
    np.testing.assert_equal(vars(now[0].decide(0.7)), vars(then[0].decide(0.7)))
    assert not np.array_equal(now[1].raw.blended.risk, then[1].raw.blended.risk)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "size", "most_error"),
    [(worlds.LINEAR["rare"], 402, 0.04), (worlds.CURVED["steps"], 1500, 0.075)],
    ids=["linear", "steps"],
)
def test_risks_are_near_the_true_ones_and_answers_are_not_overconfident(world, size, most_error):
    fit_result = fit_model(world.cohort(size, 0), Study(folds=4), BLEND, HERE, validated=False)
    new = world.features(2000, np.random.default_rng(1))
    made, truth = (
        decide(fit_result.predictor.predict_raw(new), fit_result.rule, 0.9),
        world.risks(new),
    )
    assert np.nanmean(np.abs(made.risk[:, 0] - truth)) < most_error
    chances = np.where(made.positive, truth, 1 - truth)[made.answered]
    assert len(chances) > 400
    assert chances.mean() > 0.9
    assert (chances < 0.85).mean() < 0.08


def test_few_patients_allow_no_great_certainty():
    model = train(make_records(30, signal=9), rule="blend", **QUICK_FITS)
    made = model.predict(make_records(20, seed=1, signal=9), threshold=0.99)
    assert {p.predicted_class for p in made} == {"unpredictable"}
    assert max(p.risk.probability for p in made if p.risk) <= 31 / 32
    assert any("calibration patients allow is 0.968" in w for p in made for w in p.warnings)


def test_the_weights_minimise_the_penalised_log_loss():
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, 300)
    labels = random.random(300) < expit(truth)
    log_odds = truth[:, None] + random.normal(size=(300, 3)) * [0.8, 1.0, 1.2]
    prior = np.array([2, 1, 1]) / 4

    def loss(weights):
        chances = expit(log_odds @ weights)
        misfit = -np.log(np.where(labels, chances, 1 - chances)).sum()
        return misfit + 1.5 * weights @ np.log(weights / prior)

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, prior, bounds=[(1e-6, 1)] * 3, constraints=total, tol=1e-12).x
    found = weigh_members(log_odds, labels, np.ones(len(labels)), ["ridge", "forest", "boosting"])
    assert found == pytest.approx(best, abs=1e-4)
    noisy = np.column_stack([log_odds, random.normal(0, 9, 300)])
    assert (
        weigh_members(
            noisy, labels, np.ones(len(labels)), ["ridge", "forest", "boosting", "svm_rbf"]
        )[3]
        == 0
    )


def test_a_member_that_ranks_backwards_gets_the_base_rate():
    labels = np.arange(100) >= 75
    slopes, intercepts = calibrate_members(
        np.column_stack([-np.arange(100.0)]), labels, np.ones(100), ["ridge"]
    )
    assert (slopes[0], expit(intercepts[0])) == (0, pytest.approx(0.25, abs=0.005))


def test_the_last_calibration_recovers_the_slope_behind_averaged_draws():
    random = np.random.default_rng(0)
    known, unknown = random.normal(0, 1.5, 20_000), np.array([-2.0, 0.0, 2.0])
    labels = random.random(20_000) < expit(1.3 * (known + random.choice(unknown, 20_000)) - 0.5)
    draws = Draws((known[:, None] + unknown).ravel(), np.full(20_000, 3), np.full(60_000, 1 / 3))
    found = Recalibration.fit(draws, labels, np.arange(20_000), np.ones(20_000))
    assert (found.slope, found.intercept) == pytest.approx((1.3, -0.5), abs=0.1)


def test_without_gaps_the_last_calibration_is_a_logistic_regression_and_counts_patients():
    random = np.random.default_rng(0)
    scores = random.normal(0, 1.5, 2000)
    labels, design = random.random(2000) < expit(scores), np.column_stack([scores, np.ones(2000)])
    found = Recalibration.fit(
        Draws(scores, np.ones(2000, int), np.ones(2000)), labels, np.arange(2000), np.ones(2000)
    )
    risks = expit(found.apply(scores))
    assert design.T @ (risks - softened(labels)) == pytest.approx([0, 0], abs=0.01)
    usual = np.linalg.inv((design.T * risks * (1 - risks)) @ design)
    assert found.covariance.diagonal() == pytest.approx(usual.diagonal(), rel=0.1)
    repeated = Draws(scores.repeat(4), np.ones(8000, int), np.ones(8000))
    again = Recalibration.fit(repeated, labels.repeat(4), np.arange(2000).repeat(4), np.ones(8000))
    assert again.covariance == pytest.approx(found.covariance, rel=0.05)


def test_merged_members_give_their_weighted_margin():
    cohort, study = make_cohort(
        make_records(80),
        folds=4,
        classifiers={"forest": {"n_estimators": 2}, "boosting": {"n_estimators": 2}},
    )
    fit = BlendFits.run(cohort, study, BLEND, HERE, validated=False).fits[NOTHING]
    rows = np.random.default_rng(0).normal(size=(50, 4))
    for name, shares in (("ridge", [0.1, 0.2, 0.3, 0.4]), ("splines", [0.7, 0.3])):
        own = [s for s, m in zip(fit.scorers, fit.members, strict=True) if m.name == name]
        assert merge(own, np.array(shares)).margins(rows) == pytest.approx(
            margins(own, rows) @ shares
        )


def test_the_power_transform_is_scipys_and_leaves_normal_and_binary_columns_alone():
    random = np.random.default_rng(0)
    raw = np.column_stack(
        [random.lognormal(size=500), random.normal(size=500), random.random(500) < 0.1]
    )
    rows = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    scaler = Scaler.fit(rows)
    power, best = scaler.powers[0], yeojohnson(rows[:, 0])[1]
    assert power == pytest.approx(best, abs=0.11)
    assert yeojohnson_llf(power, rows[:, 0]) > yeojohnson_llf(1, rows[:, 0]) + 100
    bent = yeojohnson(rows[:, 0], power)
    expected = np.column_stack([(bent - bent.mean()) / bent.std(), rows[:, 1:]])
    np.testing.assert_allclose(scaler.apply(rows), expected.clip(-4, 4), atol=1e-9)


def test_a_wild_value_is_atypical_though_the_classifiers_see_it_clipped(clinic):
    (made,) = clinic.predict([NEW[0] | {"tau": 3000.0}])
    assert (made.reason, made.risk) == ("atypical_patient", None)


def test_an_explanation_adds_up_to_the_reported_risk_with_gaps_too(clinic):
    for p in clinic.predict([NEW[0], NEW[2] | {"tau": None, "sex": None}], explain=True):
        parts = p.explanation.typical + sum(f.effect for f in p.explanation.factors)
        assert parts + p.explanation.others == pytest.approx(p.risk.probability, abs=1e-9)
        assert p.explanation.patient == p.risk.probability


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_any_calibrated_pair_gives_a_risk(method):
    for p in train(make_records(100), rule=f"lr:{method}").predict(NEW[:20], details=True):
        if p.reason != "atypical_patient":
            assert p.risk.low == p.risk.probability == p.risk.high == p.details[0].probability
    assert train(make_records(100), rule="lr:dpe").predict(NEW[:1])[0].risk is None
