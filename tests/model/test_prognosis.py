"""Models trained with follow-up: true risks, several horizons, competing events and proofs."""

import json
from dataclasses import replace

import numpy as np
import pytest

import reticent
from reticent import DataError, StudyError
from reticent.arrays import take
from reticent.cohort.assembly import read_cohort
from reticent.cohort.cohort import Cohort
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp
from reticent.model.decision import decide
from reticent.model.predictor import Blended, RawPredictions
from reticent.model.prognosis import make_monotone
from reticent.model.rules import RULES, parse_rule
from reticent.outcomes import reported_outcome
from reticent.outcomes.censoring import censoring_weights
from reticent.study.files import open_study
from reticent.study.schema import make_study
from reticent.training.fit import fit_horizons, fit_model
from reticent.training.parallel import Workers
from reticent.training.results import decide_all
from tests.simulations.cohorts import DATA
from tests.simulations.follow_up import FEATURES, STUDY, Population, heavily_censored
from tests.support import (
    QUICK_FITS,
    ROOT,
    codes,
    make_cohort,
    make_records,
    make_visits,
    needs_data,
    train,
)

POPULATION = Population(strength=1.6)
NEW = POPULATION.features(1_000, np.random.default_rng(1))
PATIENTS = [dict(zip(FEATURES, row, strict=True)) for row in NEW.tolist()]
PLAIN = {"id": None, "target": "status", "follow_up": "time", "horizon": 5}
VISITS = {"window": 4, "unit": "years", "time": "year", "event": "event", "event_time": "until"}


@pytest.fixture(scope="module")
def model():
    records = POPULATION.draw(1_500, 0)[0]
    return train(records, **STUDY, id=None, horizon=[5, 10, 2], rule="blend", **QUICK_FITS)


def mean_risk(model, records):
    patients = [{name: row[name] for name in model.features} for row in records[:300]]
    return np.mean([p.risk.probability for p in model.predict(patients) if p.risk])


@pytest.mark.slow
def test_heavy_censoring_leaves_a_risk_of_a_half_at_a_half():
    records = heavily_censored(3_000, 0)
    model = train(records, **PLAIN, rule="blend", **QUICK_FITS)
    (typical,) = model.predict([{"age": 70, "score": 25}], threshold=0.8)
    assert typical.predicted_class == "unpredictable"
    assert (typical.risk.probability, mean_risk(model, records)) == pytest.approx(
        (0.5, 0.5), abs=0.04
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule", ["lr:platt", "lr:isotonic", "ridge:venn_abers", "nb:dpe", "nn:dpe", "lr:cp_region"]
)
@pytest.mark.parametrize("framework", ["cross", "inductive"])
def test_no_pair_calls_a_coin_toss_under_heavy_censoring(rule, framework):
    """Leaving out the censored made 90% of them events, and called every one."""
    records = heavily_censored(3_000, 1)
    model = train(records, **PLAIN, rule=rule, framework=framework, **QUICK_FITS)
    patients = [{"age": row["age"], "score": row["score"]} for row in records[:300]]
    called = [p.predicted_class == "1" for p in model.predict(patients, threshold=0.8)]
    assert np.mean(called) < 0.45  # a region may be wrong for a fifth, so may call two fifths
    assert (model.validation[0].classes["1"].low or 0) < 0.5


def test_transductive_ranks_are_weighted_and_saved(tmp_path):
    records = heavily_censored(500, 2)
    model = train(records, **PLAIN | {"horizon": 4}, rule="lr:venn_abers", framework="transductive")
    assert mean_risk(model, records[:40]) == pytest.approx(0.43, abs=0.08)
    assert mean_risk(reticent.load(model.save(tmp_path)), records[:9]) == mean_risk(
        model, records[:9]
    )


@pytest.mark.slow
def test_nothing_is_certified_that_censoring_made_look_true():
    model = train(
        heavily_censored(3_000, 0), **PLAIN, rule="certified", threshold=0.8, **QUICK_FITS
    )
    assert model.guarantee(0.6).classes == []
    assert "censored_in_proof" in codes(model.warnings)


