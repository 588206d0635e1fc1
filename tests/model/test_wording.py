from dataclasses import astuple, replace

import pytest

import reticent
from reticent.model.wording import facts_of
from reticent.schemas.predictions import Risk
from reticent.schemas.thresholds import Thresholds
from reticent.wording.answers import AnswerWriter
from reticent.wording.listings import estimates
from reticent.wording.notices.patients import imputed
from reticent.wording.numbers import percent_between
from tests.ehr.charts import MAPPING, STUDY
from tests.support import QUICK_FITS, make_records, train_inside

ILL = {"age": 78, "mmse": 19, "tau": 4.4, "sex": "male"}


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"tau": None}, "imputed", "tau is missing and the risk allows for that."),
        ({"age": None}, "required_missing", "age is required and missing."),
        ({"tau": 400}, "most_unusual", "tau is the feature least like the training patients."),
    ],
)
def test_each_warning_has_a_code_and_a_sentence(clinic, changes, code, words):
    (prediction,) = clinic.predict([ILL | changes], words=True)
    assert prediction.warning_codes == [code]
    assert len(prediction.warnings) == 1
    assert prediction.wording.warnings == [words]


def test_words_come_only_when_asked_for_and_change_nothing_else(clinic):
    (plain,), (worded,) = (clinic.predict([ILL], words=words) for words in (False, True))
    assert replace(worded, wording=None) == plain
    assert astuple(worded.wording.headline) == ("Predicted: ", "converter", "")


def test_no_risk_is_written_as_certain_and_one_against_the_answer_is_pointed_out():
    model = train_inside(make_records())
    (prediction,) = model.predict(model.inputs.read([ILL]), ["1"], 0.7)
    assert prediction.predicted_class == "converter"
    writer = AnswerWriter(facts_of(model.metadata, Thresholds.of(0.7)))
    wording = writer.write(replace(prediction, risk=Risk(0.007, 0, 0.9999)), [], [], {})
    assert wording.risk == "under 1%"
    assert wording.risk_note == (
        "Range across pairs: under 1% to over 99%; not a confidence interval."
    )
    assert wording.warnings == ["The risk favours the other class."]
    assert writer.write(prediction, [imputed("tau"), imputed("sex")], [], {}).warnings == [
        "2 values are missing and were taken as typical: tau; sex."
    ]


def test_no_pairs_estimate_is_rounded_up_to_the_threshold(models):
    model = reticent.load(models / "paper")
    vote = replace(model.predict([ILL], details=True)[0].details[0], uncertainty_estimate=0.89996)
    (row,) = estimates(facts_of(model._trained.metadata, Thresholds.of(0.9)), [vote]).rows
    assert row.cells[-1] == "0.899"


def test_divided_pairs_are_pointed_out_though_details_were_not_asked_for(models):
    model, patients = reticent.load(models / "paper"), make_records(40, seed=1, signal=0.4)
    said = [
        [p.wording.warnings for p in model.predict(patients, words=True, details=details)]
        for details in (False, True)
    ]
    assert said[0] == said[1]
    assert any("Some pairs reach the threshold for the other class." in own for own in said[0])


@pytest.mark.parametrize(
    ("risk", "words"),
    [(0.8996, "89.9%"), (0.1004, "10.1%"), (0.9004, "90%"), (0.0996, "10%"), (0.893, "89%")],
)
def test_an_unanswered_risk_never_seems_to_reach_a_cut_off(risk, words):
    assert percent_between(risk, (0.1, 0.9)) == words


def test_a_guarantee_and_a_lower_cut_off_use_the_studys_words():
    fhir = MAPPING | {"classes": {"cMCI": "Likely to progress", "sMCI": "Likely to stay well"}}
    records, study = make_records(400, labels=("sMCI", "cMCI")), STUDY | {"fhir": fhir}
    model = train_inside(records, rule="certified", **study, **QUICK_FITS)
    statement = model.guarantee(model.thresholds(0.8)).statement
    assert '"Likely to stay well"' in statement
    assert "MCI" not in statement
    # "Likely to progress" would be untrue of a risk of 20%.
    names = facts_of(model.metadata, Thresholds(0.95, 0.2)).names
    assert (names.answers["cMCI"], names.classes["sMCI"]) == ("Higher risk", "no dementia")
