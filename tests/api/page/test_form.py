"""The patient's form: its date in any time zone, whose values it holds, and keeping typed work."""

import re
from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from tests.api.browsing import answer, assert_accessible, box, give_key, go, predict, press, visit
from tests.support import OPERATOR, bearer, serving

VALUES = {"age": "74", "MMSE": "24", "fluency": "20"}
WEST, EAST = "Pacific/Pago_Pago", "Pacific/Kiritimati"  # UTC-11 and UTC+14


@pytest.fixture(scope="module")
def site(tmp_path_factory, followed, clinic):
    folder = tmp_path_factory.mktemp("form")
    followed.save(folder / "models/followed")
    clinic.save(folder / "models/clinic")
    with Store(folder / "records/records.db") as store:
        key = create_key(store, "all", list(Permission), OPERATOR)
    with serving(folder, "serve") as server:
        server.client.headers.update(bearer(key))
        yield SimpleNamespace(server=server, key=key)


@pytest.fixture
def zone():
    return WEST


@pytest.fixture
def page(browser, zone):
    errors = []
    with browser.new_page(timezone_id=zone, locale="en-GB") as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def enter(page, site, model):
    visit(page, site.server, model)
    give_key(page, site.key)
    expect(box(page, "Patient id")).to_be_visible()


def stored(site, patient):
    return site.server.client.get("/predictions", params={"patient": patient}).json()["predictions"]


def assessed(page):
    return page.get_by_label("Date of this assessment")


def in_words(day):
    return re.compile(rf"Assessed {day.day} {day:%b}t? {day.year}")


def report(page, day):
    form = answer(page).get_by_role("form", name="Outcome")
    if not form.is_visible():
        page.get_by_text("Record the outcome").click()
    form.get_by_label("What happened").select_option("event")
    form.get_by_label("Date").fill(str(day))
    press(page, "Save the outcome")


@pytest.mark.parametrize("zone", [WEST, EAST])
def test_today_and_a_past_visit_keep_their_days_and_take_their_outcomes(page, site, zone):
    """At any hour, the date in at least one of these zones is not that in UTC."""
    moment = datetime.now(ZoneInfo(zone))
    page.clock.set_fixed_time(moment)
    today, past = moment.date(), date(2021, 3, 1)
    enter(page, site, "followed")
    expect(assessed(page)).to_have_value(str(today))
    for day, ending in ((today, today), (past, date(2022, 5, 1))):
        patient = f"{zone} {day}"
        box(page, "Patient id").fill(patient)
        if day == past:
            assessed(page).fill(str(today + timedelta(days=1)))
            predict(page, VALUES)
            expect(page.get_by_role("alert")).to_have_text("This is in the future.")
            assessed(page).fill(str(day))
        predict(page, VALUES)
        expect(page.locator(".about")).to_contain_text(in_words(day))
        report(page, today + timedelta(days=1))
        expect(page.get_by_role("alert")).to_have_text("This is in the future.")
        report(page, ending)
        expect(answer(page)).to_contain_text("The outcome is recorded.")
        (record,) = stored(site, patient)
        assert (record["as_of"], record["outcome_date"]) == (f"{day}T00:00:00Z", str(ending))
    go(page, "Look up")
    box(page, "Id to look up").fill(patient)
    press(page, "Find")
    expect(page.get_by_role("row").filter(has_text="1 Mar 2021")).to_contain_text("1 May 2022")


def test_a_model_without_history_has_a_date_that_follows_the_clock_until_it_is_chosen(page, site):
    late = datetime.combine(date(2024, 3, 1), time(23, 59), ZoneInfo(WEST))
    page.clock.set_fixed_time(late)
    enter(page, site, "clinic")
    expect(assessed(page)).to_have_value("2024-03-01")
    box(page, "Patient id").fill("overnight")
    box(page, "age").fill("80")
    box(page, "mmse").fill("18")
    page.clock.set_fixed_time(late + timedelta(minutes=2))
    press(page, "Predict")
    expect(answer(page)).to_contain_text("Assessed 2 Mar 2024")
    assessed(page).fill("2020-01-31")
    predict(page, {"mmse": "19"})
    page.emulate_media(media="print")
    expect(page.get_by_text("Assessed 31 Jan 2020")).to_be_visible()
    days = sorted(record["as_of"][:10] for record in stored(site, "overnight"))
    assert days == ["2020-01-31", "2024-03-02"]


