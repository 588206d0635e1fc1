"""What would make a model wrong is corrected or stops training, and what is sound does neither."""

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent import DataError
from reticent.cohort.assembly import read_cohort
from reticent.estimator import ReticentClassifier
from reticent.study.files import open_study
from reticent.training.splits import assign_folds
from tests.support import QUICK_RULE, codes, make_cohort, make_records, run, train, write_csv

FRAME = pd.DataFrame(make_records(300))
ILL = (FRAME["outcome"] == "converter").to_numpy()
ROW = np.arange(len(FRAME))
RANDOM = np.random.default_rng(1)
FLAGS = ("--target", "outcome", "--id", "id")


def records(**columns):
    frame = FRAME.assign(**columns)
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def names(cohort):
    return [column.name for column in cohort.columns]


def only(where, values):
    return pd.Series(values, index=ROW).where(where)


WEIGHT = RANDOM.normal(78, 13, 300).round(1)
DOUBTED = {
    "later": ("looks_like_leak", np.where(ILL ^ (ROW % 60 == 0), "yes", "no")),
    "cdr": ("looks_like_leak", 3 * ILL + ROW / 200),
    "recall": ("looks_like_leak", ROW / 200 - 3 * ILL),
    "onset age": ("looks_like_leak", only(ILL, WEIGHT)),
    "nursing home": ("looks_like_leak", only(ILL & (ROW % 3 == 0), "yes")),
    "ever": ("looks_like_leak", (ILL | (ROW % 4 == 0)).astype(int)),
    "OS_months": ("looks_like_follow_up", RANDOM.exponential(40, 300).round()),
    "days": ("looks_like_follow_up", RANDOM.exponential(np.where(ILL, 200, 900)).round()),
    "FamilyID": ("looks_like_id", ROW * 37 % 60),
    "weight": ("zeros_for_missing", np.where(ROW % 10 == 0, 0, WEIGHT)),
    "height": ("second_unit", (WEIGHT + 90) / np.where(ROW % 9 == 0, 100, 1)),
    "cod": ("looks_like_leak", np.where(ILL & (ROW % 3 > 0), 1 + ROW % 4, 0)),
    "TIMEDTH": ("looks_like_follow_up", RANDOM.exponential(np.where(ILL, 300, 900)).round()),
    "person_years": ("looks_like_follow_up", RANDOM.exponential(np.where(ILL, 3, 9)).round(2)),
    "pain": ("looks_like_missing_code", np.where(ROW % 11 == 0, 88, ROW % 7)),
}


@pytest.mark.parametrize("name", DOUBTED)
def test_a_doubt_stops_training_until_the_column_is_kept_or_dropped(name):
    code, cells = DOUBTED[name]
    table = records(**{name: cells})
    (doubt,) = reticent.inspect(table, target="outcome", id="id").errors
    assert (doubt.code, doubt.column) == (code, name)
    with pytest.raises(DataError, match=f"--keep '?{name}") as stop:
        make_cohort(table)
    assert str(stop.value) == doubt.message
    assert name not in names(make_cohort(table, drop=name)[0])
    kept = make_cohort(table, keep=name.upper())[0]
    assert names(kept)[-1] == name
    assert {notice.severity for notice in kept.notices} <= {"note"}
    if kept.columns[-1].type == "numeric":
        np.testing.assert_array_equal(kept.values[:, -1], np.asarray(cells, dtype=float))


