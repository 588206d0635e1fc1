"""A column of sampling weights never becomes a feature unasked, and a body's weight always does."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent import DataError
from reticent.cohort.columns.names import is_sampling_weight
from tests.support import make_cohort, make_records, run, write_csv

FRAME = pd.DataFrame(make_records(300))
ILL = (FRAME["outcome"] == "converter").to_numpy()
RANDOM = np.random.default_rng(2)
UNEVEN = RANDOM.lognormal(0, 0.7, 300)
KILOGRAMS = RANDOM.normal(78, 13, 300)
NEWBORNS = RANDOM.normal(3.3, 0.5, 300)
FLAGS = ("--target", "outcome", "--id", "id")


def records(name, cells):
    return FRAME.assign(**{name: cells}).to_dict("records")


def errors(name, cells):
    found = reticent.inspect(records(name, cells), target="outcome", id="id")
    return [(error.code, error.column) for error in found.errors]


def test_names_that_say_so():
    saying = ["sample_weight", "Sampling weight", "sampwt", "pweight", "svy_wt", "ipw", "IPTW"]
    saying += ["WTMEC2YR", "WTINTPRP", "_LLCPWT", "designWeight", "survey.weights", "case_weight"]
    saying += ["inverse probability weight", "wt_svy", "ipw_weight"]
    others = ["weight", "birth_weight", "Sample weight (mg)", "tissue sample weight", "weight loss"]
    others += ["body wt", "bwt", "PW", "wt_kg", "dry weight", "wtsd"]
    assert [name for name in saying if not is_sampling_weight(name)] == []
    assert [name for name in others if is_sampling_weight(name)] == []


WEIGHTS = {
    "named": ("svy_wt", UNEVEN.round(2)),
    "like a leak": ("weight", np.where(ILL, 1, 12.5)),
    "like a code for missing": ("w", np.where(ILL, 1, 999)),
    "like an id": ("pweight", 1000 + 7 * RANDOM.permutation(300)),
    "every case, and others by stratum": ("wt", np.where(ILL, 1, 5 + UNEVEN).round(2)),
    "strata": ("Weights", RANDOM.choice([1.5, 4, 22.25], 300)),
    "scaled": ("weight", (UNEVEN / UNEVEN.mean()).round(3)),
    "a nation's": ("WEIGHT", (20_000 * UNEVEN).round(2)),
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_are_one_doubt_and_no_other(kind):
    name, cells = WEIGHTS[kind]
    assert errors(name, cells) == [("looks_like_weights", name)]


BODIES = {
    "kg": KILOGRAMS.round(1),
    "lb": (2.2 * KILOGRAMS).round(),
    "to the nearest 10 kg": KILOGRAMS.round(-1),
    "guessed": RANDOM.choice([50, 60, 70, 75, 80, 90, 100, 120], 300),
    "at birth in kg": (2 * NEWBORNS).round() / 2,
    "at birth in lb": (2.2 * NEWBORNS).round(),
    "at birth in g, from ounces": (35.274 * NEWBORNS).round() * 28.35,
    "very small babies": np.linspace(0.5, 1.5, 300).round(2),
    "children in g": (12_000 * UNEVEN).round(-1),
    "bands": RANDOM.integers(1, 4, 300),
    "yes or no": RANDOM.integers(0, 2, 300),
}


@pytest.mark.parametrize("kind", BODIES)
def test_a_bodys_weight_stops_nothing(kind):
    assert errors("weight", BODIES[kind]) == []


def test_each_flag_that_the_doubt_names_settles_it():
    table = records("weight", np.where(ILL, 1, 12.5))
    with pytest.raises(DataError) as stop:
        make_cohort(table)
    assert str(stop.value) == (
        "Column 'weight' looks like sampling weights: all the patients of one class have the same "
        "value. If it says how many patients each row stands for, pass --sample-weight weight. "
        "Otherwise leave it out with --drop weight, or use it as a feature with --keep weight."
    )
    cohorts = [
        make_cohort(table, **{key: "weight"})[0] for key in ("sample_weight", "drop", "keep")
    ]
    assert [each.columns[-1].name == "weight" for each in cohorts] == [False, False, True]
    assert [each.sampling is not None for each in cohorts] == [True, False, False]


def test_a_written_study_has_the_weights_and_never_lists_them_as_a_feature(tmp_path):
    table = write_csv(tmp_path / "a.csv", records("svy_wt", UNEVEN.round(2)))
    doubted, stated = tmp_path / "doubted.toml", tmp_path / "stated.toml"
    run("inspect", table, *FLAGS, "--write-study", doubted, status=1)
    population = ("--sample-weight", "svy_wt", "--prevalence", "0.05")
    run("inspect", table, *FLAGS, *population, "--write-study", stated)
    studies = [tomllib.loads(path.read_text()) for path in (doubted, stated)]
    assert ["svy_wt" in study["features"] for study in studies] == [False, False]
    assert (studies[1]["sample_weight"], studies[1]["prevalence"]) == ("svy_wt", 0.05)


def test_inspect_shows_the_role_of_the_weights():
    table = records("svy_wt", UNEVEN.round(2))
    found = reticent.inspect(table, target="outcome", id="id", sample_weight="SVY_WT")
    assert (found.columns[-1].role, found.columns[-1].type) == ("weight", "numeric")
