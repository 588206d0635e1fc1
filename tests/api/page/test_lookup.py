"""Looking a patient up, and withdrawing a prediction: on the page, and through the client."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import reticent
from reticent.errors import ServiceError
from reticent.records import Permission
from reticent.records.access.credentials import create_key
from reticent.records.db.store import Store
from tests.api import test_horizons
from tests.api.browsing import (
    ILL,
    answer,
    assert_accessible,
    box,
    check_now,
    give_key,
    go,
    predict,
    press,
    send_table,
    visit,
)
from tests.support import OPERATOR, QUICK_FITS, serving

VALUES = {"age": 78, "mmse": 21, "tau": 4.4, "sex": "female"}
RIGHTS = {
    "manager": list(Permission),
    "doctor": [Permission.PREDICT, Permission.RECORDS],
    "nurse": [Permission.PREDICT],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory, train_once, followed):
    folder = tmp_path_factory.mktemp("lookup")
    study = {"horizon": [4, 0.5], "follow_up": "years", "competing": "death", "threshold": 0.7}
    rows = test_horizons.followed(250, 0)
    model = train_once("two-horizons", rows, rule="blend", **study, **QUICK_FITS)
    model.save(folder / "models/mci")
    followed.save(folder / "models/followed")
    with Store(folder / "records/records.db") as store:
        keys = {name: create_key(store, name, each, OPERATOR) for name, each in RIGHTS.items()}
    with serving(folder, "serve") as server:
        url = str(server.client.base_url)
        with reticent.Client(url, keys["manager"]) as manager:
            yield SimpleNamespace(server=server, url=url, keys=keys, manager=manager)


def made(site, patient, day=None, model="mci", values=VALUES, **options):
    asked = {"ids": [patient], "as_of": [day], "model": model, "words": True}
    return site.manager.predict([values], **asked, **options).predictions[0]


def enter(page, site, key="manager", model="mci"):
    visit(page, site.server, model)
    give_key(page, site.keys[key])
    expect(box(page, "Patient id")).to_be_visible()


def find(page, text):
    go(page, "Look up")
    box(page, "Id to look up").fill(text)
    press(page, "Find")


def opened(page):
    return page.get_by_role("region", name="Prediction", exact=True)


def withdraw(page, place, reason):
    place.get_by_text("Made in error?").click()
    place.get_by_role("textbox", name="What was wrong").fill(reason)
    press(page, "Withdraw")
    press(page, "Withdraw it")


def test_each_row_has_one_horizon_and_the_view_follows_the_chosen_one(page, site):
    made(site, "both", "2020-01-15", values=VALUES | {"mmse": 29, "age": 60, "tau": 2})
    made(site, "both", "2021-01-15")
    made(site, "both", "2021-01-15", horizon=0.5)
    query = {"patient": "both", "words": True}
    headers = {"Authorization": f"Bearer {site.keys['manager']}"}
    found = site.server.client.get("/predictions", params=query, headers=headers).json()
    _, long, short = (record["wording"] for record in found["predictions"])
    assert long["risk"] != short["risk"]
    enter(page, site)
    find(page, "both")
    for span, chosen, other, apart in (
        ("4 years", long, short, "6 months"),
        ("6 months", short, long, "4 years"),
    ):
        page.get_by_role("combobox", name="Horizon").select_option(label=span)
        card = page.get_by_role("region", name=re.compile(f"^mci: risk of .* within {span}$"))
        expect(card).to_contain_text(f"and {chosen['risk']} on Jan 15, 2021.")
        newest = [table.locator("tbody tr").first for table in card.get_by_role("table").all()]
        assert [row.get_by_role("cell").all_inner_texts() for row in newest] == [
            [chosen["answer"], chosen["risk"], "Not reported"],
            [apart, other["answer"], other["risk"], "Not reported"],
        ]
    page.set_viewport_size({"width": 375, "height": 800})
    assert_accessible(page)


def test_it_keeps_up_and_logs_a_look_up_only_for_a_change(page, site):
    first = made(site, "live", "2020-01-15").prediction_id
    enter(page, site, "doctor")
    find(page, "live")
    press(page, "Jan 15, 2020")
    expect(opened(page)).to_contain_text(first)
    expect(opened(page).get_by_text("Made in error?")).to_have_count(0)  # it is the manager's

    def looks():
        return len(list(site.manager.accesses(patient="live", caller="doctor", action="read")))

    before = looks()
    for _ in range(3):
        with page.expect_response("**/revision?*"):
            check_now(page)
    assert looks() == before
    site.manager.report_outcomes({first: ("event", "2022-03-01")})
    check_now(page)
    expect(page.get_by_role("cell", name="Mar 1, 2022")).to_be_visible()
    expect(opened(page)).to_contain_text("by manager")
    assert looks() > before

    go(page, "One patient")
    predict(page, {"Patient id": "live"} | ILL)
    expect(answer(page).locator(".verdict")).to_be_visible()
    go(page, "Look up")
    expect(page.get_by_text("2 predictions for live.")).to_be_visible()
    expect(page.get_by_text("The risk was")).to_be_visible()
    site.manager.withdraw(first, "Another patient's values")
    check_now(page)
    expect(page.get_by_text("1 prediction for live, and 1 withdrawn.")).to_be_visible()
    expect(page.get_by_text("The risk was")).to_have_count(0)
    expect(opened(page)).to_contain_text("Withdrawn by manager")


def test_it_finds_a_prediction_id_as_people_type_and_paste_it(page, site):
    printed = made(site, "printed").prediction_id
    made(site, namesake := made(site, "other").prediction_id)
    enter(page, site)
    for text in (
        f"Prediction id {printed[:19]} {printed[19:]}",
        printed.replace("-", "").upper().replace("0", "O"),
        printed.replace("-", "\u2013"),
        f"{'It is a note. ' * 20}(Reticent, model mci, version 0001-ab12, prediction {printed}.)",
    ):
        find(page, text)
        expect(box(page, "Id to look up")).to_have_value("printed")
        expect(opened(page)).to_contain_text(printed)
        expect(page.get_by_text("1 prediction for printed.")).to_be_visible()
    find(page, namesake)
    expect(page.get_by_text(f"1 prediction for {namesake}.")).to_be_visible()


def test_a_fresh_answer_is_withdrawn_after_a_question_and_can_be_reinstated(page, site):
    enter(page, site, "nurse")
    predict(page, {"Patient id": "slip"} | ILL)
    answer(page).get_by_text("Made in error?").click()
    press(page, "Withdraw")
    expect(answer(page)).to_contain_text("Give a reason.")
    box(page, "What was wrong").fill("<b>Ann's</b> values")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Withdraw the prediction for patient slip?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert [each.withdrawn for each in site.manager.records(patient="slip")] == [False]
    press(page, "Withdraw")
    press(page, "Withdraw it")
    expect(answer(page)).to_contain_text(re.compile("Withdrawn by nurse, .*: <b>Ann's</b> values"))
    page.emulate_media(media="print")
    expect(answer(page).get_by_text("This prediction is withdrawn")).to_be_visible()
    page.emulate_media(media="screen")
    expect(answer(page).locator(".verdict")).to_be_hidden()
    assert_accessible(page)
    expect(page.get_by_role("button", name="Copy for the notes")).to_have_count(0)

    press(page, "Undo the withdrawal")
    press(page, "Undo it")
    expect(answer(page).get_by_role("button", name="Copy for the notes")).to_be_visible()
    expect(answer(page)).to_contain_text("Undone by nurse")
    withdraw(page, answer(page), "It was wrong after all")
    expect(answer(page).locator(".verdict")).to_be_hidden()
    press(page, "Predict")
    expect(answer(page).locator(".verdict")).to_be_visible()
    assert [each.withdrawn for each in site.manager.records(patient="slip")] == [True, False]


def test_the_form_loads_no_withdrawn_visit_even_from_a_later_history(page, site):
    def visit_of(day, mmse):
        return {"as_of": day, "features": {"mmse": mmse}}

    right, wrong = visit_of("2021-03-01", 28), visit_of("2022-03-01", 3)
    for day, mmse, history in (("2022-03-01", 3, [right]), ("2023-03-01", 26, [right, wrong])):
        values = {"features": {"age": 72, "mmse": mmse}, "history": history}
        made(site, "seen", day, "followed", values)
    enter(page, site, model="followed")
    find(page, "seen")
    press(page, "Mar 1, 2022")
    withdraw(page, opened(page), "The MMSE was 30")
    expect(page.get_by_role("cell", name="Withdrawn")).to_be_visible()
    go(page, "One patient")
    box(page, "Patient id").fill("seen")
    press(page, "Load from the records")
    visits = page.get_by_role("group", name=re.compile(r"^Visit \d"))
    expect(visits).to_have_count(2)
    assert {each.get_by_label("MMSE").input_value() for each in visits.all()} == {"28", "26"}


def test_a_worklist_marks_a_withdrawn_row_and_gives_no_file_with_it(page, site):
    enter(page, site)
    send_table(page, "id,age,mmse,tau,sex\nw1,80,18,4.5,male\nw2,60,29,2,female\n")
    press(page, "w1")
    withdraw(page, opened(page), "Not on this ward")
    cells = page.get_by_role("row").filter(has_text="w1").get_by_role("cell")
    expect(cells).to_have_text(["Withdrawn", ""])
    expect(page.get_by_role("button", name="Download as CSV")).to_have_count(0)
    find(page, "w1")
    page.get_by_role("rowheader").get_by_role("button").click()
    press(page, "Undo the withdrawal")
    press(page, "Undo it")
    expect(page.get_by_text("1 prediction for w1.")).to_be_visible()
    go(page, "A table")
    expect(cells.last).to_contain_text("%")
    expect(opened(page).locator(".verdict")).to_be_visible()
    expect(page.get_by_role("button", name="Download as CSV")).to_be_visible()


def test_the_client_withdraws_and_reinstates(site):
    name = made(site, "called").prediction_id
    with reticent.Client(site.url, site.keys["doctor"]) as doctor:
        for client, reason, status in ((doctor, "Not mine", 404), (site.manager, " ", 422)):
            with pytest.raises(ServiceError) as refused:
                client.withdraw(name, reason)
            assert refused.value.status == status
    receipt = site.manager.withdraw(name, " A slip ")
    assert (receipt.withdrawn, receipt.withdrawals[0].reason) == (True, "A slip")
    assert site.manager.record(name).withdrawals == receipt.withdrawals
    assert site.manager.reinstate(name).changed
    assert not site.manager.record(name).withdrawn
