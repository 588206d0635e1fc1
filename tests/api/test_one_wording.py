"""One answer, as the page, the copied note, the card and the RiskAssessment each lay it out."""

import html
import math
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.hooks.calls import cards
from reticent.persistence.storage import load_model
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.validation import figures_at
from tests.api.browsing import answer, box, go, predict, press, visit
from tests.ehr.charts import MAPPING, STUDY, bundle, person, predicted, read
from tests.ehr.conformance import assessment_from, notes
from tests.support import QUICK_FITS, make_records, serving, train

PATIENT = {"age": 74, "mmse": 23, "sex": "female"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A blend whose classes are T and F, with a mapping and without."""
    folder = tmp_path_factory.mktemp("one-wording")
    records = make_records(300, labels=("F", "T"))
    mapping = {key: value for key, value in MAPPING.items() if key != "classes"}
    for name, fhir in (("memory", mapping), ("bare", None)):
        model = train(records, rule="blend", positive="T", **STUDY | {"fhir": fhir}, **QUICK_FITS)
        model.save(folder / "models" / name)
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with serving(folder, "serve") as running:
        yield running


@pytest.fixture(scope="module")
def saved(folder):
    return load_model(folder / "models/memory")


@pytest.fixture(scope="module")
def borderline(saved):
    """A value of tau, and its risk, which is over 80% and would round up to a whole percent."""
    levels = [level / 100 for level in range(300, 500)]
    values = saved.model.inputs.read([PATIENT | {"tau": level} for level in levels])
    risks = (made.risk for made in saved.model.predict(values, [""] * len(levels)))
    return next(
        (level, risk)
        for level, risk in zip(levels, risks, strict=True)
        if risk.probability > 0.8 and 0.6 < 100 * risk.probability % 1 < 0.9
    )


def ask(page, served, model, tau, threshold):
    visit(page, served, model)
    page.get_by_label("sex").select_option(PATIENT["sex"])
    typed = {"age": PATIENT["age"], "MMSE": PATIENT["mmse"], "tau": tau, "Threshold": threshold}
    predict(page, {"Patient id": model} | {name: str(value) for name, value in typed.items()})
    expect(page.locator(".verdict")).to_be_visible()


def unescaped(markdown):
    return html.unescape(markdown.replace("\\", ""))


@pytest.mark.parametrize("case", ["just under", "labels", "between validated"])
def test_every_display_gives_the_same_figures_and_caveats(page, served, saved, borderline, case):
    tau, risk = borderline
    whole = round(100 * risk.probability)
    counts = figures_at(saved.model.metadata.validation, 0.75).classes["T"]
    record = f"outcome = T answers were right {counts.correct} times in {counts.answered}"
    threshold, wanted, unwanted = {
        "just under": (
            whole / 100,
            [
                f"Risk of dementia within 4 years: {math.floor(1000 * risk.probability) / 10}%.",
                "Unpredictable: not sure enough",
                "This does not mean low risk.",
                f"and outcome = T from {whole}%",
                "were unpredictable",
            ],
            [f"4 years: {whole}%", f"Risk: {whole}%"],
        ),
        "labels": (
            0.75,
            [
                f"{whole}% risk of dementia within 4 years",
                "Predicted: outcome = T within 4 years",
                "The answer is outcome = F up to 25%",
                f"In validation at this threshold, {record}",
                f"90% interval {counts.low:.0%} to",
            ],
            ["of T", "class T", ": T", "nearest threshold"],
        ),
        "between validated": (
            0.755,
            [f"at 0.75, the nearest threshold below, {record}", "its threshold of 0.755."],
            ["at this threshold"],
        ),
    }[case]
    wanted.append(f"{risk.low:.0%} to {risk.high:.0%} (90% range), if the model's form is right.")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ask(page, served, "memory", tau, threshold)
    press(page, "Copy for the notes")
    expect(answer(page)).to_contain_text("Copied.")
    chart = person(PATIENT["age"], PATIENT["mmse"], tau)
    # A hook cannot name a threshold, so the card is made as for a model whose own it is.
    assessment = read(Mapped(saved, saved.model.metadata.study.fhir), *chart)
    (card,) = cards(predicted(replace(assessment, thresholds=Thresholds.of(threshold))))
    resource = assessment_from(served, bundle(*chart), threshold=threshold)
    displays = {
        "page": answer(page).text_content(),
        "note": page.evaluate("navigator.clipboard.readText()"),
        "card": f"{card['summary']} {unescaped(card['detail'])}",
        "RiskAssessment": unescaped(notes(resource)),
    }
    for name, text in displays.items():
        assert [words for words in wanted if words not in text] == [], name
        assert [words for words in unwanted if words in text] == [], name


def test_a_list_of_records_has_the_answers_own_names_and_figure(page, served, borderline):
    tau, risk = borderline
    ask(page, served, "bare", tau, round(risk.probability, 2))
    figure = f"{math.floor(1000 * risk.probability) / 10}%"
    expect(answer(page)).to_contain_text(f"Risk of outcome = T within 4 years: {figure}.")
    go(page, "Look up")
    box(page, "Id to look up").fill("bare")
    press(page, "Find")
    history = page.get_by_role("region", name="bare: risk of outcome = T within 4 years")
    expect(history.locator("tbody tr")).to_contain_text(f"Unpredictable{figure}")
