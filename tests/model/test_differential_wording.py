"""What an answer among several classes says."""

from dataclasses import replace

import pytest

from reticent.model.wording import facts_of
from reticent.schemas.predictions import HorizonRisk, Prediction, Risk
from reticent.schemas.thresholds import Thresholds
from reticent.study.fhir import FhirMapping
from reticent.wording.answers import AnswerWriter
from reticent.wording.names import thresholds_text
from tests.simulations import diagnoses

LEFT_OUT = "A class that is left out is less likely, but not impossible."


def said(model, chances, possible, reason="below_threshold", mapping=None, **changes):
    """The wording and the one line of a patient with these chances, in the classes' order."""
    metadata = model._trained.metadata
    writer = AnswerWriter(replace(facts_of(metadata, metadata.thresholds, mapping), **changes))
    answer, estimate = ("unpredictable", None) if reason else (possible[0], max(chances))
    made = Prediction("p", answer, estimate, None, reason, None, [], possible_classes=possible)
    if chances:
        made = replace(made, probabilities=dict(zip(metadata.classes, chances, strict=True)))
    return writer.write(made, [], [], {}), writer.one_line(made, str)


def test_an_answer_has_its_chance_and_excludes_nothing(differential):
    wording, line = said(differential, [0.94, 0.005, 0.055], ["AD"], None)
    assert (str(wording.headline), line) == ("AD: 94%", "AD: 94%.")
    assert [row.cells for row in wording.chances.rows] == [
        ["AD", "94%", "Possible"],
        ["LBD", "6%", "Less likely"],
        ["FTD", "under 1%", "Less likely"],
    ]
    assert wording.note.count(LEFT_OUT) == 1


def test_a_set_has_the_sum_of_its_chances_and_is_no_answer(differential):
    wording, line = said(differential, [0.063, 0.04, 0.897], ["LBD", "AD"])
    assert line == "LBD or AD: 96%. The model cannot tell which."
    assert wording.note.startswith(
        "LBD or AD: 96%. Unpredictable: the model cannot tell which of these it is. The likeliest "
        "is LBD, at 89.7%, which is short of the threshold of 0.90. Still possible: LBD, 89.7%; "
        f"AD, 6%. {LEFT_OUT}"
    )


def test_a_class_that_the_sensitivity_keeps_is_explained_with_the_promise(differential):
    wording, _ = said(differential, [0.93, 0.05, 0.02], ["AD", "LBD"], sensitivity=0.95)
    assert str(wording.reasons[1]) == (
        "The likeliest is AD, at 93%, which reaches the threshold of 0.90. But LBD stays possible, "
        "so that no class is often missed."
    )
    assert "each class stays possible for at least 95% of the patients" in wording.note


@pytest.mark.parametrize(
    ("chances", "possible", "reason", "why"),
    [
        ([0.4, 0.3, 0.3], ["AD", "FTD", "LBD"], "below_threshold", "not sure enough"),
        ([0.93, 0.05, 0.02], ["AD", "FTD"], "class_withheld", "such answers failed validation"),
        (None, None, "missing_data", "too little data"),
    ],
)
def test_without_a_narrower_set_every_class_is_possible(
    differential, chances, possible, reason, why
):
    wording, line = said(differential, chances, possible, reason)
    assert str(wording.headline) == f"Unpredictable: {why}"
    assert line == f"Unpredictable (outcome): {why}. Every class is still possible."
    assert "Every class is still possible." in wording.note
    assert (wording.chances is None) == (reason != "below_threshold")
    assert "93%" not in wording.note.partition("In validation")[0]


def test_stages_are_a_range_and_many_classes_are_counted(ten_stages):
    chances = [0.01, 0.01, 0.2, 0.4, 0.22, 0.12, 0.01, 0.01, 0.01, 0.01]
    possible = [f"stage {letter}" for letter in "DECF"]
    assert str(said(ten_stages, chances, possible)[0].headline) == "stage C to stage F: 94%"
    unordered, _ = said(ten_stages, chances, possible, ordered=False)
    assert str(unordered.headline) == "stage D, stage E or 2 others: 94%"


def test_a_study_names_its_classes(differential):
    words = {"ad": "Alzheimer's", "ftd": "Frontotemporal", "lbd": "Lewy body."}
    mapping = FhirMapping.model_construct(outcome="dementia subtype", classes=words)
    wording, _ = said(differential, [0.6, 0.04, 0.36], ["AD", "LBD"], mapping=mapping)
    assert str(wording.headline) == "Alzheimer's or Lewy body: 96%"


def test_the_factors_and_the_pairs_speak_of_classes(differential):
    patient = {name: x for name, x in diagnoses.records(1, 7)[0].items() if name != "outcome"}
    (made,) = differential.predict([patient], words=True, details=True, explain=True)
    likeliest, wording = made.possible_classes[0], made.wording
    assert f"the chance of {likeliest} by" in wording.factors.rows[0].sentence
    assert f"{likeliest}, {made.details[0].p_values[likeliest]:.2g}" in wording.pairs.note
    assert "risk" not in f"{wording.note} {wording.factors.lead} {wording.pairs}"


def test_thresholds_that_most_classes_share_are_said_once():
    names = ["AD", "FTD", "LBD"]
    assert thresholds_text(names, Thresholds(0.9, 0.7, 0.9)) == (
        "0.70 for FTD and 0.90 for the others"
    )
    assert thresholds_text(names, Thresholds(0.9, 0.7, 0.8)) == (
        "0.90 for AD, 0.70 for FTD and 0.80 for LBD"
    )


@pytest.mark.parametrize(
    ("ends", "sentence", "cell"),
    [((0.05, 0.12), "8% (90% range: 5% to 12%)", "8% (5% to 12%)"), ((None, None), "8%", "8%")],
)
def test_a_competing_risk_has_its_range_if_there_is_one(clinic, ends, sentence, cell):
    metadata, risk = clinic._trained.metadata, (0.3, 0.2, 0.4)
    made = Prediction("p", "unpredictable", None, None, "below_threshold", Risk(*risk), [])
    made = replace(made, horizon=4, risks=[HorizonRisk(4, *risk, 0.08, *ends)])
    wording = AnswerWriter(facts_of(metadata, metadata.thresholds)).write(made, [], [], {})
    assert str(wording.competing).endswith(f"first: {sentence}. Chance of neither: 62%.")
    assert wording.over_time.rows[0].cells[-1] == cell
