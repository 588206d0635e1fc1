"""A sensitivity and a specificity that hold within each declared group."""

from dataclasses import replace

import numpy as np
import pytest

from reticent.cohort.subgroups import split_by
from reticent.model.decision import decide
from reticent.persistence.storage import load_model, save_model
from reticent.schemas.thresholds import Thresholds
from reticent.training.thresholds.cutoffs import level_for_few
from tests.simulations.diagnoses import World
from tests.simulations.populations import steep_in_age
from tests.support import QUICK_FITS, make_cohort, train_inside

TARGETS = {"rule": "blend", "positive": "ill", "sensitivity": 0.9, "specificity": 0.9, **QUICK_FITS}
CLINIC = steep_in_age(6000, 99)


def by_age(model):
    """Each third's true sensitivity and specificity."""
    metadata, values = model.metadata, model.inputs.read(CLINIC.patients())
    made = decide(model.predict_raw(values), metadata.rule, metadata.thresholds, values)
    out, into = made.answered & ~made.positive, made.answered & made.positive
    return [
        [
            1 - np.average(wrong, weights=rows * chance)
            for wrong, chance in ((out, CLINIC.risks), (into, 1 - CLINIC.risks))
        ]
        for rows in split_by(metadata.groupings, metadata.columns, values)["age"].values()
    ]


@pytest.fixture(scope="module")
def declared():
    return train_inside(steep_in_age(1500, 0).records(), subgroups=["age", "sex"], **TARGETS)


@pytest.fixture(scope="module")
def guessed():
    return train_inside(steep_in_age(1500, 0).records(), **TARGETS)


@pytest.mark.slow
def test_each_age_group_gets_its_targets_on_average():
    cohorts = (steep_in_age(1200, seed).records() for seed in range(1, 7))
    found = [by_age(train_inside(each, subgroups="age", **TARGETS)) for each in cohorts]
    assert np.mean(found, axis=0).min() >= 0.89


def test_pooled_cutoffs_fail_the_young_and_the_old_and_declared_groups_mend_that(declared, guessed):
    assert guessed.metadata.rule.groups is None
    assert guessed.metadata.thresholds == declared.metadata.thresholds
    (young, _), _, (_, old) = by_age(guessed)
    assert young < 0.7
    assert old < 0.8
    assert np.min(by_age(declared)) > 0.83


def test_an_answer_follows_the_cutoffs_that_it_names(declared, guessed):
    values = declared.inputs.read(CLINIC.patients()[:400])
    pooled = guessed.predict(values[:1], [""])[0].cutoffs
    assert (pooled.rule_out_group, pooled.rule_in_group) == (None, None)
    named = set()
    for row, made in enumerate(declared.predict(values, [""] * 400)):
        cutoffs = made.cutoffs
        assert cutoffs.rule_out <= pooled.rule_out < pooled.rule_in <= cutoffs.rule_in
        assert (cutoffs.rule_out < pooled.rule_out) == bool(cutoffs.rule_out_group)
        if made.risk and made.reason != "class_withheld":
            assert (made.predicted_class == "well") == (made.risk.probability <= cutoffs.rule_out)
            assert (made.predicted_class == "ill") == (made.risk.probability >= cutoffs.rule_in)
        if row < 20:
            assert declared.predict(values[row : row + 1], [""]) == [made]
        named |= {cutoffs.rule_out_group, cutoffs.rule_in_group}
    young, _, old, _ = declared.metadata.groupings[0].names
    assert {f"age is {young}", f"age is {old}"} <= named


def test_a_patient_of_unknown_age_gets_the_strictest(declared):
    patient = CLINIC.patients()[0]
    values = declared.inputs.read([patient | {"age": age} for age in (60, 85, None)])
    young, old, unknown = declared.cutoffs(values, declared.metadata.thresholds)
    assert (unknown.rule_out, unknown.rule_in) == (young.rule_out, old.rule_in)
    assert unknown.rule_out_group == "age is unknown"


def test_raising_a_threshold_only_withdraws_answers(declared):
    values, metadata = declared.inputs.read(CLINIC.patients()[:1000]), declared.metadata
    raw, (negative, positive) = declared.predict_raw(values), metadata.thresholds
    answered = [
        decide(raw, metadata.rule, Thresholds(negative + step, positive + step), values).answered
        for step in (-0.001, 0, 0.001)
    ]
    assert not (answered[1] & ~answered[0]).any()
    assert not (answered[2] & ~answered[1]).any()
    assert answered[0].sum() > answered[1].sum() + 50


def test_the_cutoffs_are_saved(declared, tmp_path):
    save_model(declared, tmp_path / "m")
    assert load_model(tmp_path / "m").model.metadata.rule == declared.metadata.rule


def test_groups_without_a_promise_are_named():
    model = train_inside(
        steep_in_age(200, 0).records(), subgroups=["age", "sex"], drop="sex", **TARGETS
    )
    said = {notice.code: notice.message for notice in model.metadata.notices}
    assert "too few where age is up to" in said["group_too_small"]
    assert "'sex'" in said["group_not_a_feature"].replace('"', "'")


@pytest.mark.parametrize(
    ("risks", "level"),
    [
        ([0.02, 0.03, 0.04, *[0.5] * 6], 0.9801),  # three of nine were ruled out
        ([0.02, *[0.5] * 8], 0.0),  # which chance explains
        ([0.02, 0.03, 0.04], 0.0),
    ],
)
def test_a_small_group_gets_a_cutoff_only_if_it_refutes_the_pooled_one(risks, level):
    cohort, _ = make_cohort(steep_in_age(100, 0).records(), positive="ill")
    given = np.full(100, np.nan)
    given[np.flatnonzero(cohort.labels)[: len(risks)]] = risks
    assert level_for_few(given, cohort, 0, 0.95, 0.95) == level


def test_several_classes_stay_possible_within_each_group():
    world = World(3, 2)
    first = next(name for name in world.records(1)[0] if name not in ("id", "outcome"))
    settings = {"rule": "blend", "sensitivity": 0.9, "subgroups": first, **QUICK_FITS}
    model, new = train_inside(world.records(1500), **settings), world.records(4000, seed=1)
    metadata = model.metadata
    values = model.inputs.read([{c.name: r[c.name] for c in metadata.columns} for r in new])
    labels = np.array([metadata.classes.index(record["outcome"]) for record in new])
    made = decide(model.predict_raw(values), metadata.rule, 0.5, values)
    kept = made.possible[np.arange(len(new)), labels]
    groups = split_by(metadata.groupings, metadata.columns, values)[first].values()
    levels = metadata.rule.groups.features[0].levels
    shares = [
        kept[rows & (labels == label)].mean()
        for rows, own in zip(groups, levels, strict=False)
        for label in np.flatnonzero(own)
    ]
    assert len(shares) > 5
    assert min(shares) > 0.85
    without = replace(metadata.rule, groups=None)
    pooled = decide(model.predict_raw(values), without, 0.5).possible[np.arange(len(new)), labels]
    assert min(pooled[rows & (labels == k)].mean() for rows in groups for k in range(3)) < 0.85
