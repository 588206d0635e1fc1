"""Monitoring, shadows and refreshing for a model with several classes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import permutation_test
from sklearn.metrics import roc_auc_score

from reticent.arrays import take
from reticent.errors import DataError
from reticent.model.sets import fewest
from reticent.monitoring.accuracy import Judged
from reticent.monitoring.groupings import groupings_of
from reticent.monitoring.promises import shortfall
from reticent.monitoring.refresh import check_successor, ranking_of_several, refresh
from reticent.monitoring.report import monitor
from reticent.monitoring.shadow import ShadowMonitor
from reticent.monitoring.window import recorded_rows, table_rows
from reticent.persistence.shadow import load_shadow
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.training.parallel import Workers
from tests.simulations.diagnoses import World, records
from tests.support import features_of, record, run, train, write_csv

TEN = World(10, ordered=True)


@pytest.fixture(scope="module")
def folder(differential, ten_stages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    differential.save(folder / "three")
    ten_stages.save(folder / "ten")
    return folder


@pytest.fixture(scope="module")
def three(folder):
    return load_model(folder / "three")


@pytest.fixture(scope="module")
def ten(folder):
    return load_model(folder / "ten")


@pytest.fixture
def sqlite(tmp_path):
    with Store(tmp_path / "records.db") as store:
        yield store


def relabelled(patients, **changes):
    return [p | {"outcome": changes.get(p["outcome"], p["outcome"])} for p in patients]


def test_figures_equal_a_count_by_hand(sqlite, three):
    assert monitor(sqlite, three).sets is None
    patients = records(300, 1)
    patients[0] |= {"x0": 500}
    record(sqlite, three, patients)
    report = monitor(sqlite, three)
    values = three.model.inputs.read(list(map(features_of, patients)))
    answers = three.model.predict(values, [""] * 300, three.model.thresholds(0.9))
    given = [(a, p["outcome"]) for a, p in zip(answers, patients, strict=True) if a.probabilities]
    assert report.sets.coverage.total == report.alarms.accuracy.observations == len(given) < 300
    assert report.sets.size == pytest.approx(np.mean([len(a.possible_classes) for a, _ in given]))
    (figures,) = report.accuracy
    for name in three.model.metadata.classes:
        called = [truth == name for a, truth in given if a.predicted_class == name]
        counts = figures.classes[name]
        assert (counts.answered, counts.correct) == (report.answered[name], sum(called))
        kept = [name in a.possible_classes for a, truth in given if truth == name]
        rate, groups = report.sets.classes[name], report.class_calibration[name]
        assert (rate.count, rate.total) == (sum(kept), len(kept))
        assert sum(group.observed.count for group in groups) == len(kept)
        expected = sum(a.probabilities[name] for a, _ in given)
        assert sum(group.risk * group.patients for group in groups) == pytest.approx(expected)
        assert groups[0].observed.value < 0.2 < 0.6 < groups[-1].observed.value
    assert (report.zones, report.promised, report.calibration) == (None, None, [])
    assert not report.alarms.accuracy.raised
    assert not report.alarms.drift.raised


def test_the_alarm_names_a_class_whose_outcomes_are_another(sqlite, three, folder):
    record(sqlite, three, relabelled(records(300, 2), LBD="AD"))
    alarms = monitor(sqlite, three).alarms
    assert alarms.accuracy.leading == ("LBD",)
    assert any("whose class stayed possible" in each.message for each in alarms.shortfalls)
    printed = run("monitor", folder / "three", "--records", sqlite.file).stdout
    assert "Look at 'LBD'." in printed
    assert "Still possible" in printed
    assert "Mean chance" in printed


def test_the_alarm_sees_two_stages_exchanged_though_few_are_answered(sqlite, ten):
    changes = {"stage C": "stage H", "stage H": "stage C"}
    record(sqlite, ten, relabelled(TEN.records(500, 3), **changes))
    report = monitor(sqlite, ten)
    assert report.share_answered < 0.3
    assert report.sensitivity == 0.9
    assert set(report.alarms.accuracy.leading[:2]) == set(changes)


def stream(model, world, possible, chances, labels):
    count = len(labels)
    answers = possible.sum(axis=1) == 1, chances.argmax(axis=1), chances, possible
    levels = np.full((count, world.classes), 0.9)
    who = np.full((count, len(groupings_of(model))), -1), labels < 0
    return Judged(np.zeros(count, int), levels, *answers, *who, labels, labels < 0, np.ones(count))


def false_alarms(model, world, streams, count):
    """With true chances, and for any sensitivity each class's true cut-off."""
    _, chances, labels = world.draw(50_000)
    cuts = np.array([np.quantile(chances[labels == k, k], 0.1) for k in range(world.classes)])
    raised = 0
    for seed in range(1, streams + 1):
        _, chances, labels = world.draw(count, seed)
        possible = fewest(chances, np.full(count, 0.9))
        if model.metadata.study.sensitivity:
            possible |= chances >= cuts
        raised += shortfall(model, stream(model, world, possible, chances, labels)).raised
    return raised


def marginal_false_alarms(model, world, streams, count):
    """Every promise is met exactly, which is when false alarms are likeliest."""
    random, raised = np.random.default_rng(0), 0
    for _ in range(streams):
        called, other = random.integers([[0], [1]], world.classes, (2, count))
        labels = np.where(random.random(count) < 0.9, called, (called + other) % world.classes)
        chances = np.eye(world.classes)[called]
        raised += shortfall(model, stream(model, world, chances > 0, chances, labels)).raised
    return raised


