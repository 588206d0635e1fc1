"""What is inferred about columns, how they are encoded, and what is warned of."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from reticent import DataError
from reticent.cohort.encoding import Encoder
from reticent.cohort.simulation import simulate_mci
from reticent.metrics.ranking import auc
from tests.support import codes, make_cohort, make_records


def with_column(name, make, **settings):
    records = [
        r | {name: make(n, r["outcome"] == "converter")} for n, r in enumerate(make_records())
    ]
    return make_cohort(records, **settings)[0]


@pytest.mark.parametrize(
    ("name", "make", "code", "kept"),
    [
        ("row", lambda n, _: n + 1, "looks_like_id", False),
        ("chart", lambda n, _: f"A-{n}-x", "looks_like_id", False),
        ("seen", lambda n, _: f"2020-03-{n % 9 + 10}", "date_column", False),
        ("spare", lambda n, _: None, "empty_column", False),
        ("site", lambda n, _: 4, "constant_column", False),
        ("male", lambda n, _: "yes", "constant_column", True),
        ("smoker", lambda n, _: "yse" if n == 9 else ["yes", "no"][n % 2], "rare_category", True),
        ("arm", lambda n, _: ["LEFT", "Left", "right"][n % 3], "categories_merged", True),
    ],
)
def test_suspect_columns_are_named(name, make, code, kept):
    cohort = with_column(name, make)
    (notice,) = cohort.notices
    assert notice.code == code
    assert f"'{name}'" in notice.message
    assert (name in [column.name for column in cohort.columns]) == kept


@pytest.mark.parametrize(
    "make",
    [lambda n, _: "<5" if n % 3 else n, lambda n, _: f"{n} kg" if n else 0],
    ids=["censored", "units"],
)
def test_numbers_with_text_do_not_become_categories(make):
    with pytest.raises(
        DataError, match=r"column 'x': (this is a bound|the column mixes the units)"
    ):
        with_column("x", make)


def test_declared_categories_may_be_numbers_or_differ_by_case():
    stage = with_column("x", lambda n, _: ["1", "2.0", "2", "3a"][n % 4], categorical=["X"])
    assert stage.columns[-1].categories == ("1", "2.0", "3a")
    features = {"x": {"categories": ["AA", "Aa", "aa"]}}
    genotype = with_column("x", lambda n, _: ["AA", "Aa", "aa"][n % 3], features=features)
    assert genotype.values[:3, 0].tolist() == [0, 1, 2]


def test_missing_codes_and_ranges():
    cohort = with_column(
        "x",
        lambda n, _: ["-9.0", "ND", "999", "5"][n % 4],
        missing=[-9, "nd"],
        features={"x": {"max": 30, "missing": 999}},
    )
    np.testing.assert_array_equal(cohort.values[:4, 0], [np.nan, np.nan, np.nan, 5])
    with pytest.raises(DataError, match="row 32, column 'x': expected a number from 0 to 30"):
        with_column("x", lambda n, _: n, features={"x": {"min": 0, "max": 30}})


def test_a_missing_code_that_is_also_a_class_costs_no_rows():
    assert len(make_cohort(make_records(labels=(0, 1)), missing=[0])[0].labels) == 200


def test_the_positive_class_is_guessed_aloud_and_can_be_named():
    records = make_records(labels=("b", "a"))
    guessed, named = make_cohort(records)[0], make_cohort(records, positive="B")[0]
    assert (guessed.classes, codes(guessed.notices)) == (("b", "a"), ["positive_guessed"])
    assert (named.classes, named.notices) == (("a", "b"), ())
    with pytest.raises(DataError, match="The positive class 'c' is not in column 'outcome'"):
        make_cohort(records, positive="c")


def test_a_class_may_not_be_called_unpredictable():
    with pytest.raises(DataError, match="has the class 'unpredictable'"):
        make_cohort(make_records(labels=("stable", "Unpredictable")))


def test_numbers_are_encoded_as_scikit_learn_would():
    cohort, _ = make_cohort(make_records(), drop=["sex"])
    known, new = cohort.values[:150], cohort.values[150:]
    imputer = SimpleImputer(strategy="median").fit(known)
    expected = StandardScaler().fit(imputer.transform(known)).transform(imputer.transform(new))
    np.testing.assert_allclose(Encoder.fit(known, cohort.columns).encode(new)[0], expected)


def test_categories_become_indicators_with_the_commonest_for_a_gap():
    cohort = with_column("x", lambda n, _: ["a", "b", "b", "c", None][n % 5], features={"x": {}})
    rows, _ = Encoder.fit(cohort.values, cohort.columns).encode(cohort.values[:5])
    np.testing.assert_allclose(rows - rows.min(axis=0), 2 * np.eye(3)[[0, 1, 1, 2, 1]])


def test_the_simulated_cohort_follows_the_paper_and_its_risks_are_true():
    assert pd.DataFrame(simulate_mci().records).outcome.value_counts().to_dict() == {
        "sMCI": 227,
        "cMCI": 175,
    }
    simulation = simulate_mci(20_000, seed=1)
    frame = pd.DataFrame(simulation.records)
    means = frame.groupby("outcome")[["age", "education"]].mean()
    np.testing.assert_allclose(means, [[71.9, 8.8], [65.5, 10.4]], atol=0.2)
    converts = (frame.outcome == "cMCI").to_numpy()
    assert auc(simulation.risks, converts) == pytest.approx(0.885, abs=0.015)
    for fifth in range(5):
        rows = (simulation.risks * 5).astype(int) == fifth
        assert converts[rows].mean() == pytest.approx(simulation.risks[rows].mean(), abs=0.02)
