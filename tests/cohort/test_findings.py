"""What is said of cells that are easy to misread. Each case is also tried clean."""

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.cohort.labelling.classes import evident_positive
from tests.simulations.cohorts import DATA, STUDIES
from tests.support import codes, features_of, make_cohort, make_records, needs_data, train

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(78, 13, 200).round(1).tolist()
HEIGHT = RANDOM.normal(170, 9, 200).round().tolist()
SCORE = RANDOM.integers(40, 86, 200).tolist()


def with_column(cells, name="x"):
    return [r | {name: cells[n % len(cells)]} for n, r in enumerate(make_records())]


def replaced(cells, *others):
    return [*others, *cells[len(others) :]]


def inspect(records, **settings):
    return reticent.inspect(records, **{"target": "outcome", "id": "id"} | settings)


def said(records, **settings):
    found = inspect(records, **settings).findings
    return [(each.code, each.column) for each in found if each.severity != "note"]


def summary(records, name="x", **settings):
    return next(column for column in inspect(records, **settings).columns if column.name == name)


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (replaced(WEIGHT, 999, 999), "looks_like_missing_code"),
        (replaced(WEIGHT, 9999), "looks_like_missing_code"),
        (replaced(WEIGHT, 997, 998, 999, -9, -9), "looks_like_missing_code"),
        (replaced(WEIGHT, -1, -1, -4), "looks_like_missing_code"),
        (replaced(WEIGHT, 500, 500, 500), "looks_like_missing_code"),
        (replaced(SCORE, *[99] * 20), "looks_like_missing_code"),
        ([0, 1, 0, 1, 1, 0, 0, 9], "looks_like_missing_code"),
        (replaced([0] * 100 + [*range(1, 21)] * 5, -1, -1, -1), "looks_like_missing_code"),
        (replaced(WEIGHT, -999), "looks_like_missing_code"),
        (replaced(WEIGHT, -1), "looks_like_missing_code"),
        (replaced(WEIGHT, 555, 555, 666, 666), "looks_like_missing_code"),
        (replaced([1, 2, 3, 4, 5] * 40, 8, 8, 9, 9), "looks_like_missing_code"),
        (replaced([1, 2, 3, 4, 5] * 40, 7, 7, 9, 9), "looks_like_missing_code"),
        (replaced([1, 2, 3, 4, 5] * 40, 100, 100), "looks_like_missing_code"),
        (replaced([(kg - 78) / 13 for kg in WEIGHT], -9, -9), "looks_like_missing_code"),
        (replaced([kg / 80 for kg in WEIGHT], 9.99, 9.99), "looks_like_missing_code"),
        (replaced(HEIGHT, 1.82), "second_unit"),
        (replaced(WEIGHT, 0, 0, 0), "zeros_for_missing"),
        (replaced(HEIGHT, *(cm / 100 for cm in HEIGHT[:15])), "second_unit"),
        (replaced(WEIGHT, *(kg * 18 for kg in WEIGHT[:70])), "second_unit"),
        (replaced(WEIGHT, "#DIV/0!", "#VALUE!"), "error_cells"),
        (["EU", "NA", "SA"], "missing_or_category"),
        (["never", "former", "Not recorded"], "missing_as_category"),
        (["Yes", "No", "-"], "missing_as_category"),
        (["Yes", "No", "#N/D"], "error_cells"),
        (["Asia", "EU", "NA", ""], "missing_or_category"),
        (["<0.01"] * 9 + ["0.02", "0.05", "0.4"], "bound"),
        ([f"{1000 + n} {'ABCDEFG'[n % 7]}K" for n in range(200)], "looks_like_id"),
        ([f"{1000 + n}{'AB'[n % 2]}" for n in range(200)], "looks_like_id"),
        (["Yes", "Y", "No", "former"], "mixed_spellings"),
        (["ex-smoker", "ex smoker", "never"], "mixed_spellings"),
        (replaced(WEIGHT, "<40", "\u2265150", "120+"), "bound"),
        ([f"{kg} {'lb' if n % 9 == 0 else 'kg'}" for n, kg in enumerate(WEIGHT)], "mixed_units"),
        ([f"{kg}%" if n % 9 else kg / 100 for n, kg in enumerate(WEIGHT)], "mixed_units"),
    ],
)
def test_a_doubtful_column_is_named_with_its_cause(cells, code):
    assert said(with_column(cells)) == [(code, "x")]


