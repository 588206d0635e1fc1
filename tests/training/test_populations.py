"""Risks for the population that a sample stands for, against the simulated truth."""

from dataclasses import replace

import numpy as np
import pytest

import reticent
from reticent.arrays import logit, take
from reticent.cohort.subgroups import age_and_sex
from reticent.errors import DataError, StudyError
from reticent.model.decision import ANSWERED, BELOW_THRESHOLD, decide
from reticent.persistence.storage import load_model, save_model
from reticent.training.group_measures import results_of
from tests.simulations.diagnoses import World
from tests.simulations.populations import case_control, population, survey
from tests.support import QUICK_FITS, codes, make_cohort, train, train_inside

BLEND = {"rule": "blend", "positive": "ill", **QUICK_FITS}
CLINIC = population(6000, 99)
STUDY = case_control(150, 150, 0)


def decided(model, patients=None, threshold=0.7):
    values = model.inputs.read(patients or CLINIC.patients())
    return decide(model.predict_raw(values), model.metadata.rule, threshold)


@pytest.fixture(scope="module")
def stated():
    return train_inside(STUDY.records(), prevalence=0.05, **BLEND)


@pytest.fixture(scope="module")
def enriched():
    return train_inside(STUDY.records(), **BLEND)


def test_a_stated_prevalence_gives_the_populations_risks_and_honest_positives(stated, enriched):
    right, wrong = decided(stated), decided(enriched)
    assert np.nanmean(abs(right.risk[:, 0] - CLINIC.risks)) < 0.02
    assert np.nanmean(abs(wrong.risk[:, 0] - CLINIC.risks)) > 0.1
    called = right.answered & right.positive
    assert called.sum() > 20
    assert CLINIC.risks[called].mean() == pytest.approx(right.estimate[called].mean(), abs=0.1)
    assert CLINIC.risks[wrong.answered & wrong.positive].mean() < 0.5


def test_only_the_odds_move_with_or_without_gaps(stated, enriched):
    patients = CLINIC.patients()[:50]
    patients += [each | {"score": None} for each in patients]
    after, before = (logit(decided(m, patients).risk[:, 0], 1e-12) for m in (stated, enriched))
    moved = (after - before)[~np.isnan(after)]
    assert len(moved) > 90
    assert moved == pytest.approx(np.log(0.05 / 0.95), abs=1e-6)


def test_validation_is_of_the_population(stated):
    zones, clinic = stated.metadata.zones, decided(stated, threshold=0.9)
    ruled_out = clinic.answered & ~clinic.positive
    assert zones.rule_out.share == pytest.approx(ruled_out.mean(), abs=0.06)
    assert zones.rule_out.events.value == pytest.approx(CLINIC.risks[ruled_out].mean(), abs=0.01)
    assert zones.sensitivity.high - zones.sensitivity.low < 0.15  # of 150 cases, not of 8


def test_right_answers_among_cases_alone_prove_little_in_a_group(stated):
    cohort, _ = make_cohort(STUDY.records(), prevalence=0.05, positive="ill")
    made = decided(stated, STUDY.patients())
    only_cases = np.where(cohort.labels & (cohort.labels.cumsum() <= 40), ANSWERED, BELOW_THRESHOLD)
    made = replace(made, reason=only_cases, called=np.ones(300, np.intp))
    accuracy = results_of(cohort, made).measure("accuracy", 1)
    # Three unseen false alarms would be no surprise, and each stands for 19 of these cases.
    assert accuracy.value == 1
    assert 0.15 < accuracy.interval(0.05)[0] < 40 / (40 + 3 * 19)


def test_weights_by_class_are_a_prevalence(stated):
    records = STUDY.records(np.where(STUDY.ill, 2.0, 38.0))
    model = train_inside(records, sample_weight="stands_for", **BLEND)
    assert "stands_for" not in [column.name for column in model.metadata.columns]
    assert decided(model).risk == pytest.approx(decided(stated).risk, nan_ok=True, abs=1e-9)
    assert model.metadata.population.prevalence == pytest.approx(0.05)


def test_a_surveys_weights_give_the_populations_risks():
    people, weights = survey(600, 1)
    model = train_inside(people.records(weights), sample_weight="stands_for", **BLEND)
    assert np.nanmean(abs(decided(model).risk[:, 0] - CLINIC.risks)) < 0.02
    assert model.metadata.population.prevalence == pytest.approx(0.05, abs=0.012)


