"""Reporting outcomes on the page, while someone else does too."""

import io
from datetime import date
from types import SimpleNamespace

import openpyxl
import pytest
from playwright.sync_api import expect

import reticent
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from tests.api.browsing import assert_accessible, box, give_key, go, press, visit
from tests.support import OPERATOR, serving


@pytest.fixture(scope="module")
def site(tmp_path_factory, four_years):
    folder = tmp_path_factory.mktemp("outcomes")
    for name in ("forms", "sheet"):
        four_years.save(folder / "models" / name)
    with Store(folder / "records/records.db") as store:
        keys = {name: create_key(store, name, list(Permission), OPERATOR) for name in ("ann", "bo")}
    with (
        serving(folder, "serve") as server,
        reticent.Client(f"http://127.0.0.1:{server.port}", keys["ann"]) as client,
    ):

        def assess(model, *ids):
            patients = [{"age": 80, "mmse": 18}] * len(ids)
            client.predict(patients, ids=ids, as_of=["2015-03-01"] * len(ids), model=model)

        def enter(page, model, key):
            visit(page, server, model)
            give_key(page, keys[key])

        def stored(**query):
            return [
                (r.outcome, r.outcome_date and r.outcome_date.year) for r in client.records(**query)
            ]

        yield SimpleNamespace(ann=client, assess=assess, enter=enter, stored=stored)


def open_form(page, patient, by_patient):
    go(page, "Look up")
    box(page, "Id to look up").fill(patient)
    press(page, "Find")
    if by_patient:
        page.get_by_text("forms: report what happened").click()
        return page.get_by_role("form", name="All predictions by forms")
    page.get_by_role("button", name="Mar 1, 2015").click()
    page.get_by_text(f"Record the outcome for patient {patient}").click()
    return page.get_by_role("form", name="Outcome", exact=True)


def save(form, outcome, day):
    form.get_by_role("combobox").select_option(outcome)
    form.get_by_label("date").fill(day)
    press(form, "Save the outcome")


@pytest.mark.parametrize("by_patient", [False, True])
def test_the_second_of_two_people_is_shown_the_first_report_and_asked(
    browser, page, site, by_patient
):
    patient = f"both-{by_patient}"
    site.assess("forms", patient)
    site.enter(page, "forms", "bo")
    second = open_form(page, patient, by_patient)
    with browser.new_context() as context:
        site.enter(other := context.new_page(), "forms", "ann")
        first = open_form(other, patient, by_patient)
        save(first, "event", "2018-05-01")
        expect(first).to_contain_text("The outcome is recorded.")

    save(second, "last_contact", "2017-01-01")
    question = page.get_by_role("dialog")
    expect(question).to_contain_text("On record: Event, May 1, 2018 by ann")
    expect(question).to_contain_text("Yours: No event at last contact, Jan 1, 2017")
    assert_accessible(page)
    # The answer is about the report that was shown, and not about one that has come since.
    site.ann.report_patients({patient: ("event", "2018-02-01")}, model="forms")
    press(page, "Replace it with mine")
    expect(question).to_contain_text("On record: Event, Feb 1, 2018 by ann")
    page.keyboard.press("Enter")
    expect(second).to_contain_text("Yours was not saved.")
    assert site.stored(patient=patient) == [("event", 2018)]

    press(second, "Save the outcome")
    press(page, "Replace it" if by_patient else "Replace it with mine")
    expect(second).to_contain_text("The outcome is corrected.")
    assert site.stored(patient=patient) == [("last_contact", 2017)]


def test_a_list_is_filled_in_wrongly_and_put_right(page, site):
    site.assess("sheet", "007", "b", "c")
    site.enter(page, "sheet", "bo")
    go(page, "Outcomes")
    due = page.get_by_role("region", name="Outcomes that are due").locator("tbody th")
    expect(due).to_have_text(["007", "b", "c"])
    with page.expect_download() as download:
        press(page, "Download the list")
    workbook = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))
    form = page.get_by_role("form", name="Upload outcomes")

    def check(*rows):
        for row, (outcome, year) in enumerate(rows, start=2):
            workbook.active[f"D{row}"] = outcome
            workbook.active[f"E{row}"] = year and date(year, 6, 1)
        workbook.save(file := io.BytesIO())
        chosen = {"name": "due.xlsx", "mimeType": "application/zip", "buffer": file.getvalue()}
        page.get_by_label("Table of outcomes").set_input_files(chosen)
        press(page, "Check the file")

    check(("event", 2019), ("SECRET", 2018))
    expect(form.locator("tbody th")).to_have_text(["Row 3, column 'outcome'"])
    expect(form).not_to_contain_text("SECRET")
    check(("event", 2019), ("event", 2018))
    expect(form).to_contain_text("Nothing is saved yet. 2 new, 0 to replace")
    assert site.stored(model="sheet") == [(None, None)] * 3
    press(page, "Save 2 outcomes")
    expect(due).to_have_text(["c"])

    check(("last_contact", 2017), ("remove", None), ("event", 2016))
    expect(form).to_contain_text("1 new, 1 to replace, 1 left out")
    page.get_by_label("This file corrects earlier reports").check()
    expect(form).to_contain_text("1 new, 2 to replace, 0 unchanged")
    row = form.get_by_role("row", name="007")
    expect(row.get_by_role("cell")).to_contain_text(["Event, Jun 1, 2019 by bo", "Jun 1, 2017"])
    assert_accessible(page)
    press(page, "Save 3 outcomes")
    press(page, "Go back")
    site.ann.report_patients({"c": ("competing", "2018-01-01")}, model="sheet")
    press(page, "Save 3 outcomes")
    press(page, "Replace and save")
    expect(form).to_contain_text("Someone has reported an outcome meanwhile.")
    expect(form.get_by_role("row", name="c row 4")).to_contain_text("by ann")
    assert site.stored(model="sheet") == [("event", 2019), ("event", 2018), ("competing", 2018)]
    press(page, "Save 3 outcomes")
    press(page, "Replace and save")
    expect(form).to_contain_text("Saved. 0 new, 3 replaced")
    assert site.stored(model="sheet") == [("last_contact", 2017), (None, None), ("event", 2016)]
    expect(due).to_have_text(["b"])
