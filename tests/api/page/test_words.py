"""Every view of a model that has words for its classes shows those, and names no flag."""

import re

import pytest
from playwright.sync_api import expect

from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from tests.api.browsing import (
    ILL,
    answer,
    assert_accessible,
    box,
    go,
    predict,
    press,
    send_table,
    visit,
)
from tests.ehr.charts import LOCAL, MAPPING, STUDY
from tests.simulations import diagnoses
from tests.support import QUICK_FITS, as_csv, features_of, make_records, record, serving, train

LABELS = ("sMCI", "cMCI")
UNWANTED = re.compile(
    r".*(?:[sc]MCI|\b(?:AD|FTD|LBD)\b|(?<![\w-])--[a-z]|\breticent [a-z]|\w=true).*"
)
ANSWERS = {"cMCI": "Likely to progress", "sMCI": "Likely to remain stable"}
DIAGNOSES = {"AD": "Alzheimer's", "FTD": "Frontotemporal", "LBD": "Lewy body"}

# With what is folded away, in a list of choices or only printed, but not what a user must type.
ALL_TEXT = """view => {
  const copy = view.cloneNode(true);
  copy.querySelectorAll("code").forEach((each) => each.remove());
  const names = [...copy.querySelectorAll("[aria-label]")].map((each) => each.ariaLabel);
  const texts = document.createTreeWalker(copy, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) names.push(texts.currentNode.data);
  return names.join("\\n");
}"""


@pytest.fixture(scope="module")
def worded(tmp_path_factory):
    """The model has warnings from training, an alarm, and outcomes both reported and due."""
    folder = tmp_path_factory.mktemp("worded")
    cohort = make_records(120, labels=LABELS, signal=0.6)
    study = STUDY | {"fhir": MAPPING | {"classes": ANSWERS}, "subgroups": ["sex"]}
    thresholds = {"sMCI": 0.99, "cMCI": 0.7}
    model = train(cohort, rule="blend", threshold=thresholds, **study, **QUICK_FITS)
    stored = " ".join(notice.message for notice in model.warnings)
    assert "'sMCI'" in stored
    assert "train with --" in stored
    model.save(folder / "models/mci")
    saved = load_model(folder / "models/mci")
    swapped = make_records(150, seed=5, labels=LABELS[::-1])
    patients = [patient | {"id": f"n{patient['id']}"} for patient in swapped]
    origins = {f"x{n}": {"codes": f"{LOCAL}|x{n}", "units": [""]} for n in range(6)}
    fhir = {"outcome": "type", "classes": DIAGNOSES, "diagnosis": True, "max_age": "1y"}
    train(
        diagnoses.records(150), rule="blend", fhir=fhir | {"features": origins}, **QUICK_FITS
    ).save(folder / "models/types")
    with Store(folder / "records.db") as store:
        record(store, load_model(folder / "models/types"), diagnoses.records(20, seed=1))
        record(store, saved, patients[:-3], threshold=0.7, years_ago=6)
        record(store, saved, patients[-3:], threshold=0.7, years_ago=6, report=False)
    with serving(folder, "serve", "--records", "records.db") as running:
        yield running


def check(page, *expected):
    for words in expected:
        expect(page.locator("main")).to_contain_text(words, use_inner_text=True)
    assert UNWANTED.findall(page.locator("body").evaluate(ALL_TEXT)) == []


def test_no_view_shows_a_bare_label_or_a_flag(page, worded):
    visit(page, worded, "mci")
    predict(page, ILL)
    expect(answer(page)).to_contain_text("Likely to progress (at 4 years)")
    check(page, "Threshold for no dementia", '"Likely to progress" answers were right')

    rows = [features_of(each) | {"id": f"t{each['id']}"} for each in make_records(12)]
    send_table(page, as_csv(rows))
    check(
        page, "Predictions for 12 rows", "Likely to progress", 'answers "Likely to remain stable"'
    )
    send_table(page, as_csv([rows[0] | {"tau": "<0.6"}]))
    check(page, "This is a bound, not a number. Write a number.")

    go(page, "Look up")
    box(page, "Id to look up").fill("n000")
    press(page, "Find")
    check(page, "1 prediction", "no dementia")
    page.locator("tbody button:visible").first.click()
    check(page, "Outcome for patient n000: no dementia")

    go(page, "Outcomes")
    check(page, "n149")
    go(page, "Safety")
    check(page, "Alarm: ", 'The accuracy of "Likely to progress" answers')
    go(page, "The model")
    check(page, "dementia within 4 years, or else no dementia", 'called "Likely to remain stable"')


def test_several_classes_have_their_words_and_advice_names_a_field(page, worded):
    records = worded.client.get("/predictions", params={"model": "types"}).json()["predictions"]
    undecided = next(r for r in records if len(r["result"]["possible_classes"] or ()) == 2)
    visit(page, worded, "types")
    go(page, "Look up")
    box(page, "Id to look up").fill(undecided["patient"])
    press(page, "Find")
    check(page, "; ".join(DIAGNOSES[label] for label in undecided["result"]["possible_classes"]))
    go(page, "Safety")
    check(page, "Lewy body")
    go(page, "The model")
    check(page, "One of 3 classes")

    go(page, "Outcomes")
    text = f"prediction_id,outcome,note\n{undecided['prediction_id']},FTD,Zoë\n"
    file = {"name": "outcomes.csv", "mimeType": "text/csv", "buffer": text.encode("cp1252")}
    page.get_by_label("Table of outcomes").set_input_files(file)
    page.get_by_text("Options for reading the file").filter(visible=True).click()
    box(page, "Encoding").fill("utf-8")
    press(page, "Check the file")
    check(page, "AD (Alzheimer's)", "Give its encoding with the encoding option")
    box(page, "Encoding").fill("cp1252")
    press(page, "Check the file")
    check(page, "without an outcome")
    assert_accessible(page)
