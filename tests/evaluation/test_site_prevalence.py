"""Recalibrating to a site's prevalence, against simulated patients whose true risks are known."""

from dataclasses import replace

import numpy as np
import pytest

import reticent
from reticent.arrays import logit, sigmoid, take
from reticent.errors import DataError, ModelError, TooFewPatientsError
from reticent.persistence.storage import load_model
from reticent.serving.registry.descriptions import describe
from tests.simulations.populations import case_control, population, steep_in_age, survey
from tests.support import QUICK_FITS, ROOT, codes, run, train, write_csv

FIXTURES = ROOT / "tests/fixtures/models"
TARGETS = {"sensitivity": 0.9, "specificity": 0.9}


def blend(people, **settings):
    return train(
        people.records(), rule="blend", positive="ill", **QUICK_FITS | {"folds": 3}, **settings
    )


def predicted(model, people):
    """The risks, with NaN where there is none, and the answers."""
    made = model.predict(people.patients())
    risks = np.array([each.risk.probability if each.risk else np.nan for each in made])
    return risks, np.array([each.predicted_class for each in made]), made


def kept(answers, chances, wrong):
    """The expected share of a class that is not given the ``wrong`` answer."""
    return np.average(answers != wrong, weights=chances)


@pytest.fixture(scope="module")
def enriched():
    return blend(case_control(300, 300, 0), **TARGETS)


@pytest.fixture(scope="module")
def by_age():
    return blend(steep_in_age(1000, 0), subgroups="age", **TARGETS)


def test_where_only_the_base_rate_differs_the_risks_and_the_promises_hold(enriched, tmp_path):
    site, later = population(2000, 1), population(4000, 2)
    enriched.recalibrate(site.patients(), prevalence=0.05).save(tmp_path / "m")
    model = reticent.load(tmp_path / "m")
    assert np.nanmean(predicted(model, site)[0]) == pytest.approx(0.05, abs=1e-6)
    (risks, answers, made), (old, were, _) = predicted(model, later), predicted(enriched, later)
    assert np.nanmean(abs(risks - later.risks)) < 0.02 < 0.1 < np.nanmean(abs(old - later.risks))
    assert kept(answers, later.risks, "well") > 0.87
    assert kept(answers, 1 - later.risks, "ill") > 0.87
    assert not {code for each in made if not each.reason for code in each.warning_codes}
    assert np.mean(answers == were) > 0.9
    quoted = model._metadata.answers_at(model._metadata.thresholds, 1)
    assert quoted.low < later.risks[answers == "ill"].mean() < quoted.high < 0.6

    assert (model.prevalence.prevalence, model.prevalence.basis) == (0.05, "site")
    assert "equal_classes" in codes(enriched.warnings)
    assert codes(model.warnings) == ["not_validated_at_site", "no_id"]
    assert (model.recalibration, model.zones) == (None, enriched.zones)
    assert model.validation == enriched.validation
    with pytest.raises(ModelError, match="no equation"):
        model.equation()


def test_where_the_patients_differ_their_prevalence_is_not_counted_twice(by_age):
    everyone = steep_in_age(8000, 3)
    site = take(everyone, everyone.columns["age"] > 73)
    truth = site.risks.mean()
    old, _, _ = predicted(by_age, site)
    by_prior_odds = sigmoid(
        logit(old[~np.isnan(old)]) + logit(truth) - logit(by_age.prevalence.prevalence)
    )
    risks, answers, _ = predicted(by_age.recalibrate(site.patients(), prevalence=truth), site)
    assert np.nanmean(by_prior_odds) > truth + 0.12
    assert np.nanmean(abs(risks - site.risks)) < 0.04
    assert kept(answers, site.risks, "well") > 0.87
    assert kept(answers, 1 - site.risks, "ill") > 0.87


def test_the_sites_own_risks_tighten_a_cut_off_that_moving_would_leave_too_lax(enriched):
    everyone = population(5000, 4)
    mild = take(everyone, everyone.columns["marker"] < 1)
    model = enriched.recalibrate(mild.patients(), prevalence=mild.risks.mean())
    assert kept(predicted(enriched, mild)[1], mild.risks, "well") < 0.8
    assert kept(predicted(model, mild)[1], mild.risks, "well") > 0.87


def test_each_group_keeps_its_sensitivity_and_nobody_new_is_answered(by_age, tmp_path):
    site = population(4000, 5, intercept=-3.4, marker=1.0, age=1.6)
    model = by_age.recalibrate(site.patients(), prevalence=site.risks.mean())
    answers, were = predicted(model, site)[1], predicted(by_age, site)[1]
    assert np.all((answers == were) | (answers == "unpredictable"))
    (grouping,) = model._metadata.groupings
    for rows in grouping.members(site.columns["age"]).T[:-1]:
        assert kept(answers[rows], site.risks[rows], "well") > 0.87
    model.save(tmp_path / "m")
    facts = describe(load_model(tmp_path / "m"))
    assert [each.name for each in facts.group_cutoffs] == list(grouping.names)
    (young,) = model.predict([site.patients()[0] | {"age": 60}])
    assert young.cutoffs.rule_out == facts.group_cutoffs[0].rule_out["ill"]
    assert young.cutoffs.rule_out < facts.group_cutoffs[2].rule_out["ill"]
    assert facts.prevalence.statement.endswith("as was stated for this site.")
    assert facts.groups == by_age.groups != ()