@pytest.mark.slow
def test_light_censoring_still_allows_a_proof_that_is_true():
    population = Population(strength=2.5, loss=0.005)
    settings = STUDY | {"id": None, "horizon": [5, 3], "threshold": 0.85}
    model = train(population.draw(3_000, 0)[0], rule="certified", **settings, **QUICK_FITS)
    for years in model.horizons:
        called = np.array([p.predicted_class for p in model.predict(PATIENTS, horizon=years)])
        assert 1 - population.risks(NEW, years)[0][called == "0"].mean() >= 0.85
        assert f"about the next {years:g} years" in model.at(years).guarantee().statement


def test_a_proof_is_refused_if_the_censored_are_dropped():
    visits = VISITS | {"censoring": "drop"}
    with pytest.raises(StudyError, match='proves nothing with censoring = "drop"'):
        train(make_visits(), target=None, visits=visits, rule="certified")


def test_a_released_model_that_dropped_patients_says_so_and_guarantees_nothing():
    folder = ROOT / "tests/fixtures/models/format-1-visits"
    (stored,) = folder.glob("0001-*/model.json")
    assert "hold for patients who stay" in json.loads(stored.read_text())["notices"][0]["message"]
    model = reticent.load(folder)
    assert "overstates risk" in model.warnings[0].message
    assert model.guarantee().statement.startswith("Nothing is guaranteed")
    assert model._metadata.study.drops_censored


@pytest.mark.slow
def test_risks_are_near_the_truth_at_every_horizon(model):
    assert ("cox", "platt") in model.pairs
    made = model.predict(PATIENTS)
    given = [p.risks is not None for p in made]
    for place, years in enumerate((2, 5, 10)):
        found = [(p.risks[place].probability, p.risks[place].competing) for p in made if p.risks]
        truth = np.transpose(POPULATION.risks(NEW, years))[given]
        assert np.abs(found - truth).mean(axis=0).max() < 0.035
        assert np.mean(found, axis=0)[0] == pytest.approx(truth[:, 0].mean(), rel=0.1)


@pytest.mark.slow
def test_thresholds_hold_for_both_classes(model):
    called = np.array(
        [p.predicted_class for p in model.predict(PATIENTS, threshold=0.8, horizon=10)]
    )
    truth = POPULATION.risks(NEW, 10)[0]
    assert min(truth[called == "1"].mean(), 1 - truth[called == "0"].mean()) >= 0.8


@pytest.mark.slow
def test_every_horizon_tells_the_same_course_alone_or_in_a_batch(model):
    patients = [*PATIENTS[:40], PATIENTS[0] | {"x1": None}]
    by_horizon = [model.predict(patients, horizon=years, explain=True) for years in (2, 5, 10)]
    for place, made in enumerate(by_horizon):
        for prediction, first in zip(made, by_horizon[0], strict=True):
            own = prediction.risks[place]
            assert prediction.risks == first.risks
            assert (own.horizon, own.probability) == (
                prediction.horizon,
                prediction.risk.probability,
            )
            assert prediction.explanation.patient == own.probability
    assert model.predict(patients[-1:])[0].risks == by_horizon[0][-1].risks
    assert model.predict(patients[:1])[0].horizon == 5


def test_risks_never_fall_and_leave_room_for_the_competing_one():
    random = np.random.default_rng(0)
    risks, nobody = np.sort(random.random((4, 500, 3)))[:, :, [1, 0, 2]], np.zeros(500, bool)
    raws = [RawPredictions({}, nobody, nobody, Blended.of_risk(own, own, own)) for own in risks]
    found = make_monotone(
        raws, [()] * 4, (4, 2, 5, 3), lambda _: np.sort(random.random((500, 4, 3)))[:, :, [1, 0, 2]]
    )
    course = found[0].curves.risks
    assert (np.diff(course, axis=1) >= 0).all()
    assert (course[..., 0] + course[..., 3] <= 1).all()
    assert ((course[..., 1] <= course[..., 0]) & (course[..., 0] <= course[..., 2])).all()
    assert ((course[..., 4] <= course[..., 3]) & (course[..., 3] <= course[..., 5])).all()
    assert [raw.blended.risk.tolist() for raw in found] == [
        course[:, n, :3].tolist() for n in (2, 0, 3, 1)
    ]
    ordered = (np.diff(risks[[1, 3, 0, 2], :, 0], axis=0) >= 0).all(axis=0)
    assert course[ordered, 2, 0] == pytest.approx(risks[0, ordered, 0])


