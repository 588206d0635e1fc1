"""Validation by site and by time: who trains, who is tested, and what comes out."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from reticent import DataError, StudyError
from reticent.evaluation.designs.by_site import SMALL_SITES, training_rows, validate_by_site
from reticent.evaluation.designs.by_time import validate_by_time
from reticent.evaluation.runs import Design, plan_evaluation
from reticent.metrics.pooling import pool
from reticent.tables import table_from_records
from reticent.training.parallel import Workers
from tests.support import codes, features_of, make_records, train, with_defaults

RULE = {"rule": "ridge:platt", "folds": 4, "classifiers": {"ridge": {"C": 0.3}}}
SITES = ("Leeds", "Porto", "Umeå")


def planned(records, settings=None, **design):
    table = table_from_records(records)
    return plan_evaluation(table, with_defaults(RULE | (settings or {})), Design(**design))


def by_site(records, **settings):
    plan = planned(records, settings, by_site="site")
    return validate_by_site(plan.cohort, plan.study, plan.sites, Workers(jobs=1))


def at_sites(records):
    return [record | {"site": SITES[n % 3]} for n, record in enumerate(records)]


def in_years(records, spell=lambda year: year):
    return [r | {"seen": spell(2010 + n * 9 // len(records))} for n, r in enumerate(records)]


def auc_of_a_model_trained_by_hand(training, tested, without):
    model = train(training, drop=[without], **RULE)
    made = model.predict(
        [{k: v for k, v in features_of(r).items() if k != without} for r in tested]
    )
    given = [
        (r["outcome"] == "converter", p.risk.probability)
        for r, p in zip(tested, made, strict=True)
        if p.risk
    ]
    return roc_auc_score(*zip(*given, strict=True))


def test_each_site_gets_the_figures_of_a_hand_written_loop():
    records = at_sites(make_records(240, signal=0.4))
    found = by_site(records)
    assert [site.name for site in found.sites] == list(SITES)
    for site in found.sites:
        others, own = ([r for r in records if (r["site"] == site.name) == at] for at in (0, 1))
        assert site.auc.value == pytest.approx(auc_of_a_model_trained_by_hand(others, own, "site"))
    assert found.pooled.rows == 240
    assert (
        f"The average site has AUC {found.averages['auc'].estimate.value:.2f}" in found.summary[0]
    )


def test_a_site_where_the_model_fails_is_named():
    records = at_sites(make_records(450))
    noise = make_records(450, seed=3, signal=0)
    records = [r | noise[n] if r["site"] == "Porto" else r for n, r in enumerate(records)]
    cautions = " ".join(by_site(records).cautions)
    assert "At site 'Porto', the risks were not shown to rank patients" in cautions
    assert "'Porto', the threshold was refuted" in cautions


def test_a_patient_seen_at_two_sites_trains_the_model_of_neither():
    records = at_sites(make_records(90))
    records += [
        records[0] | {"site": "porto ", "age": 61.5},
        records[1] | {"id": "x", "site": None},
    ]
    plan = planned(records, by_site="SITE")
    assert codes(plan.sites.notices) == ["no_site", "several_sites"]
    trains = {name: training_rows(plan.cohort, plan.sites, name) for name in plan.sites.rows}
    assert {name: rows[[0, 90, 91]].tolist() for name, rows in trains.items()} == {
        "Leeds": [False, False, False],
        "Porto": [False, False, False],
        "Umeå": [True, True, False],
    }
    assert "site" not in [column.name for column in plan.cohort.columns]


def test_small_sites_are_tested_together_and_a_site_of_one_class_has_no_auc():
    records = [
        r | {"site": f"tiny {n % 4}" if n < 24 else SITES[n % 2]}
        for n, r in enumerate(make_records(200))
    ]
    records += [r | {"id": f"w{r['id']}", "site": "Well"} for r in make_records(50, seed=2)[2::5]]
    records += [r | {"id": f"v{r['id']}", "site": "Well"} for r in make_records(50, seed=2)[3::5]]
    found = by_site(records)
    sites = {site.name: site for site in found.sites}
    assert (sites[SMALL_SITES].rows, sites["Well"].rows, sites["Well"].auc) == (24, 20, None)
    assert sites["Well"].note == "No patient is 'converter'."
    assert codes(found.notices) == ["small_sites", "site_not_assessed"]
    assert found.averages["auc"].sites == 3


@pytest.mark.parametrize(
    ("design", "error", "message"),
    [
        ({"by_site": "outcome"}, StudyError, "holds the id or the outcome"),
        ({"by_site": "centre"}, DataError, "has no column 'centre'"),
        ({"by_site": "one"}, DataError, "takes two sites or more"),
        ({"by_time": "one"}, DataError, "Every patient enters at the same time"),
        ({"test_from": "2015"}, StudyError, "--test-from needs --by-time"),
        ({"by_time": "seen", "test_from": "2030"}, DataError, "runs from 2010 to 2018"),
        ({"by_time": "seen", "test_from": "2011"}, DataError, "Training takes 10 patients"),
        ({"by_time": "seen", "test_from": "soon"}, StudyError, "give a number such as 2020"),
    ],
)
def test_a_design_that_cannot_work_is_refused_before_any_fitting(design, error, message):
    with pytest.raises(error, match=message):
        planned([r | {"one": 2000} for r in in_years(make_records(90))], **design)


def test_pooling_agrees_with_the_bcg_trials_as_metafor_analyses_them():
    """Colditz (1994). The figures are those published for rma(yi, vi, method = "DL")."""
    treated, of_treated, controls, of_controls = np.array([
        (4, 123, 11, 139), (6, 306, 29, 303), (3, 231, 11, 220), (62, 13598, 248, 12867),
        (33, 5069, 47, 5808), (180, 1541, 372, 1451), (8, 2545, 10, 629), (505, 88391, 499, 88391),
        (29, 7499, 45, 7277), (17, 1716, 65, 1665), (186, 50634, 141, 27338), (5, 2498, 3, 2341),
        (27, 16913, 29, 17854),
    ]).T  # fmt: skip
    ratios = np.log(treated / of_treated * of_controls / controls)
    found = pool(ratios, 1 / treated - 1 / of_treated + 1 / controls - 1 / of_controls, 0.025)
    assert (found.mean, found.between) == pytest.approx((-0.7141, 0.3088), abs=1e-4)


def test_the_average_and_a_new_site_fall_in_their_intervals():
    random, hits = np.random.default_rng(0), []
    for _ in range(1500):
        variances = random.uniform(0.01, 0.05, 8)
        *truths, new = random.normal(1, 0.4, 9)
        found = pool(random.normal(truths, np.sqrt(variances)), variances, 0.025)
        (low, high), (least, most) = found.interval, found.prediction
        hits.append((low <= 1 <= high, least <= new <= most))
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.945], abs=0.02)


def test_equal_sites_give_a_fixed_effect_mean_and_two_give_no_forecast():
    found = pool(np.array([2.0, 2.0]), np.array([0.02, 0.02]), 0.025)
    assert found.interval == pytest.approx(stats.t.interval(0.95, 1, 2, 0.1))
    assert found.prediction is None


@pytest.mark.parametrize(
    ("spell", "start"),
    [(int, None), (lambda y: f"{y}-03-17", "2016"), (lambda y: f"17.03.{y}", "2016-01-01")],
)
def test_the_past_trains_and_the_last_third_is_tested(spell, start):
    records = in_years(make_records(270, signal=0.4), spell)
    plan = planned(records, by_time="seen", test_from=start)
    found = validate_by_time(plan.study, plan.periods, Workers(jobs=1))
    assert [(year.name, year.rows) for year in found.years] == [
        ("2016", 30), ("2017", 30), ("2018", 30),
    ]  # fmt: skip
    expected = auc_of_a_model_trained_by_hand(records[:180], records[180:], "seen")
    assert found.pooled.auc.value == pytest.approx(expected)


def test_a_studys_last_year_limits_the_cohort_but_not_the_test_by_time():
    include = {"include": {"seen": {"min": 2011, "max": 2015}}}
    plan = planned(in_years(make_records(180)), include, by_time="seen", test_from="2016")
    assert (len(plan.cohort.labels), plan.periods.earlier.sum(), plan.periods.later.sum()) == (
        100,
        100,
        60,
    )
    assert "from 2011 on count in the validation by time" in plan.periods.cohort.notices[0].message


def test_a_rule_for_a_score_that_was_not_given_is_refused():
    with pytest.raises(StudyError, match="the study gives no score"):
        planned(make_records(60), {"rule": "score:platt"})


def test_later_visits_of_earlier_patients_neither_train_nor_test():
    records = in_years(make_records(180))
    returned = [r | {"seen": 2018, "age": r["age"] + 8} for r in records[:7]]
    plan = planned(records + returned, by_time="seen", test_from="2016")
    assert (plan.periods.earlier.sum(), plan.periods.later.sum()) == (120, 60)
    found = validate_by_time(plan.study, plan.periods, Workers(jobs=1))
    assert found.notices[0].message.startswith(
        "Rows from 2016 on of patients who were first seen earlier: 7."
    )