SOUND = {
    "ptau": RANDOM.normal(3.2 * ILL, 1).round(2),  # an AUC of 0.99
    "amyloid PET": np.where(ILL ^ (ROW % 17 == 0), "positive", "negative"),
    "troponin": RANDOM.lognormal(np.where(ILL & (ROW % 8 > 0), 6, 0), 0.4).round(2),
    "biopsy": only(RANDOM.random(300) < np.where(ILL, 0.7, 0.15), WEIGHT),
    "prednisone": np.where(ROW % 2, 0, RANDOM.integers(20, 60, 300)),
    "alcohol units": np.where(ROW % 10 == 0, 0, RANDOM.normal(20, 4, 300).round()),
    "calcium": np.where(ROW % 3, RANDOM.lognormal(4, 1.5, 300).round(), 0),
    "T4": RANDOM.normal(100 - 20 * ILL, 20).round(),
    "duration": RANDOM.exponential(np.where(ILL, 9, 5)).round(1),
    "years since diagnosis": RANDOM.exponential(np.where(ILL, 2, 6)).round(1),
    "SpO2": np.minimum(RANDOM.normal(97, 1.5, 300).round(), 99),
    "Apgar": RANDOM.choice([3, 4, 7, 8, 9], 300, p=[0.02, 0.02, 0.16, 0.4, 0.4]),
    "testosterone": RANDOM.lognormal(np.where(FRAME["sex"] == "male", 6, 3), 0.3).round(),
    "pressure ulcer area": np.where(ROW % 2, 0, RANDOM.normal(40, 8, 300).round()),
    "time to first medical contact": RANDOM.gamma(3, 3, 300).round(),
    "OS axial length": RANDOM.normal(24, 1, 300).round(1),
    "platelets": np.sort(RANDOM.normal(250_000, 60_000, 300)).round(),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_column_is_used_without_a_word(name):
    cohort = make_cohort(records(**{name: SOUND[name]}))[0]
    assert (names(cohort)[-1], cohort.notices) == (name, ())


def test_classes_that_every_measurement_separates_are_no_leak():
    assert make_cohort(make_records(signal=9))[0].notices == ()


def test_every_reason_is_in_one_message_and_nothing_is_saved(tmp_path):
    doubted = {name: DOUBTED[name][1] for name in ("cdr", "weight", "FamilyID")}
    table = write_csv(tmp_path / "a.csv", records(**doubted, age=np.where(ROW, WEIGHT, "7O")))
    said = run("train", table, *FLAGS, "--out", tmp_path / "m", status=1).stderr
    for words in ("row 2, column 'age'", "--drop cdr", "--missing weight=0", "--id FamilyID"):
        assert words in said
    assert not (tmp_path / "m").exists()


def test_the_flags_that_a_doubt_names_settle_it(tmp_path):
    table = write_csv(tmp_path / "a.csv", records(**{n: DOUBTED[n][1] for n in ("cdr", "weight")}))
    settled = ("--keep", "cdr", "--missing", "weight=0", "--rule", QUICK_RULE)
    run("train", table, *FLAGS, *settled, "--out", tmp_path / "m")
    (found,) = reticent.load(tmp_path / "m").predict([{"age": 70, "cdr": 0, "weight": 0}])
    assert "weight" in " ".join(found.warnings)
    assert "cdr" not in " ".join(found.warnings)


def test_a_listed_feature_is_no_leak_so_a_written_study_leaves_a_doubted_one_out(tmp_path):
    table = write_csv(tmp_path / "a.csv", records(cdr=DOUBTED["cdr"][1]))
    study = tmp_path / "a.toml"
    run("inspect", table, *FLAGS, "--write-study", study, status=1)
    assert names(read_cohort(open_study(study, {}))) == ["age", "mmse", "tau", "sex"]
    study.write_text(study.read_text().replace("# [features.cdr]", "[features.cdr]"))
    assert names(read_cohort(open_study(study, {})))[-1] == "cdr"


def test_the_estimator_only_warns():
    features = FRAME[["age", "mmse", "sex"]].assign(cdr=DOUBTED["cdr"][1])
    fitted = ReticentClassifier(rule=QUICK_RULE).fit(features, ILL)
    assert (fitted.model_.warnings[0].code, fitted.model_.warnings[0].severity) == (
        "looks_like_leak",
        "warning",
    )


@pytest.mark.parametrize(("code", "rows"), [(999, 20), (-9, 20), (9999.9, 3), (0, 2)])
def test_a_plain_code_is_a_gap_in_training_and_afterwards(code, rows):
    table = records(weight=np.where(rows > ROW, code, WEIGHT))
    model = train(table)
    assert codes(model.warnings)[0] == "looks_like_missing_code"
    coded, blank = model.predict([table[0], table[0] | {"weight": None}])
    assert coded.risk == blank.risk is not None
    assert np.isnan(make_cohort(table)[0].values[:, -1]).sum() == rows


@pytest.mark.parametrize("word", ["[Not Available]", "missing", "Unknown", "not done"])
def test_a_word_for_missing_among_numbers_is_a_gap(word):
    cohort = make_cohort(records(weight=np.where(ROW % 10 == 0, word, WEIGHT)))[0]
    assert np.isnan(cohort.values[:, -1]).sum() == 30


def test_copies_of_a_row_share_a_fold():
    twice = make_cohort(make_records() + make_records()[:60], id=None, drop="id")[0]
    assert (codes(twice.notices), twice.patient_count) == (["copied_rows"], 200)
    folds = assign_folds(twice, 5, 0)
    np.testing.assert_array_equal(folds[200:], folds[:60])


def test_rows_that_are_alike_by_chance_are_different_patients():
    coarse = FRAME[["sex", "mmse", "outcome"]].assign(age=FRAME["age"].round())
    assert coarse.duplicated().sum() > 10
    assert make_cohort(coarse.to_dict("records"), id=None)[0].patient_count == 300


def test_a_constant_that_describes_the_visit_turns_nobody_away():
    model = train(records(day=0, sex="male"))
    later = records(day=365, sex="male")[:1]
    assert (
        model.predict(later)[0].risk == model.predict(records(sex="male")[:1])[0].risk is not None
    )
    assert model._trained.inputs.read([{"day": 365, "age": 70}])[0, 0] == 70  # as a request is
    assert model.predict(records(sex="female")[:1])[0].reason == "atypical_patient"