@pytest.mark.parametrize("seed", range(5))
def test_skewed_counted_and_centred_measurements_raise_nothing(seed):
    random = np.random.default_rng(seed)
    columns = {
        "crp": random.lognormal(1, 1.2, 200).round(1),
        "nodes": random.negative_binomial(0.4, 0.1, 200),
        "admissions": random.poisson(0.7, 200),
        "pack years": (random.exponential(20, 200) * (random.random(200) < 0.5)).round(),
        "change": random.normal(0, 3, 200).round(),
        "gain": random.normal(4, 2.3, 200).round().clip(-2),
        "saturation": 100 - random.poisson(2, 200),
        "platelets": random.normal(250_000, 60_000, 200).round(),
        "Age of patient at operation": np.sort(random.integers(30, 84, 200)),
        "Number of positive nodes": random.integers(0, 45, 200),
    }
    assert said(pd.DataFrame(make_records()).assign(**columns)) == []


@needs_data
@pytest.mark.parametrize("name", STUDIES)
def test_of_the_public_cohorts_only_pima_stops(name):
    settings = STUDIES[name].model_dump(exclude_unset=True, exclude={"missing"})
    zeros = ["plas", "pres", "skin", "insu", "mass"] if name == "diabetes" else []
    assert [
        each.column for each in reticent.inspect(settings.pop("data"), **settings).errors
    ] == zeros


def test_a_code_that_is_a_real_value_elsewhere_is_declared_for_its_column_alone():
    records = with_column([0, 1] * 9 + [88, 99])
    assert "pass --missing 88 --missing 99." in inspect(records).errors[0].message
    records[0]["age"] = 88
    assert "pass --missing x=88 --missing x=99." in inspect(records).errors[0].message
    settled = {"missing": ["x=88", "X = 99"]}
    assert (summary(records, **settled).missing, summary(records, "age", **settled).max) == (20, 88)
    assert "has no column 'y'" in inspect(records, missing="y=99").errors[0].message


def test_the_key_that_a_finding_names_settles_it():
    records = with_column(replaced(WEIGHT, 999, 999, 0, 0))
    assert said(records, features={"x": {"missing": [999, 0]}}) == []
    assert said(records, features={"x": {"min": 0, "max": 1000}}) == []
    regions = {"x": {"categories": ["EU", "NA", "SA"]}}
    assert summary(with_column(["EU", "NA", "SA"]), features=regions).missing == 0
    ticks = with_column(["x", "", ""])
    assert (summary(ticks).categories, summary(ticks).missing) == (("no", "x"), 0)
    assert summary(ticks, features={"x": {"categories": ["x"]}}).missing == 133


@pytest.mark.parametrize(
    "cells", [["Yes", "No", "Yes", "No", "Y", "n"], ["1", "0", "1", "0", "Yes", "No"]]
)
def test_spellings_of_yes_and_no_are_two_categories_for_new_patients_too(cells):
    records = with_column(cells)
    assert summary(records).categories == ("No", "Yes")
    patients = [features_of(records[0]) | {"x": cell} for cell in cells]
    risks = [each.risk for each in train(records).predict(patients)]
    assert risks == risks[:2] * 3


@pytest.mark.parametrize(
    "form",
    ["{} kg", "{}%", "${}", "{} kg/m2", "{} mm Hg", "{} x10^9/L", "{} 10*9/L", "{} mL/min/1.73m2"],
)
def test_a_unit_in_every_cell_gives_the_same_numbers(form):
    marked = with_column([form.format(str(kg).replace(".", ",")) for kg in WEIGHT])
    assert make_cohort(marked)[0].values[:, -1].tolist() == WEIGHT


def test_a_few_amounts_in_one_unit_are_numbers_but_bands_and_grades_are_categories():
    found = summary(with_column([f"{share}%" for share in range(35, 70, 5)]))
    assert (found.min, found.max, found.unit) == (35, 65, "%")
    for cells in (["<50", "50-69", "70+"], ["-", "1+", "2+"], ["1a", "2a", "3a", "4a", "5a", "6a"]):
        assert set(summary(with_column(cells)).categories) == set(cells)
        assert said(with_column(cells)) == []


