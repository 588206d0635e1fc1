"""Monitoring within a model's groups."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from reticent.arrays import logit, sigmoid
from reticent.model.trained import TrainedModel
from reticent.monitoring.groupings import groupings_of, memberships
from reticent.monitoring.groups import group_outcomes
from reticent.monitoring.promises import shortfall
from reticent.monitoring.report import VersionMonitor, monitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.persistence.storage import load_model, save_model
from reticent.records.db.store import Store
from tests.simulations import diagnoses
from tests.simulations.group_streams import (
    at_the_threshold,
    group_alarms,
    judged,
    scored,
    with_groups,
)
from tests.simulations.populations import case_control, population, steep_in_age, survey
from tests.simulations.streams import drift_alarm
from tests.support import QUICK_FITS, ROOT, codes, in_process, record, run, train_inside

COMMON = {"intercept": -1.6}
WOMEN = "sex is female"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def records(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


@pytest.fixture(scope="module")
def model():
    cohort = population(400, 0, **COMMON).records()
    return train_inside(cohort, rule="blend", positive="ill", **QUICK_FITS)


@pytest.fixture(scope="module")
def by_age():
    """With a cut-off for each third by age."""
    cohort = steep_in_age(450, 0).records()
    settings = {"sensitivity": 0.9, "subgroups": ["age"], **QUICK_FITS}
    return train_inside(cohort, rule="blend", positive="ill", **settings)


def changed(model, **changes):
    return TrainedModel(model.metadata.model_copy(update=changes), model.predictor)


def titles(alarm):
    return [group.title for group in alarm.groups]


def test_a_groups_figures_equal_a_count_by_hand(records, model, tmp_path):
    saved, patients = save_model(model, tmp_path / "m"), population(400, 1, **COMMON).records()
    patients = [p | {"id": f"new-{p['id']}"} for p in patients]
    patients[:3] = [p | {"sex": None} for p in patients[:3]]
    tracker = VersionMonitor(records, saved)
    entries = record(records, saved, patients[:150])
    tracker.report()
    entries += record(records, saved, patients[150:])
    record(records, saved, [p | {"sex": "female"} for p in patients[:50]])  # they count once
    report = tracker.report()
    assert report.groups == monitor(records, saved).groups
    women, _, unknown = report.groups[-3:]
    hers = [(p, e) for p, e in zip(patients, entries, strict=True) if p["sex"] == "female"]
    cells = Counter((p["outcome"], e.predicted_class) for p, e in hers)
    ill = sum(p["outcome"] == "ill" for p, _ in hers)
    answered = {name: cells["ill", name] + cells["well", name] for name in ("well", "ill")}
    assert (women.name, women.patients, women.outcomes) == ("female", len(hers), len(hers))
    assert (women.answered, women.state) == (answered, "no_alarm")
    for rate, count, total in (
        (women.share_answered, sum(answered.values()), len(hers)),
        (women.accuracy["well"], cells["well", "well"], answered["well"]),
        (women.sensitivity, ill - cells["ill", "well"], ill),
        (women.specificity, len(hers) - ill - cells["well", "ill"], len(hers) - ill),
    ):
        assert (rate.count, rate.total) == (count, total)
        exact = binomtest(count, total).proportion_ci(0.9)
        assert (rate.low, rate.high) == pytest.approx(tuple(exact), abs=1e-5)
    values = model.inputs.read(
        [{c.name: p[c.name] for c in model.metadata.columns} for p, _ in hers]
    )
    answers = zip(hers, model.predict(values, [""] * len(hers), 0.9), strict=True)
    pairs = [
        (p["outcome"] == "ill", said.risk.probability) for (p, _), said in answers if said.risk
    ]
    observed, expected = np.sum(pairs, axis=0)
    assert women.observed_over_expected["ill"].value == pytest.approx(observed / expected)
    assert (unknown.name, unknown.patients, unknown.state) == ("(missing)", 3, "too_few")
    assert [unknown.share_answered, unknown.sensitivity, *unknown.accuracy.values()] == [None] * 4
    assert unknown.observed_over_expected == {"ill": None}


def test_a_failed_group_is_named_everywhere_but_in_the_metrics(records, model, tmp_path):
    saved = save_model(model, tmp_path / "models/clinic")
    record(records, saved, population(700, 2, **COMMON, women=-1).records(prefix="n"))
    flags = tmp_path / "models/clinic", "--records", tmp_path / "records.db"
    shown = run("monitor", *flags, "--fail-on-alarm", status=3).stdout
    assert f"\n  Where {WOMEN}, " in shown
    assert next(line for line in shown.splitlines() if "sex: female" in line).endswith("ALARM")
    with in_process(tmp_path) as client:
        report = client.get("/models/clinic/monitoring").json()
        assert report == json.loads(run("monitor", *flags, "--json").stdout)
        assert [group["state"] for group in report["groups"][-2:]] == ["failed", "no_alarm"]
        (raised,) = client.get("/models/clinic/alarms").json()["alarms"]
        assert WOMEN in raised["leading"]
        metrics = client.get("/metrics").text
    assert (
        f'reticent_alarm{{alarm="accuracy",model="clinic",version="{saved.version}"}} 1' in metrics
    )
    assert "female" not in metrics
    run("acknowledge", *flags, "--alarm", "accuracy")
    assert "Not acknowledged" not in run("monitor", *flags).stdout


def test_a_fitted_model_alarms_for_a_group_that_it_serves_badly_and_seldom_otherwise(model, random):
    people = population(5000, 3, **COMMON)
    pool = scored(model, people)
    assert sum(a.raised for a in group_alarms(model, pool, people.risks, 20, random)) <= 2
    alarms = group_alarms(model, pool, population(5000, 3, **COMMON, women=0).risks, 20, random)
    assert sum(titles(alarm)[:1] == [WOMEN] for alarm in alarms) >= 16
    assert not any("sex is male" in titles(alarm) for alarm in alarms)


def test_a_group_raises_the_alarm_while_the_whole_looks_fine(model, random):
    alarms = [at_the_threshold(model, 4, random, first=0.78, others=0.96) for _ in range(20)]
    assert sum(alarm.leading == ("marker is 0",) for alarm in alarms) >= 16
    assert all(alarm.observations == 2000 for alarm in alarms)


def test_many_groups_at_their_threshold_seldom_raise_the_alarm(model, random):
    assert sum(at_the_threshold(model, 8, random).raised for _ in range(30)) <= 3


def test_risks_are_tested_though_nobody_is_answered_but_not_those_of_fitted_patients(model, random):
    risks, groups = random.uniform(0.15, 0.5, 1000), random.integers(2, size=(1000, 1))
    labels = random.random(1000) < sigmoid(logit(risks) + 2 * groups[:, 0])
    nobody, model = np.zeros(1000, dtype=bool), with_groups(model, 2)
    stream = judged((0.9, 0.9), nobody, nobody, risks, groups, labels)
    (failed,) = shortfall(model, stream).groups
    assert failed.message == (
        "Where marker is 1, some patients turn out 'ill' far more often than their risks say."
    )
    assert not shortfall(model, replace(stream, fitted=~nobody)).raised


def test_censoring_that_hides_the_well_fails_no_group(model, random):
    risks, groups = np.full(3000, 0.3), random.integers(2, size=(3000, 1))
    labels, nobody = random.random(3000) < risks, np.zeros(3000, dtype=bool)
    known, model = labels | (random.random(3000) < 0.2), with_groups(model, 2)
    stream = judged((0.9, 0.9), nobody, nobody, risks, groups, labels)
    assert shortfall(model, replace(stream, weights=1.0 * known)).raised
    weighted = replace(stream, weights=known * np.where(labels, 1.0, 5.0))
    assert not shortfall(model, weighted).raised
    ratio = group_outcomes(model, weighted)[0][0].observed_over_expected["ill"]
    assert 0.75 < ratio.low < 1 < ratio.high < 1.25


@pytest.mark.parametrize(
    ("own_cutoff", "sensitivity", "failed"),
    [(True, 0.83, True), (False, 0.83, False), (False, 0.7, True)],
)
def test_a_group_without_its_own_cut_off_has_leeway(
    by_age, random, own_cutoff, sensitivity, failed
):
    rule = by_age.metadata.rule
    model = by_age if own_cutoff else changed(by_age, rule=replace(rule, groups=None))
    groups, ill = random.integers(3, size=(6000, 1)), np.ones(6000, dtype=bool)
    missed = random.random(6000) > np.where(groups[:, 0] == 2, sensitivity, 0.99)
    stream = judged(model.metadata.thresholds, missed, ~ill, np.full(6000, 0.1), groups, ill)
    found = [(group.name, group.measures) for group in shortfall(model, stream).groups]
    oldest = model.metadata.groupings[0].names[2]
    assert found == ([(oldest, ("sensitivity",))] if failed else [])


def test_several_classes_have_groups_too(records, differential, tmp_path):
    model = differential._trained
    study = model.metadata.study.model_copy(update={"subgroups": ("x5", "ward")})
    saved = save_model(changed(model, study=study, groupings=()), tmp_path / "m")
    (grouping,) = groupings_of(saved.model)
    patients = [
        p | {"outcome": "LBD"} if p["x5"] > grouping.edges[1] else p
        for p in diagnoses.records(450, 5)
    ]
    record(records, saved, [p | {"id": f"new-{n}"} for n, p in enumerate(patients)])
    report = monitor(records, saved)
    assert [group.state for group in report.groups] == ["no_alarm", "no_alarm", "failed"]
    assert "possible_classes" in report.alarms.accuracy.groups[0].measures
    worst = report.groups[2]
    assert (worst.sensitivity, worst.stayed_possible["AD"]) == (None, None)
    assert worst.stayed_possible["LBD"].value < 0.7
    assert worst.observed_over_expected["LBD"].low > 2
    assert "groups_not_monitored" in codes(report.warnings)


def test_a_model_that_stores_no_groups_gets_about_those_of_training(model):
    age, sex = groupings_of(changed(model, groupings=()))
    assert sex == model.metadata.groupings[1]
    assert age.edges == pytest.approx(model.metadata.groupings[0].edges, abs=1)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_sex_that_is_a_number_is_not_cut_into_bands(ranges):
    cohort = [p | {"sex": 1 + (n % 5 == 0)} for n, p in enumerate(steep_in_age(100, 0).records())]
    model = train_inside(cohort, features={"sex": {"type": "numeric"}, "marker": {}}, folds=4)
    old = changed(model, groupings=(), ranges=model.metadata.ranges if ranges else None)
    assert groupings_of(old) == model.metadata.groupings


@pytest.mark.parametrize("name", ["format-1", "format-2-blend"])
def test_a_released_model_has_groups(name):
    model = load_model(ROOT / "tests/fixtures/models" / name).model
    values = model.inputs.read([each.features for each in model.metadata.references])
    assert groupings_of(model)[0].column.lower() == "age"
    assert (memberships(model, values)[:, 0] >= 0).all()


@pytest.mark.parametrize("told", ["prevalence", "sample_weight"])
def test_the_population_that_a_model_was_told_about_is_no_drift(told):
    people, weights = (case_control(150, 150, 0), None) if told == "prevalence" else survey(400, 0)
    setting = {told: 0.05 if weights is None else "stands_for"}
    model = train_inside(people.records(weights), positive="ill", folds=4, **setting)
    values = model.inputs.read(population(2000, 1).patients())
    assert not drift_alarm(model, values).raised
    assert drift_alarm(changed(model, sampled=False, population=None), values).raised
    values[1000:, 0] += 1
    assert drift_alarm(model, values).leading == ("marker",)


def test_a_shadow_answers_with_its_groups_cut_offs(records, by_age, tmp_path):
    pooled = changed(by_age, rule=replace(by_age.metadata.rule, groups=None))
    served = replace(save_model(by_age, tmp_path / "m"), model=pooled)
    shadow, people = replace(served, model=by_age), steep_in_age(400, 1)
    record(records, served, people.records(prefix="n"), threshold=None)
    found = ShadowMonitor(records, served, shadow).report()
    values = by_age.inputs.read(people.patients())
    own = by_age.predict(values, [""] * 400, by_age.metadata.thresholds)
    assert +Counter(found.shadow.answers) == Counter(each.predicted_class for each in own)
    assert found.shadow.answers["well"] < found.served.answers["well"]
