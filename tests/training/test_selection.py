"""Feature selection: what it finds, and that it leaks nothing into validation."""

from itertools import combinations, compress

import numpy as np
import pytest

from reticent.training.feature_selection import kuncheva_index, select_features
from tests.simulations.cohorts import STUDIES
from tests.simulations.shuffles import shuffled_aucs
from tests.support import make_cohort, needs_data, train

PLANTED = {"up", "down", "also_up", "stage"}


def make_wide(count=200, seed=0):
    """Three numbers and a category that bear on the outcome, among 22 features that do not."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(count):
        positive = number % 2
        stages = [0.15, 0.2, 0.65] if positive else [0.65, 0.2, 0.15]
        records.append(
            {f"noise{n}": random.normal() for n in range(20)}
            | {
                "site": "abcd"[random.integers(4)],
                "constant": 1,
                "up": random.normal(positive),
                "down": 1000 * random.normal(-positive),
                "also_up": None if number % 13 == 0 else random.normal(positive),
                "stage": ["early", "middle", "late"][random.choice(3, p=stages)],
                "id": str(number),
                "outcome": ["stable", "converter"][positive],
            }
        )
    return records


def selected(records):
    cohort, _ = make_cohort(records)
    return {column.name for column in compress(cohort.columns, select_features(cohort, 0))}


@pytest.mark.parametrize(("count", "width", "size"), [(2, 5, 1), (10, 30, 7), (6, 12, 11)])
def test_kunchevas_index_is_the_mean_over_pairs_of_subsets(count, width, size):
    random = np.random.default_rng(0)
    subsets = [set(random.choice(width, size, replace=False)) for _ in range(count)]
    by_chance = size**2 / width
    pairwise = [(len(a & b) - by_chance) / (size - by_chance) for a, b in combinations(subsets, 2)]
    kept = np.array([[feature in subset for feature in range(width)] for subset in subsets])
    assert kuncheva_index(kept) == pytest.approx(np.mean(pairwise))
    assert kuncheva_index(kept[[0, 0, 0]]) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_finds_planted_features_among_noise(seed):
    assert selected(make_wide(seed=seed)) == PLANTED


def test_the_order_of_columns_changes_nothing_even_among_noise_and_ties():
    records = [
        {name: value for name, value in record.items() if name not in PLANTED}
        | {f"copy{n}": record[f"noise{n}"] for n in range(20)}
        for record in make_wide(80)
    ]
    assert selected([dict(reversed(record.items())) for record in records]) == selected(records)


def test_two_features_are_both_kept():
    names = ("up", "noise0", "id", "outcome")
    assert selected([{n: record[n] for n in names} for record in make_wide(40)]) == {"up", "noise0"}


@pytest.mark.slow
def test_unused_features_need_not_be_sent():
    model = train(make_wide(), select_features=True, framework="inductive", folds=4)
    new = make_wide(40, seed=9)
    whole = model.predict(new, threshold=0.7)
    bare = [{name: record[name] for name in (*PLANTED, "id")} for record in new]
    assert model.predict(bare, threshold=0.7) == whole
    assert sum(prediction.reason is None for prediction in whole) > 20
    assert model.predict([new[1] | {"noise0": 1e6}], threshold=0.7) == whole[1:2]
    assert model.predict([{"noise0": 0.0}])[0].reason == "missing_data"


@pytest.mark.slow
@needs_data
def test_shuffled_labels_validate_at_chance_unless_selection_sees_every_row():
    study = STUDIES["ad_data"].model_copy(update={"rule": "ridge:venn_abers", "folds": 4})
    inside, leaked = np.mean([shuffled_aucs(study, seed) for seed in range(3)], axis=0)
    # The mean of three has a standard deviation of about 0.025.
    assert 0.43 < inside < 0.56 < leaked


def test_the_distance_guard_suits_the_features_that_the_model_kept(monkeypatch):
    def select(cohort, seed):
        """Keep every feature for the model itself, and two in the fits that calibrate it."""
        names = np.array([column.name for column in cohort.columns])
        return np.isin(names, ["up", "down"]) | (len(cohort.labels) == 200)

    monkeypatch.setattr("reticent.training.feature_selection.select_features", select)
    model = train(make_wide(), select_features=True)
    new = make_wide(200, seed=9)
    assert sum(p.reason == "atypical_patient" for p in model.predict(new)) <= 6
    assert model.predict([new[1] | {"noise0": 50}])[0].reason == "atypical_patient"