def test_a_bound_is_its_limit_in_training_and_afterwards():
    model = train(with_column(replaced(WEIGHT, "<50", "> 120")), bounds="limit")
    patient = features_of(make_records()[0])
    bound, limit = model.predict([patient | {"x": "<=55"}, patient | {"x": 55}])
    assert bound.risk == limit.risk
    reader = model._trained.inputs  # as a request is read
    assert reader.read([{"x": "<55"}])[0, -1] == 55
    with pytest.raises(reticent.PatientError, match="bound"):
        train(with_column(WEIGHT))._trained.inputs.read([{"x": "<55"}])


def test_every_fault_is_reported_at_once_with_the_warnings():
    records = with_column(replaced(WEIGHT, "<40", "heavy", 999, 999, "heavy"))
    records[9] |= {"age": "7O", "outcome": "stabel"}
    assert sorted(codes(inspect(records).errors)) == ["bad_cell", "bad_cell", "bound", "refused"]
    assert ("looks_like_missing_code", "x") in said(records)
    records[9]["outcome"] = "stable"
    with pytest.raises(reticent.DataError) as refusal:
        make_cohort(records)
    for place in ("row 1, column 'x'", "row 2, column 'x'", "Likewise in row 5", "row 10, column"):
        assert place in str(refusal.value)


def test_rounded_ids_are_refused_in_training_and_in_predicting(clinic, tmp_path):
    rounded = [r | {"id": f"4,{n // 5:03d}E+15"} for n, r in enumerate(make_records())]
    assert said(rounded) == [("rounded_ids", "id")]
    pd.DataFrame(rounded).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(reticent.DataError, match="rounded the ids"):
        clinic.predict(tmp_path / "new.csv")
    visits = [r | {"id": str(4_000_000_000_000_000 + n // 2)} for n, r in enumerate(make_records())]
    assert said(visits) == []


@pytest.mark.parametrize("name", ["Sample ID", "Case"])
def test_a_column_that_may_hold_ids_is_offered(clinic, tmp_path, name):
    pd.DataFrame(make_records(5)).rename(columns={"id": name}).to_csv(
        tmp_path / "new.csv", index=False
    )
    with pytest.warns(UserWarning, match=name) as warned:
        clinic.predict(tmp_path / "new.csv")
    assert f"column '{name}' seems to name the patients" in str(warned[0].message)


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("ckd", "notckd"),
        ("stroke", "no stroke"),
        ("relapse", "relapse-free"),
        ("not healthy", "healthy"),
        ("non-survivor", "survivor"),
    ],
)
def test_a_negated_label_is_not_the_event(event, other):
    assert evident_positive(event, other) == evident_positive(other, event) == event


@pytest.mark.parametrize("saved", [False, True])
def test_categories_that_look_like_numbers_stay_categories(saved, tmp_path):
    frame = pd.DataFrame(with_column(["1", "2", "3"])).astype({"x": "category"})
    frame.to_parquet(tmp_path / "cohort.parquet")
    source = tmp_path / "cohort.parquet" if saved else frame
    assert summary(source).categories == ("1", "2", "3")
    assert len(train(source).predict(frame)) == 200


AS_CLEAN = (
    "percent-cells.xlsx percent-sign.csv units-row.xlsx r-row-names.txt transport.xpt labelled.dta "
    "redcap-repeated-names.csv yes-no-mixed.csv"
)
SETTLED = {
    "redcap-events.csv": {"baseline_event": "baseline", "outcome_event": "year_4_arm_1"},
    "two-sheets.xlsx": {"sheet": "corrected"},
}


@needs_data
@pytest.mark.parametrize("name", [*AS_CLEAN.split(), *SETTLED])
def test_a_clinics_file_is_read_as_the_clean_one(name):
    def seen(file, **settings):
        found = inspect(DATA.parent / "intake" / file, id="patient", **settings)
        own = [(c.name, c.missing, c.min, c.max) for c in found.columns if c.role == "feature"]
        return found.rows, own, found.errors

    assert seen(name, **SETTLED.get(name, {})) == seen("clean.csv")
    assert bool(seen(name)[2]) == (name in SETTLED)
