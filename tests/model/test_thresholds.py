"""A threshold for each class, and choosing them for a sensitivity and a specificity."""

import math

import numpy as np
import pytest

import reticent
from reticent import DataError, ReticentError, StudyError
from reticent.cohort.cohort import Cohort
from reticent.outcomes import Outcome
from reticent.schemas.thresholds import Thresholds, parse_threshold, read_thresholds
from reticent.training.thresholds.cutoffs import choose_thresholds, patients_needed
from tests.simulations.cohorts import DATA
from tests.support import QUICK_FITS, make_records, needs_data, rare_records, train

CLASSES, USUAL = ("stable", "converter"), Thresholds(0.9, 0.9)
NEW = make_records(200, seed=3)


def choose(risks, labels, targets, patients=None):
    patients = np.arange(len(risks)) if patients is None else patients
    return choose_thresholds(
        [risks], Cohort((), Outcome(CLASSES), risks, labels, patients), targets, USUAL
    )


def held_out(random, negatives, positives, shift=1.5):
    labels = np.arange(negatives + positives) >= negatives
    return 1 / (1 + np.exp(3 - shift * labels - random.normal(size=len(labels)))), labels


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, (0.9, 0.9)),
        (1 - 0.3, (0.7, 0.7)),
        ({"Converter ": 0.6}, (0.9, 0.6)),
        ({"converter": 0.3, "stable": 0.7}, (0.7, 0.3)),
    ],
)
def test_a_threshold_is_a_number_or_one_for_either_class(given, expected):
    assert read_thresholds(given, CLASSES, USUAL) == expected
    assert read_thresholds({1: 0.2, "0.0": 0.99}, ("0", "1"), USUAL) == (0.99, 0.2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"converter": 0.3, "stable": 0.6}, "must sum to at least 1, or"),
        ({"converter": 0.05}, "not named keeps its default"),
        ({"convertor": 0.6}, "must name one or both of 'stable', 'converter'"),
        ({"stable": 0.9, "STABLE": 0.8}, "once each"),
        ({}, "must name one or both"),
        ({"stable": 1.2}, "from 0 to 1, not 1.2"),
        (math.nan, "from 0 to 1"),
    ],
)
def test_a_threshold_that_cannot_be_meant_is_refused(given, message):
    with pytest.raises(ReticentError, match=message):
        read_thresholds(given, CLASSES, USUAL)


def test_flags_and_queries_name_classes_before_the_last_equals_sign():
    assert parse_threshold(["0.8", "0.9"]) == 0.9
    assert parse_threshold([">=65=0.6", "<65=.95"]) == {">=65": 0.6, "<65": 0.95}
    for texts in (["high"], ["a=0.6", "0.9"], ["a=0.6", "a=0.7"]):
        with pytest.raises(ReticentError):
            parse_threshold(texts)