def test_weights_restore_the_shares_of_several_classes():
    records = World(3, 4).records(900)
    common, drawn = records[0]["outcome"], []
    for number, record in enumerate(records):
        if record["outcome"] != common or number % 4 == 0:
            drawn.append(record | {"stands_for": 4 if record["outcome"] == common else 1})
    model = train(drawn, rule="blend", sample_weight="stands_for", **QUICK_FITS)
    made = model.predict([{k: v for k, v in r.items() if k != "outcome"} for r in records])
    mean = np.mean([each.probabilities[common] for each in made if each.probabilities])
    assert mean == pytest.approx(np.mean([r["outcome"] == common for r in records]), abs=0.04)


def test_the_shift_is_saved_and_a_sites_outcomes_can_undo_it(stated, tmp_path):
    save_model(stated, tmp_path / "m")
    loaded = load_model(tmp_path / "m").model
    np.testing.assert_array_equal(decided(loaded).risk, decided(stated).risk)
    assert loaded.metadata.population == stated.metadata.population
    site = population(1500, 5, intercept=-3.0)
    local = reticent.load(tmp_path / "m").recalibrate(site.records(prefix="s"))
    risks = local.decide(site.patients())["risk"].to_numpy(float)
    assert np.nanmean(risks) == pytest.approx(site.ill[~np.isnan(risks)].mean(), abs=0.005)


def test_equal_classes_are_said_to_be_enriched_until_a_prevalence_is_given(stated, enriched):
    assert enriched.metadata.population.equal_classes
    assert "equal_classes" in codes(enriched.metadata.notices)
    assert not stated.metadata.population.equal_classes
    assert "equal_classes" not in codes(stated.metadata.notices)
    uneven, _ = make_cohort(STUDY.records()[1:], positive="ill")
    assert "equal_classes" not in codes(uneven.notices)


def test_a_weight_of_zero_leaves_its_row_out():
    cohort, _ = make_cohort(STUDY.records(np.arange(300) % 3), sample_weight="stands_for")
    assert len(cohort.labels) == 200
    assert cohort.flow[-1].reason == "Sampling weight of 0 in column stands_for"


@pytest.mark.parametrize("cell", [None, -1, "heavy", "inf"])
def test_a_bad_weight_is_named_by_its_row(cell):
    records = STUDY.records(np.ones(300))
    records[7]["stands_for"] = cell
    with pytest.raises(DataError, match=r"(?i)(row|record) [89]\b.*stands_for|stands_for.* [89]\b"):
        make_cohort(records, sample_weight="stands_for")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prevalence": 5}, "5% is 0.05"),
        ({"prevalence": 0.05, "rule": "certified"}, "proves nothing under sampling weights"),
        ({"prevalence": 0.05, "follow_up": "age", "horizon": 2}, "a column of two classes"),
        ({"sample_weight": "age", "keep": "age"}, "cannot also be a feature"),
    ],
)
def test_what_could_not_hold_is_refused(settings, message):
    with pytest.raises(StudyError, match=message):
        train(STUDY.records(), positive="ill", **settings)


def test_a_prevalence_is_never_given_to_a_guessed_class():
    with pytest.raises(DataError, match="Say with --positive which of them the prevalence is of"):
        make_cohort(STUDY.records(), prevalence=0.05)


def test_several_classes_have_no_prevalence():
    with pytest.raises(StudyError, match="A prevalence is for two classes"):
        make_cohort(World(3, 4).records(90), prevalence=0.1)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["stage", "age_at_onset", "AgeYears", "PTGENDER"], ["AgeYears", "PTGENDER"]),
        (["age_group", "age", "is_male", "average"], ["age", "is_male"]),
        (["dosage", "sex_partners", "gestational age"], []),
    ],
)
def test_age_and_sex_are_found_by_name(names, found):
    assert age_and_sex(names) == found


def test_sex_is_reported_though_it_is_no_feature():
    cohort, _ = make_cohort(take(CLINIC, slice(600)).records(), drop="sex")
    assert list(cohort.subgroups) == ["age", "sex"]
    assert [each.column for each in cohort.groupings] == ["age"]
