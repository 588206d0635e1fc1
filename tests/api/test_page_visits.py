"""Earlier visits on the page: typed, loaded from the records, and drawn beside the risk."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from tests.api.browsing import (
    answer,
    assert_accessible,
    box,
    give_key,
    go,
    predict,
    press,
    send_table,
    visit,
)
from tests.support import OPERATOR, bearer, serving

TODAY = {"age": "74", "MMSE": "24", "fluency": "20", "Threshold": "0.5"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, followed, clinic):
    folder = tmp_path_factory.mktemp("visits")
    followed.save(folder / "models/followed")
    clinic.save(folder / "models/clinic")
    with Store(folder / "records/records.db") as store:
        rights = {"all": list(Permission), "predict": [Permission.PREDICT]}
        keys = {name: create_key(store, name, each, OPERATOR) for name, each in rights.items()}
    with serving(folder, "serve") as server:
        server.client.headers.update(bearer(keys["all"]))
        yield SimpleNamespace(server=server, keys=keys)


@pytest.fixture
def page(browser):
    """West of UTC, where a date that is read as a time falls on the day before."""
    with browser.new_page(timezone_id="America/Los_Angeles", locale="en-GB") as page:
        yield page


def enter(page, site, model="followed", key="all"):
    visit(page, site.server, model)
    give_key(page, site.keys[key])
    expect(box(page, "Patient id")).to_be_visible()


def record(site, patient, day, mmse, **more):
    sent = {"id": patient, "as_of": day, "features": {"age": 72, "mmse": mmse, "sex": "f"}} | more
    json = {"model": "followed", "patients": [sent]}
    site.server.client.post("/predict", json=json).raise_for_status()


def row(page, number):
    return page.get_by_role("group", name=f"Visit {number}", exact=True)


def type_visits(page, *visits):
    page.get_by_label("Enter earlier visits").check()
    for number, (day, mmse) in enumerate(visits, 1):
        if number > 1:
            press(page, "Add a visit")
        row(page, number).get_by_label("Date").fill(day)
        row(page, number).get_by_label("MMSE").fill(mmse)


def type_today(page, patient):
    for name, text in (TODAY | {"Patient id": patient}).items():
        box(page, name).first.fill(text)
    page.get_by_label("Date of this assessment").fill("2024-03-01")


def sent(page):
    """Predict, and return the history that was sent as pairs of a day and an MMSE."""
    with page.expect_request("**/predict") as request:
        predict(page, {})
    expect(page.locator(".verdict")).to_be_visible()
    history = request.value.post_data_json["patients"][0]["history"]
    return history and [(each["as_of"], each["features"]["mmse"]) for each in history]


def test_typed_visits_are_worded_drawn_printed_and_found_again(page, site):
    enter(page, site)
    type_today(page, "typed")
    type_visits(page, ("2023-03-01", "26"), ("2022-03-01", "28"))
    assert sent(page) == [("2023-03-01", 26), ("2022-03-01", 28)]
    drawn = "MMSE (points): 28 on 1 Mar 2022; 26 on 1 Mar 2023; 24 on 1 Mar 2024"

    def check(pane):
        expect(pane).to_contain_text("Assessed 1 Mar 2024")
        expect(pane).to_contain_text("The model used this visit and 2 earlier visits.")
        scores = pane.get_by_role("region", name="Scores over time")
        expect(scores).to_contain_text("MMSE has fallen about 2 points a year")
        expect(scores.get_by_role("img", name=drawn)).to_be_visible()

    check(answer(page))
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 800})
    assert_accessible(page)
    go(page, "Look up")
    box(page, "Id to look up").fill("typed")
    press(page, "Find")
    press(page, "1 Mar 2024")
    check(page.get_by_role("region", name="Prediction", exact=True))


def test_only_the_clinician_makes_a_visit_the_first(page, site):
    enter(page, site)
    type_today(page, "new")
    press(page, "Load from the records")
    expect(page.get_by_text("hold no visit for new before 1 Mar 2024")).to_be_visible()
    type_visits(page, ("2023-03-01", ""))
    press(page, "Predict")
    expect(row(page, 1)).to_contain_text("Enter a value, or remove this visit.")
    press(page, "Remove visit 1")
    assert sent(page) is None
    expect(answer(page).get_by_text("Earlier visits are not known")).to_have_count(1)
    page.get_by_label("This is the first visit").check()
    assert sent(page) == []
    expect(answer(page)).to_contain_text("The model counted this as a first visit.")


def test_loaded_visits_are_one_patients_latest_and_leave_with_their_id(page, site):
    record(site, "a", "2022-03-01", 3)
    record(site, "a", "2022-03-01", 28)
    told = [{"as_of": "2021-03-01", "features": {"mmse": 30}}]
    record(site, "a", "2023-03-01", 26, history=told)
    record(site, "a", "2024-03-01", 20)
    record(site, "ab", "2020-03-01", 15)
    enter(page, site)
    type_today(page, "a")
    press(page, "Load from the records")
    expect(page.get_by_text("Loaded 3 visits for a before 1 Mar 2024")).to_be_visible()
    assert sent(page) == [("2021-03-01", 30), ("2022-03-01", 28), ("2023-03-01", 26)]
    box(page, "Patient id").fill("ab")
    press(page, "Use them for this id")
    assert sent(page) is None

    type_visits(page, ("2023-03-01", "27"))
    box(page, "Patient id").press_sequentially("cd")
    press(page, "Use them for this id")
    assert sent(page) == [("2023-03-01", 27)]
    press(page, "Clear")
    press(page, "Discard")
    expect(page.get_by_label("Date of this assessment")).not_to_have_value("2024-03-01")
    type_today(page, "")
    assert sent(page) is None


def test_a_fault_is_shown_at_its_own_visit(page, site):
    enter(page, site, key="predict")
    expect(page.get_by_role("button", name="Load from the records")).to_have_count(0)
    type_today(page, "faulty")
    type_visits(page, ("2022-03-01", "28"), ("2024-03-01", "26"))
    press(page, "Predict")
    expect(row(page, 2)).to_contain_text("This is not before the assessment.")
    row(page, 2).get_by_label("Date").fill("2023-03-01")
    page.keyboard.press("Enter")
    expect(row(page, 2).get_by_label("MMSE")).to_be_focused()

    def spoil(route):
        route.continue_(post_data=route.request.post_data.replace('"mmse":26', '"mmse":99'))

    page.route("**/predict", spoil)
    press(page, "Predict")
    expect(row(page, 2)).to_contain_text("Expected a number from 0 to 30.")
    expect(page.locator("[aria-invalid=true]")).to_have_count(1)


def test_tables_and_facts_have_history_only_where_the_model_uses_it(page, site):
    enter(page, site)
    go(page, "The model")
    expect(page.get_by_role("region", name="Facts")).to_contain_text(re.compile("back, for MMSE"))
    go(page, "A table")
    page.get_by_role("combobox", name="Earlier visits").select_option("true")
    rows = ["id,as_of,age,mmse,fluency,sex", "t,2023-03-01,72,28,20,f", "t,2024-03-01,73,25,20,f"]
    send_table(page, "\n".join(rows))
    expect(page.get_by_role("region", name="Patients")).to_contain_text("1 Mar 2024, 2 visits")
    page.get_by_role("combobox", name="Order").select_option("As in the file")
    page.get_by_role("button", name="t", exact=True).last.click()
    expect(page.locator(".verdict")).to_contain_text("this visit and 1 earlier visit.")
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, site.server, "clinic")
    expect(box(page, "Patient id")).to_be_visible()
    expect(page.get_by_text("Earlier visits")).to_have_count(0)