@pytest.mark.parametrize("simulate", [false_alarms, marginal_false_alarms])
def test_sound_models_alarm_within_the_limit(three, ten, simulate):
    assert simulate(three.model, World(), 40, 1000) <= 2
    assert simulate(ten.model, TEN, 40, 1000) <= 2


def test_only_a_sensitivity_holds_the_model_to_a_rare_class(ten):
    random = np.random.default_rng(1)
    labels = np.where(random.random(1000) < 0.04, 9, 0)
    chances = np.eye(10)[np.zeros(1000, int)]
    judged = stream(ten.model, TEN, chances > 0, chances, labels)
    assert shortfall(ten.model, judged).leading == ("stage J",)
    metadata = ten.model.metadata
    study = metadata.study.model_copy(update={"sensitivity": None})
    without = replace(ten.model, metadata=metadata.model_copy(update={"study": study}))
    assert not shortfall(without, judged).raised


def test_the_ranking_test_agrees_with_shuffling():
    _, chances, labels = World(4, strength=0.3).draw(60, 1)
    area, by_chance = ranking_of_several(chances, labels)
    assert area == pytest.approx(roc_auc_score(labels, chances, multi_class="ovr"))
    shuffled = permutation_test(
        (labels,),
        lambda each: ranking_of_several(chances, each)[0],
        permutation_type="pairings",
        alternative="greater",
        n_resamples=1000,
        random_state=0,
    )
    assert by_chance == pytest.approx(shuffled.pvalue, abs=0.03)
    assert ranking_of_several(np.full((60, 4), 0.25), labels) == (0.5, 1.0)


def test_a_refresh_waits_for_every_class_and_its_shadow_is_compared(sqlite, differential, tmp_path):
    differential.save(folder := tmp_path / "m")
    served, told = load_model(folder), []
    study = served.model.metadata.study

    def refreshed(rows):
        return refresh(folder, served, study, [rows], Workers(1), shadow=True)

    record(sqlite, served, records(500, 8))
    rows = recorded_rows(served, study, sqlite, told.append)
    assert "has 0 of 'FTD'" in refreshed(take(rows, rows.follow_up.endings != 1)).message
    result = refreshed(rows)
    assert (result.status, told) == ("shadowed", []), result.message
    assert "the true class possible" in result.message

    shadow, patients = load_shadow(folder), records(200, 6)
    record(sqlite, served, patients, threshold={"AD": 0.4, "FTD": 0.4, "LBD": 0.5})
    found = ShadowMonitor(sqlite, served, shadow).report()
    values = served.model.inputs.read(list(map(features_of, patients)))
    levels = served.model.thresholds({"AD": 0.4, "FTD": 0.4, "LBD": 0.5})
    pairs = list(
        zip(*(s.model.predict(values, [""] * 200, levels) for s in (served, shadow)), strict=True)
    )
    answers = [{old.predicted_class, new.predicted_class} for old, new in pairs]
    assert (found.patients, found.outcomes) == (200, 200)
    assert found.agreement == sum(len(each) == 1 for each in answers) / 200
    assert found.opposed == sum(len(each - {"unpredictable"}) == 2 for each in answers) > 0
    moved = [
        sum(abs(chance - new.probabilities[name]) for name, chance in old.probabilities.items()) / 2
        for old, new in pairs
        if old.probabilities and new.probabilities
    ]
    assert found.risk_difference == pytest.approx(np.mean(moved))
    assert found.shadow.accuracy[0].sets.coverage.value > 0.7

    cohort = rows.as_cohort(served, study)
    noise = replace(cohort, labels=np.roll(cohort.labels, 1))
    failures = check_successor(served.model, shadow.model, noise).failures
    assert "it ranks patients no better than chance might" in failures


@pytest.mark.parametrize(
    "changes", [{"AD": "LBD", "LBD": "AD"}, {"AD": "FTD", "FTD": "LBD", "LBD": "AD"}]
)
def test_a_table_whose_classes_changed_places_is_refused(three, tmp_path, changes):
    study, patients = three.model.metadata.study, records(200, 7)
    rows = table_rows(three, study, write_csv(tmp_path / "a.csv", patients), [].append)
    assert len(rows.keys) == 200
    table = write_csv(tmp_path / "b.csv", relabelled(patients, **changes))
    with pytest.raises(DataError, match=r"b.csv the wrong way round.* takes '\w+' for"):
        table_rows(three, study, table, [].append)


@pytest.fixture(scope="module")
def against_the_rest(folder):
    for name in ("AD", "LBD"):
        train(records(150), positive=name).save(folder / name)
    return [load_model(folder / name) for name in ("AD", "LBD")]


def test_a_new_name_for_the_positive_class_never_joins_the_rest(against_the_rest, tmp_path):
    saved, patients = against_the_rest[0], records(200, 7)
    study = saved.model.metadata.study
    rows = table_rows(saved, study, write_csv(tmp_path / "a.csv", patients), [].append)
    assert len(rows.keys) == 200
    renamed = patients[:100] + relabelled(patients[100:], AD="Alzheimer")
    with pytest.raises(DataError, match="'Alzheimer', which the model does not know"):
        table_rows(saved, study, write_csv(tmp_path / "b.csv", renamed), [].append)


def test_records_that_merged_what_is_now_told_apart_are_left_out(sqlite, against_the_rest):
    (earlier, later), told = against_the_rest, []
    record(sqlite, earlier, records(60, 8))
    same = recorded_rows(earlier, earlier.model.metadata.study, sqlite, told.append)
    assert (len(same.keys), told) == (60, [])
    successor = replace(later, name=earlier.name)
    assert not len(recorded_rows(successor, later.model.metadata.study, sqlite, told.append).keys)
    assert [notice.code for notice in told] == ["records_left_out"]