@pytest.mark.parametrize("positives", [19, 39, 40, 176])
def test_the_cut_offs_are_the_conformal_order_statistics(positives):
    risks, labels = held_out(np.random.default_rng(positives), 999, positives)
    negative, positive = choose(risks, labels, (0.95, 0.9))
    lowest = np.sort(risks[labels])[(positives + 1) // 20 - 1]
    highest = np.sort(risks[~labels])[-100]
    assert 0.99 * lowest <= 1 - negative < lowest
    assert highest < positive <= 1.01 * highest


def test_both_targets_are_met_on_average_by_exchangeable_risks():
    random, rates = np.random.default_rng(0), []
    for _ in range(400):
        negative, positive = choose(*held_out(random, 500, 25), (0.95, 0.9))
        new, labels = held_out(random, 1000, 1000)
        rates.append([(1 - new[labels] < negative).mean(), (new[~labels] < positive).mean()])
    assert np.mean(rates, axis=0) == pytest.approx([25 / 26, 451 / 501], abs=0.006)


def test_patients_are_counted_and_not_their_rows():
    risks, labels = held_out(np.random.default_rng(0), 200, 40)
    visits = risks.repeat(5), labels.repeat(5)
    assert choose(*visits, (0.9, 0.8), np.arange(240).repeat(5)) == choose(
        risks, labels, (0.9, 0.8)
    )
    with pytest.raises(DataError, match=r"takes at least 99 'converter' patients, .* has 40"):
        choose(*visits, (0.99, None), np.arange(240).repeat(5))


def test_tied_risks_are_never_split_by_a_cut_off():
    labels = np.arange(200) >= 100
    risks = np.where(labels, 0.25, 0.125)
    risks[:30], risks[100:130] = 0.25, 0.125
    negative, positive = choose(risks, labels, (0.9, 0.9))
    assert 1 - negative < 0.125 < 0.25 < positive


def test_cut_offs_that_cross_become_one_between_them():
    risks, labels = held_out(np.random.default_rng(0), 300, 100, shift=6)
    negative, positive = choose(risks, labels, (0.9, 0.9))
    assert negative + positive == pytest.approx(1, abs=1e-12)
    assert np.quantile(risks[~labels], 0.9) < positive < np.quantile(risks[labels], 0.1)


def test_one_target_leaves_the_other_class_its_threshold():
    risks, labels = held_out(np.random.default_rng(0), 300, 100)
    assert choose(risks, labels, (0.95, None)).positive == 0.9
    assert [patients_needed(target) for target in (0.9, 0.95, 0.99)] == [9, 19, 99]


def test_training_refuses_at_once_what_it_could_not_meet():
    def no_fit(*_):
        pytest.fail("a fit was started")

    with pytest.raises(DataError) as caught:
        train(make_records(40), rule="blend", sensitivity=0.95, progress=no_fit)
    assert str(caught.value) == (
        "A sensitivity of 0.95 takes at least 19 'converter' patients, and the cohort has 16. "
        "They allow 0.941 at most."
    )
    for settings, message in (
        ({"rule": "r4", "specificity": 0.8}, "Use --rule blend"),
        ({"rule": "certified", "specificity": 0.8}, "Use --rule blend"),
        ({"threshold": {"healthy": 0.9}}, "must name one or both"),
        ({"threshold": {"stable": 2}}, "threshold.stable: Input should be less than or equal to 1"),
        ({"rule": "blend", "sensitivity": 95}, "sensitivity: Input should be less than 1"),
    ):
        with pytest.raises(StudyError, match=message):
            train(make_records(40), progress=no_fit, **settings)


def test_a_model_with_targets_has_three_zones_that_meet_them(zoned, tmp_path):
    zones, levels = zoned.zones, zoned.thresholds
    assert zoned.threshold is None
    assert levels["converter"] < 0.5 < 0.9 < levels["stable"]
    assert 0.95 <= zones.sensitivity.value < 1
    assert 0.9 <= zones.specificity.value < 0.92
    three = zones.rule_out, zones.between, zones.rule_in
    assert sum(zone.share for zone in three) == pytest.approx(1)
    assert sorted(rates := [zone.events.value for zone in three]) == rates
    assert zoned.validation[-1].classes["converter"].correct == zones.rule_in.events.count > 10
    assert not any(notice.code.startswith("class_") for notice in zoned.warnings)
    loaded = reticent.load(zoned.save(tmp_path / "m"))
    assert (loaded.thresholds, loaded.zones, loaded.validation) == (levels, zones, zoned.validation)
    for p in loaded.predict(rare_records(200, seed=1)):
        if p.risk:
            out, into = (
                1 - p.risk.probability >= levels["stable"],
                p.risk.probability >= levels["converter"],
            )
            assert p.predicted_class == (
                "stable" if out else "converter" if into else "unpredictable"
            )


def test_the_saved_model_meets_its_targets_when_many_patients_are_alike():
    random = np.random.default_rng(1)
    stages = random.choice(3, 600, p=[0.6, 0.3, 0.1])
    events = random.random(600) < np.array([0.03, 0.2, 0.5])[stages]
    records = [
        {"id": n, "stage": int(stage), "outcome": CLASSES[int(event)]}
        for n, (stage, event) in enumerate(zip(stages, events, strict=True))
    ]
    model = train(records, rule="blend", sensitivity=0.95, specificity=0.9, **QUICK_FITS)
    answers = np.array([p.predicted_class for p in model.predict(records)])
    assert (answers[events] != "stable").mean() >= 0.95
    assert (answers[~events] != "converter").mean() >= 0.9
    unlike = abs((answers == "stable").mean() - model.zones.rule_out.share) > 0.1
    assert ("tied_risks" in [notice.code for notice in model.warnings]) == unlike


def test_figures_by_class_are_those_of_the_cut_off_and_not_of_the_likelier_class(zoned):
    metadata = zoned._trained.metadata
    at_cut_off = metadata.answers_at(Thresholds(0.99, 0.105), 1)
    assert at_cut_off == metadata.answers_at(Thresholds(0.9, 0.1), 1)
    assert at_cut_off.answered > 3 * metadata.answers_at(Thresholds.of(0.1), 1).answered


@pytest.mark.slow
def test_training_names_the_flags_where_one_threshold_leaves_a_class_uncalled():
    model = train(rare_records(300), rule="blend", **QUICK_FITS)
    (message,) = (n.message for n in model.warnings if n.code == "class_never_called")
    assert message.endswith("train with --sensitivity 0.95 --specificity 0.9.")
    (other,) = (n for n in train(rare_records(150)).warnings if n.code == "class_never_called")
    assert other.message.endswith("train with --rule blend --sensitivity 0.9 --specificity 0.9.")


def test_the_voting_rules_hold_each_class_to_its_own_threshold():
    model = train(make_records(200), threshold={"converter": 0.6, "stable": 0.95})
    made = model.predict(NEW)
    for name, level in model.thresholds.items():
        alone = [p.id for p in model.predict(NEW, threshold=level) if p.predicted_class == name]
        assert [p.id for p in made if p.predicted_class == name] == alone != []


@pytest.mark.slow
@needs_data
def test_paquid_gets_a_rule_in_zone_that_finds_converters():
    settings = {"target": "outcome", "id": "ID", "sensitivity": 0.95, "specificity": 0.9}
    zones = reticent.train(DATA / "paquid_4y.csv", jobs=1, **settings, **QUICK_FITS).zones
    assert zones.rule_in.events.count > 189 / 3
    assert zones.rule_in.events.low > 2 * 189 / 1350
    assert zones.rule_out.events.high < 0.05
