"""An SPSS file's labelled values may go by their codes, wherever a study or a model has those."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import reticent
from reticent.cohort.assembly import read_cohort
from reticent.study.schema import make_study
from tests.support import make_records, train

FRAME = pd.DataFrame(make_records(120)).assign(
    outcome=lambda frame: 1 * (frame.outcome == "converter"),
    pain=[0, 3, 7, 10] * 30,
    school=[1, 2, 3] * 39 + [9] * 3,
    years=np.linspace(0.5, 6, 120),
)
LABELS = {
    "outcome": {0: "censored", 1: "relapse"},
    "pain": {0: "none", 10: "worst"},
    "school": {1: "short", 2: "middle", 3: "long", 9: "Unknown"},
}


@pytest.fixture
def saved(tmp_path):
    def save(frame=FRAME, **labels):
        path = tmp_path / "cohort.sav"
        pyreadstat.write_sav(frame, str(path), variable_value_labels=LABELS | labels)
        return path

    return save


def cohort_of(path, **settings):
    return read_cohort(make_study({"data": path, "target": "outcome", "id": "id"} | settings))


def risks(model, patients):
    return [prediction.risk for prediction in model.predict(patients)]


def test_a_scale_stays_numbers_for_a_patient_at_its_labelled_end(saved):
    model = train(saved())
    assert risks(model, saved(FRAME[:1])) == risks(model, FRAME[:1])


@pytest.mark.parametrize("settings", [{}, {"categorical": ["school"], "missing": [9]}])
def test_a_model_of_plain_codes_reads_the_labelled_file(saved, settings):
    model = train(FRAME, keep="school", **settings)
    assert risks(model, saved()) == risks(model, FRAME)


def test_a_new_label_is_not_read_as_the_one_that_had_its_code(saved):
    model = train(saved())
    (found,) = model.predict(saved(FRAME[:1], school={1: "doctorate"}))
    assert found.warnings == ["school has a category that the model does not know"]


def test_a_study_may_take_the_codes_as_amounts_and_include_by_them(saved):
    amounts = cohort_of(saved(), features={"school": {"type": "numeric", "missing": [9]}})
    np.testing.assert_array_equal(amounts.values[:, 0], FRAME.school.replace(9, np.nan))
    for condition in ({"values": [1, "middle"]}, {"max": 2}):
        assert len(cohort_of(saved(), include={"school": condition}).labels) == 78


def test_statuses_may_go_by_their_codes(saved):
    timed = {"follow_up": "years", "horizon": 3}
    assert cohort_of(saved(), **timed).classes[1] == "relapse"
    frame = FRAME.assign(outcome=[1, 1, 0, 0, 2] * 23 + [9] * 5)
    path = saved(frame, outcome=LABELS["outcome"] | {2: "died", 9: "not traced"})
    by_code = cohort_of(path, **timed, positive=1, competing=[2], missing=[9])
    assert np.bincount(by_code.follow_up.endings).tolist() == [46, 46, 23]


def test_a_label_that_says_not_recorded_is_pointed_out_until_it_is_declared_missing(saved):
    def said(**settings):
        path = saved(pain={7: "Refused"})
        found = reticent.inspect(path, target="outcome", id="id", **settings).findings
        return [(each.code, each.column) for each in found if each.severity != "note"]

    assert said() == [("looks_like_missing_code", "pain"), ("missing_as_category", "school")]
    assert said(missing=[7, 9]) == []