@pytest.mark.slow
@pytest.mark.parametrize("censoring", ["weight", "drop"])
def test_voting_pairs_and_dropped_visits_take_several_windows_too(censoring):
    visits = VISITS | {"window": [4, 3.5], "censoring": censoring}
    model = train(make_visits(200), target=None, visits=visits, drop="year")
    made = model.predict([{"marker": m, "noise": 0} for m in np.linspace(-1.5, 1.5, 60)])
    assert all(p.risks[0].probability <= p.risks[1].probability == p.risk.probability for p in made)
    assert made[0].risks[0].competing is None


@pytest.mark.parametrize(("censoring", "competes"), [("weight", True), ("drop", False)])
def test_reported_deaths_give_no_competing_risk_where_they_are_dropped(censoring, competes):
    study = make_study({"id": "id", "visits": VISITS | {"censoring": censoring}})
    outcome = reported_outcome(study, ("stable", "converts"))
    endings = np.resize([EVENT, CENSORED, COMPETING], 150)
    years = np.where(endings == EVENT, 2.0, 5.0)
    base, _ = make_cohort(make_records(150))
    reported = outcome.complete(FollowUp(years, endings))
    cohort = Cohort.of(base.columns, outcome, base.values, reported, base.patients)
    fit = fit_model(cohort, study, parse_rule("ridge:platt"), Workers(jobs=1), validated=False)
    assert ("competing/hazards-0" in fit.predictor.parts()) == competes


@pytest.mark.slow
def test_one_who_will_probably_die_first_is_not_simply_called_stable(model):
    frail = dict.fromkeys(FEATURES, 0.0) | {"x0": 2.2, "x1": -1.5, "x2": 1.8, "x3": -0.5}
    well = frail | {"x0": -1.0, "x2": 0.5}
    doomed, stable = model.predict([frail, well], horizon=10, threshold=0.7, words=True)
    assert (doomed.predicted_class, stable.predicted_class) == ("0", "0")
    assert doomed.competing_risk > 0.5 > stable.competing_risk
    assert (doomed.warning_codes, stable.warning_codes) == (["competing_likely"], [])
    assert doomed.wording.competing.before == "Risk of a competing event first within 10 years: "


@pytest.mark.slow
def test_a_saved_model_keeps_every_horizon(model, tmp_path):
    loaded = reticent.load(model.at(10).save(tmp_path))
    assert loaded.horizons == (5, 10, 2)
    for years in loaded.horizons:
        assert loaded.predict(PATIENTS[:20], horizon=years) == model.at(years).predict(
            PATIENTS[:20]
        )
        assert loaded.at(years).validation == model.at(years).validation
    assert model.at(10).validation != model.at(10).at(5).validation == model.validation
    with pytest.raises(DataError, match=r"its horizons in years are 2, 5, 10\.$"):
        loaded.predict(PATIENTS[:1], horizon=3)


@pytest.mark.slow
def test_cut_offs_keep_their_sensitivity_and_specificity_under_censoring():
    population, rates = Population(loss=0.15), []
    truth = population.risks(NEW, 5)[0]
    settings = STUDY | {"id": None, "horizon": 5, "sensitivity": 0.9, "specificity": 0.8}
    for seed in range(3):
        cohort, study = make_cohort(population.draw(1_000, seed)[0], **settings, **QUICK_FITS)
        fit = fit_model(cohort, study, RULES["blend"], Workers(1))
        made = decide(fit.predictor.predict_raw(NEW), fit.rule, fit.thresholds)
        out, into = made.answered & ~made.positive, made.answered & made.positive
        rates.append([np.average(~out, weights=truth), np.average(~into, weights=1 - truth)])
    excess = np.mean(rates, axis=0) - [0.9, 0.8]
    assert ((excess > -0.02) & (excess < 0.06)).all()


