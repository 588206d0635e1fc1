from dataclasses import replace
from html import unescape

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from reticent.ehr.fhir.markup import one_line, section
from reticent.ehr.fhir.risk_assessment import risk_assessment
from reticent.ehr.hooks.calls import cards
from reticent.wording.numbers import percent
from tests.ehr.charts import MAPPING, condition, mmse, patient, person, predicted, read
from tests.ehr.conformance import checked_assessment, checked_card, notes

HOSTILE = "<img src=x onerror=alert(1)> [a](javascript:x) **b**\n# dementia"
RENDERER = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])


def with_facts(model, **changes):
    trained = model.saved.model
    trained = replace(trained, metadata=trained.metadata.model_copy(update=changes))
    return replace(model, saved=replace(model.saved, model=trained))


@given(st.text("\\`*_[]()<>&#!|~-+=.:/@ \n1aé;\u202e", min_size=1).filter(one_line))
@example(HOSTILE)
@example("1. svm_rbf &amp; _a_ <https://a.example>")
@settings(max_examples=500, derandomize=True, deadline=None, database=None)
def test_any_text_is_rendered_as_itself(text):
    page = RENDERER.render(section("T", [text]))
    inner = page.removeprefix("<p><strong>T</strong></p>\n<ul>\n<li>").removesuffix(
        "</li>\n</ul>\n"
    )
    assert "<" not in inner
    assert unescape(inner) == one_line(text)


def test_addresses_do_not_become_links():
    escaped = section("T", ["https://a.example www.a.example a@b.example"])
    assert escaped.endswith(r"https\://a.example www\.a.example a\@b.example")


def test_chart_text_and_labels_stay_text(remapped):
    model = remapped(outcome=HOSTILE, classes=dict.fromkeys(MAPPING["classes"], HOSTILE))
    for assessment in (
        predicted(read(model, *person())),
        read(model, patient(), condition() | {"code": {"text": HOSTILE}}),
        read(model, patient(), mmse(valueQuantity={"value": 1, "unit": HOSTILE})),
    ):
        (card,) = cards(assessment)
        assert "<img" not in card["summary"]
        for markdown in (card["detail"], notes(checked_assessment(risk_assessment(assessment)))):
            page = RENDERER.render(markdown)
            assert "&lt;img src=x" in page
            assert not any(tag in page for tag in ("<img", "<a", "<h1", "<strong>b"))


@pytest.mark.parametrize("words", ["long words " * 18, "🧠" * 200, "<a" * 100], ids=len)
@pytest.mark.parametrize(
    ("chart", "kept"),
    [
        (person(62, 28, 2.5), "within 4 years: "),
        (person(71, 24, 3.5), "is neither predicted nor ruled out. Risk: "),
        (person(level=90), "This does not mean low risk."),
        ([patient(gender=None)], "This does not mean low risk."),
        ([patient(deceasedBoolean=True)], "not assessed: the patient is recorded as deceased."),
    ],
)
def test_a_summary_fits_and_keeps_its_point(remapped, words, chart, kept):
    model = remapped(outcome=words, classes=dict.fromkeys(MAPPING["classes"], words))
    model = with_facts(model, study=model.study.model_copy(update={"simulated": True}))
    assessment = read(model, *chart)
    (card,) = cards(assessment if assessment.objections else predicted(assessment))
    assert checked_card(card)["summary"].startswith("SIMULATED. ")
    assert kept in card["summary"]


def test_a_refuted_threshold_shows_in_the_summary(model):
    def refuted(figures):
        poor = {"answered": 100, "correct": 60, "accuracy": 0.6, "high": 0.7}
        return replace(figures, classes={k: replace(t, **poor) for k, t in figures.classes.items()})

    doubted = with_facts(
        model, validation=tuple(map(refuted, model.saved.model.metadata.validation))
    )
    (sound,), (card,) = (cards(predicted(read(m, *person()))) for m in (model, doubted))
    assert card["summary"] == sound["summary"] + " See warnings."
    assert "were right 60 times in 100 (60.0%), which is less often" in card["detail"]


def test_an_imputed_flaw_shows_in_the_summary(remapped):
    bound = mmse(valueQuantity={"value": 10, "comparator": "<"})
    who, _, level = person(55, level=1.8)
    (card,) = cards(predicted(read(remapped(unusable="impute"), who, bound, level)))
    assert card["summary"].endswith("See warnings.")
    assert "MMSE has a result that was not used, and may be extreme." in card["detail"]


def test_a_site_may_hide_the_ineligible_but_not_the_unusable(remapped):
    model = remapped(show_ineligible=False)
    assert cards(read(model, patient(20))) == []
    (card,) = cards(read(model, patient(), mmse(99)))
    assert card["summary"] == "Risk of dementia not assessed: MMSE cannot be used."
    assert "This does not mean low risk." in card["detail"]


def test_a_diagnosis_is_about_today(model):
    present = with_facts(model, study=model.study.model_copy(update={"horizon": None}))
    (prediction,) = risk_assessment(predicted(read(present, *person())))["prediction"]
    assert prediction["whenPeriod"]["start"] == prediction["whenPeriod"]["end"]
    assert "dementia at present" in prediction["rationale"]


def test_no_risk_reads_as_certain():
    assert list(map(percent, (0, 0.004, 0.37, 0.996))) == [
        "under 1%",
        "under 1%",
        "37%",
        "over 99%",
    ]