@pytest.mark.parametrize("prevalence", [0.01, 0.6])
def test_a_withheld_class_stays_withheld_for_the_same_patients(enriched, prevalence):
    trained, site = enriched._whole, population(300, 6)
    own, *rest = trained.metadata.validation_by_class
    level = own.thresholds["ill"]
    poor = replace(own.classes["ill"], accuracy=level / 2, low=level / 3, high=level * 0.9)
    changes = {
        "rule": replace(trained.metadata.rule, withheld_from=(None, level)),
        "validation_by_class": (replace(own, classes=own.classes | {"ill": poor}), *rest),
    }
    before = reticent.Model(replace(trained, metadata=trained.metadata.model_copy(update=changes)))
    after = before.recalibrate(site.patients(), prevalence=prevalence)
    assert "class_withheld" in [each.reason for each in predicted(before, site)[2]]
    for model in (after, after.recalibrate(site.patients(), prevalence=0.005)):
        assert "ill" not in predicted(model, site)[1]
        assert "threshold_refuted" in codes(model.warnings)


def test_the_sites_weights_count(enriched):
    people, weights = survey(900, 7)
    rows = [{**p, "w": w} for p, w in zip(people.patients(), weights.tolist(), strict=True)]
    risks = predicted(enriched.recalibrate(rows, prevalence=0.05, sample_weight="w"), people)[0]
    given = ~np.isnan(risks)
    assert np.average(risks[given], weights=weights[given]) == pytest.approx(0.05, abs=1e-6)
    assert np.nanmean(risks) > 0.15


def test_the_command_says_that_nothing_was_validated_and_a_refresh_waits(enriched, tmp_path):
    first = write_csv(tmp_path / "first.csv", case_control(300, 300, 0).records())
    blank = [record | {"outcome": ""} for record in population(150, 8).records(prefix="s")]
    table, folder = write_csv(tmp_path / "site.csv", blank), tmp_path / "m"
    enriched.save(folder)
    assert "with --prevalence" in run("recalibrate", folder, table, status=1).stderr
    done = run("recalibrate", folder, table, "--prevalence", 0.05)
    assert "without outcomes. Among the site's 150 patients" in done.stdout
    assert "not validated at this site" in done.stderr
    assert "few_to_shift" in codes(reticent.load(folder).warnings)
    for source in ((), (first,)):
        assert run("refresh", folder, *source).stdout.startswith("held: The model was recalibrated")


def test_a_released_blend_is_shifted():
    model = reticent.load(FIXTURES / "format-2-blend")
    examples = [each.features for each in model._metadata.references]
    site = [each for each in examples for _ in range(30)]
    made = model.recalibrate(site, prevalence=0.1).predict(site)
    assert np.mean([each.risk.probability for each in made if each.risk]) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("format-1-r3-cross", "vote, so it has no one risk to shift"),
        ("format-2-certified", "the certified rule proves nothing without them"),
        ("format-2-follow-up", "cannot describe an outcome with follow-up"),
    ],
)
def test_other_models_are_refused(name, why):
    model = reticent.load(FIXTURES / name)
    with pytest.raises(ModelError, match=f"{why}. Recalibrate on patients whose outcomes"):
        model.recalibrate([dict.fromkeys(model.features, 1)], prevalence=0.1)


def test_several_classes_are_refused(differential):
    with pytest.raises(ModelError, match="one prevalence cannot describe"):
        differential.recalibrate([dict.fromkeys(differential.features, 1)], prevalence=0.1)


def test_patients_who_cannot_stand_for_the_site_are_refused(enriched):
    with pytest.raises(TooFewPatientsError, match="it takes 100"):
        enriched.recalibrate(population(99, 9).patients(), prevalence=0.05)
    other_units = [p | {"age": 12 * p["age"]} for p in population(200, 9).patients()]
    with pytest.raises(DataError, match="declines 100% of these patients"):
        enriched.recalibrate(other_units, prevalence=0.05)
    with pytest.raises(DataError, match="those that the model was fitted on"):
        enriched.recalibrate(case_control(300, 300, 0).patients(), prevalence=0.05)


def test_a_sites_case_control_table_is_weighted_to_its_prevalence(by_age):
    world = {"intercept": -3.4, "marker": 1.0, "age": 1.6}
    later, sample = population(4000, 10, **world), case_control(400, 400, 11, **world)
    truth = later.risks.mean()
    model = by_age.recalibrate(sample.records(prefix="s"), prevalence=truth)
    risks, answers, _ = predicted(model, later)
    assert np.nanmean(abs(risks - later.risks)) < 0.02
    assert model.recalibration.after.observed == pytest.approx(truth, abs=0.005)
    assert (model.prevalence.prevalence, model.prevalence.basis) == (truth, "stated")
    assert model._metadata.groupings == by_age._metadata.groupings
    assert model.group_cutoffs != by_age.group_cutoffs
    middle = model._metadata.groupings[0].members(later.columns["age"])[:, 1]
    assert kept(answers[middle], later.risks[middle], "well") > 0.85