@pytest.mark.slow
def test_a_folds_follow_up_reaches_neither_its_model_nor_that_models_weights(monkeypatch):
    records = POPULATION.draw(400, 0)[0]
    cohort, study = make_cohort(records, **STUDY, id=None, horizon=[5, 3], **QUICK_FITS)
    monkeypatch.setattr("reticent.training.splits.deal", lambda *_: np.arange(400))
    first = np.arange(400) % 4 == 0
    follow_up = replace(cohort.follow_up, years=np.where(first, 1.0, cohort.follow_up.years))
    other = replace(cohort, follow_up=follow_up, labels=follow_up.labels(5))
    before, after = (
        decide_all(fit_horizons(each, study, RULES["blend"], Workers(1))[1].fold_results, 0.0).risk
        for each in (cohort, other)
    )
    np.testing.assert_array_equal(take(before, first), take(after, first))
    assert not np.allclose(before, after, equal_nan=True)


@pytest.mark.slow
@needs_data
def test_paquids_held_out_risks_agree_with_aalen_johansen():
    study = open_study(DATA / "paquid_survival.csv", STUDY | {"horizon": [5, 10]} | QUICK_FITS)
    results = fit_horizons(read_cohort(study), study, RULES["blend"], Workers(1))
    means = [np.nanmean(decide_all(result.fold_results, 0.0).risk[:, 0]) for result in results]
    assert means == pytest.approx([0.051, 0.148], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["site", "year"])
@pytest.mark.parametrize("rule", ["blend", "lr:platt"])
def test_patients_of_a_kind_never_followed_to_the_horizon_are_not_called_events(column, rule):
    """All that is known of those who joined late is their early events."""
    random = np.random.default_rng(0)
    marker, onset = random.normal(size=900).round(2), random.exponential(9, 900)
    followed = random.uniform(0.5, 10, 900)
    if column == "site":
        followed = np.where(followed < 5, 0.8 * followed, followed)
    joined = (
        np.where(followed < 5, "late", "early") if column == "site" else (2026 - followed).round(1)
    )
    records = [
        {"marker": m, column: j, "time": min(t, c), "status": int(t <= c)}
        for m, j, t, c in zip(marker, joined.tolist(), onset, followed, strict=True)
    ]
    model = train(records, **PLAIN, rule=rule, **QUICK_FITS)
    late = [row for row, years in zip(records, followed, strict=True) if years < 4]
    assert mean_risk(model, late) == pytest.approx(1 - np.exp(-5 / 9), abs=0.12)
    (warning,) = (each for each in model.warnings if each.code == "rarely_followed")
    assert f"'{column}' shows best" in warning.message


def test_a_closing_date_that_cuts_off_the_late_years_sharply_leaves_them_no_weight():
    random = np.random.default_rng(0)
    year = random.choice(9, 4000, p=[0.16, 0.44, 0.17, 0.09, 0.05, 0.03, 0.02, 0.01, 0.03])
    onset = random.exponential(35, 4000)
    followed = np.minimum(14.5 - year - random.uniform(0, 0.4, 4000), random.exponential(60, 4000))
    follow_up = FollowUp(np.minimum(onset, followed), np.where(onset <= followed, EVENT, CENSORED))
    rows = np.column_stack([random.normal(size=4000), (year - year.mean()) / year.std()])
    weights, unfollowed, feature, _ = censoring_weights(follow_up, 10, rows)
    assert not weights[year >= 5].any()
    assert (unfollowed, feature) == (pytest.approx((year >= 5).mean(), abs=0.02), 1)
    assert np.average(onset <= 10, weights=weights) == pytest.approx(1 - np.exp(-10 / 35), abs=0.02)