def test_a_time_of_day_is_never_taken_for_a_date_alone_or_the_other_way_round(page, site):
    visit(page, site.server)
    page.clock.set_fixed_time(datetime(2024, 3, 2, tzinfo=UTC))
    shown = page.evaluate("""async () => {
        const { DAYS, assessedText, clockOf } = await import("./page/lib/visits.js");
        const model = { history: { time_of_day: true } };
        const times = [clockOf(model).sent("2024-03-01T13:00"), "2024-03-02T00:00:00Z"];
        return [DAYS.now(), ...times.map((as_of) => assessedText(model, { as_of }))];
    }""")
    assert shown == ["2024-03-01", "1 Mar 2024, 13:00", "2 Mar 2024"]


def test_nothing_passes_to_another_id_unasked(page, site):
    def refused(whose):
        expect(page.get_by_role("alert")).to_contain_text("The id has changed.")
        expect(page.get_by_text(f"The marked entries were made for {whose}.")).to_be_visible()

    def recorded(patient):
        press(page, "Predict")
        expect(page.locator(".about")).to_contain_text(f"Patient {patient}")
        (record,) = stored(site, patient)
        return record["as_of"][:10], record["features"], record["history"]

    enter(page, site, "followed")
    today = assessed(page).input_value()
    assessed(page).fill("2021-03-01")
    page.get_by_label("sex").select_option("f")
    page.get_by_label("This is the first visit").check()
    predict(page, VALUES)
    expect(page.locator(".verdict")).to_be_visible()

    box(page, "Patient id").fill("mistyped")
    page.keyboard.press("Enter")
    refused("a patient without an id")
    press(page, "Use them for this id")
    first = recorded("mistyped")
    assert first == ("2021-03-01", {"age": 74, "mmse": 24, "fluency": 20, "sex": "f"}, [])

    predict(page, {"Patient id": "corrected"})
    refused("patient mistyped")
    assert_accessible(page)
    press(page, "Use them for this id")
    expect(page.get_by_text("If the id mistyped was a mistake, withdraw")).to_be_visible()
    assert recorded("corrected") == first

    predict(page, {"Patient id": "next", "age": "60", "MMSE": "29"})
    refused("patient corrected")
    page.evaluate("dispatchEvent(new Event('keygiven'))")  # which builds the form anew
    press(page, "Predict")
    refused("patient corrected")
    press(page, "Clear them")
    assert recorded("next") == (today, {"age": 60, "mmse": 29, "fluency": None, "sex": None}, None)


def test_typed_work_outlasts_a_slip_on_clear_and_a_mistyped_key(page, site):
    enter(page, site, "followed")
    assessed(page).fill("2021-03-01")
    for key in ("Enter", "Escape"):
        press(page, "Clear")
        expect(page.get_by_role("dialog", name="Clear the form?")).to_be_visible()
        page.keyboard.press(key)
    box(page, "MMSE").fill("24")
    page.route("**/predict", lambda route: route.fulfill(status=401), times=1)
    predict(page, {"age": "74"})
    with page.expect_response(lambda response: response.url.endswith("/me")):
        give_key(page, site.key[:-1])
    expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    expect(page.locator("main input")).to_have_count(0)
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    give_key(page, site.key)
    expect(box(page, "MMSE")).to_have_value("24")
    expect(assessed(page)).to_have_value("2021-03-01")


def test_a_fault_in_the_field_that_has_the_focus_comes_into_view(page, site):
    page.set_viewport_size({"width": 820, "height": 500})
    enter(page, site, "followed")
    box(page, "Threshold").fill("90")
    for _ in range(2):
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        expect(box(page, "Threshold")).not_to_be_in_viewport()
        page.get_by_role("button", name="Predict", exact=True).dispatch_event("click")
        fault = page.get_by_role("alert")
        expect(fault).to_have_text("Enter 0 to 1, such as 0.90.")
        expect(fault).to_be_in_viewport(ratio=1)
        fault.click(trial=True, timeout=1000)  # so neither the header nor the button covers it
